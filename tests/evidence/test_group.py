import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special

import rtmmn
from rtmmn.evidence.group import compare_conditions, exceedance, family_evidence

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "group_bmc.json").read_text())
RUNS = [
    pytest.param(case, run, id=f"{case['name']}-{run['prior']}-{run['use_families']}")
    for case in REFERENCE["cases"]
    for run in case["runs"]
]


@pytest.mark.parametrize(("case", "run"), RUNS)
def test_results_match_the_converged_reference(case, run):
    n_models = len(case["log_evidence"])
    families = case["families"] if run["use_families"] else None
    shares = np.full(n_models, 1 / n_models)
    for members in families or ():
        shares[members] = 1 / (len(families) * len(members))
    counts = shares if run["prior"] == "default" else None

    group = rtmmn.compare_group(case["log_evidence"], counts, families)

    names = {
        "F_rfx": "log_evidence_random",
        "F_ffx": "log_evidence_fixed",
        "F_null": "log_evidence_chance",
        "bor": "omnibus_risk",
    }
    for key, expected in run["converged"].items():
        if key != "F_rfx_started_at_prior":
            assert getattr(group, names.get(key, key)) == pytest.approx(expected, abs=1e-7), key
    if run["vba_alpha"]:
        assert group.alpha == pytest.approx(run["vba_alpha"], abs=1e-7)


@pytest.mark.parametrize("case", REFERENCE["between_conditions"], ids=lambda case: case["name"])
def test_the_same_model_across_conditions_matches_vba(case):
    result = compare_conditions(case["log_evidence"])

    assert result.family_names == ("same", "different")
    assert result.family_exceedance[0] == pytest.approx(case["exceedance_same_sampled"], abs=0.005)
    # VBA's evidence for chance is a lower bound when families differ in size, so it protects less.
    evidence = np.array(case["log_evidence"])
    evidence -= evidence.max(axis=0)
    likelihood = np.exp(evidence)
    same, every = likelihood.prod(axis=2).sum(axis=0), likelihood.sum(axis=0).prod(axis=1)
    n_models, _, n_conditions = evidence.shape
    chance = np.log(same / n_models + (every - same) / (n_models**n_conditions - n_models))
    offset = np.max(case["log_evidence"], axis=0).sum()
    assert result.log_evidence_chance == pytest.approx(
        (chance - np.log(2)).sum() + offset, abs=1e-7
    )
    # VBA starts from the prior alone, which in this one case ends in a lower optimum.
    gain = result.log_evidence_random - case["F_rfx"]
    assert gain > 1 if case["name"] == "different_model" else abs(gain) < 0.01


@pytest.mark.parametrize("counts", [(0.5, 1.5), (1e-3, 1), (0.6, 0.5), (30, 33), (5000, 5100)])
def test_exceedance_of_two_models_is_the_beta_tail(counts):
    assert exceedance(np.array(counts, float))[1] == pytest.approx(
        special.betainc(*counts, 0.5), abs=1e-10
    )


@pytest.mark.parametrize(("n_models", "level"), [(300, 0.004), (300, 1), (300, 200), (9, 0.1)])
def test_exceedance_of_many_close_models_matches_adaptive_quadrature(n_models, level):
    alpha = np.full(n_models, float(level))
    alpha[0] += level**0.5

    def density(log_x):
        log_own = alpha[0] * log_x - np.exp(log_x) - special.gammaln(alpha[0])
        return np.exp(log_own) * special.gammainc(level, np.exp(log_x)) ** (n_models - 1)

    expected = integrate.quad(density, -40, 7, points=[-5, 0, 2, 5.3, 5.5, 5.7], epsabs=1e-12)[0]
    assert exceedance(alpha)[0] == pytest.approx(expected, abs=1e-9)


@given(st.integers(0, 999), st.integers(1, 6), st.integers(1, 9), st.sampled_from([0.1, 3, 2000]))
def test_latencies_are_separate_comparisons_whatever_each_subjects_offset(seed, k, n, spread):
    rng = np.random.default_rng(seed)
    evidence, counts = rng.normal(size=(k, n, 2, 3)) * spread, 10 ** rng.uniform(-4, 1, k)

    batch = rtmmn.compare_group(evidence, counts)
    alone = rtmmn.compare_group(evidence[..., 1, 2] + rng.normal(size=n) * 1e3, counts)

    assert batch.alpha[:, 1, 2] == pytest.approx(alone.alpha, abs=1e-7)
    assert batch.protected_exceedance[:, 1, 2] == pytest.approx(
        alone.protected_exceedance, abs=1e-7
    )
    assert alone.alpha == pytest.approx(counts + alone.attribution.sum(axis=1), abs=1e-7)
    assert isinstance(alone.omnibus_risk, float)


@pytest.mark.parametrize("families", [["a", "b", "a"], {"a": [0, 2], "b": [1]}, [(0, 2), 1]])
def test_families_may_be_labels_names_or_indices(families):
    group = rtmmn.compare_group(50 * np.eye(3)[:, [0, 1, 2, 2]], families=families)
    assert group.family_alpha == pytest.approx([5, 2])
    assert group.family_fixed_probability == pytest.approx([1, 0])


def test_a_familys_evidence_is_the_mean_of_its_members():
    pooled = family_evidence(np.log([[1.0], [7], [3]]) - 2000, ["a", "b", "a"])
    assert np.exp(pooled + 2000).ravel() == pytest.approx([2, 7])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1.0, 2.0],), "shape"),
        (([[1.0, 2.0], [3.0]],), "must be numbers"),
        (([[1.0, np.nan]],), r"\[0, 1\] is not finite"),
        ((np.eye(3), [1, 1]), "each of the 3 models"),
        (([[1.0, 2.0], [-np.inf, 0]],), r"\[1, 0\] is not finite"),
        ((np.ma.masked_equal([[1, 999]], 999),), r"\[0, 1\] is not finite"),
        ((np.eye(3), 0), "positive"),
        ((np.eye(3), "equal"), "positive"),
        ((np.eye(3), None, 2), "exactly one family"),
        ((np.eye(3), None, [[1, 2], [3]]), "indices from 0"),
        ((np.eye(3), None, [[0, 1], [1, 2]]), "exactly one family"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(rtmmn.InputError, match=message):
        rtmmn.compare_group(*arguments)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import rtmmn
from rtmmn.evidence import families
from rtmmn.evidence.online import OnlineEvidence
from rtmmn.evidence.trials import Trials
from rtmmn.models.bank import model_values
from rtmmn.models.base import Stimuli, World
from rtmmn.models.catalogue import choose_models

SCORES = ["scale-free", "published", "bic"]


def oddball(rng, n):
    runs = [[0] * length + [1] for length in rng.integers(2, 7, n)]
    return np.concatenate(runs)[:n]


def values(names, items):
    return model_values(choose_models(names), Stimuli.of(items), World())


def test_the_published_score_matches_vba(reference_dir):
    reference = dict(np.load(reference_dir / "vba_evidence.npz"))
    for i, y in enumerate(reference["amplitudes"]):
        fit = rtmmn.fit_amplitudes(
            y, reference["sequence"], "mmn27", "published", include=reference["included"][i]
        )
        sound = ~reference["stalled"][i]
        assert fit.log_evidence[sound] == pytest.approx(reference["vba"][i][sound], abs=0.01)
        assert fit.log_evidence == pytest.approx(reference["mean_field"][i], abs=1e-6)


def test_the_scale_free_score_is_a_ratio_of_gaussian_integrals():
    rng = np.random.default_rng(2)
    items, include = oddball(rng, 130), rng.random(130) > 0.1
    y = rng.normal(size=130) + items
    g = values("SSA_10", items)[include, 0]
    nuisance = np.column_stack([np.eye(3)[np.arange(130) // 50], np.append(0, items[:-1])])[include]
    basis = np.linalg.svd(nuisance)[0][:, 4:]
    residual, direction = basis.T @ y[include], basis.T @ g / g.std()

    def log_integral(covariance):
        distance = residual @ np.linalg.solve(covariance, residual)
        return -0.5 * np.linalg.slogdet(covariance)[1] - 0.5 * len(residual) * np.log(distance)

    identity = np.eye(len(residual))
    expected = log_integral(identity + 0.04 * np.outer(direction, direction)) - log_integral(
        identity
    )
    fit = rtmmn.fit_amplitudes(1e-6 * y + 3, items, ["SSA_10"], include=include)
    assert fit.log_bayes_factor[0] == pytest.approx(expected, abs=1e-6)


def test_bic_and_slopes_match_a_plain_regression():
    rng = np.random.default_rng(3)
    items = oddball(rng, 200)
    g = values("TP_6", items)[:, 0]
    y = 0.7 * g + rng.normal(size=200)
    line = stats.linregress(g, y)
    fit = rtmmn.fit_amplitudes(y, items, ["TP_6"], "bic")
    mse = np.mean((y - line.intercept - line.slope * g) ** 2)
    assert fit.log_evidence[0] == pytest.approx(-(200 * np.log(mse) + 3 * np.log(200)) / 2)
    assert fit.log_bayes_factor[0] == pytest.approx(100 * np.log(y.var() / mse) - np.log(200))
    assert (fit.slope[0], fit.slope_error[0]) == pytest.approx((line.slope, line.stderr))
    assert fit.r_squared[0] == pytest.approx(line.rvalue**2)


@pytest.mark.parametrize("score", SCORES)
@given(seed=st.integers(0, 10_000), n=st.integers(1, 140))
def test_online_evidence_equals_the_offline_fit(score, seed, n):
    rng = np.random.default_rng(seed)
    items, y = oddball(rng, n), rng.normal(5, 3, (n, 2))
    include = np.append(rng.random(n - 1) > 0.2, True)
    names = ["mmn27", "TP_6"]
    g, trials = values(names, items), Trials.of(items, include=include)
    online = OnlineEvidence(choose_models(names), 2, score=score, rolling_trials=140)
    for t in range(n):
        online.add(Trials(**{k: v[t : t + 1] for k, v in vars(trials).items()}), g[t], y[t])

    offline = rtmmn.fit_amplitudes(y, items, names, score, include)
    for fit in (online.cumulative(), online.rolling()):
        np.testing.assert_allclose(fit.log_evidence, offline.log_evidence, atol=1e-6)
        np.testing.assert_allclose(fit.log_bayes_factor, offline.log_bayes_factor, atol=1e-6)


def test_rolling_evidence_forgets_an_effect_that_has_ended():
    rng = np.random.default_rng(4)
    items = oddball(rng, 400)
    y = rng.normal(size=400) + 3 * items * (np.arange(400) < 200)
    trials, online = Trials.of(items), OnlineEvidence(choose_models("DD"), 1, rolling_trials=150)
    for t in range(400):
        one = Trials(**{k: v[t : t + 1] for k, v in vars(trials).items()})
        online.add(one, items[t : t + 1].astype(float), y[t : t + 1])
    assert online.rolling().n_trials == 150
    assert online.rolling().log_bayes_factor[0, 0] < 1 < 20 < online.cumulative().log_evidence[0, 0]


def test_drift_and_overlap_are_not_mistaken_for_learning():
    rng = np.random.default_rng(5)
    items = oddball(rng, 1000)
    drift = 4 * np.sin(np.arange(1000)[:, None] / 300 + rng.uniform(0, 6, 40))
    y = (-3 * items + 5 * np.append(0, items[:-1]))[:, None] + drift + rng.normal(0, 6, (1000, 40))

    def most_for_learning(score):
        found = rtmmn.fit_amplitudes(y, items, score=score).family_probabilities()
        return max(p.max() for name, p in found.items() if name not in ("null", "DD"))

    assert most_for_learning("scale-free") < 0.95 < most_for_learning("bic")


@pytest.mark.parametrize(
    "model", ["DD", "SSA_10", "BLsurp_20", "BLpwpe_20", "BLmadj_20", "IF_6", "AF_13", "TP_6"]
)
def test_each_family_is_recovered_at_high_snr(model):
    rng = np.random.default_rng(6)
    items = np.concatenate([[0] * length + [1] for length in rng.integers(0, 12, 300)])
    g = values(model, items)[:, 0]
    fit = rtmmn.fit_amplitudes(g / g.std() + rng.normal(0, 0.02, len(g)), items)
    assert fit.family_probabilities()[model.split("_")[0]] > 0.95
    assert fit.models[fit.log_evidence.argmax()] == model


@pytest.mark.parametrize("score", SCORES)
def test_an_exploding_model_is_marked_and_spoils_no_other(score):
    rng = np.random.default_rng(7)
    items = np.append(np.zeros(4000, int), oddball(rng, 300))
    y = items + rng.normal(size=len(items))
    fit = rtmmn.fit_amplitudes(y, items, ["DD", "BLpwpe_5"], score)
    assert np.isfinite(fit.log_evidence).all()
    assert fit.unreliable.tolist() == [False, True]
    assert fit.log_evidence[0] == pytest.approx(
        rtmmn.fit_amplitudes(y, items, ["DD"], score).log_evidence[0]
    )


def test_families_have_equal_prior_mass_whatever_their_size():
    found = families.probabilities(np.log([2.0, 1, 1, 4]), ["a", "b", "b", "b"])
    assert found == pytest.approx({"a": 0.5, "b": 0.5})
    assert families.in_words(families.leader(found)[1]) == "inconclusive"
    words = [families.in_words(np.log(factor)) for factor in (4, 1 / 11, 101)]
    assert words == ["substantial", "strong", "decisive"]


def test_a_grid_with_infinity_has_a_median_and_no_mean():
    models = choose_models(["IF_inf", "IF_2", "IF_6", "SSA_10", "SSA_20"])
    found = families.time_constant_posteriors(np.log([0.3, 0.3, 0.4, 1, 3]), models)
    assert (found["IF"].median, found["IF"].p_infinite) == pytest.approx((6, 0.3))
    assert np.isnan(found["IF"].mean)
    assert found["SSA"].mean == pytest.approx(17.5)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"amplitudes": [1, 2, np.nan, 4]}, "trial 3"),
        ({"amplitudes": [1, 2, 3]}, "4 trials"),
        ({"sequence": [1, 1, 2, 1]}, "marker codes"),
        ({"sequence": [0, 0.5, 1, 0]}, "Trial 2"),
        ({"include": [0, 1, 2, 3]}, "indices"),
        ({"score": "BIC "}, "bic"),
        ({"score": None}, "no score None"),
        ({"amplitudes": [[1, 2], [3], [4], [5]]}, "must be numbers"),
        ({"amplitudes": np.ma.masked_equal([1, 2, 999, 4], 999)}, "trial 3"),
        ({"amplitudes": [1e-6, 2e-6, -9e-6, 4e-6], "score": "published"}, "in volts"),
    ],
)
def test_bad_arguments_are_named(change, cause):
    with pytest.raises(rtmmn.InputError, match=cause):
        rtmmn.fit_amplitudes(**{"amplitudes": [1, 2, 3, 4], "sequence": [0, 0, 1, 0], **change})


@pytest.mark.parametrize("score", ["scale-free", "bic"])
def test_a_line_through_two_trials_is_no_evidence(score):
    fit = rtmmn.fit_amplitudes([1, 5], [0, 1], ["DD", "SSA_10"], score)
    assert (fit.log_bayes_factor < 1e-9).all()

import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rtmmn.errors import InputError
from rtmmn.models.bank import Bank, model_values
from rtmmn.models.base import Stimuli, World
from rtmmn.models.catalogue import FAMILIES, OMEGAS, choose_models


def values(names, items, n_items=2):
    return model_values(choose_models(names), Stimuli.of(items), World(n_items=n_items))


def test_observers_match_the_authors_toolbox(reference_dir):
    reference = dict(np.load(reference_dir / "observers.npz"))
    cases = [key.split("/") for key in reference if "/" in key and not key.startswith("sequence/")]
    assert len(cases) == 75
    for sequence, model in cases:
        ours = values(model, reference[f"sequence/{sequence}"])[:, 0]
        np.testing.assert_allclose(ours, reference[f"{sequence}/{model}"], rtol=0, atol=1e-9)


def test_the_27_models_match_the_reference(reference_dir):
    reference = dict(np.load(reference_dir / "vba_evidence.npz"))
    assert [model.name for model in choose_models("mmn27")] == reference["models"].tolist()
    ours = values("mmn27", reference["sequence"])
    np.testing.assert_allclose(ours, reference["raw"], rtol=0, atol=1e-9)


def test_the_observers_have_55_time_constants():
    assert len(set(OMEGAS)) == 55
    assert {6, 13, math.inf} <= set(OMEGAS)
    assert len(choose_models("observers")) == 165


@pytest.mark.parametrize("family", FAMILIES)
@given(items=st.lists(st.integers(0, 2), min_size=2, max_size=40))
def test_one_stimulus_at_a_time_equals_the_whole_run(family, items):
    start = bank = Bank.start(choose_models(family), World(n_items=3))
    whole = start.hear(Stimuli.of(items))[0]
    for item, expected in zip(items, whole, strict=True):
        bank.hear(Stimuli.of([(item + 1) % 3]))  # trying another tone must leave no trace
        row, bank = bank.hear(Stimuli.of([item]))
        np.testing.assert_allclose(row[0], expected, rtol=1e-9, atol=1e-11)
    again = pickle.loads(pickle.dumps(start)).hear(Stimuli.of(items))[0]
    np.testing.assert_array_equal(again, whole)


def test_values_stay_finite_over_100000_identical_stimuli():
    found = values(["mmn27", "IF_1", "AF_6", "TP_inf"], [0] * 100_000 + [1, 0])
    assert np.isfinite(found**2).all()


@pytest.mark.parametrize("model", ["IF_7", "AF_7", "TP_7"])
@given(items=st.lists(st.integers(0, 3), max_size=30))
def test_predictions_over_four_sounds_sum_to_one(model, items):
    bits = [values(model, [*items, last], n_items=4)[-1, 0] for last in range(4)]
    assert np.exp2(-np.array(bits)).sum() == pytest.approx(1)


def test_dirichlet_learning_matches_scipy_distributions():
    items = np.random.default_rng(1).integers(0, 3, 40)
    keep = math.exp(-1 / 20)
    prior = keep**39 + np.bincount(items[:-1], keep ** np.arange(38, -1, -1))
    posterior = keep * prior + (np.arange(3) == items[-1])
    marginal = stats.beta(prior[items[-1]], prior.sum() - prior[items[-1]])
    draws = stats.dirichlet(prior).rvs(200_000, random_state=0).T
    ratio = stats.dirichlet(prior).logpdf(draws) - stats.dirichlet(posterior).logpdf(draws)

    surprise, error, adjustment = values(["BLsurp_20", "BLpwpe_20", "BLmadj_20"], items, 3)[-1]
    assert surprise == pytest.approx(-math.log(marginal.mean()))
    assert abs(error) == pytest.approx((1 - marginal.mean()) / marginal.var())
    assert adjustment == pytest.approx(ratio.mean(), abs=0.004)


def test_each_sound_adapts_on_its_own():
    found = values("SSA_10", [0, 0, 1, 2, 0], n_items=3)[:, 0]
    recovered = 1 - (1 - math.exp(-0.2)) * math.exp(-0.1)
    assert found == pytest.approx([1, math.exp(-0.1), 1, 1, recovered])


@pytest.mark.parametrize(
    ("name", "hint"), [("BLsurb_20", "BLsurp_20"), ("SSA_0", "at least"), ("mmn72", "mmn27")]
)
def test_a_wrong_model_name_gets_a_hint(name, hint):
    with pytest.raises(InputError, match=hint):
        choose_models(name)

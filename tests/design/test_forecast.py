import numpy as np
import pytest

import rtmmn
from benchmarks.adaptive_participants import classic, from_runs, values_of
from rtmmn.design import forecast
from rtmmn.design.history import History
from rtmmn.design.hypotheses import Hypotheses, representatives
from rtmmn.evidence.scores import SLOPE_VARIANCE
from rtmmn.evidence.sums import inverse
from rtmmn.models.catalogue import choose_models

NAMES = ["null", "DD", "SSA_10", "BLsurp_20", "BLpwpe_50", "TP_6"]
MODELS = choose_models(NAMES)
ODDBALL = classic(600, np.random.default_rng(0))


def oddball(n_trials, seed):
    return (np.random.default_rng(seed).random(n_trials) < 0.25).astype(int)


def test_the_products_of_past_and_plan_are_those_of_an_explicit_regression():
    past, advised, plans = oddball(137, 0), [0, 1, 0], oddball(200, 1).reshape(2, 100)
    history = History(MODELS)
    history.sequence += past.tolist()

    for length, added in zip((35, 100), history.added_by(advised, plans, (35, 100)), strict=True):
        final = history.totals().expected.plus(added)
        for plan, gram, variance in zip(plans, final.gram, final.variance, strict=True):
            sequence = np.concatenate([past, advised, plan[:length]])
            values = values_of(MODELS, sequence)
            intercepts = np.arange(len(sequence))[:, None] // 50 == np.arange(5)
            nuisance = np.column_stack([intercepts, np.append(0, sequence[:-1])])
            residuals = values - nuisance @ np.linalg.lstsq(nuisance, values)[0]
            assert gram == pytest.approx(residuals.T @ residuals, abs=1e-6)
            assert variance == pytest.approx(values.var(axis=0))


def test_the_sums_are_the_offline_fits_however_the_amplitudes_arrive():
    rng = np.random.default_rng(2)
    sequence = oddball(330, 2)
    amplitudes = sequence + rng.standard_normal(330)
    amplitudes[rng.random(330) < 0.1] = np.nan
    due = np.arange(330) + rng.integers(0, 120, 330)
    history = History(MODELS)
    for trial, stimulus in enumerate(sequence):
        if trial in (0, 173):
            history.start_run()
        history.sequence.append(stimulus)
        if due[trial] < 330:
            history.observe(trial, 1e3)  # corrected below
        for index in np.flatnonzero(due == trial):
            history.observe(index, amplitudes[index])
        if trial % 7 == 0:  # the last trial included
            measured, expected, n_intercepts = history.totals()

    include, runs = (due < 330) & ~np.isnan(amplitudes), np.arange(330) >= 173
    fit = rtmmn.fit_amplitudes(amplitudes, sequence, NAMES, include=include, runs=runs).regression
    assert measured.gram.diagonal() == pytest.approx([*fit.gg, *fit.yy])
    assert measured.gram[:-1, -1:] == pytest.approx(fit.gy)
    assert (measured.n_trials, n_intercepts + 1) == (fit.n, fit.n_nuisance)
    assert expected.n_trials == (include | (due >= 330)).sum()


@pytest.mark.parametrize("n_measured", [0, 120])
def test_the_forecast_is_the_error_rate_of_the_real_score(monkeypatch, n_measured):
    monkeypatch.setattr(forecast, "SHARPNESS", 1e3)
    monkeypatch.setattr(forecast, "N_FUTURES", 8000)
    rng, n, n_futures = np.random.default_rng(3), 400, 6000
    hypotheses = Hypotheses.of(choose_models("mmn27"), "family", ODDBALL)
    plans = np.array([classic(n, rng), from_runs([14, *[2] * 12, 16, 16], n)])
    plans[:, :n_measured] = plans[1, :n_measured]
    scale, family = inverse(hypotheses.usual_sd), np.array([m.family for m in hypotheses.models])
    values = [values_of(hypotheses.models, plan) * scale for plan in plans]
    measured = 0.3 * values[0][:n_measured, 10] + rng.standard_normal(n_measured)
    history = History(hypotheses.models)
    history.sequence += plans[0, :n_measured].tolist()
    for index, amplitude in enumerate(measured):
        history.observe(index, amplitude)

    totals = history.totals()
    (added,) = history.added_by([], plans[:, n_measured:], [n - n_measured])
    ours = forecast.expected_cost(hypotheses, totals, totals.expected.plus(added), rng)

    belief = forecast.Belief.of(totals, scale, hypotheses.log_prior)
    true = rng.choice(len(family), n_futures, p=belief.probability)
    slopes = rng.normal(belief.slope[true], np.sqrt(belief.slope_variance[true]))
    for plan, signal, cost in zip(plans, values, ours, strict=True):
        amplitudes = signal[:, true] * slopes + rng.standard_normal((n, n_futures))
        amplitudes[:n_measured] = measured[:, None]
        found = rtmmn.fit_amplitudes(amplitudes, plan, "mmn27").family_probabilities()
        winners = np.array(list(found))[np.argmax(list(found.values()), axis=0)]
        assert cost == pytest.approx(np.mean(winners != family[true]), abs=0.025)
    assert ours[1] < ours[0]


def test_with_the_scores_own_scaling_the_belief_is_the_scores_posterior():
    sequence = oddball(200, 4)
    amplitudes = 7 * (np.random.default_rng(4).standard_normal(200) - 0.5 * sequence)
    history = History(MODELS)
    history.sequence += sequence.tolist()
    for index, amplitude in enumerate(amplitudes):
        history.observe(index, amplitude)
    scale = inverse(values_of(MODELS, sequence).std(axis=0))
    scale *= np.sqrt(SLOPE_VARIANCE / forecast.EFFECT_VARIANCE)
    belief = forecast.Belief.of(history.totals(), scale, np.zeros(len(MODELS)))
    offline = rtmmn.fit_amplitudes(amplitudes, sequence, NAMES).family_probabilities()
    assert belief.probability == pytest.approx(list(offline.values()))


def test_dense_grids_are_thinned_and_the_published_ones_filled_in():
    scored, between = representatives(choose_models("mmn27"))
    assert scored == choose_models("mmn27")
    taus = [model.time_constant for model in between if model.family == "BLmadj"]
    assert taus == pytest.approx(np.sqrt([50, 200, 600, 1500, 5000]))

    kept, between = representatives(choose_models("observers"))
    omegas = np.array([model.time_constant for model in kept if model.family == "TP"])
    assert len(kept) <= 48
    assert not between
    assert (omegas[0], omegas[-1]) == (1, np.inf)
    assert (omegas[1:-1] / omegas[:-2]).max() <= 2

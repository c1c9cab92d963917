import numpy as np
import pytest

import rtmmn
from rtmmn.design import information
from rtmmn.design.history import History
from rtmmn.models.bank import model_values
from rtmmn.models.base import Stimuli, World
from rtmmn.models.catalogue import choose_models

NAMES = ["null", "DD", "SSA_10", "BLsurp_20", "BLpwpe_50", "TP_6"]
MODELS = choose_models(NAMES)


def oddball(n_trials, seed):
    return (np.random.default_rng(seed).random(n_trials) < 0.25).astype(int)


def test_misfit_is_the_residual_of_an_explicit_regression_on_past_and_plan():
    past, advised, plans = oddball(137, 0), [0, 1, 0], oddball(200, 1).reshape(2, 100)
    history = History(MODELS)
    history.sequence += past.tolist()
    _, so_far, added = history.look_ahead(advised, plans)

    for plan, misfit in zip(plans, information.misfit(so_far + added), strict=True):
        sequence = np.concatenate([past, advised, plan])
        values = model_values(MODELS, Stimuli.of(sequence), World())
        intercepts = np.arange(240)[:, None] // 50 == np.arange(5)
        for rival in range(len(MODELS)):
            columns = np.column_stack([intercepts, np.append(0, sequence[:-1]), values[:, rival]])
            residuals = values - columns @ np.linalg.lstsq(columns, values)[0]
            assert misfit[:, rival] == pytest.approx((residuals**2).sum(axis=0), abs=1e-6)


def test_the_evidence_is_the_offline_fits_however_the_amplitudes_arrive():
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
            fit = history.look_ahead([0], oddball(20, 3)[None])[0]

    include, runs = (due < 330) & ~np.isnan(amplitudes), np.arange(330) >= 173
    offline = rtmmn.fit_amplitudes(amplitudes, sequence, NAMES, include=include, runs=runs)
    assert fit.log_evidence == pytest.approx(offline.log_evidence)


def test_dense_grids_are_thinned_and_the_published_models_are_not():
    assert information.representatives(choose_models("mmn27")) == choose_models("mmn27")
    kept = information.representatives(choose_models("observers"))
    omegas = np.array([model.time_constant for model in kept if model.family == "TP"])
    assert len(kept) <= 48
    assert (omegas[0], omegas[-1]) == (1, np.inf)
    assert (omegas[1:-1] / omegas[:-2]).max() <= 2

"""Time constants, by averaging over each family's models and by continuous optimisation."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline

from rtmmn.arrays import FloatArray
from rtmmn.evidence.families import time_constant_posteriors
from rtmmn.models.base import Model
from rtmmn.models.catalogue import FAMILIES, choose_models
from rtmmn.offline.analyses.regression import SingleTrials
from rtmmn.offline.observers import over_observers
from rtmmn.offline.tidy import tidy

SEARCHED = (1, 1000)  # trials
# Evidence is smooth in ln τ, so a spline through this many exact values follows it closely.
KNOTS = np.geomspace(*SEARCHED, 37)
FINE = np.geomspace(*SEARCHED, 3001)
INTERVAL_NATS = 1.92  # below the peak: the 95% profile interval


def time_constant_tables(
    trials: SingleTrials, models: Sequence[Model], log_evidence: FloatArray
) -> dict[str, pd.DataFrame]:
    """From the ROI's evidence (n_models, n_windows)."""
    posteriors = time_constant_posteriors(log_evidence, models)
    if not posteriors:
        return {}
    optima = _optima(trials, list(posteriors))
    posteriors |= over_observers(log_evidence, models)
    estimates = [
        tidy(
            {"family": [family]},
            trials.windows,
            mean=found.mean,
            median=found.median,
            mode=found.grid[found.posterior.argmax(axis=0)],
            p_infinite=found.p_infinite,
            **optima.get(family, {}),
        )
        for family, found in posteriors.items()
    ]
    whole = [
        tidy(
            {"family": family, "time_constant": found.grid},
            trials.windows,
            probability=found.posterior,
        )
        for family, found in posteriors.items()
    ]
    return {
        "time_constants": pd.concat(estimates, ignore_index=True),
        "time_constant_posteriors": pd.concat(whole, ignore_index=True),
    }


def _optima(trials: SingleTrials, families: list[str]) -> dict[str, dict[str, FloatArray]]:
    models = choose_models(f"{family}_{tau}" for family in families for tau in [*KNOTS, np.inf])
    evidence = trials.evidence(models, trials.epoched.model_values(models))
    return {
        family: optimise(
            curve[:-1], curve[-1] if np.inf in FAMILIES[family].time_constants else -np.inf
        )
        for family, curve in zip(families, np.split(evidence, len(families)), strict=True)
    }


def optimise(at_knots: FloatArray, at_infinity: FloatArray | float) -> dict[str, FloatArray]:
    """The peak of each window's evidence (n_knots, n_windows), and all that lies near it."""
    fine = CubicSpline(np.log(KNOTS), np.nan_to_num(at_knots))(np.log(FINE))
    curve = np.vstack([fine, np.broadcast_to(at_infinity, fine.shape[1])])
    taus, near = np.append(FINE, np.inf), curve >= curve.max(axis=0) - INTERVAL_NATS
    found = {
        "optimum": taus[curve.argmax(axis=0)],
        "optimum_low": taus[near.argmax(axis=0)],
        "optimum_high": taus[::-1][near[::-1].argmax(axis=0)],
        "optimum_log_bayes_factor": curve.max(axis=0),
    }
    known = np.isfinite(at_knots).all(axis=0)
    return {name: np.where(known, values, np.nan) for name, values in found.items()}

"""Tests over participants: goodness of fit, and trends in time constants."""

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from rtmmn.arrays import FloatArray
from rtmmn.offline.group.cohort import Cohort
from rtmmn.offline.group.comparison import Evidence


def t_test(values: FloatArray) -> dict[str, float]:
    """The mean of the finite values, its 95% interval, and the two-sided test against 0."""
    kept = values[np.isfinite(values)]
    n, mean = len(kept), kept.mean() if len(kept) else np.nan
    error = kept.std(ddof=1) / np.sqrt(n) if n > 1 and np.ptp(kept) > 0 else np.nan
    margin = error * stdtrit(n - 1, 0.975)
    return {
        "n_participants": n,
        "mean": mean,
        "low": mean - margin,
        "high": mean + margin,
        "t": mean / error,
        "p": 2 * stdtr(n - 1, -abs(mean / error)),
    }


def goodness_of_fit(cohort: Cohort, evidence: Evidence) -> pd.DataFrame:
    """R² of each latency's best model, and the geometric mean of R² ÷ R²max."""
    observed, ceiling = cohort.measure("r_squared"), cohort.measure("r_squared_max")
    if observed is None:
        return pd.DataFrame()
    rows = []
    for point, (column, time_s) in enumerate(evidence.points.time.items()):
        model, chosen = evidence.best_model[point], evidence.compared[:, point]
        if cohort.models[model].family == "null":
            continue
        own = observed[model, chosen, column]
        most = np.full(len(own), np.nan) if ceiling is None else ceiling[model, chosen, column]
        usable = (own > 0) & (most > 0)
        test = t_test(np.log(own[usable] / most[usable]))
        rows.append(
            {
                "time": time_s,
                "model": cohort.models[model].name,
                "n_participants": len(own),
                "r_squared": own.mean(),
                "r_squared_max": most.mean(),
                "ratio": np.exp(test["mean"]),
                "ratio_low": np.exp(test["low"]),
                "ratio_high": np.exp(test["high"]),
                "p": test["p"],
            }
        )
    return pd.DataFrame(rows)


def time_constant_trends(windows: Evidence) -> pd.DataFrame:
    """Whether time constants shorten from each named window to the next (Maheu et al. 2019).

    A grid that includes ∞ has no mean, so each participant gives their mean rank on the grid.
    """
    if len(windows.points) < 2:
        return pd.DataFrame()
    order = np.arange(len(windows.points)) - (len(windows.points) - 1) / 2
    rows = []
    for family, shared, own in windows.time_constants():
        ranks = np.tensordot(np.arange(len(shared.grid)), own, 1)
        rows.append({"family": family, **t_test(ranks @ order / (order @ order))})
    return pd.DataFrame(rows).rename(columns={"mean": "ranks_per_window"})

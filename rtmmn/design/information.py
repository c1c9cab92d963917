"""How well a plan would tell the models apart, given what the amplitudes have shown so far."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from rtmmn.arrays import FloatArray, IntArray
from rtmmn.errors import InputError, did_you_mean
from rtmmn.evidence.families import family_names
from rtmmn.evidence.fit import Fit
from rtmmn.evidence.scores import SLOPE_VARIANCE
from rtmmn.evidence.sums import inverse
from rtmmn.evidence.trials import TRIALS_PER_INTERCEPT
from rtmmn.models.base import Model, time_constants

Target = Literal["family", "time_constant"]

MOST_MODELS, FEWEST_PER_FAMILY = 48, 8
LONGEST_TIME_CONSTANT = 1000  # in trials; any longer one acts like it
# The experiment goes on after a plan ends, so each is judged as if it lasted this much longer.
PLAN_WEIGHT = 1.5


def representatives(models: Sequence[Model]) -> tuple[Model, ...]:
    """The models to plan for. Dense grids are thinned, as neighbours ask for the same stimuli.

    The Kalman trackers are left out: they answer to timing and features, which no plan sets.
    """
    by_family: dict[str, list[Model]] = {}
    for model in models:
        if model.family != "Kalman":
            by_family.setdefault(model.family, []).append(model)
    most = max(FEWEST_PER_FAMILY, MOST_MODELS // max(len(by_family), 1))
    kept = []
    for members in by_family.values():
        rows = np.arange(len(members))
        if len(members) > most:
            place = _log_time_constants(members)
            wanted = np.linspace(place.min(), place.max(), most)
            rows = np.unique(np.abs(place - wanted[:, None]).argmin(axis=1))
        kept += [members[row] for row in rows]
    return tuple(kept)


def confusion_costs(models: Sequence[Model], target: Target) -> FloatArray:
    """(n_models, n_models): what it costs to take one for the other, times √(their priors)."""
    if target not in ("family", "time_constant"):
        hint = did_you_mean(str(target), ("family", "time_constant"))
        raise InputError(f"There is no target {target!r}. {hint}")
    family = np.array(family_names(models))
    related = family[:, None] == family
    if target == "family" and not related.all():
        costs = 1.0 - related
    else:
        place = _log_time_constants(models)
        costs = np.nan_to_num((place[:, None] - place) ** 2)
        if target == "time_constant" and not costs.any():
            raise InputError(
                "The target 'time_constant' needs models with different time constants. "
                "Name a family, such as 'SSA' or 'TP'."
            )
    prior = 1 / related.sum(axis=1)
    return costs * np.sqrt(prior[:, None] * prior)


def products(values: FloatArray, previous: IntArray) -> FloatArray:
    """Cross-products of [previous stimulus | values], centred as the default score centres them.

    `values` is (..., n_trials, n_models) and starts with a new intercept.
    """
    columns = np.concatenate([previous[..., None].astype(float), values], axis=-1)
    for first in range(0, columns.shape[-2], TRIALS_PER_INTERCEPT):
        stretch = columns[..., first : first + TRIALS_PER_INTERCEPT, :]
        stretch -= stretch.mean(axis=-2, keepdims=True)
    return columns.swapaxes(-1, -2) @ columns


def misfit(sums: FloatArray) -> FloatArray:
    """From `products`: the squares [..., i, j] of model i's values that model j cannot explain."""
    lag = sums[..., 1:, :1] * np.sqrt(inverse(sums[..., :1, :1]))
    gram = sums[..., 1:, 1:] - lag * lag.swapaxes(-1, -2)
    own = np.maximum(np.diagonal(gram, axis1=-2, axis2=-1), 0)
    explained = gram * np.sqrt(inverse(own))[..., None, :]
    return np.maximum(own[..., None] - explained * explained, 0)


def expected_confusion(
    fit: Fit, past: FloatArray, added: FloatArray, costs: FloatArray, *, n_trials: int, known: float
) -> FloatArray:
    """For each plan, how much confusion between the models would be left after it.

    This follows Bhattacharyya's bound on the cost of choosing wrongly, Σ cost·√(pᵢpⱼ)·exp(−d²/8),
    where d² is what model j would fail to explain, in noise variances, if model i were true.

    Parameters
    ----------
    past : the `products` of the stimuli so far.
    added : (n_plans, ...) what each plan would add to them.
    n_trials : of both together.
    known : the share of the past whose amplitudes `fit` has had. The rest are still to come.
    """
    variance = np.diagonal(past + added.mean(axis=0))[1:] / n_trials
    distance = misfit(past + PLAN_WEIGHT * added) - known * misfit(past)
    distance = np.maximum(distance, 0) * _squared_slopes(fit, variance)[:, None]
    overlap = _soft_decay(distance / 8)
    weight = _soft_decay((fit.log_evidence.max() - fit.log_evidence) / 2)
    return (overlap * costs) @ weight @ weight


def _soft_decay(x: FloatArray) -> FloatArray:
    """Like exp(−x), but never zero, so that a clear leader is still tested against its rivals."""
    return np.square(np.square(4 / (4 + x)))


def _squared_slopes(fit: Fit, variance: FloatArray) -> FloatArray:
    """The posterior mean of (slope ÷ noise SD)² under each model, whatever the unit and sign."""
    prior = SLOPE_VARIANCE * inverse(variance)
    information = prior * fit.regression.gg
    explained = fit.r_squared * information / (1 + information)
    signal = max(fit.degrees_of_freedom, 0) * explained / (1 - explained)
    return prior / (1 + information) * (1 + signal)


def _log_time_constants(models: Sequence[Model]) -> FloatArray:
    return np.minimum(np.log(time_constants(models)), math.log(LONGEST_TIME_CONSTANT))

"""Reading evidence by family: probabilities, time constants and words."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from rtmmn.arrays import FloatArray
from rtmmn.models.base import Model, time_constants

# Poublan-Couzardot et al.'s bands for a Bayes factor.
BANDS = ((100, "decisive"), (10, "strong"), (3, "substantial"))


def family_names(models: Sequence[Model], *, merge_controls: bool = False) -> list[str]:
    """Each model's family. The article that defined them pools `null` and `DD` as `control`."""
    merged = ("null", "DD") if merge_controls else ()
    return ["control" if model.family in merged else model.family for model in models]


def normalised(log_weights: FloatArray) -> FloatArray:
    """Weights that sum to 1 along the first axis. A failed model's NaN gets no weight."""
    finite = np.where(np.isnan(log_weights), -1e300, log_weights)
    weights = np.exp(finite - finite.max(axis=0))
    return weights / weights.sum(axis=0)


def probabilities(log_evidence: FloatArray, family_of: Sequence[str]) -> dict[str, FloatArray]:
    """Posterior probability of each family, from equal prior mass on each."""
    names, shares = _membership(tuple(family_of))
    by_family = shares @ normalised(log_evidence).reshape(len(family_of), -1)
    by_family /= by_family.sum(axis=0)
    return dict(zip(names, by_family.reshape(-1, *log_evidence.shape[1:]), strict=True))


@lru_cache(16)
def _membership(family_of: tuple[str, ...]) -> tuple[list[str], FloatArray]:
    """The families, and (n_families, n_models) each model's share of its family's prior."""
    names = list(dict.fromkeys(family_of))
    members = np.array(family_of) == np.array(names)[:, None]
    return names, members / members.sum(axis=1, keepdims=True)


def in_words(log_bayes_factor: float) -> str:
    """The strength of a Bayes factor, whichever way it points."""
    strength = abs(log_bayes_factor)
    return next((word for edge, word in BANDS if strength >= math.log(edge)), "inconclusive")


def leader(probability: Mapping[str, float]) -> tuple[str, float]:
    """The likeliest family, and its log Bayes factor against the runner-up.

    Against all the rest together, two tied families out of ten would each look strong.
    """
    ranked = sorted(probability, key=probability.__getitem__, reverse=True)
    if len(ranked) < 2:
        return ranked[0], 0.0
    first, second = (math.log(max(probability[name], 1e-300)) for name in ranked[:2])
    return ranked[0], first - second


@dataclass(frozen=True, kw_only=True)
class TimeConstant:
    """The posterior over one family's time constants, in trials."""

    grid: FloatArray  # (n,), ascending
    posterior: FloatArray  # (n, ...)

    @property
    def median(self) -> FloatArray:
        return self.grid[(self.posterior.cumsum(axis=0) >= 0.5).argmax(axis=0)]

    @property
    def p_infinite(self) -> FloatArray:
        return self.posterior[np.isinf(self.grid)].sum(axis=0)

    @property
    def mean(self) -> FloatArray:
        """The model average; NaN on a grid that includes ∞, where only the median has meaning."""
        return np.tensordot(np.where(np.isinf(self.grid), np.nan, self.grid), self.posterior, 1)


def time_constant_posteriors(
    log_evidence: FloatArray, models: Sequence[Model]
) -> dict[str, TimeConstant]:
    """For each family that has time constants, their posterior given that family."""
    tau, family = time_constants(models), np.array(family_names(models))
    found = {}
    for name in dict.fromkeys(family[~np.isnan(tau)].tolist()):
        rows = np.flatnonzero(family == name)
        rows = rows[tau[rows].argsort()]
        found[name] = TimeConstant(grid=tau[rows], posterior=normalised(log_evidence[rows]))
    return found

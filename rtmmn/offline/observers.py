"""The time constant of the leaky observers, whichever of them is true (Maheu et al. 2019)."""

from collections.abc import Sequence

from rtmmn.arrays import FloatArray
from rtmmn.evidence.families import TimeConstant, time_constant_posteriors
from rtmmn.evidence.group import family_evidence
from rtmmn.models.base import Model
from rtmmn.models.catalogue import SETS

OBSERVERS = "observers"


def over_observers(log_evidence: FloatArray, models: Sequence[Model]) -> dict[str, TimeConstant]:
    """The further family `observers`, where there are at least two of IF, AF and TP to pool."""
    rows = [row for row, model in enumerate(models) if model.family in SETS[OBSERVERS]]
    if len({models[row].family for row in rows}) < 2:
        return {}
    omegas = [f"{models[row].time_constant}" for row in rows]
    pooled = [Model(omega, OBSERVERS, float(omega)) for omega in dict.fromkeys(omegas)]
    return time_constant_posteriors(family_evidence(log_evidence[rows], omegas), pooled)

"""Many models advanced together."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from rtmmn.arrays import FloatArray, IntArray
from rtmmn.models.base import Learner, Model, Stimuli, World
from rtmmn.models.catalogue import FAMILIES

# Transition tables for one stretch of stimuli hold at most about this many counts per model.
COUNTS_AT_ONCE = 8192


@dataclass(frozen=True)
class Bank:
    """The beliefs of all models. It never changes, so both possible tones can be tried on it."""

    models: tuple[Model, ...]
    world: World
    learners: tuple[Learner, ...]
    columns: tuple[IntArray, ...]  # where each learner's models stand
    failures: tuple[str, ...] = ()  # one line for each learner that raised and was dropped

    @classmethod
    def start(cls, models: Sequence[Model], world: World | None = None) -> Self:
        world = world or World()
        columns: dict[type[Learner], list[int]] = {}
        for column, model in enumerate(models):
            columns.setdefault(FAMILIES[model.family].learner, []).append(column)
        learners = [kind.start([models[i] for i in at], world) for kind, at in columns.items()]
        return cls(tuple(models), world, tuple(learners), tuple(map(np.array, columns.values())))

    def hear(self, stimuli: Stimuli, *, keep_going: bool = False) -> tuple[FloatArray, Self]:
        """Return the raw values (n_stimuli, n_models) and the bank after these stimuli.

        With `keep_going`, a learner that raises is dropped and listed in `failures`, and its
        values are NaN. A live run needs that; anywhere else the error should surface.
        """
        values = np.full((len(stimuli), len(self.models)), np.nan)
        step = max(1, COUNTS_AT_ONCE // self.world.n_items**2)
        learners, columns, failures = [], [], self.failures
        for learner, at in zip(self.learners, self.columns, strict=True):
            try:
                for first in range(0, len(stimuli), step):
                    rows = slice(first, first + step)
                    values[rows, at], learner = learner.hear(stimuli[rows])
            except Exception as error:
                if not keep_going:
                    raise
                families = ", ".join(dict.fromkeys(self.models[i].family for i in at))
                failures += (f"{families}: {error!r}",)
            else:
                learners.append(learner)
                columns.append(at)
        after = type(self)(self.models, self.world, tuple(learners), tuple(columns), failures)
        return values, after


def model_values(
    models: Sequence[Model], stimuli: Stimuli, world: World, fresh: Sequence[int] | IntArray = ()
) -> FloatArray:
    """Raw values (n_stimuli, n_models); the models start afresh at each index in `fresh`."""
    bank = Bank.start(models, world)
    edges = sorted({0, *map(int, fresh), len(stimuli)})
    values = np.empty((len(stimuli), len(models)))
    for first, stop in pairwise(edges):
        values[first:stop] = bank.hear(stimuli[first:stop])[0]
    return values

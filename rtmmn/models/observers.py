"""Leaky observers of items, alternations and transitions (Maheu et al. 2019)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rtmmn.arrays import FloatArray, IntArray
from rtmmn.models.base import Model, Stimuli, World, linear_recursion, time_constants

NONE = -1  # no previous item, or nothing to count


@dataclass(frozen=True)
class Observer:
    """Leaky counts of outcomes within contexts, under a flat prior that never leaks.

    A subclass says what the context and the outcome of a stimulus are.
    """

    n_items: int
    keep: FloatArray  # (n_models,): exp(−1/ω)
    counts: FloatArray  # (n_contexts, n_outcomes, n_models)
    previous: int = NONE

    @staticmethod
    def table_shape(n_items: int) -> tuple[int, int]:
        raise NotImplementedError

    def events(self, item: IntArray, previous: IntArray) -> tuple[IntArray, IntArray, FloatArray]:
        """Each stimulus's context and outcome, and how many items share that outcome."""
        raise NotImplementedError

    @classmethod
    def start(cls, models: Sequence[Model], world: World) -> Self:
        counts = np.zeros((*cls.table_shape(world.n_items), len(models)))
        return cls(world.n_items, np.exp(-1 / time_constants(models)), counts)

    def hear(self, stimuli: Stimuli) -> tuple[FloatArray, Self]:
        item, trial = stimuli.item, np.arange(len(stimuli))
        context, outcome, sharing = self.events(item, np.append(self.previous, item[:-1]))
        counted = context != NONE

        # Counts rise and then leak, so the newest stimulus already has the weight `keep`.
        add = np.zeros((len(item), *self.counts.shape))
        add[trial, context, outcome] = counted[:, None] * self.keep
        states = linear_recursion(self.counts, self.keep, add)

        evidence = states[trial, context] + 1
        odds = evidence.sum(axis=1) / evidence[trial, outcome] * sharing[:, None]
        surprise_bits = np.log2(np.where(counted[:, None], odds, self.n_items))
        return surprise_bits, type(self)(self.n_items, self.keep, states[-1].copy(), int(item[-1]))


class ItemFrequency(Observer):
    """IF: how often each sound occurs."""

    @staticmethod
    def table_shape(n_items: int) -> tuple[int, int]:
        return 1, n_items

    def events(self, item: IntArray, previous: IntArray) -> tuple[IntArray, IntArray, FloatArray]:
        return np.zeros_like(item), item, np.ones(len(item))


class AlternationFrequency(Observer):
    """AF: how often the sound changes. All other sounds share the probability of a change."""

    @staticmethod
    def table_shape(n_items: int) -> tuple[int, int]:
        return 1, 2

    def events(self, item: IntArray, previous: IntArray) -> tuple[IntArray, IntArray, FloatArray]:
        changed = item != previous
        sharing = np.where(changed, self.n_items - 1.0, 1.0)
        return np.minimum(previous, 0), changed.astype(np.intp), sharing


class TransitionProbabilities(Observer):
    """TP: how often each sound follows each sound."""

    @staticmethod
    def table_shape(n_items: int) -> tuple[int, int]:
        return n_items, n_items

    def events(self, item: IntArray, previous: IntArray) -> tuple[IntArray, IntArray, FloatArray]:
        return previous, item, np.ones(len(item))

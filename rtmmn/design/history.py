"""The stimuli and amplitudes so far, summed so that planning costs the same at any trial."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rtmmn.arrays import FloatArray, IntArray
from rtmmn.design.products import Products
from rtmmn.evidence.trials import TRIALS_PER_INTERCEPT
from rtmmn.models.bank import Bank
from rtmmn.models.base import Model, Stimuli

LARGEST_AMPLITUDE = 1e100  # anything larger is no measurement, and would overflow the sums


@dataclass(frozen=True)
class Stretch:
    """Consecutive trials that share an intercept."""

    first: int
    previous: IntArray  # the stimulus before each
    values: FloatArray


class Totals(NamedTuple):
    measured: Products  # of the trials with an amplitude, which is the last column
    expected: Products  # of the models alone, over all trials but the flagged ones
    n_intercepts: int  # that the measured trials need


class History:
    """Amplitudes may come late, in any order, twice or never."""

    def __init__(self, models: Sequence[Model]) -> None:
        self.sequence: list[int] = []
        self.amplitudes: dict[int, float] = {}  # by index; NaN for a flagged trial
        self._fresh = self._bank = Bank.start(models)  # `_bank` stands before the open stretch
        self._first = self._previous = 0  # of the open stretch
        self._closed: list[Stretch] = []
        none, previous = np.empty((0, len(models) + 1)), np.empty(0, np.intp)
        empty = Products.of(none, previous), Products.of(none[:, 1:], previous)
        self._totals = [Totals(*empty, 0)]  # before each closed stretch, and after the last

    def observe(self, index: int, amplitude: float) -> None:
        self.amplitudes[index] = amplitude if abs(amplitude) < LARGEST_AMPLITUDE else math.nan
        while len(self._totals) > 1 and self._end(len(self._totals) - 2) > index:
            self._totals.pop()

    def start_run(self) -> None:
        self._close(partial=True)
        self._bank, self._previous = self._fresh, 0

    def totals(self) -> Totals:
        """Over the trials played."""
        self._close()
        return self._with(self._hear(self.sequence[self._first :])[0])

    def added_by(
        self, fixed: Sequence[int], plans: IntArray, lengths: Sequence[int]
    ) -> list[Products]:
        """What the `fixed` stimuli and then each row of `plans` would add, cut to each length."""
        self._close()
        items = [*self.sequence[self._first :], *fixed]
        known, bank = self._hear(items)
        n_known, n_played = len(known.values), len(self.sequence) - self._first
        values = np.empty((len(plans), n_known + plans.shape[1], len(bank.models)))
        values[:, :n_known] = known.values
        for row, plan in zip(values, plans, strict=True):
            row[n_known:] = bank.hear(Stimuli.of(plan))[0]
        before = [self._previous, *items]
        previous = np.column_stack([np.tile(before, (len(plans), 1)), plans[:, :-1]])
        played = Products.of(known.values[:n_played], known.previous[:n_played])
        ends = (n_known + length for length in lengths)
        return [Products.of(values[:, :end], previous[:, :end]).plus(played, -1) for end in ends]

    def _end(self, stretch: int) -> int:
        return self._closed[stretch].first + len(self._closed[stretch].values)

    def _hear(self, items: list[int]) -> tuple[Stretch, Bank]:
        values, bank = self._bank.hear(Stimuli.of(items))
        return Stretch(self._first, np.array([self._previous, *items])[:-1], values), bank

    def _close(self, *, partial: bool = False) -> None:
        while len(self.sequence) - self._first >= (1 if partial else TRIALS_PER_INTERCEPT):
            items = self.sequence[self._first : self._first + TRIALS_PER_INTERCEPT]
            stretch, self._bank = self._hear(items)
            self._closed.append(stretch)
            self._first, self._previous = self._first + len(items), items[-1]
        for stretch in self._closed[len(self._totals) - 1 :]:
            self._totals.append(self._with(stretch))

    def _with(self, stretch: Stretch) -> Totals:
        """The totals so far, joined with the next stretch."""
        indices = range(stretch.first, stretch.first + len(stretch.values))
        # Infinity marks an amplitude that has yet to come.
        amplitudes = np.array([self.amplitudes.get(index, math.inf) for index in indices])
        measured, expected = np.isfinite(amplitudes), ~np.isnan(amplitudes)
        columns, before = np.column_stack([stretch.values, amplitudes]), self._totals[-1]
        return Totals(
            before.measured.plus(Products.of(columns[measured], stretch.previous[measured])),
            before.expected.plus(Products.of(stretch.values[expected], stretch.previous[expected])),
            before.n_intercepts + int(measured.any()),
        )

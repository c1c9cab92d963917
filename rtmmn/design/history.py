"""The stimuli and amplitudes so far, summed so that planning costs the same at any trial."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rtmmn.arrays import FloatArray, IntArray
from rtmmn.design.information import products
from rtmmn.evidence.fit import Fit
from rtmmn.evidence.sums import Sums
from rtmmn.evidence.trials import TRIALS_PER_INTERCEPT, Trials
from rtmmn.models.bank import Bank
from rtmmn.models.base import Model, Stimuli

LARGEST_AMPLITUDE = 1e100  # anything larger is no measurement, and would overflow the sums


@dataclass(frozen=True)
class Stretch:
    """Consecutive trials that share an intercept."""

    first: int
    previous: int  # the stimulus before the first
    values: FloatArray


class History:
    """Amplitudes may come late, in any order, twice or never."""

    def __init__(self, models: Sequence[Model]) -> None:
        self.sequence: list[int] = []
        self.amplitudes: dict[int, float] = {}  # by index; NaN for a flagged trial
        self._fresh = self._bank = Bank.start(models)  # `_bank` stands before the open stretch
        self._first = self._previous = 0  # of the open stretch
        self._closed: list[Stretch] = []
        self._products = np.zeros((len(models) + 1,) * 2)  # of the closed stretches
        self._totals: list[Sums] = []  # up to the end of each closed stretch

    def observe(self, index: int, amplitude: float) -> None:
        self.amplitudes[index] = amplitude if abs(amplitude) < LARGEST_AMPLITUDE else math.nan
        while self._totals and self._end(len(self._totals) - 1) > index:
            self._totals.pop()

    def start_run(self) -> None:
        self._close(partial=True)
        self._bank, self._previous = self._fresh, 0

    def look_ahead(
        self, fixed: Sequence[int], plans: IntArray
    ) -> tuple[Fit, FloatArray, FloatArray]:
        """The fit so far, the `products` up to the end of `fixed`, and what each plan would add.

        `fixed` are the stimuli already advised; each row of `plans` would follow them.
        """
        self._close()
        known = np.array([*self.sequence[self._first :], *fixed], dtype=np.intp)
        values, bank = self._bank.hear(Stimuli.of(known))
        fit = self._fit(Stretch(self._first, self._previous, values[: len(known) - len(fixed)]))
        ahead = np.empty((len(plans), len(known) + plans.shape[1], values.shape[1]))
        ahead[:, : len(known)] = values
        for row, plan in zip(ahead, plans, strict=True):
            row[len(known) :] = bank.hear(Stimuli.of(plan))[0]
        before = np.append(self._previous, known)
        lagged = np.column_stack([np.tile(before, (len(plans), 1)), plans[:, :-1]])
        present = products(values, before[:-1])
        return fit, self._products + present, products(ahead, lagged) - present

    def _end(self, stretch: int) -> int:
        return self._closed[stretch].first + len(self._closed[stretch].values)

    def _close(self, *, partial: bool = False) -> None:
        while len(self.sequence) - self._first >= (1 if partial else TRIALS_PER_INTERCEPT):
            items = self.sequence[self._first : self._first + TRIALS_PER_INTERCEPT]
            values, self._bank = self._bank.hear(Stimuli.of(items))
            self._closed.append(Stretch(self._first, self._previous, values))
            self._products += products(values, np.array([self._previous, *items[:-1]]))
            self._first, self._previous = self._first + len(items), items[-1]

    def _fit(self, present: Stretch) -> Fit:
        for stretch in self._closed[len(self._totals) :]:
            self._totals.append(self._with(stretch))
        return Fit(
            members=self._bank.models,
            score="scale-free",
            shape=(),
            sums=self._with(present),
            class_totals=np.empty((2, 0)),  # only the published score reads them
        )

    def _with(self, stretch: Stretch) -> Sums:
        """The totals so far, joined with the next stretch."""
        indices = range(stretch.first, stretch.first + len(stretch.values))
        items = np.array([stretch.previous, *self.sequence[indices.start : indices.stop]])
        amplitudes = np.array([self.amplitudes.get(index, math.nan) for index in indices])
        trials = Trials.of(items[1:], include=~np.isnan(amplitudes))
        trials = replace(trials, previous_kind=items[:-1])
        sums = trials.sums(stretch.values, amplitudes[:, None], "scale-free", 2)
        return self._totals[-1].joined(sums) if self._totals else sums

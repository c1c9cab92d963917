"""Evidence that is updated trial by trial, at a cost that does not grow."""

from collections.abc import Sequence

import numpy as np

from rtmmn.arrays import FloatArray
from rtmmn.evidence.fit import Fit
from rtmmn.evidence.scores import Score
from rtmmn.evidence.sums import Sums
from rtmmn.evidence.trials import TRIALS_PER_INTERCEPT, Trials
from rtmmn.history import History
from rtmmn.models.base import Model


class OnlineEvidence:
    """After any trial, `cumulative()` equals `fit_values` on all trials so far.

    The newest trials wait as rows and are folded into the sums some fifty at a time, which
    costs hardly more than folding one.
    """

    def __init__(
        self,
        models: Sequence[Model],
        n_signals: int,
        *,
        score: Score = "scale-free",
        n_kinds: int = 2,
        rolling_trials: int = 200,
    ) -> None:
        self.models, self.score, self.n_kinds = tuple(models), score, n_kinds
        self._rolling_trials = rolling_trials
        length = max(rolling_trials, TRIALS_PER_INTERCEPT)
        self._facts = History(length, (6,), np.intp)
        self._values, self._amplitudes = (
            History(length, (len(models),)),
            History(length, (n_signals,)),
        )
        self._n_folded, self._group = 0, -1
        self._nothing, self._class_totals = self._sums_from(0)
        self._closed = self._open = self._nothing  # earlier groups of trials, and the present one

    def add(self, trial: Trials, values: FloatArray, amplitudes: FloatArray) -> None:
        """Take one trial, flagged or not, with its (n_models,) values and (n_signals,) data."""
        group = int(trial.groups(self.score)[0])
        if group != self._group or self._facts.stop - self._n_folded == TRIALS_PER_INTERCEPT:
            self._open, self._class_totals = self._present()
            self._n_folded = self._facts.stop
        if group != self._group:
            self._closed, self._open = self._closed.joined(self._open), self._nothing
            self._group = group
        classes = trial.deviant, trial.standard, trial.include
        self._facts.append(np.array([*classes, trial.previous_kind, trial.block, trial.position]).T)
        self._values.append(values[None])
        self._amplitudes.append(amplitudes[None])

    def cumulative(self) -> Fit:
        present, class_totals = self._present()
        return self._fit(self._closed.joined(present), class_totals)

    def rolling(self) -> Fit:
        """The last trials only, summed afresh: subtracting expired ones would lose precision.

        This is a description. Looked at often enough it passes any threshold by chance.
        """
        return self._fit(*self._sums_from(max(0, self._facts.stop - self._rolling_trials)))

    def _present(self) -> tuple[Sums, FloatArray]:
        waiting, class_totals = self._sums_from(self._n_folded)
        return self._open.joined(waiting, same_group=True), self._class_totals + class_totals

    def _sums_from(self, first: int) -> tuple[Sums, FloatArray]:
        facts, values, amplitudes = (
            rows.between(first, rows.stop) for rows in (self._facts, self._values, self._amplitudes)
        )
        deviant, standard, include = facts[:, :3].T > 0
        trials = Trials(
            deviant=deviant,
            standard=standard,
            include=include,
            previous_kind=facts[:, 3],
            block=facts[:, 4],
            position=facts[:, 5],
        )
        return trials.sums(values, amplitudes, self.score, self.n_kinds), trials.class_totals(
            values
        )

    def _fit(self, sums: Sums, class_totals: FloatArray) -> Fit:
        shape = sums.yy.shape
        return Fit(
            members=self.models, score=self.score, shape=shape, sums=sums, class_totals=class_totals
        )

"""Evidence that is updated trial by trial, at a cost that does not grow."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from rtmmn.arrays import FloatArray
from rtmmn.evidence.fit import Fit, fit_values
from rtmmn.evidence.scores import Score
from rtmmn.evidence.sums import Sums
from rtmmn.evidence.trials import Trials
from rtmmn.models.base import Model


class OnlineEvidence:
    """After any trial, `cumulative()` equals `fit_values` on all trials so far."""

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
        self._recent: deque[tuple[Trials, FloatArray, FloatArray]] = deque(maxlen=rolling_trials)
        nothing = np.empty((0, len(models))), np.empty((0, n_signals))
        self._none = Trials.of(np.empty(0, int)).sums(*nothing, score, n_kinds)
        self._closed = self._open = self._none  # earlier groups of trials, and the present one
        self._group = -1
        self._class_totals = np.zeros((2, 1 + len(models)))

    def add(self, trial: Trials, values: FloatArray, amplitudes: FloatArray) -> None:
        """Take one trial, flagged or not, with its (n_models,) values and (n_signals,) data."""
        values, amplitudes = values[None], amplitudes[None]
        self._recent.append((trial, values, amplitudes))
        self._class_totals = self._class_totals + trial.class_totals(values)
        if not trial.include[0]:
            return
        group = int(trial.groups(self.score)[0])
        if group != self._group:
            self._closed, self._open = self._closed.joined(self._open), self._none
            self._group = group
        new = trial.sums(values, amplitudes, self.score, self.n_kinds)
        self._open = self._open.joined(new, same_group=True)

    def cumulative(self) -> Fit:
        return self._fit(self._closed.joined(self._open))

    def rolling(self) -> Fit:
        """The last trials only, summed afresh: subtracting expired ones would lose precision.

        This is a description. Looked at often enough it passes any threshold by chance.
        """
        if not self._recent:
            return self._fit(self._none)
        trials, values, amplitudes = zip(*self._recent, strict=True)
        recent = Trials.concatenate(list(trials))
        return fit_values(
            np.concatenate(amplitudes), np.concatenate(values), self.models, recent, self.score
        )

    def _fit(self, sums: Sums) -> Fit:
        return Fit(
            members=self.models,
            score=self.score,
            shape=sums.yy.shape,
            sums=sums,
            class_totals=self._class_totals,
        )

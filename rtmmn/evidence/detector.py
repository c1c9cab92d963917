"""The verdict: whether deviants and standards evoke different responses."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rtmmn.arrays import BoolArray, FloatArray
from rtmmn.evidence.scores import scale_free
from rtmmn.evidence.sums import Regression, Sums
from rtmmn.evidence.trials import Trials

THRESHOLD = 20
Polarity = Literal["either", "negative", "positive"]


@dataclass(frozen=True, kw_only=True)
class Search:
    """Where to look for a response."""

    window_s: tuple[float, float] | None = None
    roi_only: bool = False
    polarity: Polarity = "either"


@dataclass(frozen=True, kw_only=True)
class Location:
    """When and where the evidence lies, given that there is a response."""

    peak_s: float
    start_s: float
    end_s: float
    channel: int  # where the difference stands out most
    time_weights: FloatArray  # (n_windows,), summing to 1
    difference_uv: FloatArray  # (n_channels,): deviant minus standard at that time


class Detector:
    """Bayes factors for a deviance response, which may be checked after every trial."""

    def __init__(
        self,
        times_s: FloatArray,
        n_channels: int,
        n_contrasts: int,
        n_kinds: int,
        roi: Sequence[int],
        parameters: Search,
    ) -> None:
        self.times_s, self._roi, self._n_channels = times_s, np.array(roi), n_channels
        none = Sums.of(np.empty((0, 1)), np.empty((0, len(times_s))), 0, np.empty(0, int))
        self._sums = [none] * n_contrasts
        self._scores = np.zeros((n_contrasts, len(times_s)))
        self.contrast_log_bayes_factors = np.zeros(n_contrasts)
        self.log_bayes_factor = 0.0

    def update(
        self, windows: FloatArray, good: BoolArray, sides: Sequence[int], trial: Trials
    ) -> float:
        """Take an included trial, and return its amplitude."""
        wave = windows[:, self._roi].sum(axis=1) / max(good[self._roi].sum(), 1)
        amplitude = float(wave @ self.location(0).time_weights)
        for contrast, side in enumerate(sides):
            if side >= 0:
                new = Sums.of(np.array([[float(side)]]), wave[None], 0, np.zeros(1, int))
                self._sums[contrast] = sums = self._sums[contrast].joined(new, same_group=True)
                self._scores[contrast] = scale_free(Regression.of(sums, project=False), 0.5)[0]
        scores = self._scores[:, self.times_s > 0]
        each = np.logaddexp.reduce(scores, axis=1) - math.log(scores.shape[1])
        self.contrast_log_bayes_factors = each
        self.log_bayes_factor = float(np.logaddexp.reduce(each) - math.log(len(each)))
        return amplitude

    def prepare(self) -> None:
        """Do the work that can wait until a trial has been published."""

    def location(self, contrast: int) -> Location:
        weights = np.exp(self._scores[contrast] - self._scores[contrast].max()) * (self.times_s > 0)
        peak_s = float(self.times_s[weights.argmax()])
        return Location(
            peak_s=peak_s,
            start_s=peak_s,
            end_s=peak_s,
            channel=int(self._roi[0]),
            time_weights=weights / weights.sum(),
            difference_uv=np.full(self._n_channels, np.nan),
        )

"""Finding the sample that belongs to a marker."""

from bisect import bisect_right
from dataclasses import dataclass

import numpy as np

from rtmmn.arrays import FloatArray
from rtmmn.eeg.epochs import EpochGrid
from rtmmn.history import History

HISTORY_S = 30.0  # how late a marker may be
SETTLE_S = 0.15  # the filter's ringing after a restart
SET_BACK_S = 1.0


@dataclass(frozen=True, slots=True)
class Place:
    status: str  # "ok", or why there is no whole epoch
    sample: int | None = None


class Timeline:
    """The times of recent samples, on the recorder's clock, and the breaks between them."""

    def __init__(self, grid: EpochGrid, rate_hz: float) -> None:
        self._grid, self._period_s = grid, 1 / rate_hz
        self._soonest_s = 0.7 * float(grid.times_s[-1])  # allows for a rate that is far off
        self._settle = round(SETTLE_S * rate_hz)
        self.length = round(HISTORY_S * rate_hz) + len(grid.times_s)
        self._times = History(self.length)
        self.start_run()

    def start_run(self) -> None:
        self.first_sample = self._ordered_from = self._times.stop
        self.first_s, self.latest_s = np.nan, -np.inf
        self._breaks: list[int] = []

    @property
    def n_samples(self) -> int:
        """Over all runs, which is also how samples are numbered."""
        return self._times.stop

    def add(self, times: FloatArray, *, after_break: bool) -> None:
        if self.n_samples == self.first_sample:
            self.first_s = float(times[0])
        elif after_break:
            self._breaks = self._breaks[
                bisect_right(self._breaks, self._times.start - self._settle) :
            ]
            self._breaks.append(self.n_samples)
        if times[0] < self.latest_s - SET_BACK_S:
            self._ordered_from = self.n_samples
        elif times[0] < self.latest_s:
            times = np.maximum(times, self.latest_s)  # a refitted line may start a little lower
        self._times.append(times)
        self.latest_s = float(times[-1])

    def place(self, time_s: float) -> Place | None:
        """Where a stimulus at this time lies, or None while its epoch is still to come."""
        if not self.latest_s >= time_s + self._soonest_s:
            return None
        start = max(self._times.start, self._ordered_from)
        times = self._times.between(start, self.n_samples)
        after = int(times.searchsorted(time_s))
        nearest = after - (after > 0 and time_s - times[after - 1] < times[after] - time_s)
        sample = start + nearest
        first, last = sample - self._grid.n_before, sample + self._grid.n_after
        if first < self.first_sample:
            return Place("outside_eeg")
        if first < start:
            return Place("marker_too_late")
        next_break = bisect_right(self._breaks, first - self._settle)
        if next_break < len(self._breaks) and self._breaks[next_break] <= last:
            return Place("dropout")
        if abs(times[nearest] - time_s) > max(2 * self._period_s, 0.02):
            return Place("dropout")  # the sender's clock offset jumped across this marker
        return Place("ok", sample) if last < self.n_samples else None

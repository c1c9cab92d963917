"""The last seconds of EEG, prepared for the eye."""

import math
from collections import deque

import numpy as np

from rtmmn.arrays import BoolArray, FloatArray
from rtmmn.eeg.channels import Layout
from rtmmn.history import History
from rtmmn.monitor.reports import Signal
from rtmmn_apps.gui.frames import LONGEST_SPAN_S

CENTRING_S = 1.0  # drift slower than this would carry a trace out of its lane
GAP_S = 0.03  # or three samples, if that is longer
MOST_MARKS = 250


class Traces:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._length = round((LONGEST_SPAN_S + 1) * layout.rate_hz)
        self._clear()

    def _clear(self) -> None:
        n_channels = len(self._layout.names)
        self._times = History(self._length)
        self._values = History(self._length, (n_channels,), np.float32)
        self._level = np.full(n_channels, np.nan)
        self.newest_s = math.nan
        self.marks: deque[tuple[float, str]] = deque(maxlen=MOST_MARKS)  # times and kinds

    def mark(self, time_s: float, kind: str) -> None:
        # One far ahead is the last file's, on that file's clock.
        if not time_s > self.newest_s + LONGEST_SPAN_S:
            self.marks.append((time_s, kind))

    def add(self, signal: Signal, good: BoolArray | None) -> None:
        times, values = signal.times[-self._length :], signal.values[-self._length :]
        # Another file's clock may start anywhere.
        steps = np.diff(times, prepend=self.newest_s)
        if len(jumps := np.flatnonzero((steps < -GAP_S) | (steps > LONGEST_SPAN_S))):
            self._clear()
            times, values = times[jumps[-1] :], values[jumps[-1] :]
        if not len(times):
            return
        values = np.where(np.isfinite(values), values, np.nan)
        if len(self._layout.reference) and good is not None:
            weights = self._layout.reference_weights(good)
            values = values - (np.nan_to_num(values) @ weights)[:, None]
        n_parts = math.ceil(4 * (times[-1] - times[0]) / CENTRING_S) or 1
        for part in np.array_split(np.arange(len(times)), min(max(n_parts, 1), len(times))):
            self._append(times[part], values[part])

    def _append(self, times: FloatArray, values: FloatArray) -> None:
        mean = values.mean(axis=0)
        before = np.where(np.isnan(self._level), np.nan_to_num(values[0]), self._level)
        elapsed_s = times[-1] - (times[0] if math.isnan(self.newest_s) else self.newest_s)
        change = np.nan_to_num(mean - before) * min(max(elapsed_s, 0) / CENTRING_S, 1)
        ramp = np.arange(1, len(times) + 1)[:, None] / len(times)
        self._times.append(times)
        self._values.append(np.clip(values - before - ramp * change, -1e30, 1e30))
        self._level, self.newest_s = before + change, float(times[-1])

    def between(
        self, start_s: float, stop_s: float, pixel_s: float
    ) -> tuple[FloatArray, FloatArray, BoolArray]:
        """Times, values, and whether each sample is joined to the next."""
        times, values = (h.between(h.start, h.stop) for h in (self._times, self._values))
        first, last = times.searchsorted([start_s - 2 * pixel_s, stop_s + 2 * pixel_s])
        times, values = (part[max(first - 1, 0) : last + 1] for part in (times, values))
        gap_s = max(GAP_S, 3 / self._layout.rate_hz)
        if len(times) > 8 and np.median(np.diff(times)) < pixel_s / 3:
            # Each pixel's extremes draw the same picture as all its samples.
            starts = np.flatnonzero(np.diff(np.floor(times / pixel_s), prepend=-np.inf))
            extremes = [end.reduceat(values, starts) for end in (np.fmin, np.fmax)]
            times = times[starts].repeat(2)
            values = np.stack(extremes, axis=1).reshape(len(times), -1)
            gap_s += pixel_s
        return times, values, np.diff(times, append=np.inf) < gap_s

"""From a sender's clock to the recorder's."""

from collections import deque
from statistics import median
from typing import TypeVar

import numpy as np

from rtmmn.arrays import FloatArray

RESET_S = 0.5  # an offset this far from the last ones means that a clock was restarted
REACH_S = 30.0  # drift is not extrapolated beyond this: the stamps may be on another clock
MOST_DRIFT = 1e-3

Stamps = TypeVar("Stamps", float, FloatArray)


class ClockOffsets:
    """A robust line through the latest offset measurements; zero while there is none."""

    def __init__(self) -> None:
        self._measured: deque[tuple[float, float]] = deque(maxlen=12)
        self._stamp_s = self.latest_s = self._drift = 0.0

    def __bool__(self) -> bool:
        return bool(self._measured)

    def add(self, stamp_s: float, offset_s: float) -> None:
        if not np.isfinite([stamp_s, offset_s]).all():
            return
        if abs(offset_s - self.at(stamp_s)) > RESET_S:
            self._measured.clear()
        self._measured.append((stamp_s, offset_s))
        slopes = [
            (b - a) / (t_b - t_a)
            for t_a, a in self._measured
            for t_b, b in self._measured
            if t_b > t_a + 1
        ]
        self._drift = min(max(median(slopes), -MOST_DRIFT), MOST_DRIFT) if slopes else 0.0
        self._stamp_s = stamp_s
        self.latest_s = median(value + self._drift * (stamp_s - t) for t, value in self._measured)

    def at(self, stamps: Stamps) -> Stamps | float:
        if not self._drift:
            return self.latest_s
        elapsed = np.minimum(np.maximum(stamps - self._stamp_s, -REACH_S), REACH_S)
        return self.latest_s + self._drift * elapsed

"""From raw blocks of the EEG stream to samples with a time on the recorder's clock."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtmmn.arrays import FloatArray
from rtmmn.eeg.clock import SampleClock
from rtmmn.errors import InputError
from rtmmn.log import Notice, Stream

RATE_WARNING, RATE_LIMIT = 0.01, 0.2  # of the true rate against the declared one


@dataclass(frozen=True, slots=True)
class TimedBlock:
    times: FloatArray
    values: NDArray[Any]  # as sent
    gap_s: float | None  # see Timed


class TimedStream:
    """One connection to the EEG. Values wait here while the clock holds their stamps."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self.clock = SampleClock(stream.rate_hz)
        self._waiting: deque[tuple[NDArray[Any], FloatArray | float]] = deque()
        self._n_samples = 0
        self._rate_reported = False

    def push(
        self, stamps: FloatArray, values: NDArray[Any], offsets: FloatArray | float
    ) -> Iterator[TimedBlock | Notice]:
        """Gaps are found on the sender's clock, where no noise from the offsets can fake one."""
        if not np.isfinite(stamps.sum()):  # a sample with no time is as good as lost
            known = np.isfinite(stamps)
            stamps, values = stamps[known], values[known]
            offsets = np.broadcast_to(offsets, known.shape)[known]
        if len(stamps):
            self._waiting.append((values, offsets))
            yield from self._release(stamps, last=False)

    def flush(self) -> Iterator[TimedBlock | Notice]:
        yield from self._release(np.empty(0), last=True)

    def _release(self, stamps: FloatArray, *, last: bool) -> Iterator[TimedBlock | Notice]:
        for timed in self.clock.push(stamps, last=last):
            yield from self._check_rate()
            values, offsets = self._take(len(timed.times))
            self._n_samples += len(values)
            yield TimedBlock(timed.times + offsets, values, timed.gap_s)

    def _take(self, n: int) -> tuple[NDArray[Any], FloatArray | float]:
        if len(self._waiting[0][0]) == n:
            return self._waiting.popleft()
        parts = []
        while n:
            values, given = self._waiting.popleft()
            offsets = np.broadcast_to(given, len(values))
            if len(values) > n:
                self._waiting.appendleft((values[n:], offsets[n:]))
            parts.append((values[:n], offsets[:n]))
            n -= len(parts[-1][0])
        if len(parts) == 1:
            return parts[0]
        return np.concatenate([p[0] for p in parts]), np.concatenate([p[1] for p in parts])

    def _check_rate(self) -> Iterator[Notice]:
        declared_hz, true_hz = self._stream.rate_hz, 1 / self.clock.period_s
        error = abs(true_hz / declared_hz - 1)
        if error < RATE_WARNING:
            return
        found = f"{self._stream.name!r} declares {declared_hz:g} Hz, but its stamps show"
        # A line fitted to a few jittery seconds can be far off without meaning anything.
        settled = self._n_samples > 12 * declared_hz
        if error > RATE_LIMIT and (settled or not self._n_samples):
            unit = ", as if its clock counted milliseconds" if true_hz < declared_hz / 500 else ""
            raise InputError(
                f"{found} {true_hz:.4g} Hz{unit}. Correct the sender's rate, or have it stamp "
                "with the LSL clock, in seconds."
            )
        if settled and not self._rate_reported:
            self._rate_reported = True
            text = f"{found} {true_hz:.4g} Hz. Markers are placed by the stamps; latencies within"
            yield Notice("warning", "rate", f"{text} an epoch are off by {error:.1%}.")

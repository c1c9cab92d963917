"""When each sample was taken, and where samples are missing, from the stamps alone."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rtmmn.arrays import FloatArray

LEARN_S = 3.0  # held at the start, to learn the jitter
LASTING_S = 1.5  # a shift that is not undone within this is a gap
LONGEST_HOLD_S = 10.0
EDGE_S = 0.25  # a gap is a step across this much on either side, unlike a wrong rate
REFIT_S = 1.0
FIT_S = 20.0


@dataclass(frozen=True, slots=True)
class Timed:
    """The smoothed times of the next samples."""

    times: FloatArray
    gap_s: float | None  # at a segment's start the time missing before it, else None


class SampleClock:
    """Follows the stamps with a straight line, which starts anew after each gap.

    Samples near the line are released at once. One that is far off is held, with those behind
    it, until the stamps either come back (a burst) or stay away (a gap). So nothing released
    is ever taken back. Every decision falls at a sample count, so block sizes do not matter.
    """

    def __init__(self, rate_hz: float) -> None:
        self._rate_hz = rate_hz
        self.period_s = 1 / rate_hz  # measured
        self.jitter_s = 0.0
        self._held: FloatArray = np.empty(0)
        self._past: FloatArray = np.empty(0)  # released stamps, up to the last refit
        self._fresh: list[FloatArray] = []  # and since
        self._origin_s = np.nan  # the line's value at the last refit
        self._since_refit = self._in_segment = 0
        self._cleared = 0  # held samples that were found to be no gap
        self._gap_s: float | None = 0.0

    def push(self, stamps: FloatArray, *, last: bool = False) -> Iterator[Timed]:
        """Take more stamps and release all that can be; with `last`, everything."""
        self._held = np.concatenate([self._held, stamps]) if len(self._held) else stamps
        while len(self._held):
            if np.isnan(self._origin_s):
                if len(self._held) < self._count(LEARN_S) and not last:
                    return
                self._learn(self._held[: self._count(LEARN_S)])
            line = self._line(min(len(self._held), self._count(REFIT_S) - self._since_refit))
            far = np.abs(self._held[: len(line)] - line) > self._tolerance_s
            far[: self._cleared] = False
            n = int(far.argmax()) if far.any() else len(line)
            if n:
                yield self._release(line[:n])
            elif not self._judge(last):
                return

    @property
    def _tolerance_s(self) -> float:
        return 0.6 * (self.period_s + self.jitter_s)

    def _count(self, seconds: float) -> int:
        return max(2, round(seconds * self._rate_hz))

    def _line(self, n: int) -> FloatArray:
        return self._origin_s + self.period_s * np.arange(self._since_refit, self._since_refit + n)

    def _residuals(self, stamps: FloatArray) -> FloatArray:
        return stamps - stamps[0] - self.period_s * np.arange(len(stamps))

    def _learn(self, stamps: FloatArray) -> None:
        steps = np.diff(stamps)
        if len(steps):
            regular = np.abs(steps - np.median(steps)) < 0.5 * np.median(steps)
            if regular.mean() > 0.8:
                self.period_s = float(steps[regular].mean())
        self.jitter_s = _jitter(self._residuals(stamps))
        self._start_segment(stamps[: self._count(LASTING_S)])

    def _start_segment(self, stamps: FloatArray) -> None:
        # Later gaps and bursts only raise stamps, so the lowest ones belong to this segment.
        residuals = np.sort(self._residuals(stamps))
        own = residuals[residuals <= residuals[0] + self._tolerance_s + 0.6 * self.jitter_s]
        self._origin_s = stamps[0] + own[len(own) // 2]
        self._since_refit = self._in_segment = 0
        self._cleared = 1

    def _release(self, times: FloatArray) -> Timed:
        n, timed = len(times), Timed(times, self._gap_s)
        self._fresh.append(self._held[:n])
        self._held, self._gap_s = self._held[n:], None
        self._cleared = max(0, self._cleared - n)
        self._since_refit += n
        self._in_segment += n
        if self._since_refit == self._count(REFIT_S):
            self._refit()
        return timed

    def _recent(self) -> FloatArray:
        self._past = np.concatenate([self._past, *self._fresh])[-self._count(FIT_S) :]
        self._fresh = []
        return self._past

    def _refit(self) -> None:
        past = self._recent()
        stride = len(past) // 1000 | 1
        index = np.arange(-len(past), 0)[::stride]  # 0 is the next sample
        next_s = self._origin_s + self.period_s * self._since_refit
        errors = past[::stride] - next_s - self.period_s * index
        if len(past) >= self._count(LEARN_S):
            self.jitter_s = _jitter(errors)

        own = index >= -self._in_segment
        errors, index = errors[own], index[own]
        half = len(errors) // 2
        slope = _quantile(errors[-half:] - errors[:half], 0.5) / (index[-half] - index[0])
        if len(errors) * stride < self._count(FIT_S / 2):
            drift = slope * len(errors) * stride  # trust a short stretch only above its jitter
            slope *= drift**2 / (drift**2 + self.jitter_s**2 / 4 + 1e-18)
        errors = errors - slope * index
        middle = _quantile(errors, 0.5)
        reach = self._tolerance_s + self.jitter_s
        self._origin_s = next_s + np.clip(errors, middle - reach, middle + reach).mean()
        self.period_s = max(self.period_s + slope, 1e-3 / self._rate_hz)
        self._since_refit = 0

    def _judge(self, last: bool) -> bool:
        """Decide about the first held sample, which is far off. False if it is too early."""
        held = self._held[: self._count(LONGEST_HOLD_S)]
        errors = held - self._line(len(held))
        side = np.sign(errors[0])
        # While a backlog drains the stamps hardly advance, so both they and the count must.
        lasted = np.abs(held - held[0]) >= 0.9 * LASTING_S
        lasted[: self._count(LASTING_S) - 1] = False
        n = int(lasted.argmax()) + 1 if lasted.any() else len(held)
        away = side * errors[:n]
        back = (away <= 0.5 * self.period_s) & (away >= -self._tolerance_s)
        if back.any():
            self._cleared = max(1, int(back.argmax()))
            return True
        if not (lasted.any() or last or len(held) == self._count(LONGEST_HOLD_S)):
            return False

        edge = self._count(EDGE_S)
        before = self._recent()[-min(edge, self._in_segment) :]
        line_before = self._line(1) + self.period_s * np.arange(-len(before), 0)
        away_before = side * (before - line_before)
        jump_at = int(np.diff(away[:edge], prepend=away_before[-1]).argmax())
        step = min(_quantile(away[:edge], 0.5), _quantile(away, 0.5)) - _quantile(away_before, 0.5)
        backwards = _quantile(away[:edge], 0.5) < -self._tolerance_s  # the lone outlier misled
        jitter = self.jitter_s if side < 0 else min(_jitter(errors[:n]), 3 * self.jitter_s)
        if jump_at or backwards or step <= 0.6 * (self.period_s + max(self.jitter_s, jitter)):
            # Clear up to the next sign of a jump, which then gets a hearing of its own.
            jumps = np.abs(np.diff(away[: edge + 1])) > self._tolerance_s
            self._cleared = int(jumps.argmax()) + 1 if jumps.any() else min(edge, n)
            return True
        expected_s = self._line(1)[0]
        self._start_segment(held[:n])
        self._gap_s = float(self._origin_s - expected_s)
        if self._gap_s < -0.1:
            self._past = np.empty(0)  # a clock that was set back would look like jitter
        return True


def _jitter(residuals: FloatArray) -> float:
    """How late stamps are, against the promptest that follows. A gap adds nothing to this."""
    return _quantile(residuals - np.minimum.accumulate(residuals[::-1])[::-1], 0.9)


def _quantile(values: FloatArray, share: float) -> float:
    # np.quantile takes ten times as long on arrays this small.
    at = int(share * len(values))
    return float(np.partition(values, at)[at])

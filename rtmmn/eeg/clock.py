"""When each sample was taken, and where samples are missing, from the stamps alone."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rtmmn.arrays import BoolArray, FloatArray, IntArray

LEARN_S = 3.0  # held at the start, to learn the jitter
LASTING_S = 1.5  # a shift that is not undone within this is a gap; twice this if it is small
LONGEST_HOLD_S = 30.0
STALL_S = 0.15  # stamps this late come from a stall, and say nothing about jitter or rate
DRAINING = 0.04  # stamps that catch up faster than this are a backlog rather than a fast clock
SET_BACK_S = 0.1
REFIT_S = 1.0
FIT_S = 20.0
RESTART_S = 1.0  # stamps that fall back by this much come from a restarted clock
# The stamps that a fit looks at. They are uneven, as a fixed stride could beat against packets.
_PICKS = (np.arange(1500) + np.random.default_rng(0).random(1500)) / 1500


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
        self._wait_s = 0.0  # how long the average sample waits for its stamp
        self._held: FloatArray = np.empty(0)
        self._past: FloatArray = np.empty(0)  # released stamps, up to the last refit
        self._fresh: list[FloatArray] = []  # and since
        self._origin_s = np.nan  # the line's value at the last refit
        self._since_refit = self._in_segment = 0
        self._trust = 0  # gaps that may still pass before the period is doubted
        self._cleared = 0  # held samples that were found to be no gap
        self._gap_s: float | None = 0.0

    def push(self, stamps: FloatArray, *, last: bool = False) -> Iterator[Timed]:
        """Take more stamps and release all that can be; with `last`, everything."""
        self._held = np.concatenate([self._held, stamps]) if len(self._held) else stamps
        while len(self._held):
            if np.isnan(self._origin_s) and not self._open(last):
                return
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

    def _draining(self, errors: FloatArray) -> BoolArray:
        """For each sample, whether the stamps were still catching up just before it."""
        lowest, lag = np.minimum.accumulate(errors), self._count(LASTING_S / 2)
        before = lowest[np.maximum(np.arange(len(errors)) - lag, 0)]
        return before - lowest > DRAINING * LASTING_S / 2 + self.jitter_s

    def _open(self, last: bool) -> bool:
        """Start the first segment, once any opening backlog is through. False if too early."""
        if len(self._held) < self._count(LEARN_S) and not last:
            return False
        opening = _until_restart(self._held[: self._count(LONGEST_HOLD_S)])
        settled = ~self._draining(self._residuals(opening))
        settled[: min(self._count(LEARN_S), len(opening)) - 1] = False
        if settled.any():
            opening = opening[: settled.argmax() + 1]
        elif last or len(opening) < len(self._held):
            self.period_s = max(float(np.ptp(opening)) / (len(opening) - 1), 1e-3 / self._rate_hz)
        else:
            return False
        self._learn(opening, self.period_s)
        self._start_segment(opening)
        return True

    def _learn(self, stamps: FloatArray, expected_s: float) -> None:
        """Estimate the period and the jitter from stamps that may hold gaps and stalls."""
        steps = np.diff(stamps)
        if len(steps) < 4:
            return
        typical_s = _quantile(steps, 0.5)
        ratio = typical_s / expected_s
        self.period_s = typical_s if ratio > 1.5 or 0.99 < ratio < 1 else expected_s
        residuals = self._residuals(stamps)
        floor = _floor(residuals)
        packets = np.diff(np.flatnonzero(steps > 0.25 * self.period_s))
        if ratio < 0.1 and len(packets) and _quantile(packets, 0.5) > 1:
            # A sender that stamps a packet's samples as it unpacks them is right only for the last.
            self._wait_s = (packets.mean() - 1) / 2 * self.period_s
        else:
            episode = np.cumsum(residuals == floor)
            stalled = np.isin(episode, episode[residuals > floor + STALL_S]) & (residuals > floor)
            residuals = np.where(stalled, floor, residuals)
        # Late stamps catch up again, so only a gap lifts the floor beneath them.
        lifts = np.diff(floor, prepend=floor[0])
        self.jitter_s = _jitter(residuals)
        residuals -= np.cumsum(lifts * (lifts > 0.75 * self.period_s + self.jitter_s))
        self.jitter_s = _jitter(self._add_slope(residuals, np.arange(len(residuals))))

    def _add_slope(self, errors: FloatArray, index: IntArray) -> FloatArray:
        """Correct the period by the errors' trend, as far as that stands out; return the rest."""
        half = len(errors) // 2
        rises = errors[-half:] - errors[:half]
        rise = _robust_mean(rises, 2 * self.jitter_s)
        slope = rise / (index[-half:] - index[:half]).mean()
        if index[-1] - index[0] < self._count(FIT_S / 2):
            scatter = _quantile(np.abs(rises - rise), 0.8)
            doubt = max(scatter, _jitter(errors - slope * index) / 2)
            slope *= rise**2 / (rise**2 + doubt**2 + 1e-24)
        self.period_s = max(self.period_s + slope, 1e-3 / self._rate_hz)
        return errors - slope * index

    def _start_segment(self, stamps: FloatArray) -> None:
        # Later gaps and bursts only raise stamps, so the lowest ones belong to this segment.
        residuals = np.sort(self._residuals(stamps))
        own = residuals[residuals <= residuals[0] + self._tolerance_s + 0.6 * self.jitter_s]
        self._origin_s = stamps[0] + own[len(own) // 2]
        self._since_refit = self._in_segment = 0
        self._cleared = 1

    def _release(self, times: FloatArray) -> Timed:
        n, timed = len(times), Timed(times - self._wait_s, self._gap_s)
        stamps = self._held[:n]
        if self._cleared:  # a long stall must not pass for jitter
            stamps = np.where(np.abs(stamps - times) < 4 * self._tolerance_s, stamps, times)
        self._fresh.append(stamps)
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
        picks = (
            (_PICKS * len(past)).astype(int) if len(past) > len(_PICKS) else np.arange(len(past))
        )
        index = picks - len(past)  # 0 is the next sample
        next_s = self._origin_s + self.period_s * self._since_refit
        errors = past[picks] - next_s - self.period_s * index
        if len(past) >= self._count(LEARN_S):
            self.jitter_s = _jitter(errors)

        own = index >= -self._in_segment
        errors = self._add_slope(errors[own], index[own])
        self._origin_s = next_s + _robust_mean(errors, self._tolerance_s + self.jitter_s)
        self._since_refit = 0
        if self._in_segment >= self._count(FIT_S / 2):
            self._trust = 2

    def _judge(self, last: bool) -> bool:
        """Decide about the first held sample, which is far off. False if it is too early."""
        held = _until_restart(self._held[: self._count(LONGEST_HOLD_S)])
        errors = held - self._line(len(held))
        away = np.sign(errors[0]) * errors
        beyond_jitter = np.minimum.accumulate(away) > self._tolerance_s + self.jitter_s
        needed_s = np.where(beyond_jitter, LASTING_S, 2 * LASTING_S)
        # A gap has not lasted while a backlog may still be draining.
        passed_s = np.minimum(np.abs(held - held[0]), np.arange(1, len(held) + 1) / self._rate_hz)
        lasted = (passed_s >= needed_s) & ~(self._draining(errors) & (errors[0] > 0))
        n = int(lasted.argmax()) + 1 if lasted.any() else len(held)
        back = (away[:n] <= 0.5 * self.period_s) & (away[:n] >= -self._tolerance_s)
        if back.any():
            self._cleared = max(1, int(back.argmax()))
        elif not (lasted.any() or last or len(held) < len(self._held)):
            return False
        elif n < self._count(LASTING_S / 4) and away[0] < self._tolerance_s + SET_BACK_S:
            self._cleared = n  # the stream ends before a small shift could be undone
        elif abs(_quantile(away[:n], 0.5)) <= self._tolerance_s:
            self._cleared = int((away[:n] <= self._tolerance_s).argmax()) + 1
        else:
            self._confirm_gap(held[:n])
        return True

    def _confirm_gap(self, stamps: FloatArray) -> None:
        expected_s = self._line(1)[0]
        if stamps[0] < expected_s - SET_BACK_S:
            self._past, self._fresh = np.empty(0), []  # it would look like jitter
        elif self._trust:
            self._trust -= 1
        else:
            # Gaps in quick succession may only mean that the period or the jitter is off.
            self._learn(np.concatenate([self._recent(), stamps]), self.period_s)
        self._start_segment(stamps)
        self._gap_s = float(self._origin_s - expected_s)


def _until_restart(stamps: FloatArray) -> FloatArray:
    restarts = np.flatnonzero(np.diff(stamps) < -RESTART_S)
    return stamps[: restarts[0] + 1] if len(restarts) else stamps


def _floor(residuals: FloatArray) -> FloatArray:
    """For each stamp, the promptest from there on."""
    return np.minimum.accumulate(residuals[::-1])[::-1]


def _jitter(residuals: FloatArray) -> float:
    """How late stamps are against their floor. A gap adds nothing to this."""
    late_s = _quantile(residuals - _floor(residuals), 0.9)
    # Samples of one chunk share their error, and a few chunks show only part of its range.
    n_chunks = np.count_nonzero(np.abs(np.diff(residuals)) > late_s / 8)
    return late_s * (1 + 6 / max(int(n_chunks), 3))


def _robust_mean(values: FloatArray, reach: float) -> float:
    middle = _quantile(values, 0.5)
    return float(np.minimum(np.maximum(values, middle - reach), middle + reach).mean())


def _quantile(values: FloatArray | IntArray, share: float) -> float:
    # np.quantile takes ten times as long on arrays this small.
    at = int(share * len(values))
    return float(np.partition(values, at)[at])

"""The timing tracker: when the next onset is due."""

from math import isnan, nan
from statistics import median
from typing import NamedTuple

from rtmmn.models.kalman.filter import HISTORY, REVIEW_EVERY, SETTLED, Noise, Track
from rtmmn.models.kalman.parameters import KalmanParameters
from rtmmn.models.kalman.readings import UNTIMED, Omission, Timing

# Most jitter carries over to later onsets, so a tracker mostly trusts the latest one.
DRIFT = (4.0, 0.002)
# For tones in groups of 2 to 6: a mask, and the off-beat intervals of three groups in a row.
_GROUPS = [((1 << 3 * n) - 1, sum(1 << (i * n - 1) for i in (1, 2, 3))) for n in range(2, 7)]
_REMEMBERED_BEATS = (1 << 18) - 1


class Clock(NamedTuple):
    """Tracks onsets and their interval. Times are from the last onset, which keeps them small."""

    last_s: float = nan
    track: Track | None = None  # None while the buffer fills
    noise: Noise = Noise()
    intervals: tuple[float, ...] = ()
    n_seen: int = 0
    off_beat: int = 0  # one bit per interval, the latest lowest
    old_beat_s: float = nan  # after a displaced onset: when the next is due if the beat held

    def tolerance_s(self, track: Track, parameters: KalmanParameters) -> float:
        floor = parameters.timing_floor * abs(track.step)
        return max(self.noise.tolerance(track, parameters.gate), floor, 1e-9)

    def omission(self, parameters: KalmanParameters) -> Omission | None:
        """What will have been omitted if nothing comes in time."""
        if self.track is None or isnan(self.last_s) or self._group_ends():
            return None
        due_s = self.last_s + max(self.track.level, self.old_beat_s)  # max passes over this NaN
        return Omission(due_s, due_s + self.tolerance_s(self.track, parameters))

    def after(self, onset_s: float, parameters: KalmanParameters) -> tuple[Timing, "Clock"]:
        """Judge an onset, and learn from it unless it was a mismatch."""
        last_s, track, noise, intervals, n_seen, off_beat, old_beat_s = self
        if isnan(onset_s) and isnan(last_s):
            return UNTIMED, self
        interval = onset_s - last_s
        if not interval > 0:  # unknown, or the clock was set back
            track = track and _restarted(track)
            return UNTIMED, Clock(onset_s, track, noise, intervals, n_seen, off_beat)

        timing, off, new_beat_s, kept = Timing(interval), False, nan, interval
        if track is not None:
            tolerance = self.tolerance_s(track, parameters)
            if abs(interval - old_beat_s) < min(tolerance, abs(interval - track.level)):
                track = track._replace(level=old_beat_s)
                kept += track.step - old_beat_s
            distance = abs(interval - track.level) / tolerance
            off = distance > 1
            paused = off and (interval > parameters.pause * track.step or self._group_ends())
            timing = Timing(interval, track.level, tolerance, 0.0 if paused else distance, paused)
            if off:
                new_beat_s = nan if paused else track.level + track.step - interval
                track = _restarted(track)
            else:
                noise = noise.after(track, interval)
                level, step, p00, p01, p11 = track.after(interval, DRIFT)
                track = Track(level - interval, step, p00, p01, p11)

        intervals, n_seen = (*intervals[1 - HISTORY :], kept), n_seen + 1
        off_beat = (off_beat << 1 | off) & _REMEMBERED_BEATS
        if off and (since := _new_tempo(intervals, off_beat)):
            intervals, n_seen, off_beat, new_beat_s = intervals[-since:], since, 0, nan
            track, noise = _fit(intervals, parameters)
        elif parameters.buffer - 1 <= n_seen and (n_seen < SETTLED or track is None):
            track, noise = _fit(intervals, parameters)
        elif track and n_seen % REVIEW_EVERY == 0 and _is_wide(track, noise, parameters):
            # Deviants that a wide tolerance let in would keep it wide for ever.
            fitted, narrow = _fit(intervals, parameters)
            if narrow.variance < noise.variance / 4:
                track, noise = fitted, narrow
        return timing, Clock(onset_s, track, noise, intervals, n_seen, off_beat, new_beat_s)

    def _group_ends(self) -> bool:
        off_beat = self.off_beat
        return off_beat.bit_count() >= 3 and any(off_beat & m == bits for m, bits in _GROUPS)


def _restarted(track: Track) -> Track:
    """The same tempo, counted from an onset that was not predicted."""
    return Track(track.step, *track[1:])


def _is_wide(track: Track, noise: Noise, parameters: KalmanParameters) -> bool:
    return noise.tolerance(track, parameters.gate) > parameters.timing_floor * track.step


def _new_tempo(intervals: tuple[float, ...], off_beat: int) -> int:
    """How many of the last intervals belong to a new rhythm; 0 if the old one holds."""
    last = intervals[-3:]
    if off_beat & 0b111 == 0b111 and max(last) < 1.5 * min(last):
        return 3
    return 10 if (off_beat & 0b1111111111).bit_count() >= 6 else 0


def _fit(intervals: tuple[float, ...], parameters: KalmanParameters) -> tuple[Track, Noise]:
    """Start a tracker on some intervals, leaving out a minority of deviant ones."""
    centre = median(intervals)
    spread = 1.5 * median([abs(interval - centre) for interval in intervals])
    # A few random intervals often lie close together by chance.
    floor = parameters.timing_floor if len(intervals) >= 12 else 0.3
    reach = max(parameters.gate * spread, floor * centre)
    usual = [interval for interval in intervals if abs(interval - centre) <= reach]
    if len(usual) < 0.75 * len(intervals):
        usual = list(intervals)
    n, step = len(usual), sum(usual) / len(usual)
    variance = sum((interval - step) * (interval - step) for interval in usual) / max(n - 1, 1)
    expected = DRIFT[0] + 2  # an interval's variance: the drift and two onsets' noise
    doubt = expected / n
    return Track(step, step, expected - 1 + doubt, doubt, doubt), Noise(variance / expected, n - 1)

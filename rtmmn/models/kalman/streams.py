"""The streams of one feature, each with a value tracker and a timing tracker."""

from collections.abc import Hashable, Sequence
from math import inf, nan
from typing import Any, NamedTuple, Self

from rtmmn.models.kalman.filter import HISTORY, REVIEW_EVERY, SETTLED, Noise, Track
from rtmmn.models.kalman.grouping import (
    LONGEST_PATTERN,
    RESOLUTION,
    SOUNDS_ALIKE,
    group_values,
    is_regular,
)
from rtmmn.models.kalman.parameters import KalmanParameters
from rtmmn.models.kalman.readings import NO_STREAM, FeatureReading, Prediction
from rtmmn.models.kalman.timing import Clock

DRIFT = (0.01, 0.0001)  # a value is mostly noise around a level that moves slowly
# A stream gains 2 for returning after its usual number of stimuli and otherwise loses 3, or 4
# within a pattern. The bounds let a pattern outlast its violations, and keep chance
# runs from passing as one.
IN_PATTERN, LEAST_STEADY, MOST_STEADY = 6, -12, 24
ANY = "any"  # the one stream of sounds that have no standard


class Stream(NamedTuple):
    tracker: Any  # a Track for a number; the sound itself for a category
    last: int  # the stimulus that it last matched
    cycle: int = 0  # the usual number of stimuli from one match to the next
    last_gap: int = 0
    steadiness: int = 0
    beat_holds: bool = False  # whether it went back to its old places after it last came early
    clock: Clock | None = None  # only within a pattern; other streams follow the common rhythm


class Heard(NamedTuple):
    at: int
    value: Any
    onset_s: float
    stream: int


class Streams:
    """What numbers and categories share: memory, patterns, and the review of the buffer.

    An instance is changed only while `after` makes it, so readings may keep it.
    """

    __slots__ = (
        "count",
        "disturbed",
        "history",
        "name",
        "next_id",
        "noise",
        "parameters",
        "rebuilt",
        "streams",
    )

    def __init__(self, name: str, parameters: KalmanParameters) -> None:
        self.name, self.parameters = name, parameters
        self.streams: dict[int, Stream] = {}
        self.history: tuple[Heard, ...] = ()
        self.noise = Noise()
        self.count = self.next_id = 0
        self.disturbed = -1  # the last stimulus that may have shifted a pattern
        self.rebuilt = False  # whether the last stimulus led to other streams

    def after(
        self, at: int, value: Any, onset_s: float, disturbed: int
    ) -> tuple[FeatureReading, Self]:
        """Hear stimulus number `at`; a value of None is unknown."""
        new = self._copy(at)
        if value is None:
            new.disturbed = at
            return FeatureReading(self.name, nan, self), new
        new.disturbed, new.count = max(disturbed, self.disturbed), self.count + 1
        if new.count <= self.parameters.buffer:
            new.history += (Heard(at, value, onset_s, NO_STREAM),)
            if new.count == self.parameters.buffer:
                new._rebuild(new._groups()[0])
            return FeatureReading(self.name, self._shown(value, NO_STREAM), self), new

        found, distance = new._nearest(value)
        if found == NO_STREAM or distance > 1:
            found, timing, fading = new._open(at, value), 0.0, 0.0
            new.disturbed = at
        else:
            timing, fading = new._extend(found, at, value, onset_s)
        new.history = (*self.history[1 - HISTORY :], Heard(at, value, onset_s, found))
        if distance > 1 or new.count < SETTLED or new.count % REVIEW_EVERY == 0:
            new._review()
        shown = self._shown(value, found)
        return FeatureReading(self.name, shown, self, found, distance, timing, fading), new

    def predictions(self) -> list[Prediction]:
        return [
            Prediction(number, *self._expected(number, stream.tracker), _due_s(stream.clock))
            for number, stream in self.streams.items()
        ]

    def _copy(self, at: int) -> Self:
        """The same belief, less the streams that are forgotten by now."""
        new, oldest = object.__new__(type(self)), at - self.parameters.memory
        new.streams = {number: s for number, s in self.streams.items() if s.last >= oldest}
        new.name, new.parameters, new.history = self.name, self.parameters, self.history
        new.noise, new.count, new.next_id = self.noise, self.count, self.next_id
        new.disturbed, new.rebuilt = self.disturbed, False
        return new

    def _open(self, at: int, value: Any) -> int:
        self.streams[self.next_id] = Stream(self._start(value), at)
        self.next_id += 1
        return self.next_id - 1

    def _extend(self, number: int, at: int, value: Any, onset_s: float) -> tuple[float, float]:
        """Add a stimulus to a stream. Return its timing distance, and how faded the stream was."""
        tracker, last, cycle, last_gap, steadiness, beat_holds, clock = self.streams[number]
        gap, distance, in_pattern = at - last, 0.0, steadiness >= IN_PATTERN
        excused = self.disturbed > last and steadiness > 0
        held = False
        if in_pattern and last_gap < cycle:
            # After 1 2 2 comes 1 if the repeat was inserted, but 2 if it replaced a tone.
            held = last_gap + gap == cycle
            excused, beat_holds = excused or (held and beat_holds), held
        if gap == cycle and 1 < gap <= LONGEST_PATTERN:
            steadiness = min(steadiness + 2, MOST_STEADY)
        elif cycle == 0:
            cycle = gap
        elif not excused:
            distance = 2.0 * abs(gap - cycle) * in_pattern  # the tolerance is half a slot
            steadiness = max(steadiness - 3 - in_pattern, LEAST_STEADY)
            cycle = gap if steadiness <= 0 and (gap == last_gap or cycle == 1) else cycle

        if steadiness <= 0:
            clock = None
        else:
            clock = clock or Clock()
            if gap != cycle or self.disturbed >= last:
                clock = clock._replace(last_s=nan)
            timing, clock = clock.after(onset_s, self.parameters)
            if in_pattern and clock.n_seen >= SETTLED:
                distance = max(distance, timing.distance)
        if distance > 1 or (max(gap, cycle) > 1 and not in_pattern and self._is_due(at, number)):
            self.disturbed = at
        tracker, last_gap = self._learn(tracker, value), cycle if held else gap
        self.streams[number] = Stream(tracker, at, cycle, last_gap, steadiness, beat_holds, clock)
        return distance, 0.0 if in_pattern else (gap - 1) / self.parameters.memory

    def _is_due(self, at: int, filler: int) -> bool:
        """Whether this slot belongs to another stream's pattern."""
        return any(
            stream.steadiness >= IN_PATTERN and stream.last + stream.cycle == at
            for number, stream in self.streams.items()
            if number != filler
        )

    def _review(self) -> None:
        """Find the streams again if the recent values contradict them.

        The first buffer may have held a deviant, or random values that fell close together.
        """
        if self._is_plain():
            return
        recent = self.history[-7:]
        opened = [self.streams.get(heard.stream) for heard in recent]
        if sum(stream is not None and stream.cycle == 0 for stream in opened) >= 6:
            # Nearly every value is new: the old standard is gone, and must not outvote them.
            self.history, self.count = recent, max(len(recent), self.parameters.buffer)
            self._rebuild(self._groups()[0])
            return
        labels, variance = self._groups()
        pairs = {
            (heard.stream, label)
            for heard, label in zip(self.history, labels, strict=True)
            if heard.stream in self.streams
        }
        agree = len(pairs) == len(self.streams) == len({label for _, label in pairs})
        if not agree or variance < self.noise.variance / 4:
            self._rebuild(labels)

    def _rebuild(self, labels: Sequence[Hashable]) -> None:
        """Run fresh trackers through the history, one stream for each label."""
        disturbed, history = self.disturbed, []
        self.streams, self.noise, self.disturbed, self.rebuilt = {}, Noise(), -1, True
        numbers: dict[Hashable, int] = {}
        for (at, value, onset_s, _), label in zip(self.history, labels, strict=True):
            if label in numbers:
                self._extend(numbers[label], at, value, onset_s)
            else:
                numbers[label] = self._open(at, value if label is not ANY else ANY)
            history.append(Heard(at, value, onset_s, numbers[label]))
        self.history, self.disturbed = tuple(history), max(disturbed, self.disturbed)

    def _nearest(self, value: Any) -> tuple[int, float]:
        """The best stream and the distance from it; with no stream, nothing is violated."""
        raise NotImplementedError

    def _start(self, value: Any) -> Any:
        raise NotImplementedError

    def _learn(self, tracker: Any, value: Any) -> Any:
        raise NotImplementedError

    def _groups(self) -> tuple[Sequence[Hashable], float]:
        """A label for each value in the history, and the variance within labels."""
        raise NotImplementedError

    def _is_plain(self) -> bool:
        """Whether the streams are so few and exact that a review would change nothing."""
        raise NotImplementedError

    def _shown(self, value: Any, number: int) -> float:
        return float(value)

    def _expected(self, number: int, tracker: Any) -> tuple[float, float]:
        raise NotImplementedError


class Numbers(Streams):
    """A feature such as frequency. Its streams share one estimate of the measurement noise."""

    __slots__ = ()

    def _nearest(self, value: float) -> tuple[int, float]:
        best, least = NO_STREAM, inf if self.streams else 0.0
        for number, stream in self.streams.items():
            level, tolerance = self._expected(number, stream.tracker)
            distance = abs(value - level) / tolerance
            if distance < least:
                best, least = number, distance
        return best, least

    def _start(self, value: float) -> Track:
        return Track(value, 0.0, 1 + DRIFT[0], 0.0, 10 * DRIFT[1])

    def _learn(self, tracker: Track, value: float) -> Track:
        self.noise = self.noise.after(tracker, value)
        return tracker.after(value, DRIFT)

    def _groups(self) -> tuple[Sequence[Hashable], float]:
        return group_values([heard.value for heard in self.history])

    def _is_plain(self) -> bool:
        return self.noise.variance == 0 and len(self.streams) <= 2

    def _expected(self, number: int, tracker: Track) -> tuple[float, float]:
        tolerance = self.noise.tolerance(tracker, self.parameters.gate)
        return tracker.level, max(tolerance, RESOLUTION * abs(tracker.level), 1e-100)


class Categories(Streams):
    """A feature that is the same or not, such as which sound was played: a tracker with R = 0."""

    __slots__ = ()

    def _nearest(self, value: Hashable) -> tuple[int, float]:
        for number, stream in self.streams.items():
            if stream.tracker == value or stream.tracker == ANY:
                return number, 0.0
        return NO_STREAM, inf if self.streams else 0.0

    def _start(self, value: Hashable) -> Hashable:
        return value

    def _learn(self, tracker: Hashable, value: Hashable) -> Hashable:
        return tracker

    def _groups(self) -> tuple[Sequence[Hashable], float]:
        values = [heard.value for heard in self.history]
        return values if is_regular(values, SOUNDS_ALIKE) else [ANY] * len(values), 0.0

    def _is_plain(self) -> bool:
        return len(self.streams) <= 2 and all(s.tracker != ANY for s in self.streams.values())

    def _expected(self, number: int, tracker: Any) -> tuple[float, float]:
        return nan if tracker == ANY else self._shown(tracker, number), 0.0


class Joint(Categories):
    """All features at once. A stream is a combination of the features' own streams."""

    __slots__ = ()

    def recombined(self, features: Sequence[Streams]) -> Self:
        """The same history, after some feature's streams were found anew."""
        new = self._copy(0)
        labels = [{heard.at: heard.stream for heard in feature.history} for feature in features]
        new.history = tuple(
            heard._replace(value=tuple(label.get(heard.at, NO_STREAM) for label in labels))
            for heard in self.history
        )
        if new.count >= self.parameters.buffer:
            new._rebuild(new._groups()[0])
        return new

    def _shown(self, value: Hashable, number: int) -> float:
        return nan if number == NO_STREAM else float(number)


def _due_s(clock: Clock | None) -> float:
    return clock.last_s + clock.track.level if clock and clock.track else nan

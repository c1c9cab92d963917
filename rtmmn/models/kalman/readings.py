"""What the trackers report.

A distance is an innovation over its tolerance, so a tracker fires above 1.
"""

from math import log, nan
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from rtmmn.models.kalman.streams import Streams

NO_STREAM = -1


class Omission(NamedTuple):
    """A stimulus that did not come, on the markers' clock."""

    expected_s: float
    overdue_s: float  # when the tolerance ran out


class Timing(NamedTuple):
    """A timing tracker's view of one interval; NaN where it had none."""

    interval_s: float = nan
    expected_s: float = nan
    tolerance_s: float = nan
    distance: float = 0.0
    paused: bool = False  # a gap between blocks or groups of tones, which is no mismatch


UNTIMED = Timing()


class Prediction(NamedTuple):
    """What one stream expected."""

    stream: int
    value: float
    tolerance: float
    due_s: float  # NaN unless the stream keeps a beat of its own within a pattern


class FeatureReading(NamedTuple):
    """One feature of one stimulus."""

    name: str
    value: float  # for the joint tracker, the number of the combination's stream
    before: "Streams"
    stream: int = NO_STREAM
    value_distance: float = 0.0
    timing_distance: float = 0.0
    fading: float = 0.0  # from 0 to 1: how near its stream was to being forgotten

    def predictions(self) -> list[Prediction]:
        """One for each stream that was alive before the stimulus."""
        return self.before.predictions()


class Reading(NamedTuple):
    """One stimulus, as all trackers saw it."""

    onset_s: float
    distance: float  # the largest of any tracker
    features: tuple[FeatureReading, ...]
    rhythm: Timing
    omission: Omission | None  # in the gap before this stimulus

    @property
    def mismatch(self) -> bool:
        return self.distance > 1

    @property
    def surprise(self) -> float:
        """The distance up to 1, then compressed towards 2: exact standards make it unbounded."""
        return self.distance if self.distance <= 1 else 2 - 1 / (1 + log(self.distance))

    @property
    def fired(self) -> tuple[str, ...]:
        """Each feature and tracker that reported a mismatch, as in `frequency:value`."""
        fired = [f"{f.name}:value" for f in self.features if f.value_distance > 1]
        fired += [f"{f.name}:timing" for f in self.features if f.timing_distance > 1]
        return (*fired, "rhythm:timing") if self.rhythm.distance > 1 else tuple(fired)

    @property
    def source(self) -> str | None:
        return ",".join(self.fired) if self.mismatch else None

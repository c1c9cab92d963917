"""The Kalman-MMN model as a member of the bank."""

from collections.abc import Iterable, Iterator, Sequence
from math import nan
from typing import NamedTuple

import numpy as np

from rtmmn.arrays import FloatArray
from rtmmn.models.base import Model, Stimuli, World
from rtmmn.models.kalman.derived import Derived
from rtmmn.models.kalman.parameters import KalmanParameters
from rtmmn.models.kalman.readings import NO_STREAM, FeatureReading, Omission, Reading
from rtmmn.models.kalman.streams import Categories, Joint, Numbers
from rtmmn.models.kalman.timing import Clock

MISMATCH, SURPRISE = "kalman_mismatch", "kalman_surprise"
LARGEST = 1e100  # a value whose square could overflow counts as unknown, like NaN


class KalmanTrackers(NamedTuple):
    """Trackers for each feature, for all features jointly, and for the rhythm of all onsets."""

    graded: tuple[bool, ...]  # for each model: the surprise, or else the mismatch
    parameters: KalmanParameters
    identity: Categories
    features: tuple[Numbers, ...]  # the given ones, then the derived ones
    joint: Joint | None
    derived: Derived
    rhythm: Clock = Clock()
    n_heard: int = 0
    disturbed: int = -1  # the last stimulus that may have shifted a pattern
    reading: Reading | None = None  # of the last stimulus

    @classmethod
    def start(cls, models: Sequence[Model], world: World) -> "KalmanTrackers":
        names, parameters = world.feature_names, world.kalman
        derived = Derived.start(names, parameters)
        return cls(
            graded=tuple(model.name == SURPRISE for model in models),
            parameters=parameters,
            identity=Categories("identity", parameters),
            features=tuple(Numbers(name, parameters) for name in names + derived.names),
            joint=Joint("joint", parameters) if len(names) > 1 else None,
            derived=derived,
        )

    def hear(self, stimuli: Stimuli) -> tuple[FloatArray, "KalmanTrackers"]:
        values, trackers = [], self
        for reading, trackers in self.follow(stimuli):  # noqa: B007
            values += [reading.surprise if graded else reading.mismatch for graded in self.graded]
        return np.array(values, dtype=float).reshape(len(stimuli), len(self.graded)), trackers

    def follow(self, stimuli: Stimuli) -> Iterator[tuple[Reading, "KalmanTrackers"]]:
        """Yield each stimulus's reading, and the trackers after it."""
        trackers = self
        rows = stimuli.item.tolist(), stimuli.onset_s.tolist(), stimuli.features.tolist()
        for item, onset_s, row in zip(*rows, strict=True):
            values = [value if abs(value) < LARGEST else None for value in row]
            reading, trackers = trackers._after(
                item, onset_s if abs(onset_s) < LARGEST else nan, values
            )
            yield reading, trackers

    def omission(self, now_s: float) -> Omission | None:
        """The stimulus that is overdue at this time on the markers' clock. One gap has one."""
        omission = self.rhythm.omission(self.parameters)
        return omission if omission and now_s > omission.overdue_s else None

    def _after(
        self, item: int, onset_s: float, given: list[float | None]
    ) -> tuple[Reading, "KalmanTrackers"]:
        graded, parameters, identity, before, joint, derived, rhythm, at, disturbed, _ = self
        timing, rhythm = rhythm.after(onset_s, parameters)
        omission = self.omission(onset_s) if timing.paused or timing.distance > 1 else None
        if timing.paused or timing.distance > 1:
            disturbed = at

        # Identity is always tracked, so that it can stand in for a sound without features.
        reading, identity = identity.after(at, item, onset_s, disturbed)
        readings = [reading] if given.count(None) == len(given) else []
        features = before
        if before:
            values = given
            if derived.names:
                extra, derived = derived.after(given, timing)
                values = given + extra
            heard = [
                feature.after(at, value, onset_s, disturbed)
                for feature, value in zip(before, values, strict=True)
            ]
            each, features = zip(*heard, strict=True)
            readings += each
            if joint:
                n = len(given)
                reading, joint = _combine(joint, features[:n], each[:n], at, onset_s, disturbed)
                readings.append(reading)

        distance = timing.distance
        for reading in readings:
            distance = max(distance, *reading[-3:])
        if distance > 1:
            disturbed = at
        whole = Reading(onset_s, distance, tuple(readings), timing, omission)
        return whole, KalmanTrackers(
            graded, parameters, identity, features, joint, derived, rhythm, at + 1, disturbed, whole
        )


def _combine(
    joint: Joint,
    features: Sequence[Numbers],
    readings: Sequence[FeatureReading],
    at: int,
    onset_s: float,
    disturbed: int,
) -> tuple[FeatureReading, Joint]:
    """Let the joint tracker hear which stream each feature fell into."""
    # A feature that is merely missing once must not look like a new combination.
    missing = any([r.stream == NO_STREAM and r.before.streams for r in readings])  # noqa: C419
    combination = None if missing else tuple([reading.stream for reading in readings])
    reading, joint = joint.after(at, combination, onset_s, disturbed)
    if reading.value_distance > 1:
        # A combination that is new because a feature is new is as far off as that feature.
        farthest = max(reading.value_distance for reading in readings)
        reading = reading._replace(value_distance=farthest) if farthest > 1 else reading
    if any([feature.rebuilt for feature in features]):  # noqa: C419
        joint = joint.recombined(features)
    return reading, joint


def trackers_in(learners: Iterable[object]) -> KalmanTrackers | None:
    """The trackers among a bank's learners, if it has them."""
    return next((learner for learner in learners if isinstance(learner, KalmanTrackers)), None)

"""Features that relate a tone to the one before it, for abstract rules."""

from collections.abc import Sequence
from math import nan
from typing import NamedTuple, Self

from rtmmn.errors import InputError, did_you_mean
from rtmmn.models.kalman.parameters import KalmanParameters
from rtmmn.models.kalman.readings import Timing

GROUP_GAP = 1.5  # an interval this many times the one before it starts a new group of tones


class Derived(NamedTuple):
    """The first tone of a group has no derived value: a rule holds within pairs, not between."""

    names: tuple[str, ...]
    sources: tuple[tuple[int, bool], ...]  # a feature's column, and whether only the sign counts
    group_size: int | None
    previous: Sequence[float | None] = ()
    interval_s: float = nan
    position: int = 0

    @classmethod
    def start(cls, features: Sequence[str], parameters: KalmanParameters) -> Self:
        columns = {name.casefold(): column for column, name in enumerate(features)}
        sources = {}
        for kind, names in [("change", parameters.change), ("direction", parameters.direction)]:
            for name in names:
                if name.casefold() not in columns:
                    hint = did_you_mean(name, features) if features else "No features are set."
                    raise InputError(f"kalman.{kind} names {name!r}, which is no feature. {hint}")
                column = columns[name.casefold()]
                sources[f"{features[column]}_{kind}"] = column, kind == "direction"
        return cls(tuple(sources), tuple(sources.values()), parameters.group_size)

    def after(
        self, values: Sequence[float | None], timing: Timing
    ) -> tuple[list[float | None], "Derived"]:
        if self.group_size:
            first = self.position % self.group_size == 0
        else:
            first = self.position == 0 or timing.interval_s > GROUP_GAP * self.interval_s
        first |= timing.paused
        derived: list[float | None] = []
        for column, sign_only in self.sources:
            now, before = values[column], None if first else self.previous[column]
            if now is None or before is None:
                derived.append(None)
            else:
                derived.append(
                    float((now > before) - (now < before)) if sign_only else now - before
                )
        position = 1 if first else self.position + 1
        return derived, Derived(*self[:3], values, timing.interval_s, position)

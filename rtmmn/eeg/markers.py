"""Codes and features out of marker streams and trigger channels."""

import json
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtmmn.arrays import IntArray
from rtmmn.config.signal import MarkerSettings
from rtmmn.eeg.channels import ChannelFinder
from rtmmn.errors import InputError, listing
from rtmmn.log import Stream

LONGEST_MARKER = 65_536  # bytes


@dataclass(frozen=True, slots=True)
class Marker:
    text: str  # as received
    code: str
    features: dict[str, float] = field(default_factory=dict)


def as_text(value: Any) -> str:
    """A marker's value: `1.0` is written `1`, and bytes that are not UTF-8 are replaced."""
    if isinstance(value, bytes):
        return value[:LONGEST_MARKER].decode(errors="replace")
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return str(value)


class MarkerReader:
    """Finds the code, and any features, in each sample of a marker stream."""

    def __init__(self, stream: Stream, settings: MarkerSettings) -> None:
        finder = ChannelFinder(stream)
        self._field, self._features = settings.field, settings.features
        sampled = stream.format != "string" and stream.rate_hz >= 50
        self._period_s = 1 / stream.rate_hz if sampled else 0.0
        self._last = "", -math.inf
        wanted = settings.channel
        if stream.n_channels == 1 or stream.code_column is not None:
            self._column = stream.code_column or 0
        elif wanted is None:
            raise InputError(
                f"The marker stream {stream.name!r} has {stream.n_channels} channels: "
                f"{listing(finder.names)}. Say which holds the code with "
                "--set markers.channel=NAME."
            )
        elif wanted.isdecimal() and 1 <= int(wanted) <= stream.n_channels:
            self._column = int(wanted) - 1
        else:
            self._column = finder.find(wanted, "markers.channel")
        in_columns = () if self._field else self._features
        self._feature_columns = {name: finder.find(name, "markers.features") for name in in_columns}

    def is_held(self, marker: Marker, stamp_s: float) -> bool:
        """Whether this only repeats the sample before, in a stream that samples a trigger line."""
        (code, before_s), self._last = self._last, (marker.code, stamp_s)
        return code == marker.code and abs(stamp_s - before_s) < 5 * self._period_s

    def read(self, sample: NDArray[Any]) -> Marker:
        text = as_text(sample[self._column])
        if self._field is None:
            found = {name: as_text(sample[i]) for name, i in self._feature_columns.items()}
            return Marker(text, text, _numbers(found))
        try:
            fields = json.loads(text)
            code = as_text(fields[self._field])
        except (ValueError, KeyError, TypeError, RecursionError):
            return Marker(text, text)  # plain markers often travel beside the JSON ones
        return Marker(text, code, _numbers({name: fields.get(name) for name in self._features}))


def _numbers(found: dict[str, Any]) -> dict[str, float]:
    numbers = {}
    for name, value in found.items():
        try:
            number = float(value)
        except (TypeError, ValueError, OverflowError):
            continue  # an unknown feature is NaN to the models
        if math.isfinite(number):
            numbers[name] = number
    return numbers


class TriggerReader:
    """One marker for each change to a non-zero code, across the borders of blocks."""

    def __init__(self, mask: int) -> None:
        self._mask = mask
        self._previous: int | None = None

    def read(self, channel: NDArray[Any]) -> tuple[IntArray, IntArray]:
        """Return the samples at which a code starts, and the codes."""
        known = np.flatnonzero(np.abs(channel, dtype=float) < 2**53)  # NaN is no reset
        codes = np.rint(channel[known].astype(float)).astype(np.int64) & self._mask
        if not len(codes):
            return known, codes
        # A code that is already up at the first sample has no onset that we could know.
        before = np.append(codes[0] if self._previous is None else self._previous, codes[:-1])
        self._previous = int(codes[-1])
        starts = (codes != before) & (codes != 0)
        return known[starts], codes[starts]

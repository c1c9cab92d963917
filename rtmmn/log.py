"""The one ordered log that every source produces and the monitor consumes.

A source opens a stream, and gives its clock offset, before any samples that they apply to.
"""

from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import NDArray

from rtmmn.arrays import FloatArray

Slot = Literal["eeg", "markers"]
Level = Literal["info", "warning", "error"]


@dataclass(frozen=True)
class Channel:
    label: str = ""
    kind: str = ""  # as declared: EEG, EOG, Trigger, …
    unit: str = ""


@dataclass(frozen=True, kw_only=True)
class Stream:
    """What a stream says about itself."""

    name: str
    kind: str
    n_channels: int
    rate_hz: float  # 0 for an irregular stream
    format: str  # LSL's name for it: float32, double64, int16, string, …
    channels: tuple[Channel, ...] = ()  # may be missing, or of the wrong length
    host: str = ""
    source_id: str = ""
    uid: str = ""
    n_samples: int | None = None  # where a file tells in advance
    xml: str = ""  # the whole description, where the source has one
    trigger_channel: str | None = None  # set by a source that knows its codes are there
    code_column: int | None = None  # the same, among a marker stream's channels

    def __str__(self) -> str:
        where = f" on {self.host}" if self.host else ""
        source = f", source ID {self.source_id!r}" if self.source_id else ""
        return f"{self.name!r}{where} (type {self.kind!r}{source})"


@dataclass(frozen=True, slots=True)
class Opened:
    """A stream was connected, or connected again. What follows is not continuous with before."""

    slot: Slot
    stream: Stream


@dataclass(frozen=True, slots=True)
class Samples:
    slot: Slot
    stamps: FloatArray  # (n,): raw, on the sender's clock
    values: NDArray[Any]  # (n, n_channels): as sent; strings are bytes


@dataclass(frozen=True, slots=True)
class ClockOffset:
    slot: Slot
    stamp_s: float  # when it was measured, on the sender's clock
    offset_s: float  # what to add to reach the recorder's clock


@dataclass(frozen=True, slots=True)
class Tick:
    """Time has passed on the recorder's clock. Only live runs have ticks."""

    now_s: float


@dataclass(frozen=True, slots=True)
class Action:
    """The operator marked a channel `bad` or `good`, or wrote a `note`."""

    kind: Literal["bad", "good", "note"]
    text: str


@dataclass(frozen=True, slots=True)
class Notice:
    """Something the operator should know. A later notice on a topic replaces the earlier one."""

    level: Level
    topic: str
    text: str


@dataclass(frozen=True, slots=True)
class NewRun:
    """What follows comes from another file."""

    name: str


Event = Opened | Samples | ClockOffset | Tick | Action | Notice | NewRun

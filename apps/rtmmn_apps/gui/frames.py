"""What passes between the engine's process and the window's."""

from dataclasses import dataclass
from pathlib import Path

from rtmmn.arrays import FloatArray
from rtmmn.config.settings import Settings
from rtmmn.eeg.channels import Layout
from rtmmn.log import Action, Notice
from rtmmn.models.base import Model
from rtmmn.models.kalman.readings import Omission
from rtmmn.monitor.reports import Health, Heard, Signal, Snapshot, Trial

LONGEST_SPAN_S = 12  # of EEG on screen
SHOWN_TRIALS = 60


@dataclass(frozen=True, kw_only=True)
class Setup:
    """Sent once, first."""

    kind: str  # live, demo or replay
    is_live: bool
    settings: Settings
    models: tuple[Model, ...]
    contrasts: tuple[str, ...]
    speed: float


@dataclass(frozen=True, kw_only=True)
class Frame:
    """What has happened since the frame before. A window that lags misses the oldest of it."""

    layout: Layout | None
    signal: tuple[Signal, ...]
    heard: tuple[Heard, ...]
    trials: tuple[Trial, ...]
    roi_waves: tuple[tuple[int, FloatArray], ...]  # clean trials, at `Snapshot.times_s`
    omissions: tuple[Omission, ...]
    notices: tuple[tuple[int, Notice], ...]  # each with the number of trials before it
    health: Health | None
    snapshot: Snapshot | None
    folder: Path | None
    inputs: tuple[str, ...]
    stopping: bool
    errors: tuple[str, ...] | None = None  # None until the run has ended


@dataclass(frozen=True)
class Ready:
    """The window can take another frame."""


@dataclass(frozen=True)
class Pace:
    """Of a replay."""

    speed: float
    paused: bool


@dataclass(frozen=True)
class Stop:
    """End the run."""


Command = Ready | Pace | Stop | Action | Notice

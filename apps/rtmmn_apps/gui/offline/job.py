"""A fit in a process of its own, and what passes to and from it."""

import pickle
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Literal

from rtmmn.arrays import FloatArray
from rtmmn.config.settings import Settings
from rtmmn.evidence.averages import Difference
from rtmmn_apps.gui.pipes import Child


@dataclass(frozen=True, kw_only=True)
class Order:
    kind: Literal["fit", "dcm"]
    inputs: tuple[str, ...]
    settings: Settings
    overrides: dict[str, Any]
    run_folder: Path | None  # to write within; None for files that are not the present run


@dataclass(frozen=True)
class Progress:
    share: float
    step: str


@dataclass(frozen=True)
class Failure:
    text: str


@dataclass(frozen=True, kw_only=True)
class ModelFit:
    folder: Path
    summary: dict[str, Any]
    headlines: list[str]
    unit: str
    times_s: FloatArray
    waves: dict[str, Difference]  # by contrast
    window_times_s: FloatArray
    families: dict[str, FloatArray]  # probabilities by window


@dataclass(frozen=True, kw_only=True)
class NetworkFit:
    folder: Path
    times_s: FloatArray
    observed_uv: FloatArray  # (2, times, modes): standard, deviant
    predicted_uv: FloatArray
    sources: dict[str, FloatArray]  # each (2, times)
    families: dict[str, float]
    models: dict[str, float]
    explained_variance: float
    notes: tuple[str, ...]


News = Progress | Failure | ModelFit | NetworkFit


class Job:
    """`news` gets progress, and then one result or failure."""

    def __init__(self, order: Order) -> None:
        self.news: SimpleQueue[News] = SimpleQueue()
        self.child = Child("rtmmn_apps.gui.offline.worker")
        self._thread = threading.Thread(target=self._follow, args=[order], daemon=True)
        self._thread.start()

    def end(self) -> None:
        self.child.kill()
        self._thread.join()

    def _follow(self, order: Order) -> None:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            self.child.pipe.send(order)
            while True:
                self.news.put(self.child.pipe.receive())
        if self.child.finish():
            self.news.put(Failure(f"The fit ended unexpectedly ({self.child.cause()})."))

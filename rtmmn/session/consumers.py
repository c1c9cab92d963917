"""Whoever wants the monitor's reports."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from rtmmn.log import Notice
from rtmmn.monitor.reports import Epoch, Heard, Report, Trial
from rtmmn.output.outlets import Outlets

if TYPE_CHECKING:
    from rtmmn.session.core import Session


class Consumer:
    """All three methods run on the engine's thread, so the first two must not block.

    One that raises is reported and gets no more reports; the others carry on.
    """

    name = "consumer"
    vital = False  # if so, its error ends a replay, where stopping loses nothing

    def report(self, report: Report) -> None:
        """Take one report, the moment it is made."""

    def refresh(self, session: "Session") -> None:
        """Called about 30 times a second between events, when the monitor may be asked things."""

    def close(self, session: "Session") -> None:
        """Called once, when the run has ended and its results are written."""


class Callbacks(Consumer):
    """A user's functions."""

    name, vital = "callback", True

    def __init__(
        self,
        on_stimulus: Callable[[Heard], object] | None = None,
        on_epoch: Callable[[Epoch], object] | None = None,
        on_trial: Callable[[Trial], object] | None = None,
        on_notice: Callable[[Notice], object] | None = None,
    ) -> None:
        self._by_type: dict[type, Callable[..., object] | None] = {
            Heard: on_stimulus,
            Epoch: on_epoch,
            Trial: on_trial,
            Notice: on_notice,
        }

    def report(self, report: Report) -> None:
        if callback := self._by_type.get(type(report)):
            callback(report)


class Logger(Consumer):
    """Python callers get notices through `logging`, which prints warnings unless told not to."""

    def report(self, report: Report) -> None:
        if isinstance(report, Notice):
            getattr(logging.getLogger("rtmmn"), report.level)("%s", report.text)


class Publisher(Consumer):
    """Opens the outlets once it is known whose markers they answer."""

    name = "LSL outlet"

    def __init__(self) -> None:
        self._outlets: Outlets | None = None
        self._name = ""

    def report(self, report: Report) -> None:
        if self._outlets:
            self._outlets.report(report)

    def refresh(self, session: "Session") -> None:
        markers = session.settings.markers
        stream = session.monitor.intake.streams.get("eeg" if markers.trigger_channel else "markers")
        # A script may wait for the outlets before it opens its own marker stream.
        name = stream.name if stream else markers.stream or ""
        if self._outlets is None or name not in ("", self._name):
            self._outlets = Outlets([model.name for model in session.monitor.models], name)
            self._name = name

    def close(self, session: "Session") -> None:
        if self._outlets:
            self._outlets.close()


class Deferred:
    """Runs jobs in order on another thread, so that a slow disk or terminal delays no trial."""

    def __init__(self) -> None:
        self._jobs: deque[Callable[[], object]] = deque()
        self._error: Exception | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def submit(self, job: Callable[[], object]) -> None:
        """Raises the error of an earlier job."""
        if self._error:
            raise self._error
        self._jobs.append(job)

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        if self._error:
            raise self._error

    def _run(self) -> None:
        # Polled rather than woken: a thread woken now would take the interpreter from the engine.
        try:
            while True:
                closing = self._closing.wait(0.1)
                while self._jobs:
                    self._jobs.popleft()()
                if closing:
                    return
        except Exception as error:
            self._error = error

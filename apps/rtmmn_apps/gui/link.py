"""The engine's end of the window, which has a process of its own. Nothing here imports Qt."""

import math
import os
import pickle
import signal
import sys
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from queue import SimpleQueue

import numpy as np

from rtmmn.log import Action, Notice
from rtmmn.monitor.reports import Report, Signal
from rtmmn.session.consumers import Consumer
from rtmmn.session.core import Session
from rtmmn.session.replay import Replay
from rtmmn_apps.gui.feed import Feed
from rtmmn_apps.gui.frames import Command, Frame, Pace, Ready, Stop
from rtmmn_apps.gui.pipes import Child

WATCHABLE_SPEED = 5.0
FAST_FRAME_S = 0.2  # between frames of an unlimited replay, whose traces nobody can follow
DRAWN_RATE_HZ = 250
LIBRARIES = (
    "libgl1 libglib2.0-0 libfontconfig1 libdbus-1-3 libxkbcommon-x11-0 libxcb-icccm4 "
    "libxcb-image0 libxcb-keysyms1 libxcb-randr0 libxcb-render-util0 libxcb-shape0 "
    "libxcb-xinerama0 fonts-dejavu-core"
)
NO_DISPLAY = (
    "There is no display for the window, so the run carries on in the terminal. Start it from a "
    "desktop or through `ssh -X`, or pass --no-gui."
)


def open_window(session: Session, *, stay_open: bool) -> Consumer | None:
    """Start the window without waiting for it. With `stay_open` it outlasts a finished run."""
    shown_by = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform == "linux" and not any(map(os.environ.get, shown_by)):
        session.monitor.notice(Notice("warning", "window", NO_DISPLAY))
        return None
    watched = not os.environ.get("QT_QPA_PLATFORM", "").startswith(("offscreen", "minimal"))
    if watched and isinstance(session, Replay):
        session.speed = WATCHABLE_SPEED
    return Link(session, stay_open=stay_open and watched)


class Link(Consumer):
    """The window asks for each frame, so one that is slow or frozen simply gets fewer."""

    name = "window"

    def __init__(self, session: Session, *, stay_open: bool) -> None:
        self._session, self._stay_open = session, stay_open
        self._feed = Feed(session)
        self._frames: SimpleQueue[Frame | None] = SimpleQueue()
        self._notices: SimpleQueue[Notice] = SimpleQueue()
        self._wanted = self._started = False
        self._next_s = 0.0
        self.child = Child("rtmmn_apps.gui")
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def report(self, report: Report) -> None:
        self._feed.report(report)

    def refresh(self, session: Session) -> None:
        while not self._notices.empty():
            session.monitor.notice(self._notices.get())
        if self._wanted and time.monotonic() >= self._next_s:
            if isinstance(session, Replay) and session.speed == math.inf:
                self._next_s = time.monotonic() + FAST_FRAME_S
            self._wanted = False
            self._frames.put(self._feed.frame())

    def close(self, session: Session) -> None:
        try:
            if self._stay_open and session.result and not session.interrupted:
                self._frames.put(self._feed.frame(whole=True))
                self._wait_for_the_operator()
        finally:
            self.child.kill()  # it has nothing to save, and may be frozen
            self._frames.put(None)
            self._thread.join(timeout=2)

    def _wait_for_the_operator(self) -> None:
        with ExitStack() as stack, suppress(KeyboardInterrupt, OSError):
            if threading.current_thread() is threading.main_thread():
                before = signal.signal(signal.SIGTERM, signal.default_int_handler)
                stack.callback(signal.signal, signal.SIGTERM, before)
            if self.child.process.poll() is None:
                print("Close the window, or press Ctrl-C, to finish.", file=sys.stderr)
            self.child.process.wait()

    def _serve(self) -> None:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            self.child.pipe.send(self._feed.setup())
            while True:
                self._obey(self.child.pipe.receive())
        session, status = self._session, self.child.finish()
        if status == 0:  # the operator closed it
            session.stop()
            return
        self._notices.put(self._failure())
        if isinstance(session, Replay):
            session.speed, session.paused = math.inf, False

    def _obey(self, command: Command) -> None:
        session = self._session
        if isinstance(command, Ready):
            self._started, self._wanted = True, self._frames.empty()
            if frame := self._frames.get():
                self.child.pipe.send(self._thinned(frame))
        elif isinstance(command, Stop):
            session.stop()
        elif isinstance(command, Action):
            session.act(command)
        elif isinstance(command, Notice):
            self._notices.put(command)
        elif isinstance(command, Pace) and isinstance(session, Replay):
            session.speed, session.paused = command.speed, command.paused

    def _thinned(self, frame: Frame) -> Frame:
        """One block, without the samples that the low-pass filter has made redundant."""
        layout = self._session.monitor.intake.layout
        if not (frame.signal and layout):
            return frame
        needed_hz = max(DRAWN_RATE_HZ, 4 * self._session.settings.filter.lowpass_hz or math.inf)
        step = max(1, int(layout.rate_hz / needed_hz))
        times = np.concatenate([block.times[::step] for block in frame.signal])
        values = np.concatenate([block.values[::step] for block in frame.signal])
        return replace(frame, signal=(Signal(times, values),))

    def _failure(self) -> Notice:
        said, cause = self.child.said(), self.child.cause()
        onward = "The run carries on in the terminal."
        if self._started:
            return Notice("error", "window", f"The window crashed ({cause}). {onward}")
        if any("could not connect to display" in line for line in said):
            return Notice("warning", "window", NO_DISPLAY)
        cause = next((line for line in said if "Could not" in line), cause)
        remedy = f"On Debian or Ubuntu, Qt needs: sudo apt install {LIBRARIES}"
        if sys.platform != "linux" or "No module named" in cause:
            remedy = "It needs: pip install PyQt5 pyqtgraph"
        text = f"The window could not start ({cause}). {onward} {remedy}"
        return Notice("warning", "window", text)

"""Writing a live run's log to disk as it goes."""

import os
import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path

from rtmmn.config.settings import Settings
from rtmmn.log import Event, Notice
from rtmmn.sources.recording import RecordingEncoder

WRITE_EVERY_S = 0.2
WRITES_PER_SYNC = 5
MOST_UNWRITTEN = 2**30  # bytes that wait in memory for a full disk to be freed


class Recorder:
    """Has a thread of its own, so that neither the analysis nor a slow disk holds up the other."""

    def __init__(
        self, path: Path, settings: Settings, now_s: float, tell: Callable[[Notice], object]
    ) -> None:
        self._path, self._tell = path, tell
        self._file = path.open("xb", buffering=0)
        self._encoder = RecordingEncoder(settings, now_s)
        self._events: deque[Event] = deque()
        self._unwritten = bytearray(self._encoder.start())
        self._closing = threading.Event()
        self.problem: str | None = None  # why the file lacks something
        self._given_up = False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def put(self, event: Event) -> None:
        if not self._given_up:
            self._events.append(event)

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _run(self) -> None:
        try:
            with self._file:
                n_writes = 0
                while not self._closing.wait(WRITE_EVERY_S):
                    n_writes += 1
                    self._encode()
                    self._write(sync=n_writes % WRITES_PER_SYNC == 0)
                    if len(self._unwritten) > MOST_UNWRITTEN:
                        raise OSError("the disk stayed full")
                self._encode()
                self._unwritten += b"".join(self._encoder.finish())
                self._write(sync=True)
                if self._unwritten:
                    raise OSError(f"its last {len(self._unwritten):,} bytes could not be written")
        except Exception as error:
            self._given_up, self._unwritten = True, bytearray()
            self.problem = f"The recording {self._path} is incomplete: {error}."
            self._tell(Notice("error", "recording", self.problem))

    def _encode(self) -> None:
        events = [self._events.popleft() for _ in range(len(self._events))]
        for chunk in self._encoder.encode(events):
            self._unwritten += chunk

    def _write(self, *, sync: bool) -> None:
        """Whatever cannot be written is kept, and the file continues exactly where it stopped."""
        try:
            while self._unwritten:
                del self._unwritten[: self._file.write(self._unwritten)]
            if sync:
                os.fsync(self._file.fileno())
        except OSError as error:
            if self.problem is None:
                self.problem = f"The recording cannot be written: {error.strerror}."
                remedy = "Free some disk space now; up to 1 GB waits in memory."
                self._tell(Notice("error", "recording", f"{self.problem} {remedy}"))
        else:
            if self.problem:
                self.problem = None
                self._tell(Notice("info", "recording", "The recording has caught up."))

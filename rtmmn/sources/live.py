"""What all live sources share: threads, ticks, and one place where events get their order."""

import threading
from collections.abc import Callable, Sequence

from pylsl import local_clock

from rtmmn.log import Event, Level, Notice, Slot, Tick

TICK_S = 0.1
SILENCE_S = 1.3  # without EEG, before the operator is told


class LiveSource:
    """A subclass gives `workers`, each of which runs in a thread until `stopping` is set."""

    def __init__(self) -> None:
        self.stopping = threading.Event()
        self._lock = threading.Lock()
        self._sinks: Sequence[Callable[[Event], object]] = ()
        self._threads: list[threading.Thread] = []
        self._said: dict[Slot, str] = {}

    def workers(self) -> list[Callable[[], None]]:
        raise NotImplementedError

    def start(self, *sinks: Callable[[Event], object]) -> None:
        """Every sink gets every event, all in the same order. None may block."""
        self._sinks = sinks
        self.put(Tick(local_clock()))
        for work in [self._tick, *self.workers()]:
            self._threads.append(threading.Thread(target=self._persist, args=[work], daemon=True))
            self._threads[-1].start()

    def put(self, event: Event) -> None:
        with self._lock:
            for sink in self._sinks:
                sink(event)

    def say(self, slot: Slot, level: Level, text: str) -> None:
        """Report a stream's state, unless that is what was last said about it."""
        if self._said.get(slot) != text:
            self._said[slot] = text
            self.put(Notice(level, f"{slot} stream", text))

    def stop(self) -> None:
        self.stopping.set()
        for thread in self._threads:
            thread.join(timeout=5)
        with self._lock:
            self._sinks = ()

    def _tick(self) -> None:
        while not self.stopping.wait(TICK_S):
            self.put(Tick(local_clock()))

    def _persist(self, work: Callable[[], None]) -> None:
        """A thread that died in silence would end the recording in silence."""
        while not self.stopping.is_set():
            try:
                work()
            except Exception as error:
                self.put(Notice("error", "source", f"Acquisition failed ({error}); trying again."))
                self.stopping.wait(1)

"""Running the monitor on files."""

import math
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from rtmmn.config.settings import Settings
from rtmmn.errors import InputError
from rtmmn.log import Action, Event, Notice, Samples
from rtmmn.session.core import REFRESH_S, Session
from rtmmn.sources.files import read_files


class Replay(Session):
    def __init__(
        self, paths: list[Path], settings: Settings, *, out: Path | None = None, save: bool = False
    ) -> None:
        super().__init__(settings, out=out, save=save, kind="replay")
        self._paths = paths
        self.inputs = [str(path.resolve()) for path in paths]
        self.speed = math.inf  # times real time; this and `paused` may be set from any thread
        self.paused = False
        self._actions: deque[Action] = deque()
        self._due_s = 0.0

    def act(self, action: Action) -> None:
        self._actions.append(action)

    def _consume(self) -> None:
        self._refresh(now=True)
        for event in self._paced():
            self._feed([event])
            self._refresh()
            if self.stopping:
                break
        self.monitor.finish()
        if self.stopping:
            text = f"The replay was ended early, after {self.monitor.analysis.n_trials} trials."
            self.monitor.notice(Notice("warning", "ended early", text))
            self._complete = False
            self._errors += [text] * self.interrupted
        elif problem := self.monitor.problem():
            raise InputError(problem)

    def _paced(self) -> Iterator[Event]:
        """Pace by samples rather than stamps, so that a pause between runs takes no time."""
        for event in read_files(self._paths, self.settings):
            layout = self.monitor.intake.layout
            if not (layout and isinstance(event, Samples) and event.slot == "eeg"):
                yield event
                continue
            at = 0
            while at < len(event.stamps):
                self._wait()
                n = len(event.stamps) - at
                if (speed := self.speed) < math.inf:
                    n = min(n, max(1, round(layout.rate_hz * speed * REFRESH_S)))
                    behind_s = time.monotonic() - REFRESH_S
                    self._due_s = max(self._due_s, behind_s) + n / layout.rate_hz / speed
                yield Samples("eeg", event.stamps[at : at + n], event.values[at : at + n])
                at += n

    def _wait(self) -> None:
        while True:
            while self._actions:
                self._feed([self._actions.popleft()])
            left_s = REFRESH_S if self.paused else self._due_s - time.monotonic()
            if left_s <= 0 or self.stopping:
                return
            time.sleep(min(left_s, REFRESH_S))
            self._refresh()

"""Running the monitor on a live source, while recording it."""

import math
import time
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path
from queue import Empty, SimpleQueue

from pylsl import local_clock

from rtmmn.config.load import load_settings
from rtmmn.config.settings import Settings
from rtmmn.design.sequences import adaptive_markers
from rtmmn.errors import InputError
from rtmmn.log import Action, Event, Notice, Samples
from rtmmn.output.recorder import Recorder
from rtmmn.session.consumers import Publisher
from rtmmn.session.core import REFRESH_S, Session
from rtmmn.sources.files import RECORDING_NAME
from rtmmn.sources.live import LiveSource
from rtmmn.sources.lsl import LslSource
from rtmmn.sources.merge import joined

# A wrong setting that shows this soon ends the run, so that it can be corrected at once.
# After that somebody may be relying on the recording, and only the analysis stops.
START_S = 3.0


class Live(Session):
    is_live = True

    def __init__(
        self,
        settings: Settings,
        *,
        out: Path | None = None,
        duration_s: float | None = None,
        finished: Callable[[], bool] | None = None,
        fieldtrip: str | None = None,
        publish: bool = False,
        kind: str = "live",
    ) -> None:
        """The run ends at `stop`, after `duration_s`, or when `finished` returns True."""
        super().__init__(
            _advising(settings) if publish else settings, out=out, save=True, kind=kind
        )
        self._source: LiveSource
        if fieldtrip:
            from rtmmn.sources.fieldtrip import FieldTripSource

            self._source = FieldTripSource(fieldtrip)
        else:
            self._source = LslSource(settings)
        if publish:
            self.consumers.append(Publisher())
        self._duration_s, self._finished = duration_s or math.inf, finished
        self._queue: SimpleQueue[Event] = SimpleQueue()
        self._started_s = math.inf
        self._analysing = True

    def act(self, action: Action) -> None:
        self._source.put(action)

    def _is_worth_keeping(self) -> bool:
        return self._elapsed_s() > START_S + 1

    def _elapsed_s(self) -> float:
        return time.monotonic() - self._started_s

    def _consume(self) -> None:
        assert self.folder is not None
        path = self.folder / RECORDING_NAME
        self.inputs = [str(path.resolve())]
        recorder = Recorder(path, self.settings, local_clock(), self._queue.put)
        self._refresh(now=True)
        self._started_s = time.monotonic()
        try:
            self._source.start(self._queue.put, recorder.put)
            while not self.stopping:
                self._analyse(self._feed, self._arrived(REFRESH_S))
                if self._queue.empty():
                    self._refresh()
                if self._is_over():
                    self.stop()
        finally:
            self._source.stop()
            recorder.close()
        self._analyse(self._feed, self._arrived(0))
        if self._analysing:
            self._analyse(lambda _: self.monitor.finish(), [])
        problems = [recorder.problem, self.monitor.problem() if self._analysing else None]
        self._errors += [problem for problem in problems if problem]

    def _is_over(self) -> bool:
        by_rule = self.settings.stop.end_run and self.monitor.analysis.stop
        by_caller = self._finished and self._finished()
        return bool(by_rule or by_caller or self._elapsed_s() > self._duration_s)

    def _arrived(self, timeout_s: float) -> list[Event]:
        try:
            events = [self._queue.get(timeout=timeout_s)]
        except Empty:
            return []
        events += [self._queue.get() for _ in range(self._queue.qsize())]
        return events if len(events) == 1 else list(_joining_eeg(events))

    def _analyse(self, step: Callable[[list[Event]], None], events: list[Event]) -> None:
        if not self._analysing:
            step, events = self._feed, [event for event in events if isinstance(event, Notice)]
        try:
            step(events)
        except Exception as error:
            if isinstance(error, InputError) and self._elapsed_s() < START_S:
                raise
            self._analysing = self._complete = False
            cause = str(error) if isinstance(error, InputError) else f"{error!r}."
            self._errors.append(
                f"The analysis stopped after {self.monitor.analysis.n_trials} trials, but "
                f"{RECORDING_NAME} is being kept and can be replayed. {cause}"
            )
            self.monitor.notice(Notice("error", "analysis", self._errors[-1]))


def _advising(settings: Settings) -> Settings:
    """Published messages carry advice wherever the paradigm allows it."""
    if "advise" in settings.design.model_fields_set:
        return settings
    try:
        adaptive_markers(settings)
    except InputError:
        return settings
    return load_settings(settings, {"design.advise": True})


def _joining_eeg(events: list[Event]) -> Iterator[Event]:
    """An engine that has fallen behind catches up faster on fewer, larger blocks."""
    for is_eeg, run in groupby(events, lambda e: isinstance(e, Samples) and e.slot == "eeg"):
        if is_eeg:
            yield joined([event for event in run if isinstance(event, Samples)])
        else:
            yield from run

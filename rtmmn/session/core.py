"""One run of the monitor, with its consumers and its results."""

import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from rtmmn.config.load import as_tables
from rtmmn.config.settings import Settings
from rtmmn.errors import InputError
from rtmmn.log import Action, Event, Notice
from rtmmn.monitor.engine import Monitor
from rtmmn.monitor.reports import Report
from rtmmn.output.folder import check_unused, new_folder, versioned
from rtmmn.output.results import findings, run_tables
from rtmmn.session.consumers import Consumer
from rtmmn.session.saving import Course, FolderWriter, Result, TrialsInMemory

REFRESH_S = 1 / 30


class Session:
    """A subclass feeds the monitor in `_consume`. `act` and `stop` may come from any thread."""

    is_live = False

    def __init__(self, settings: Settings, *, out: Path | None, save: bool, kind: str) -> None:
        """With `save`, results go to `out`, or else to a new dated folder."""
        check_unused(out)
        self.settings, self.kind = settings, kind
        self.monitor = Monitor(settings, self._report)
        self.consumers: list[Consumer] = []
        self.inputs: list[str] = []
        self.folder: Path | None = None
        self.result: Result | None = None
        self.stopping = False  # a plain flag: a signal handler must not take a lock
        self.interrupted = False  # by a signal
        self._out, self._save = out, save
        self._errors: list[str] = []  # each makes the run end with an error
        self._complete = True  # whether the results cover all of the input
        self._course = Course()
        self._failed: list[Consumer] = []
        self._refreshed_s = 0.0

    def act(self, action: Action) -> None:
        raise NotImplementedError

    def stop(self) -> None:
        """End the run cleanly."""
        self.stopping = True

    def run(self) -> Result:
        """Raises InputError, once all is saved that can be, if the results cannot be trusted."""
        models = [model.name for model in self.monitor.models]
        is_new = not (self._out and self._out.exists())
        self.folder = new_folder(self._out, self.kind) if self._save else None
        keeper = FolderWriter(self.folder, models) if self.folder else TrialsInMemory(models)
        self.consumers += [self._course, keeper]
        try:
            # Waking a pool of threads for matrices this small costs more than it saves.
            with self._stopped_by_signals(), threadpool_limits(1):
                try:
                    self._consume()
                except BaseException:
                    self._abandon(keeper, is_new)
                    raise
                self.result = self._finish(keeper)
        finally:
            for consumer in self.consumers + self._failed:
                try:
                    consumer.close(self)
                except Exception as error:
                    if consumer not in self._failed:
                        warnings.warn(f"The {consumer.name} failed: {error!r}", stacklevel=1)
        if self._errors:
            raise InputError("\n".join(self._errors))
        return self.result

    @contextmanager
    def _stopped_by_signals(self) -> Iterator[None]:
        """Ctrl-C, SIGTERM and a closed terminal end the run as `stop` does."""
        names = ("SIGINT", "SIGTERM", "SIGHUP")
        numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
        if threading.current_thread() is not threading.main_thread():
            numbers = []
        # A signal that is ignored, as under nohup, stays ignored.
        numbers = [
            n for n in numbers if n == signal.SIGINT or signal.getsignal(n) != signal.SIG_IGN
        ]
        before = [signal.signal(number, self._interrupt) for number in numbers]
        try:
            yield
        finally:
            for number, handler in zip(numbers, before, strict=True):
                signal.signal(number, handler)

    def _interrupt(self, *_: object) -> None:
        self.interrupted = True
        self.stop()

    def _consume(self) -> None:
        raise NotImplementedError

    def _is_worth_keeping(self) -> bool:
        """Whether the folder of a run that failed holds anything that cannot be had again."""
        return False

    def _feed(self, events: Iterable[Event]) -> None:
        for event in events:
            self.monitor.feed(event)

    def _refresh(self, *, now: bool = False) -> None:
        if now or time.monotonic() - self._refreshed_s >= REFRESH_S:
            self._refreshed_s = time.monotonic()
            for consumer in self.consumers:
                self._guarded(consumer, consumer.refresh, self)

    def _report(self, report: Report) -> None:
        for consumer in self.consumers:
            self._guarded(consumer, consumer.report, report)

    def _guarded(self, consumer: Consumer, method: Callable[[Any], None], argument: Any) -> None:
        try:
            method(argument)
        except Exception as error:
            if consumer.vital and not self.is_live:
                raise
            if consumer in self.consumers:
                self.consumers = [other for other in self.consumers if other is not consumer]
                self._failed.append(consumer)
                text = f"The {consumer.name} failed ({error!r}); everything else carries on."
                self.monitor.notice(Notice("error", consumer.name, text))

    def _abandon(self, keeper: Consumer, is_new: bool) -> None:
        """Leave no partial result that could be mistaken for a whole one."""
        self.consumers = [other for other in self.consumers if other is not keeper]
        if isinstance(keeper, FolderWriter) and self.folder:
            with suppress(OSError):
                keeper.flush()
            if not self._is_worth_keeping():
                for name in ("trials.tsv", "notices.tsv", "recording.xdf"):
                    (self.folder / name).unlink(missing_ok=True)
                if is_new:
                    with suppress(OSError):
                        self.folder.rmdir()

    def _finish(self, keeper: Consumer) -> Result:
        self._refresh(now=True)
        self.consumers = [other for other in self.consumers if other is not keeper]
        if isinstance(keeper, FolderWriter):
            with self._noting_disk_errors():
                keeper.flush()
        snapshot, layout = self.monitor.snapshot(), self.monitor.intake.layout
        merge = self.settings.evidence.merge_controls
        tables = run_tables(snapshot, merge_controls=merge)
        summary = versioned(
            {
                "command": self.kind,
                **findings(snapshot, layout, merge_controls=merge),
                "complete": self._complete,
                "errors": self._errors,
                "notices": [asdict(notice) for notice in self._course.notices],
                "inputs": self.inputs,
                "streams": self.monitor.health().streams,
                "settings": as_tables(self.settings),
            }
        )
        if isinstance(keeper, TrialsInMemory):
            tables["trials"] = keeper.table()
        elif isinstance(keeper, FolderWriter) and self.folder:
            from rtmmn.output.run_report import write_run_report

            with self._noting_disk_errors():
                keeper.write(tables, summary)
                course = self._course.log_bayes_factors
                write_run_report(self.folder, self.settings, snapshot, layout, summary, course)
        return Result(summary=summary, folder=self.folder, snapshot=snapshot, tables=tables)

    @contextmanager
    def _noting_disk_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._complete = False
            self._errors.append(
                f"The results in {self.folder} are incomplete: {error}. "
                "`rtmmn replay` rebuilds them from the recording."
            )

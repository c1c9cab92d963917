"""Keeping a run's results: on disk as they come, and in memory for Python callers."""

from array import array
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rtmmn.log import Notice
from rtmmn.monitor.reports import Report, Snapshot, Trial
from rtmmn.output.folder import as_line, number_cells, write_summary, write_table
from rtmmn.output.results import Table, trial_cells, trial_columns
from rtmmn.session.consumers import Consumer, Deferred

if TYPE_CHECKING:
    import pandas as pd

MOST_NOTICES = 200  # in the summary; notices.tsv has them all


@dataclass(frozen=True, kw_only=True)
class Result:
    """What the results folder holds."""

    summary: dict[str, Any]
    folder: Path | None
    snapshot: Snapshot
    tables: dict[str, Table]

    @cached_property
    def trials(self) -> "pd.DataFrame":
        from rtmmn.output.folder import read_table

        return read_table(self.folder / "trials.tsv") if self.folder else self._frame("trials")

    @cached_property
    def erp(self) -> "pd.DataFrame":
        return self._frame("erp")

    @cached_property
    def evidence(self) -> "pd.DataFrame":
        return self._frame("evidence")

    def _frame(self, name: str) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.tables[name])


class Course(Consumer):
    """The little that the summary and the report need from every trial."""

    def __init__(self) -> None:
        self.log_bayes_factors = array("f")
        self.notices: deque[Notice] = deque(maxlen=MOST_NOTICES)

    def report(self, report: Report) -> None:
        if isinstance(report, Trial):
            self.log_bayes_factors.append(report.log_bayes_factor)
        elif isinstance(report, Notice):
            self.notices.append(report)


class TrialsInMemory(Consumer):
    def __init__(self, models: Sequence[str]) -> None:
        self._columns = trial_columns(models)
        self._trials: list[Trial] = []

    def report(self, report: Report) -> None:
        if isinstance(report, Trial):
            self._trials.append(report)

    def table(self) -> Table:
        if not self._trials:
            return {name: [] for name in self._columns}
        leading, trailing = zip(*map(trial_cells, self._trials), strict=True)
        values = np.array([trial.values for trial in self._trials])
        columns = [*zip(*leading, strict=True), *values.T, *zip(*trailing, strict=True)]
        return dict(zip(self._columns, columns, strict=True))


class FolderWriter(Consumer):
    """Appends trials and notices as they come, so that memory stays flat and a crash keeps them."""

    name, vital = "results folder", True

    def __init__(self, folder: Path, models: Sequence[str]) -> None:
        self._folder = folder
        self._trials, self._notices = (
            (folder / name).open("x", encoding="utf-8", newline="", buffering=1)
            for name in ("trials.tsv", "notices.tsv")
        )
        self._n_trials = 0
        self._later = Deferred()
        self._later.submit(partial(self._trials.write, as_line(trial_columns(models)) + "\n"))
        self._later.submit(partial(self._notices.write, "after_trial\tlevel\ttopic\ttext\n"))

    def report(self, report: Report) -> None:
        if isinstance(report, Trial):
            self._n_trials = report.trial
            self._later.submit(partial(self._write_trial, report))
        elif isinstance(report, Notice):
            line = as_line([self._n_trials, report.level, report.topic, report.text])
            self._later.submit(partial(self._notices.write, line + "\n"))

    def flush(self) -> None:
        with self._trials, self._notices:
            self._later.close()

    def write(self, tables: dict[str, Table], summary: dict[str, Any]) -> None:
        for name, table in tables.items():
            write_table(self._folder / f"{name}.tsv", table)
        write_summary(self._folder, summary)

    def _write_trial(self, trial: Trial) -> None:
        leading, trailing = trial_cells(trial)
        values = "\t".join(number_cells(trial.values))
        self._trials.write(f"{as_line(leading)}\t{values}\t{as_line(trailing)}\n")

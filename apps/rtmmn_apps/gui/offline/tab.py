"""Starting a fit, following it, and showing its result."""

import re
from pathlib import Path
from typing import Any, Literal

from PyQt5.QtWidgets import QFileDialog, QProgressBar, QTabWidget, QWidget

from rtmmn.output.style import MUTED
from rtmmn_apps.gui.offline.job import Failure, Job, ModelFit, News, Order, Progress
from rtmmn_apps.gui.offline.models import ModelsView
from rtmmn_apps.gui.offline.network import network_view
from rtmmn_apps.gui.panels.base import Send
from rtmmn_apps.gui.panels.latency import LatencyPanel
from rtmmn_apps.gui.panels.waves import WavesPanel
from rtmmn_apps.gui.state import Run
from rtmmn_apps.gui.theme import TONES
from rtmmn_apps.gui.widgets import Text, button, column, open_report, placeholder, row, title_bar

NO_FIT = (
    "Fit this run, or open files, to see the offline result here: zero-phase filtering, outlier "
    "rejection, and every model on every channel. Recording goes on meanwhile."
)
NO_DCM = "Fit a DCM to see which connections of a source network explain this run's response."


class OfflineTab:
    def __init__(self, run: Run, send: Send) -> None:
        self._run = run
        self.job: Job | None = None
        self.models: ModelsView | None = None
        self._source = ""
        self._folders: dict[int, Path] = {}  # by page
        whole = "Everything recorded so far" if run.setup.is_live else "The whole of its files"
        self.fit = button("Fit this run", lambda: self._fit_run("fit"), whole)
        self.dcm = button("Fit a DCM", lambda: self._fit_run("dcm"), whole)
        hint = (
            "One participant's recordings or epochs. This run's settings apply if they bring none"
        )
        self.open = button("Open files…", self._ask_for_files, hint)
        self.cancel = button("Cancel", lambda: self._end("Cancelled."))
        self.report = button("Open its report", self._open_report)
        self.progress, self.status = QProgressBar(), Text()
        self.status.setWordWrap(True)
        self.status.setMinimumWidth(100)
        self.progress.setFixedSize(150, 8)
        self.progress.setTextVisible(False)
        controls = (self.fit, self.dcm, self.open, self.progress, self.status)
        bar = row(
            *controls, self.cancel, self.report, margins=(10, 3, 6, 3), stretch={4: 1}, name="paper"
        )

        self.waves = WavesPanel(run, send)
        self.panels = [self.waves, LatencyPanel(run, send)]
        titles = ("Live, causal filter", "Live: model families by latency")
        live = [
            column(title_bar(title, *panel.controls), panel, spacing=0, stretch={1: 1})
            for title, panel in zip(titles, self.panels, strict=True)
        ]
        self._slots = [column(placeholder(text)) for text in (NO_FIT, NO_DCM)]
        self.pages = QTabWidget()
        self.pages.setDocumentMode(True)
        self.pages.setTabPosition(QTabWidget.TabPosition.South)
        halves = {0: 1, 1: 1}
        beside = row(column(*live, stretch=halves), self._slots[0], stretch=halves)
        self.pages.addTab(beside, "Models")
        self.pages.addTab(self._slots[1], "DCM")
        self.pages.currentChanged.connect(lambda _: self.redraw())
        self.widget: QWidget = column(bar, self.pages, stretch={1: 1})
        self.redraw()

    def fit_files(self, paths: list[str]) -> None:
        self._source = ", ".join(Path(path).name for path in paths)
        self._start("fit", tuple(paths), {}, None)

    def poll(self) -> None:
        while self.job and not self.job.news.empty():
            self._take(self.job.news.get())

    def redraw(self) -> None:
        busy = self.job is not None
        for starter in (self.fit, self.dcm):
            starter.setEnabled(not busy and bool(self._run.snapshot and self._run.inputs))
        self.open.setEnabled(not busy)
        self.progress.setVisible(busy)
        self.cancel.setVisible(busy)
        self.report.setVisible(not busy and self.pages.currentIndex() in self._folders)

    def _fit_run(self, kind: Literal["fit", "dcm"]) -> None:
        run, overrides = self._run, dict[str, Any]()
        # A live run's recording holds the operator's marks; replayed files do not.
        if run.layout and not run.setup.is_live:
            states = zip(run.layout.names, run.channel_states(), strict=True)
            overrides["eeg.bad"] = [name for name, state in states if state == "marked bad"]
        if kind == "dcm" and len(run.setup.contrasts) > 1 and not run.setup.settings.dcm.contrast:
            overrides["dcm.contrast"] = run.setup.contrasts[run.chosen_contrast]
        self._source = "this run"
        if "dcm.contrast" in overrides:
            self._source += f", contrast {overrides['dcm.contrast']}"
        self._start(kind, run.inputs, overrides, run.folder)

    def _ask_for_files(self) -> None:
        paths, _ = QFileDialog.getOpenFileNames(self.widget, "One participant's runs")
        if paths:
            self.fit_files(sorted(paths, key=_in_natural_order))

    def _start(
        self,
        kind: Literal["fit", "dcm"],
        inputs: tuple[str, ...],
        overrides: dict[str, Any],
        run_folder: Path | None,
    ) -> None:
        settings = self._run.setup.settings
        self.job = Job(
            Order(
                kind=kind,
                inputs=inputs,
                settings=settings,
                overrides=overrides,
                run_folder=run_folder,
            )
        )
        self._take(Progress(0, "Starting"))
        self.redraw()

    def _take(self, news: News) -> None:
        if isinstance(news, Progress):
            self.progress.setValue(round(5 + 95 * news.share))
            self.status.say(f"{news.step}…", MUTED)
        elif isinstance(news, Failure):
            self._end(news.text, TONES["error"][0])
        else:
            if isinstance(news, ModelFit):
                self.models = ModelsView(news, self._source)
                page, view = 0, self.models.widget
            else:
                page, view = 1, network_view(news, self._source)
            layout = self._slots[page].layout()
            layout.takeAt(0).widget().setParent(None)
            layout.addWidget(view)
            self._folders[page] = news.folder
            self.pages.setCurrentIndex(page)
            self._end(f"Saved in {news.folder}")

    def _end(self, text: str, colour: str = MUTED) -> None:
        if self.job:
            self.job.end()
        self.job = None
        self.status.say(text, colour)
        self.redraw()

    def _open_report(self) -> None:
        open_report(self._folders[self.pages.currentIndex()])


def _in_natural_order(path: str) -> list[int | str]:
    """Run 2 comes before run 10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", path))]

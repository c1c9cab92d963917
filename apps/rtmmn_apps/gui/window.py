"""The main window."""

import time
from collections import deque
from typing import Any

from PyQt5.QtCore import Qt, QTimer
from PyQt5.QtGui import QKeySequence
from PyQt5.QtWidgets import (
    QApplication,
    QMessageBox,
    QShortcut,
    QStackedWidget,
    QVBoxLayout,
    QWidget,
)

from rtmmn_apps.gui.board import Board
from rtmmn_apps.gui.frames import Frame, Setup, Stop
from rtmmn_apps.gui.header import Header
from rtmmn_apps.gui.offline.tab import OfflineTab
from rtmmn_apps.gui.panels.base import Send
from rtmmn_apps.gui.state import Run
from rtmmn_apps.gui.toolbar import Toolbar
from rtmmn_apps.gui.widgets import column

FRAME_MS = 32
LARGEST = (1600, 1000)  # at the start
SILENCE_S = 3.0


class Window(QWidget):
    def __init__(self, setup: Setup, send: Send) -> None:
        super().__init__()
        self.run, self._send = Run(setup), send
        self.setWindowTitle(f"rtmmn {setup.kind}")
        self.header, self.board = Header(self.run), Board(self.run, send)
        self.toolbar = Toolbar(self.run, send, self.board.menu)
        self.toolbar.end.clicked.connect(self._end_run)
        self.offline = OfflineTab(self.run, send)
        self._panels = deque([*self.board.panels.values(), *self.offline.panels])
        for waves in (self.board.waves, self.offline.waves):
            waves.chosen.connect(lambda: self._outdate({"snapshot"}))
        pages = QStackedWidget()
        pages.addWidget(self.board)
        pages.addWidget(self.offline.widget)
        self.toolbar.tabs.currentChanged.connect(pages.setCurrentIndex)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        layout.addWidget(self.toolbar.widget)
        layout.addWidget(column(self.header.widget, pages, margins=(6, 6, 6, 6), stretch={1: 1}), 1)
        if screen := QApplication.primaryScreen():
            room = screen.availableSize()
            self.resize(min(room.width(), LARGEST[0]), min(room.height(), LARGEST[1]))
        self.setFocus()
        QShortcut(QKeySequence("Ctrl+Q"), self, self.close)

        self._heard_s, self._shared_out = time.monotonic(), False
        self.timer = QTimer(self)
        self.timer.setTimerType(Qt.TimerType.PreciseTimer)
        self.timer.timeout.connect(self.tick)
        self.timer.start(FRAME_MS)

    def take(self, frame: Frame) -> None:
        self._heard_s = time.monotonic()
        news = self.run.take(frame)
        self._outdate(news)
        self.board.eeg.take(frame)
        if news & {"health", "snapshot", "heard"}:
            self.header.redraw()
            self.toolbar.redraw()
            self.offline.redraw()

    def tick(self) -> None:
        self.board.eeg.scope.advance()
        self.redraw_next()
        self.offline.poll()
        silent_s = time.monotonic() - self._heard_s
        if silent_s > SILENCE_S and self.run.setup.is_live and not self._is_over():
            self.header.redraw(silent_s)

    def redraw_next(self) -> bool:
        """Draw one outdated panel; all at once would make the traces stutter."""
        for _ in range(len(self._panels)):
            self._panels.rotate(-1)
            panel = self._panels[-1]
            if panel.outdated and not panel.visibleRegion().isEmpty():
                panel.redraw()
                return True
        return False

    def showEvent(self, event: Any) -> None:
        if not self._shared_out:
            self._shared_out = True
            self.board.share_out()

    def closeEvent(self, event: Any) -> None:
        event.setAccepted(self._may_end("End the run and close"))

    def _outdate(self, news: set[str]) -> None:
        for panel in self._panels:
            panel.outdated |= not news.isdisjoint(panel.follows)

    def _is_over(self) -> bool:
        return self.run.ended or self.run.stopping

    def _end_run(self) -> None:
        if self._may_end("End the run"):
            self._send(Stop())

    def _may_end(self, action: str) -> bool:
        if self._is_over() or not self.run.setup.is_live:
            return True
        box = QMessageBox(QMessageBox.Icon.NoIcon, "rtmmn", "End the recording?", parent=self)
        box.setInformativeText("Everything received so far is saved, but the run cannot resume.")
        end = box.addButton(action, QMessageBox.ButtonRole.DestructiveRole)
        box.setDefaultButton(box.addButton("Keep recording", QMessageBox.ButtonRole.RejectRole))
        box.exec()
        box.deleteLater()
        return box.clickedButton() is end

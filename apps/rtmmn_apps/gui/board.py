"""The monitor's panels, each in a dock."""

from PyQt5.QtCore import Qt
from PyQt5.QtWidgets import QDockWidget, QMainWindow, QMenu

from rtmmn_apps.gui.panels.base import Panel, Send
from rtmmn_apps.gui.panels.channels import ChannelsPanel
from rtmmn_apps.gui.panels.course import FamilyCoursePanel, VerdictCoursePanel
from rtmmn_apps.gui.panels.eeg import EegPanel
from rtmmn_apps.gui.panels.latency import LatencyPanel
from rtmmn_apps.gui.panels.messages import MessagesPanel
from rtmmn_apps.gui.panels.scalp import ScalpPanel
from rtmmn_apps.gui.panels.streams import StreamsPanel
from rtmmn_apps.gui.panels.surprise import SurprisePanel
from rtmmn_apps.gui.panels.trackers import TrackersPanel
from rtmmn_apps.gui.panels.waves import WavesPanel
from rtmmn_apps.gui.state import Run
from rtmmn_apps.gui.widgets import title_bar

ACROSS, DOWN = Qt.Orientation.Horizontal, Qt.Orientation.Vertical


class Board(QMainWindow):
    def __init__(self, run: Run, send: Send) -> None:
        super().__init__()
        self.setWindowFlags(Qt.WindowType.Widget)
        self.setDockNestingEnabled(True)
        self.eeg, self.waves = EegPanel(run, send), WavesPanel(run, send)
        self._groups: list[list[Panel]] = [
            [self.eeg],
            [kind(run, send) for kind in (ChannelsPanel, StreamsPanel, MessagesPanel)],
            [self.waves],
            [ScalpPanel(run, send)],
            [kind(run, send) for kind in (SurprisePanel, TrackersPanel)],
            [kind(run, send) for kind in (LatencyPanel, FamilyCoursePanel, VerdictCoursePanel)],
        ]
        self.panels = {panel.name: panel for group in self._groups for panel in group}
        self.docks = {name: self._dock(panel) for name, panel in self.panels.items()}
        self.menu = QMenu(self)
        for dock in self.docks.values():
            self.menu.addAction(dock.toggleViewAction())
        self.menu.addSeparator()
        self.menu.addAction("Reset the layout", self.reset)
        self._place()

    def reset(self) -> None:
        for dock in self.docks.values():
            dock.setFloating(False)
            self.removeDockWidget(dock)
        self._place()
        self.share_out()

    def share_out(self) -> None:
        """Give the docks their usual shares of the present size."""
        eeg, channels, waves, scalp, surprise, latency = self._first_docks()
        for docks, shares, direction, whole in [
            ([eeg, waves, scalp], (0.31, 0.49, 0.2), ACROSS, self.width()),
            ([surprise, latency], (0.33, 0.36), ACROSS, self.width()),
            ([eeg, channels], (0.69, 0.31), DOWN, self.height()),
            ([waves, surprise], (0.51, 0.49), DOWN, self.height()),
        ]:
            self.resizeDocks(docks, [round(share * whole) for share in shares], direction)

    def _first_docks(self) -> list[QDockWidget]:
        return [self.docks[group[0].name] for group in self._groups]

    def _place(self) -> None:
        eeg, channels, waves, scalp, surprise, latency = firsts = self._first_docks()
        self.addDockWidget(Qt.DockWidgetArea.LeftDockWidgetArea, eeg)
        for old, new, direction in [
            (eeg, waves, ACROSS),
            (eeg, channels, DOWN),
            (waves, surprise, DOWN),
            (waves, scalp, ACROSS),
            (surprise, latency, ACROSS),
        ]:
            old.show()
            self.splitDockWidget(old, new, direction)
        for first, group in zip(firsts, self._groups, strict=True):
            first.show()
            for panel in group[1:]:
                self.tabifyDockWidget(first, self.docks[panel.name])
                self.docks[panel.name].show()
            first.raise_()

    def _dock(self, panel: Panel) -> QDockWidget:
        dock = QDockWidget(panel.name, self)
        dock.setObjectName(panel.name)
        dock.setWidget(panel)
        dock.setTitleBarWidget(title_bar(panel.title, *panel.controls))
        return dock

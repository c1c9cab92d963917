"""The bar along the top: the run's phase, and the operator's controls."""

import math

from PyQt5.QtWidgets import QLineEdit, QMenu, QPushButton, QTabBar

from rtmmn.log import Action
from rtmmn_apps.gui import words
from rtmmn_apps.gui.frames import Pace
from rtmmn_apps.gui.panels.base import Send
from rtmmn_apps.gui.state import Run
from rtmmn_apps.gui.theme import TONES
from rtmmn_apps.gui.widgets import Choice, Text, menu_button, row, tip

SPEEDS = {
    **{f"{speed}× speed": float(speed) for speed in (1, 2, 5, 10, 30)},
    "Full speed": math.inf,
}


class Toolbar:
    def __init__(self, run: Run, send: Send, panels_menu: QMenu) -> None:
        self._run, self._send = run, send
        self.tabs = QTabBar()
        self.tabs.addTab("Monitor")
        self.tabs.addTab("Offline fit")
        self.phase = Text(bold=True)
        self.pause = QPushButton("Pause")
        self.pause.setMinimumWidth(72)
        self.pause.clicked.connect(self._toggle_pause)
        self.speed = Choice(SPEEDS, run.setup.speed, self._send_pace, "Against real time")
        self.note = QLineEdit()
        self.note.setPlaceholderText("Type a note and press Enter")
        self.note.setMaxLength(500)
        self.note.setFixedWidth(240)
        self.note.returnPressed.connect(self._send_note)
        panels = menu_button("Panels", panels_menu)
        self.end = QPushButton("End run")
        pace = [] if run.setup.is_live else [self.pause, self.speed]
        parts = [self.tabs, 1, self.phase, 1, *pace, self.note, panels, self.end]
        self.widget = row(*parts, margins=(6, 0, 6, 1), name="bar")
        self.redraw()

    def redraw(self) -> None:
        run = self._run
        headline, clock, tone = words.phase(run)
        self.phase.say(f"● {headline}  {clock}", TONES[tone][0])
        self.phase.setToolTip(tip("\n".join(run.inputs)))
        self.pause.setText("Resume" if run.paused else "Pause")
        for control in (self.pause, self.speed, self.note, self.end):
            control.setEnabled(not (run.ended or run.stopping))

    def _toggle_pause(self) -> None:
        self._run.paused = not self._run.paused
        self._send_pace()
        self.redraw()

    def _send_pace(self) -> None:
        self._send(Pace(self.speed.value, self._run.paused))

    def _send_note(self) -> None:
        if text := self.note.text().strip():
            self._send(Action("note", text))
            self.note.clear()

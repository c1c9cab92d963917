"""The cards and the banner above the panels: what someone across the room needs to know."""

from pathlib import Path
from typing import Any

from PyQt5.QtGui import QColor, QPainter
from PyQt5.QtWidgets import QHBoxLayout, QVBoxLayout, QWidget

from rtmmn.output.style import MUTED
from rtmmn_apps.gui import words
from rtmmn_apps.gui.state import Run
from rtmmn_apps.gui.theme import SMALL_PX, TONES
from rtmmn_apps.gui.widgets import Text, button, column, open_report, row
from rtmmn_apps.gui.words import Saying

CARDS = {
    "Verdict": (words.verdict, 36),
    "Best model family": (words.family, 26),
    "Closed loop": (words.loop, 17),
    "Trials": (words.trials, 15),
    "Channels": (words.signal, 17),
}


class Toned(QWidget):
    """A background in the colour of a tone."""

    tone = "plain"

    def take_tone(self, tone: str) -> None:
        if tone != self.tone:
            self.tone = tone
            self.update()

    def paintEvent(self, event: Any) -> None:
        QPainter(self).fillRect(self.rect(), QColor(TONES[self.tone][1]))


class Card(Toned):
    def __init__(self, label: str) -> None:
        super().__init__()
        self.headline = Text(size_px=19, bold=True, lines=1)
        self.detail = Text(size_px=SMALL_PX, colour=MUTED, lines=2)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(10, 6, 8, 4)
        layout.setSpacing(0)
        for part in (
            Text(label, size_px=SMALL_PX, colour=MUTED, lines=1),
            self.headline,
            self.detail,
        ):
            layout.addWidget(part)

    def say(self, saying: Saying) -> None:
        ink = TONES[saying.tone][0]
        self.headline.say(saying.headline, ink)
        self.detail.say(saying.detail, MUTED if saying.tone == "plain" else ink)
        self.take_tone(saying.tone)


class Banner(Toned):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run
        self.text = Text()
        self.text.setWordWrap(True)
        self.text.setMaximumHeight(50)
        self.dismiss = button("Dismiss", self._dismiss)
        self.report = button("Open the report", lambda: open_report(run.folder or Path()))
        self.text.setMinimumWidth(100)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(10, 4, 6, 4)
        layout.addWidget(self.text, 1)
        layout.addWidget(self.dismiss)
        layout.addWidget(self.report)

    def say(self, saying: Saying | None) -> None:
        self.setVisible(saying is not None)
        if saying:
            run = self._run
            self.text.say(f"{saying.headline} {saying.detail}", TONES[saying.tone][0])
            self.take_tone(saying.tone)
            self.dismiss.setVisible(not run.ended)
            self.report.setVisible(bool(run.ended and run.folder))

    def _dismiss(self) -> None:
        self._run.dismissed = set(self._run.health.problems if self._run.health else ())
        self.say(None)


class Header:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.cards = {label: Card(label) for label in CARDS}
        self.banner = Banner(run)
        widths = dict(enumerate(width for _, width in CARDS.values()))
        self.widget = column(row(*self.cards.values(), stretch=widths), self.banner)
        self.redraw()

    def redraw(self, silent_s: float = 0) -> None:
        for label, (describe, _) in CARDS.items():
            saying = describe(self._run)
            self.cards[label].setVisible(saying is not None)
            if saying:
                self.cards[label].say(saying)
        if silent_s:
            text = f"The engine has sent nothing for {silent_s:.0f} s, so all this is out of date."
            self.banner.say(Saying(text, "", "warning"))
        else:
            self.banner.say(words.banner(self._run))

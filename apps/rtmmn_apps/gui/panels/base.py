"""What all panels share."""

from collections.abc import Callable

from PyQt5.QtWidgets import QStackedWidget, QWidget

from rtmmn_apps.gui.frames import Command
from rtmmn_apps.gui.state import Run
from rtmmn_apps.gui.widgets import content, placeholder

Send = Callable[[Command], object]
NO_TRIALS = "Waiting for the first trials"


class Panel(QStackedWidget):
    """Shows its content, or says why it has none. It is drawn only while it can be seen."""

    name = ""  # on its tab and in the menu
    title = ""
    follows: tuple[str, ...] = ()  # the parts of a frame that outdate it

    def __init__(self, run: Run, send: Send) -> None:
        super().__init__()
        self.setObjectName("paper")
        self.run, self.send = run, send
        self.outdated = True
        self.controls: list[QWidget] = []  # for the title bar
        self.excuse = placeholder()
        self.addWidget(self.excuse)
        self.addWidget(content(*self.build()))

    def build(self) -> list[QWidget]:
        """Make the content, from top to bottom."""
        raise NotImplementedError

    def draw(self) -> str | None:
        """Bring the content up to date, or return why there is none."""
        raise NotImplementedError

    def outdate(self) -> None:
        self.outdated = True

    def redraw(self) -> None:
        self.outdated = False
        excuse = self.draw()
        self.excuse.say(excuse or "")
        self.setCurrentIndex(0 if excuse else 1)

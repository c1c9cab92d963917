"""Every notice and note, in order."""

from PyQt5.QtGui import QColor, QTextCharFormat, QTextCursor
from PyQt5.QtWidgets import QPlainTextEdit, QWidget

from rtmmn.output.style import INK, MUTED
from rtmmn_apps.gui.panels.base import Panel
from rtmmn_apps.gui.theme import SMALL_PX, TONES, font
from rtmmn_apps.gui.widgets import LONGEST_TEXT


class MessagesPanel(Panel):
    name, title = "Messages", "Messages and notes, newest first"
    follows = ("notices",)

    def build(self) -> list[QWidget]:
        self.log = QPlainTextEdit()
        self.log.setReadOnly(True)
        self.log.setUndoRedoEnabled(False)
        self.log.setFont(font(SMALL_PX))
        return [self.log]

    def draw(self) -> str | None:
        self.log.clear()
        cursor = QTextCursor(self.log.document())
        cursor.beginEditBlock()
        for clock, n_trials, notice in reversed(self.run.notices):
            when = clock if self.run.setup.is_live else f"Trial {n_trials}"
            plain = notice.level == "info"
            text = notice.text if plain else f"{notice.level.capitalize()}: {notice.text}"
            cursor.insertText(f"{when}  ", _coloured(MUTED))
            colour = INK if plain else TONES[notice.level][0]
            cursor.insertText(text[:LONGEST_TEXT] + "\n", _coloured(colour))
        cursor.endEditBlock()
        self.log.moveCursor(QTextCursor.MoveOperation.Start)
        return None if self.run.notices else "Nothing to report"


def _coloured(colour: str) -> QTextCharFormat:
    style = QTextCharFormat()
    style.setForeground(QColor(colour))
    return style

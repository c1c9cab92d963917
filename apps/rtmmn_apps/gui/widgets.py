"""Small widgets. Channel names, markers and paths reach the screen only through these or through
a painter, so that none is ever read as markup."""

import html
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from PyQt5.QtCore import QEvent, QRectF, QSize, Qt, QUrl
from PyQt5.QtGui import QColor, QDesktopServices, QLinearGradient, QPainter, QPalette
from PyQt5.QtWidgets import (
    QActionGroup,
    QBoxLayout,
    QLabel,
    QMenu,
    QPushButton,
    QSizePolicy,
    QToolButton,
    QWidget,
)

from rtmmn.output.style import INK, MUTED
from rtmmn_apps.gui.theme import SMALL_PX, TEXT_PX, font

LONGEST_TEXT = 2000
LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
CENTRE = Qt.AlignmentFlag.AlignCenter


def tip(text: str) -> str:
    """A tooltip that shows `text` as it is. Qt guesses whether tooltips are HTML."""
    return f"<p>{html.escape(text[:LONGEST_TEXT])}</p>".replace("\n", "<br>") if text else ""


def menu_text(text: str) -> str:
    """In menus and on buttons, `&` marks a shortcut and a tab starts one."""
    return " ".join(text[:80].split()).replace("&", "&&")


def elided(painter: QPainter, text: str, width: float) -> str:
    flat = " ".join(text[:LONGEST_TEXT].split())
    return painter.fontMetrics().elidedText(flat, Qt.TextElideMode.ElideRight, int(width))


def row(*parts: QWidget | int, **options: Any) -> QWidget:
    """Widgets side by side. A number is a stretch."""
    return _box(QBoxLayout.Direction.LeftToRight, parts, **options)


def column(*parts: QWidget | int, **options: Any) -> QWidget:
    return _box(QBoxLayout.Direction.TopToBottom, parts, **options)


def _box(
    direction: QBoxLayout.Direction,
    parts: Iterable[QWidget | int],
    *,
    margins: tuple[int, int, int, int] = (0, 0, 0, 0),
    spacing: int = 6,
    stretch: Mapping[int, int] | None = None,
    name: str = "",
) -> QWidget:
    box = QWidget()
    box.setObjectName(name)
    layout = QBoxLayout(direction, box)
    layout.setContentsMargins(*margins)
    layout.setSpacing(spacing)
    for index, part in enumerate(parts):
        if isinstance(part, int):
            layout.addStretch(part)
        else:
            layout.addWidget(part, (stretch or {}).get(index, 0))
    return box


class Text(QLabel):
    """Plain text. With `lines` it keeps that height, and what does not fit is in its tooltip."""

    def __init__(
        self,
        text: str = "",
        *,
        size_px: int = TEXT_PX,
        colour: str = INK,
        bold: bool = False,
        lines: int | None = None,
    ) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setFont(font(size_px, bold=bold))
        self._lines, self.colour = lines, colour
        if lines:
            self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            self.setFixedHeight(lines * self.fontMetrics().lineSpacing() + 2)
        self.say(text, colour)

    def say(self, text: str, colour: str | None = None) -> None:
        self.setText(text[:LONGEST_TEXT])
        if self._lines:
            self.setToolTip(tip(text))
        if colour and (colour != self.colour or not self.isVisible()):
            self.colour, palette = colour, self.palette()
            palette.setColor(QPalette.ColorRole.WindowText, QColor(colour))
            self.setPalette(palette)
            self.update()

    def paintEvent(self, event: Any) -> None:
        if not self._lines:
            super().paintEvent(event)
            return
        painter, metrics, words = QPainter(self), self.fontMetrics(), self.text().split()
        painter.setPen(QColor(self.colour))
        for line in range(self._lines):
            n = len(words) if line == self._lines - 1 else 1
            while n < len(words) and (
                metrics.horizontalAdvance(" ".join(words[: n + 1])) <= self.width()
            ):
                n += 1
            shown = elided(painter, " ".join(words[:n]), self.width() + 1)
            top = self.height() // 2 + round((line - self._lines / 2) * metrics.lineSpacing())
            painter.drawText(0, top + metrics.ascent(), shown)
            words = words[n:]


def button(text: str, pressed: Callable[[], object], hint: str = "") -> QPushButton:
    made = QPushButton(text)
    made.setToolTip(tip(hint))
    made.clicked.connect(lambda: pressed())
    return made


def menu_button(text: str, menu: QMenu) -> QToolButton:
    made = QToolButton()
    made.setText(f"{text} ▾")
    made.setMenu(menu)
    made.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
    return made


def title_bar(title: str, *controls: QWidget) -> QWidget:
    text = Text(title, bold=True, lines=1)
    text.setFixedHeight(23)
    return row(text, *controls, margins=(10, 3, 4, 0), spacing=0, stretch={0: 1}, name="title")


def content(*parts: QWidget) -> QWidget:
    """What lies below a title bar."""
    return column(*parts, margins=(10, 0, 8, 4), spacing=3, name="paper")


def sheet(title: str, *parts: QWidget) -> QWidget:
    return column(title_bar(title), content(*parts), spacing=0, stretch={1: 1})


def placeholder(text: str = "") -> Text:
    """Says why there is nothing to show."""
    made = Text(text, colour=MUTED)
    made.setObjectName("paper")
    made.setAlignment(CENTRE)
    made.setWordWrap(True)
    made.setMargin(16)
    return made


def open_report(folder: Path) -> None:
    report = folder.resolve() / "report.html"
    QDesktopServices.openUrl(QUrl.fromLocalFile(str(report if report.exists() else report.parent)))


class Legend(QWidget):
    """Entries of a symbol, its colour and a label, in as many rows as they need."""

    def __init__(self) -> None:
        super().__init__()
        self.setFont(font(SMALL_PX))
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.entries: list[tuple[str, str, str]] = []
        self._boxes: list[QRectF] = []

    def list_entries(self, entries: Iterable[tuple[str, str, str]]) -> None:
        self.entries, self._boxes = list(entries), []
        x = y = 0.0
        for _, _, label in self.entries:
            width = min(self.fontMetrics().horizontalAdvance(label), 220) + 26
            if x and x + width - 10 > self.width():
                x, y = 0, y + 15
            self._boxes.append(QRectF(x, y, width, 15))
            x += width
        self.setFixedHeight(int(y) + 15)
        self.update()

    def sizeHint(self) -> QSize:
        return QSize(100, 15)

    def event(self, event: Any) -> bool:
        if event.type() == QEvent.Type.Resize:
            self.list_entries(self.entries)
        return super().event(event)

    def paintEvent(self, event: Any) -> None:
        painter = QPainter(self)
        for (symbol, colour, label), box in zip(self.entries, self._boxes, strict=True):
            painter.setPen(QColor(colour))
            painter.drawText(box, LEFT, symbol)
            painter.setPen(QColor(MUTED))
            painter.drawText(box.adjusted(14, 0, 0, 0), LEFT, elided(painter, label, 222))


class Choice(QToolButton):
    """A button that shows its value and opens a menu of the others."""

    def __init__(
        self, options: Mapping[str, Any], value: Any, changed: Callable[[], object], hint: str
    ) -> None:
        super().__init__()
        self.options, self._changed = options, changed
        self.setToolTip(tip(hint))
        self.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        menu, self._group = QMenu(self), QActionGroup(self)
        self.setMenu(menu)
        for label, option in options.items():
            action = self._group.addAction(menu_text(label))
            action.setCheckable(True)
            action.triggered.connect(lambda _, option=option: self.choose(option))
            menu.addAction(action)
        self._show(value)

    def choose(self, value: Any) -> None:
        self._show(value)
        self._changed()

    def _show(self, value: Any) -> None:
        self.value = value
        action = self._group.actions()[list(self.options.values()).index(value)]
        action.setChecked(True)
        self.setText(f"{action.text()} ▾")


class ColourBar(QWidget):
    """Evenly spaced colours between two labels."""

    def __init__(self, colours: Sequence[str], low: str = "", high: str = "") -> None:
        super().__init__()
        self._colours = colours
        self.setFont(font(SMALL_PX))
        self.setFixedHeight(15)
        self.label(low, high)

    def label(self, low: str, high: str) -> None:
        self.labels = low, high
        self.update()

    def paintEvent(self, event: Any) -> None:
        painter = QPainter(self)
        low, high = (self.fontMetrics().horizontalAdvance(text) + 6 for text in self.labels)
        width = min(self.width() - low - high, 130)
        bar = QRectF((self.width() - width + low - high) / 2, 4, width, 7)
        gradient = QLinearGradient(bar.topLeft(), bar.topRight())
        for index, colour in enumerate(self._colours):
            gradient.setColorAt(index / (len(self._colours) - 1), QColor(colour))
        painter.fillRect(bar, gradient)
        painter.setPen(QColor(MUTED))
        painter.drawText(QRectF(bar.left() - low, 0, low, 15), LEFT, self.labels[0])
        painter.drawText(QRectF(bar.right(), 0, high, 15), RIGHT, self.labels[1])

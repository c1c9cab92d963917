"""Each channel's quality, and marking one bad."""

import math
from typing import Any

from PyQt5.QtCore import QEvent, QPoint, QRectF, Qt
from PyQt5.QtGui import QColor, QPainter
from PyQt5.QtWidgets import QMenu, QSizePolicy, QToolTip, QWidget

from rtmmn.eeg.epochs import rejection_limit
from rtmmn.log import Action
from rtmmn.output.style import MUTED
from rtmmn_apps.gui.panels.base import Panel
from rtmmn_apps.gui.plots import tinted
from rtmmn_apps.gui.theme import CHANNEL_TONES, SMALL_PX, TONES, font
from rtmmn_apps.gui.widgets import CENTRE, Text, elided, menu_text, tip


def offer_marking(panel: Panel, channel: int, at: QPoint) -> None:
    """Through a menu, so that a stray click changes no analysis."""
    run = panel.run
    if run.layout is None or run.ended:
        return
    name, is_bad = run.layout.names[channel], run.channel_states()[channel] == "marked bad"
    menu = QMenu(panel)
    menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    action = Action("good" if is_bad else "bad", name)
    menu.addAction(f"Mark {menu_text(name)} {action.kind}", lambda: panel.send(action))
    menu.popup(at)


class ChannelsPanel(Panel):
    name, title = "Channels", "Channel quality"
    follows = ("health",)

    def build(self) -> list[QWidget]:
        self.tiles, self.caption = Tiles(self), Text(size_px=SMALL_PX, colour=MUTED, lines=2)
        self._drawn: tuple[bytes, list[str]] = b"", []
        return [self.tiles, self.caption]

    def draw(self) -> str | None:
        run = self.run
        if not (run.layout and run.health and run.health.quality):
            return "No channels yet"
        if run.has_problem("eeg stream") and not run.ended:
            return "No signal"
        limit = rejection_limit(run.layout, run.setup.settings.epochs)
        self.caption.say(
            f"Bars: peak to peak in the last second, up to the {limit:g} {run.unit} that flags a "
            "trial. Bold: ROI. Click to mark a channel bad."
        )
        now = run.health.quality.swing.tobytes(), run.channel_states()
        if now != self._drawn:
            self._drawn = now
            self.tiles.update()
        return None


class Tiles(QWidget):
    def __init__(self, panel: ChannelsPanel) -> None:
        super().__init__()
        self._panel, self._run = panel, panel.run
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMinimumHeight(50)
        self.setCursor(Qt.CursorShape.PointingHandCursor)

    def boxes(self) -> list[QRectF]:
        n = len(self._run.layout.names) if self._run.layout else 0

        def size(n_columns: int) -> tuple[float, float]:
            return self.width() / n_columns, min(self.height() / math.ceil(n / n_columns), 64)

        if not n:
            return []
        n_columns = max(range(1, n + 1), key=lambda k: min(size(k)[0] / 1.7, size(k)[1]))
        width, height = size(n_columns)
        return [
            QRectF(i % n_columns * width, i // n_columns * height, width - 2, height - 2)
            for i in range(n)
        ]

    def paintEvent(self, event: Any) -> None:
        run, painter = self._run, QPainter(self)
        if not (run.layout and run.health and run.health.quality):
            return
        limit = rejection_limit(run.layout, run.setup.settings.epochs)
        for channel, (box, state) in enumerate(
            zip(self.boxes(), run.channel_states(), strict=True)
        ):
            ink, paper = TONES[CHANNEL_TONES[state]]
            swing = float(run.health.quality.swing[channel])
            painter.fillRect(box, QColor(paper))
            if swing > 0:
                bar = QRectF(box.left(), box.bottom() - 2, box.width() * min(swing / limit, 1), 2)
                painter.fillRect(bar, tinted(ink if swing < limit else TONES["error"][0], 0.6))
            if box.width() < 22:  # the tooltip and the card still name it
                continue
            size_px = SMALL_PX if box.width() > 44 else 9
            name_font = font(size_px, bold=channel in run.layout.roi)
            name_font.setStrikeOut(state != "good")
            painter.setFont(name_font)
            painter.setPen(QColor(ink))
            name = elided(painter, run.layout.names[channel], box.width())
            roomy = box.height() >= 32
            painter.drawText(box.adjusted(0, 0, 0, -15 if roomy else -1), CENTRE, name)
            if roomy:
                painter.setFont(font(size_px - 1))
                measured = f"{swing:.0f} {run.unit}" if swing >= 0 else "–"
                detail = elided(painter, measured if state == "good" else state, box.width())
                painter.drawText(box.adjusted(0, 12, 0, 0), CENTRE, detail)

    def mousePressEvent(self, event: Any) -> None:
        if (channel := self._channel_at(event.pos())) is not None:
            offer_marking(self._panel, channel, event.globalPos())

    def event(self, event: Any) -> bool:
        run = self._run
        if event.type() == QEvent.Type.ToolTip and run.layout and run.health and run.health.quality:
            text = ""
            if (channel := self._channel_at(event.pos())) is not None:
                swing = f"{run.health.quality.swing[channel]:.0f} {run.unit} peak to peak"
                text = f"{run.layout.names[channel]}: {run.channel_states()[channel]}, {swing}"
            QToolTip.showText(event.globalPos(), tip(text), self)
            return True
        return super().event(event)

    def _channel_at(self, at: QPoint) -> int | None:
        return next((i for i, box in enumerate(self.boxes()) if box.contains(at)), None)

"""Scrolling EEG with its markers."""

import math
from typing import Any

import numpy as np
import pyqtgraph as pg
from PyQt5.QtCore import QPointF, QRectF, Qt
from PyQt5.QtGui import QColor, QPainter, QPen, QPixmap
from PyQt5.QtWidgets import QSizePolicy, QWidget

from rtmmn.arrays import FloatArray, IntArray
from rtmmn.output.style import CONDITIONS, GRID, INK, MUTED
from rtmmn_apps.gui.frames import LONGEST_SPAN_S, Frame
from rtmmn_apps.gui.panels.base import Panel
from rtmmn_apps.gui.panels.channels import offer_marking
from rtmmn_apps.gui.plots import tinted
from rtmmn_apps.gui.theme import OMITTED, PAPER, SMALL_PX, TONES, font
from rtmmn_apps.gui.traces import Traces
from rtmmn_apps.gui.widgets import CENTRE, RIGHT, Choice, Legend, elided

PAGE = 64  # channels on screen
TOP, BOTTOM = 14, 30  # pixels for markers and for the time axis
TRACE_COLOURS = {"good": "#4a5866", "noisy": "#e69f00", "flat": "#e69f00", "marked bad": "#c9d0d8"}
MARKS = {
    "standard": ("●", CONDITIONS["standard"]),
    "deviant": ("▼", CONDITIONS["deviant"]),
    "context": ("○", CONDITIONS["context"]),
    "omitted": ("×", OMITTED),
}


class EegPanel(Panel):
    name = title = "EEG"
    follows = ("layout", "health")

    def build(self) -> list[QWidget]:
        self.traces: Traces | None = None
        self.scope, self._legend = Scope(self), Legend()
        spans = {f"{span} s": span for span in (3, 6, LONGEST_SPAN_S)}
        self.span = Choice(spans, 6, self.outdate, "Time on screen")
        gains = {f"×{gain:g}": gain for gain in (0.1, 0.25, 0.5, 1, 2, 4, 10)}
        self.gain = Choice(gains, 1, self.outdate, "Gain; the bar below the traces is the scale")
        self.roi_only = Choice({"All": False, "ROI": True}, False, self.outdate, "Channels")
        self.controls = [self.roi_only, self.gain, self.span]
        self.first_channel = 0
        return [self.scope, self._legend]

    def take(self, frame: Frame) -> None:
        if frame.layout:
            self.traces = Traces(frame.layout)
        if self.traces is None:
            return
        for signal in frame.signal:
            self.traces.add(signal, self.run.health.good if self.run.health else None)
        for heard in frame.heard:
            self.traces.mark(heard.stimulus.stamp_s, heard.stimulus.role)
        for omission in frame.omissions:
            self.traces.mark(omission.expected_s, "omitted")

    def draw(self) -> str | None:
        run, layout = self.run, self.run.layout
        if layout is None:
            return "No EEG arrived" if run.ended else "Waiting for the EEG"
        self.first_channel = max(0, min(self.first_channel, len(layout.names) - PAGE))
        onwards = np.arange(self.first_channel, len(layout.names))
        shown = (layout.roi if self.roi_only.value else onwards)[:PAGE]
        states = run.channel_states()
        usual = 1000 if layout.kind != "eeg" else 100 if len(shown) <= 16 else 50
        lane = usual / self.gain.value
        self.scope.arrange(shown, [states[i] for i in shown], self.span.value, lane)
        seen = {kind for _, kind in self.traces.marks} if self.traces else set()
        entries = [
            (*mark, kind) for kind, mark in MARKS.items() if kind in {"standard", "deviant", *seen}
        ]
        entries += [("↕", MUTED, "scroll for more channels")] * (len(layout.names) > PAGE)
        if entries != self._legend.entries:
            self._legend.list_entries(entries)
        return None


class Scope(QWidget):
    """Keeps the traces as a picture, which each frame shifts, drawing only the new strip.

    PyQtGraph would draw all of every trace again, which is too slow with antialiasing.
    """

    def __init__(self, panel: EegPanel) -> None:
        super().__init__()
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMinimumSize(160, 120)
        self._panel, self._run = panel, panel.run
        self._shown: IntArray = np.empty(0, int)
        self._states: list[str] = []
        self._span_s, self._lane = 6.0, 100.0  # the latter is the amplitude between two traces
        self._picture, self._surround = QPixmap(), QPixmap()
        self.area = QRectF()
        self._now_s = math.nan
        self._edge: int | None = None  # the picture's right edge, in pixels since time 0

    def arrange(self, shown: IntArray, states: list[str], span_s: float, lane: float) -> None:
        before = self._shown.tolist(), self._states, self._span_s, self._lane
        if (shown.tolist(), states, span_s, lane) != before:
            self._shown, self._states, self._span_s, self._lane = shown, states, span_s, lane
            self._surround = QPixmap()
            self.update()

    def advance(self) -> None:
        """Ease towards the newest sample, so that bursts scroll smoothly."""
        traces = self._panel.traces
        if traces is None or not abs(behind_s := traces.newest_s - self._now_s) < self._span_s / 2:
            behind_s, self._now_s = 0, traces.newest_s if traces else math.nan
            self._edge = None
        elif abs(behind_s) < 0.002:
            return
        self._now_s += 0.3 * behind_s
        self.update()

    def resizeEvent(self, event: Any) -> None:
        self._surround = QPixmap()

    def wheelEvent(self, event: Any) -> None:
        self._panel.first_channel -= round(event.angleDelta().y() / 15)
        self._panel.outdate()

    def mousePressEvent(self, event: Any) -> None:
        lane = math.floor((event.y() - TOP) / max(self.area.height(), 1) * len(self._shown))
        if 0 <= lane < len(self._shown):
            offer_marking(self._panel, int(self._shown[lane]), event.globalPos())

    def paintEvent(self, event: Any) -> None:
        if self._surround.isNull() or self._surround.devicePixelRatio() != self.devicePixelRatioF():
            self._draw_surround()
        painter = QPainter(self)
        painter.drawPixmap(0, 0, self._surround)
        if self._panel.traces and not math.isnan(self._now_s):
            self._scroll(self._panel.traces)
            painter.drawPixmap(self.area, self._picture, QRectF(self._picture.rect()))
            self._draw_markers(painter, self._panel.traces)

    def _scroll(self, traces: Traces) -> None:
        width, height = self._picture.width(), self._picture.height()
        per_s = width / self._span_s
        edge = math.floor(self._now_s * per_s)
        moved = width if self._edge is None or edge < self._edge else min(edge - self._edge, width)
        self._edge = edge
        self._picture.scroll(-moved, 0, self._picture.rect())
        strip = min(moved + 3, width)  # with the end of the last one, which lacked what followed
        painter = QPainter(self._picture)
        painter.setClipRect(width - strip, 0, strip, height)
        painter.fillRect(self._picture.rect(), QColor(PAPER))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        times, values, joined = traces.between((edge - strip) / per_s, edge / per_s, 1 / per_s)
        x = times * per_s - (edge - width)
        lanes = (
            np.arange(len(self._shown)) + 0.5 - np.clip(values[:, self._shown] / self._lane, -3, 3)
        )
        y = lanes.T * (height / max(len(self._shown), 1))
        for state in sorted(set(self._states), reverse=True) if len(times) else ():
            painter.setPen(QPen(QColor(TRACE_COLOURS[state]), 1))
            self._draw_lines(painter, x, y[np.equal(self._states, state)], joined)

    def _draw_lines(self, painter: QPainter, x: FloatArray, y: FloatArray, joined: Any) -> None:
        known = np.isfinite(y)
        connect = joined & known & np.roll(known, -1, axis=1)
        path = pg.arrayToQPath(np.tile(x, len(y)), np.nan_to_num(y).ravel(), connect.ravel())
        # Only lines one pixel wide are fast, so a fine screen gets two of them.
        for shift in range(round(self.devicePixelRatioF())):
            painter.drawPath(path.translated(shift / 2, shift))

    def _draw_markers(self, painter: QPainter, traces: Traces) -> None:
        area = self.area
        for time_s, kind in traces.marks:
            if 0 <= (age := (self._now_s - time_s) / self._span_s) <= 1:
                x, common = area.right() - age * area.width(), kind in ("standard", "context")
                symbol, colour = MARKS[kind]
                painter.fillRect(
                    QRectF(x, TOP, 1, area.height()), tinted(colour, 0.14 if common else 0.6)
                )
                painter.setPen(QColor(colour))
                painter.setFont(font(8 if common else 13))
                painter.drawText(QRectF(x - 10, 0, 21, TOP), CENTRE, symbol)

    def _draw_surround(self) -> None:
        ratio = self.devicePixelRatioF()
        self._surround = QPixmap(self.size() * ratio)
        self._surround.setDevicePixelRatio(ratio)
        self._surround.fill(QColor(PAPER))
        painter = QPainter(self._surround)
        height = self.height() - TOP - BOTTOM
        lane_px = height / max(len(self._shown), 1)
        left = self._draw_names(painter, lane_px)
        # In whole device pixels, since a picture that is scaled at all would blur.
        box = (left, TOP, self.width() - left - 6, height)
        self.area = area = QRectF(*(round(length * ratio) / ratio for length in box))
        self._picture, self._edge = QPixmap((area.size() * ratio).toSize()), None

        painter.setFont(font(SMALL_PX - 1))
        painter.fillRect(QRectF(left, area.bottom(), area.width(), 1), QColor(GRID))
        painter.setPen(QColor(MUTED))
        for second in range(0, int(self._span_s) + 1, 2 if self._span_s > 6 else 1):
            x = area.right() - second / self._span_s * area.width()
            painter.drawText(QRectF(x - 20, area.bottom() + 2, 40, 13), CENTRE, str(-second))
        painter.setFont(font(SMALL_PX))
        painter.drawText(QRectF(left, area.bottom() + 14, area.width(), 15), CENTRE, "Time (s)")
        # The largest round amplitude whose bar fits below the traces.
        fits = 22 * self._lane / lane_px
        decade = 10 ** math.floor(math.log10(fits))
        amplitude = max(step * decade for step in (1, 2, 5) if step * decade <= fits * 1.001)
        bar_px = amplitude / self._lane * lane_px
        painter.fillRect(QRectF(0, self.height() - 2 - bar_px, 2, bar_px), QColor(INK))
        painter.drawText(QPointF(6, self.height() - 3), f"{amplitude:g} {self._run.unit}")

    def _draw_names(self, painter: QPainter, lane_px: float) -> int:
        """In two or three columns where the traces are close. Return the width taken."""
        layout = self._run.layout
        if layout is None:
            return 0
        names = [layout.names[channel] for channel in self._shown]
        size_px = SMALL_PX if lane_px >= SMALL_PX + 1 else 9
        painter.setFont(font(size_px, bold=True))
        width = min(max(map(painter.fontMetrics().horizontalAdvance, names), default=0) + 3, 70)
        n_columns = min(math.ceil(size_px / lane_px), 3)
        for lane, (name, state) in enumerate(zip(names, self._states, strict=True)):
            in_roi = self._shown[lane] in layout.roi
            painter.setFont(font(size_px, bold=in_roi))
            fine = INK if in_roi else MUTED
            painter.setPen(QColor(fine if state == "good" else TONES["error"][0]))
            box = QRectF(lane % n_columns * width, TOP + (lane + 0.5) * lane_px - 8, width, 16)
            painter.drawText(box, RIGHT, elided(painter, name, width))
        return n_columns * width + 5

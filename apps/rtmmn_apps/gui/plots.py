"""PyQtGraph plots in the window's look."""

import html
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from PyQt5.QtCore import Qt
from PyQt5.QtGui import QColor, QFontMetrics
from PyQt5.QtWidgets import QApplication

from rtmmn.arrays import FloatArray
from rtmmn.output.style import GRID, MUTED
from rtmmn_apps.gui.theme import PAPER, SMALL_PX, font

LATENCY = "Time from the stimulus (ms)"
AXIS_PX = 48


def canvas() -> Any:
    view = pg.GraphicsLayoutWidget()
    view.setStyleSheet(f"QGraphicsView {{ background: {PAPER}; }}")  # shows at fractional scales
    view.ci.setSpacing(4)
    view.ci.layout.setContentsMargins(0, 4, 8, 2)
    view.setMinimumSize(120, 80)
    return view


def add_plot(view: Any, row: int, column: int = 0, *, x: str | None, y: str = "") -> Any:
    """A plot that follows its data and ignores the mouse. With `x` None it shares the one below."""
    plot = view.addPlot(row, column, enableMenu=False)
    plot.setMouseEnabled(False, False)
    plot.hideButtons()
    for side in ("left", "bottom"):
        axis = plot.getAxis(side)
        axis.setPen("#aab3bd")
        axis.setTextPen(MUTED)
        axis.enableAutoSIPrefix(False)
        axis.setStyle(tickFont=font(SMALL_PX - 1), tickLength=3, maxTickLevel=0, maxTextLevel=0)
        axis.setTickDensity(1.6)
    plot.getAxis("left").setWidth(AXIS_PX)
    label(plot, "left", y)
    if x is None:
        plot.hideAxis("bottom")
    else:
        label(plot, "bottom", x)
        plot.getAxis("bottom").setHeight(32)
    return plot


def label(plot: Any, side: str, text: str) -> None:
    """PyQtGraph reads axis labels as HTML, but tick labels as plain text."""
    axis, escaped = plot.getAxis(side), html.escape(text[:60])
    if axis.labelText != escaped:
        axis.setLabel(escaped, color=MUTED, **{"font-size": f"{SMALL_PX}px"})


def name_rows(plot: Any, at: Sequence[float], names: Sequence[str]) -> int:
    """Return the width that the names take."""
    axis, metrics = plot.getAxis("left"), QFontMetrics(font(SMALL_PX - 1))
    width = max([AXIS_PX, *(metrics.horizontalAdvance(name) + 10 for name in names)])
    axis.setTicks([list(zip(at, names, strict=True))])
    axis.setStyle(tickLength=0, hideOverlappingLabels=False)
    axis.setWidth(width)
    return width


def add_rule(plot: Any, at: float, *, upright: bool = False, dashed: bool = False) -> Any:
    style = Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine
    pen = pg.mkPen(MUTED if dashed else GRID, style=style)
    rule = pg.InfiniteLine(at, 90 if upright else 0, pen)
    rule.setZValue(-5)
    plot.addItem(rule, ignoreBounds=True)
    return rule


def line_pen(colour: str, width: float = 1.8) -> Any:
    """PyQtGraph counts device pixels, so a fine screen would get hairlines."""
    return pg.mkPen(colour, width=width * QApplication.instance().devicePixelRatio())


def add_curve(plot: Any, colour: str, width: float = 1.8) -> Any:
    curve = pg.PlotCurveItem(pen=line_pen(colour, width), antialias=True, connect="finite")
    curve.setSegmentedLineMode("on")  # Qt is very slow over one wide path
    plot.addItem(curve)
    return curve


def add_dots(plot: Any, symbol: str, size: float, colour: str, *, hollow: bool = False) -> Any:
    pen, brush = (pg.mkPen(colour, width=1.2), None) if hollow else (None, colour)
    dots = pg.ScatterPlotItem(symbol=symbol, size=size, pen=pen, brush=brush, antialias=True)
    plot.addItem(dots)
    return dots


def tinted(colour: str, opacity: float) -> QColor:
    tint = QColor(colour)
    tint.setAlphaF(opacity)
    return tint


def coarse(values: FloatArray) -> FloatArray:
    """No more points than a panel has pixels."""
    return values[:: max(1, len(values) // 300)]


class Band:
    """A curve with its error on both sides."""

    def __init__(self, plot: Any, colour: str) -> None:
        self._area = pg.PlotCurveItem(pen=None, fillLevel="enclosed", antialias=True)
        plot.addItem(self._area, ignoreBounds=True)
        self.curve = add_curve(plot, colour)
        self.paint(colour)

    def paint(self, colour: str) -> None:
        self._area.setBrush(tinted(colour, 0.17))
        self.curve.setPen(line_pen(colour))

    def draw(self, x: FloatArray, mean: FloatArray, error: FloatArray) -> FloatArray:
        """Return the heights that it covers."""
        x, mean, error = map(coarse, np.broadcast_arrays(x, mean, error))
        known = np.isfinite(mean)
        x, mean, error = x[known], mean[known], np.nan_to_num(error[known])
        self.curve.setData(x, mean)
        outline = np.concatenate([mean + error, (mean - error)[::-1]])
        self._area.setData(np.concatenate([x, x[::-1]]), outline)
        return outline


def hold_steady(plot: Any, heights: FloatArray) -> None:
    """Change the vertical range only when the data outgrow it or shrink well inside it."""
    low, high = heights.min(initial=-0.1), heights.max(initial=0.1)
    bottom, top = plot.viewRange()[1]
    if low < bottom or high > top or high - low < 0.7 * (top - bottom):
        plot.setYRange(low, high, padding=0.1)
    plot.disableAutoRange()

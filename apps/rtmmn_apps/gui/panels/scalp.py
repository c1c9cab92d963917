"""The difference wave over the scalp."""

from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pyqtgraph as pg
from PyQt5.QtCore import QRectF, Qt
from PyQt5.QtGui import QPainter, QPainterPath
from PyQt5.QtWidgets import QGraphicsItem, QGraphicsPathItem, QSlider, QWidget

from rtmmn.arrays import FloatArray
from rtmmn.eeg.positions import flat_positions
from rtmmn.output.style import INK, MUTED
from rtmmn_apps.gui import plots
from rtmmn_apps.gui.panels.base import NO_TRIALS, Panel
from rtmmn_apps.gui.theme import SMALL_PX, font
from rtmmn_apps.gui.widgets import Choice, ColourBar, Text

COLOURS = ("#2166ac", "#67a9cf", "#d1e5f0", "#f7f7f7", "#fddbc7", "#ef8a62", "#b2182b")
FEWEST_FOR_A_MAP = 12  # with fewer, colour between the electrodes would be invented
PIXELS = 64
HALF_WIDTH_S = 0.02


def spline_map(at: FloatArray, values: FloatArray, radius: float) -> FloatArray:
    """A thin-plate spline through the electrodes, on a square of PIXELS × PIXELS."""

    def basis(points: FloatArray) -> FloatArray:
        squared = (points[:, :1] - at[:, 0]) ** 2 + (points[:, 1:] - at[:, 1]) ** 2
        return np.column_stack([squared * np.log(squared + 1e-12), np.ones(len(points)), points])

    top = basis(at) + 1e-3 * np.eye(len(at), len(at) + 3)
    system = np.vstack([top, np.pad(top[:, -3:].T, [(0, 0), (0, 3)])])
    weights = np.linalg.lstsq(system, np.pad(values, (0, 3)))[0]
    steps = radius * ((np.arange(PIXELS) + 0.5) * 2 / PIXELS - 1)
    grid = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    return (basis(grid) @ weights).reshape(PIXELS, PIXELS)


class ScalpPanel(Panel):
    name, title = "Scalp", "Difference map"
    follows = ("layout", "snapshot")

    def build(self) -> list[QWidget]:
        self._positions: Future[FloatArray] | None = None
        view = plots.canvas()
        view.setRenderHints(
            QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform
        )
        self._box = view.addViewBox(lockAspect=True, enableMouse=False, enableMenu=False)
        self._colours = pg.ColorMap(None, COLOURS)
        self._disc, self._head = QGraphicsPathItem(), QGraphicsPathItem(_head())
        self._disc.setFlag(QGraphicsItem.GraphicsItemFlag.ItemClipsChildrenToShape)
        self._disc.setPen(pg.mkPen(None, width=0))  # a width would widen the clipping
        self._head.setPen(pg.mkPen(MUTED, width=1.4))
        self.image = pg.ImageItem(lut=self._colours.getLookupTable(nPts=255))
        self.image.setParentItem(self._disc)
        self.electrodes = pg.ScatterPlotItem(antialias=True)
        self._labels = [pg.TextItem("", INK, anchor=(0.5, -0.4)) for _ in range(FEWEST_FOR_A_MAP)]
        for label in self._labels:
            label.setFont(font(SMALL_PX - 1))
        for item in (self._disc, self._head, self.electrodes, *self._labels):
            self._box.addItem(item)
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setToolTip("Latency")
        options = {"Peak": True, "Fixed": False}
        self.follow = Choice(options, True, self.outdate, "Follow the peak, or keep the latency")
        self.slider.actionTriggered.connect(lambda _: self.follow.choose(False))
        self.controls = [self.follow]
        self.bar, self.caption = ColourBar(COLOURS), Text(size_px=SMALL_PX, colour=MUTED, lines=1)
        return [self.caption, view, self.bar, self.slider]

    def draw(self) -> str | None:
        run, layout, contrast = self.run, self.run.layout, self.run.contrast
        if layout and self._positions is None:
            # MNE, which knows the positions, takes a second to load.
            pool = ThreadPoolExecutor(1)
            self._positions = pool.submit(flat_positions, layout.names)
            pool.shutdown(wait=False)
        if not (layout and contrast and run.snapshot and self._positions):
            return NO_TRIALS
        if not self._positions.done():
            self.outdate()
            return "Looking up the electrodes"
        at = self._positions.result()
        placed = np.isfinite(at).all(axis=1) & layout.scalp
        if not placed.any():
            return "No channel has a 10-05 name, so their positions are unknown."
        times_s = run.snapshot.window_times_s
        means = np.broadcast_to(contrast.channels.mean, (len(times_s), len(at)))
        placed &= np.isfinite(means).all(axis=0) & np.not_equal(run.channel_states(), "marked bad")
        if not placed.any():
            return NO_TRIALS

        self.slider.setRange(0, len(times_s) - 1)
        if self.follow.value:
            peak = np.argmax(np.square(means[:, placed]).sum(axis=1) * (times_s > 0))
            if contrast.location and contrast.detected_at_trial:
                peak = np.abs(times_s - contrast.location.peak_s).argmin()
            self.slider.setValue(int(peak))
        time_s = times_s[self.slider.value()]
        near = np.abs(times_s - time_s) <= HALF_WIDTH_S + 1e-9
        names = [layout.names[channel] for channel in np.flatnonzero(placed)]
        self._draw_map(at[placed], means[near][:, placed].mean(axis=0), names)
        half_s = run.setup.settings.epochs.window_s / 2
        start_ms, end_ms = 1e3 * (times_s[near][[0, -1]] + [-half_s, half_s])
        which = f"{contrast.name}, " if len(run.setup.contrasts) > 1 else "Mean of "
        self.caption.say(f"{which}{start_ms:.0f} to {end_ms:.0f} ms")
        return None

    def _draw_map(self, at: FloatArray, values: FloatArray, names: list[str]) -> None:
        limit = float(f"{1.05 * np.abs(values).max():.2g}") or 1.0
        radius = max(1.0, 1.04 * float(np.hypot(*at.T).max()))
        dense = len(at) >= FEWEST_FOR_A_MAP
        self.image.setVisible(dense)
        square = QRectF(-radius, -radius, 2 * radius, 2 * radius)
        if dense:
            disc = QPainterPath()
            disc.addEllipse(square)
            self._disc.setPath(disc)
            self.image.setImage(spline_map(at, values, radius), levels=(-limit, limit), rect=square)
            self.electrodes.setData(pos=at, size=2.5, pen=None, brush=INK)
        else:
            brushes = self._colours.map(0.5 + np.round(16 * values / limit) / 32, "qcolor")
            self.electrodes.setData(pos=at, size=20, pen=MUTED, brush=brushes)
        for index, label in enumerate(self._labels):
            label.setVisible(not dense and index < len(names))
            if label.isVisible():
                label.setText(names[index])
                label.setPos(*at[index])
        reach = max(radius + 0.14 * (not dense), 1.15)
        self._box.setRange(xRange=(-reach, reach), yRange=(-reach, reach), padding=0.01)
        self.bar.label(f"−{limit:g}", f"+{limit:g} {self.run.unit}")


def _head() -> QPainterPath:
    outline = QPainterPath()
    outline.addEllipse(QRectF(-1, -1, 2, 2))
    outline.moveTo(-0.14, 0.99)
    outline.lineTo(0, 1.14)
    outline.lineTo(0.14, 0.99)
    for side in (-1, 1):
        outline.moveTo(0.985 * side, 0.17)
        outline.cubicTo(1.12 * side, 0.24, 1.12 * side, -0.24, 0.985 * side, -0.17)
    return outline

"""Standard, deviant and difference waves, with each contrast's verdict."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyqtgraph as pg
from PyQt5.QtCore import QSize, Qt, pyqtSignal
from PyQt5.QtGui import QColor
from PyQt5.QtWidgets import QListView, QListWidget, QListWidgetItem, QWidget

from rtmmn.arrays import FloatArray
from rtmmn.evidence.averages import Difference
from rtmmn.output import wording
from rtmmn.output.style import CONDITIONS, CYCLE, GRID, MUTED
from rtmmn_apps.gui import plots, words
from rtmmn_apps.gui.panels.base import NO_TRIALS, Panel
from rtmmn_apps.gui.theme import SMALL_PX, font
from rtmmn_apps.gui.widgets import Legend, Text, tip

# The first two of the cycle belong to standards and deviants.
CONTRAST_COLOURS = (*CYCLE[2:], "#332288", "#707070")


def contrast_colour(index: int) -> str:
    return CONTRAST_COLOURS[index % len(CONTRAST_COLOURS)]


class Wave(NamedTuple):
    name: str
    difference: Difference
    detected_at_trial: int | None
    log_bayes_factor: float


class WaveView:
    """One contrast in full, and the others' differences behind it."""

    def __init__(self, n_contrasts: int, chosen: Callable[[int], object]) -> None:
        view, self.legend = plots.canvas(), Legend()
        self._left = plots.add_plot(view, 0, 0, x=plots.LATENCY)
        self._right = plots.add_plot(view, 0, 1, x=plots.LATENCY)
        for plot in (self._left, self._right):
            plots.add_rule(plot, 0)
            plots.add_rule(plot, 0, upright=True)
        self.span = pg.LinearRegionItem(movable=False, brush=plots.tinted(MUTED, 0.1), pen=(0,) * 4)
        self.span.setZValue(-10)
        self.span.hide()
        self._right.addItem(self.span, ignoreBounds=True)
        self.standard = plots.Band(self._left, CONDITIONS["standard"])
        self.deviant = plots.Band(self._left, CONDITIONS["deviant"])
        self.others = [
            plots.add_curve(self._right, contrast_colour(index), 1) for index in range(n_contrasts)
        ]
        self.difference = plots.Band(self._right, CONDITIONS["difference"])
        self.contrasts = _contrast_list(n_contrasts)
        self.contrasts.currentRowChanged.connect(lambda index: chosen(max(index, 0)))
        self.widgets = [self.legend, view, self.contrasts]

    def draw(
        self,
        times_s: FloatArray,
        waves: Sequence[Wave],
        chosen: int,
        unit: str,
        span_s: tuple[float, float] | None = None,
    ) -> None:
        times_ms, wave, colour = 1e3 * times_s, waves[chosen].difference, contrast_colour(chosen)
        self.contrasts.setCurrentRow(chosen)
        self.difference.paint(colour)
        left = [
            band.draw(times_ms, average.mean, average.standard_error)
            for band, average in [(self.standard, wave.standard), (self.deviant, wave.deviant)]
        ]
        right = [self.difference.draw(times_ms, wave.mean, wave.standard_error)]
        for index, other in enumerate(waves):
            mean = np.broadcast_to(other.difference.mean, times_ms.shape)
            shown = np.isfinite(mean) & (index != chosen)
            x, y = plots.coarse(times_ms[shown]), plots.coarse(mean[shown])
            self.others[index].setData(x, y)
            right.append(y)
            self._label(self.contrasts.item(index), other)
        if len(waves) > 1:
            self.contrasts.doItemsLayout()
            first, last = (
                self.contrasts.visualItemRect(self.contrasts.item(i)) for i in (0, index)
            )
            self.contrasts.setFixedHeight(min(last.bottom() - first.top(), 3 * last.height()) + 3)
        for plot, heights in [(self._left, left), (self._right, right)]:
            plot.setXRange(*times_ms[[0, -1]], padding=0)
            plots.hold_steady(plot, np.concatenate(heights))
        plots.label(self._left, "left", f"Amplitude ({unit})")
        plots.label(self._right, "left", f"Difference ({unit})")

        entries = [
            ("━", CONDITIONS["standard"], f"standard, n = {wave.standard.n:.0f}"),
            ("━", CONDITIONS["deviant"], f"deviant, n = {wave.deviant.n:.0f}"),
            ("━", colour, "deviant − standard"),
        ]
        self.span.setVisible(span_s is not None)
        if span_s:
            self.span.setRegion([1e3 * edge_s for edge_s in span_s])
            entries.append(("■", GRID, "strongest evidence"))
        self.legend.list_entries(entries)

    def _label(self, item: QListWidgetItem, wave: Wave) -> None:
        found, factor = wave.detected_at_trial, wording.bayes_factor(wave.log_bayes_factor)
        verdict = f"✓ trial {found}" if found else f"inconclusive (BF {factor})"
        name = " ".join(wave.name.split())
        item.setText(f"{name[:21] + '…' if len(name) > 22 else name}  {verdict}")
        item.setToolTip(tip(f"{wave.name}\n{wording.verdict(found, wave.log_bayes_factor)}"))


def _contrast_list(n_contrasts: int) -> QListWidget:
    chips = QListWidget()
    chips.setFixedHeight(40)
    chips.setIconSize(QSize(9, 9))
    chips.setFlow(QListView.Flow.LeftToRight)
    chips.setWrapping(True)
    chips.setResizeMode(QListView.ResizeMode.Adjust)
    chips.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    chips.setFont(font(SMALL_PX))
    for index in range(n_contrasts):
        colour = QColor(contrast_colour(index))
        QListWidgetItem(chips).setData(Qt.ItemDataRole.DecorationRole, colour)
    chips.setCurrentRow(0)
    if n_contrasts < 2:
        chips.hide()
    return chips


class WavesPanel(Panel):
    name, title = "Waves", "Evoked responses in the ROI, ± 1 standard error"
    follows = ("snapshot",)
    chosen = pyqtSignal()

    def build(self) -> list[QWidget]:
        self.view = WaveView(len(self.run.setup.contrasts), self._choose)
        self.caption = Text(size_px=SMALL_PX, colour=MUTED, lines=2)
        return [*self.view.widgets, self.caption]

    def draw(self) -> str | None:
        run, snapshot, contrast = self.run, self.run.snapshot, self.run.contrast
        if not (snapshot and contrast and len(snapshot.times_s)):
            return NO_TRIALS
        waves = [
            Wave(each.name, each.wave, each.detected_at_trial, each.log_bayes_factor)
            for each in snapshot.contrasts
        ]
        span_s = words.found_span_s(run, contrast)
        self.view.draw(snapshot.times_s, waves, run.chosen_contrast, run.unit, span_s)
        # A verdict stands even if the Bayes factor falls again, so none is then "expected".
        is_stale = contrast.detected_at_trial and contrast.outlook.trials_to_verdict != 0
        outlook = "" if is_stale else contrast.outlook.text
        self.caption.say(f"{words.place(run, contrast)} {outlook}".strip())
        return None

    def _choose(self, index: int) -> None:
        if index != self.run.chosen_contrast:
            self.run.chosen_contrast = index
            self.chosen.emit()

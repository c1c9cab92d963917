"""Standard, deviant and difference waves, with each contrast's verdict."""

from collections.abc import Sequence

import numpy as np
import pyqtgraph as pg
from PyQt5.QtCore import Qt, pyqtSignal
from PyQt5.QtGui import QColor
from PyQt5.QtWidgets import QListView, QListWidget, QListWidgetItem, QWidget

from rtmmn.arrays import FloatArray
from rtmmn.evidence.averages import Difference
from rtmmn.output import wording
from rtmmn.output.style import CONDITIONS, CYCLE, MUTED
from rtmmn_apps.gui import plots, words
from rtmmn_apps.gui.panels.base import NO_TRIALS, Panel
from rtmmn_apps.gui.theme import SMALL_PX, font
from rtmmn_apps.gui.widgets import Legend, Text, tip

# The first two of the cycle belong to standards and deviants.
CONTRAST_COLOURS = (*CYCLE[2:], "#332288", "#707070")


def contrast_colour(index: int) -> str:
    return CONTRAST_COLOURS[index % len(CONTRAST_COLOURS)]


class WavesPanel(Panel):
    name, title = "Waves", "Evoked responses in the ROI, ± 1 standard error"
    follows = ("snapshot",)
    chosen = pyqtSignal()

    def build(self) -> list[QWidget]:
        view, self.legend = plots.canvas(), Legend()
        self._left = plots.add_plot(view, 0, 0, x=plots.LATENCY)
        self._right = plots.add_plot(view, 0, 1, x=plots.LATENCY)
        for plot in (self._left, self._right):
            plots.add_rule(plot, 0)
            plots.add_rule(plot, 0, upright=True)
        self.span = pg.LinearRegionItem(movable=False, brush=plots.tinted(MUTED, 0.1), pen=(0,) * 4)
        self.span.setZValue(-10)
        self._right.addItem(self.span, ignoreBounds=True)
        self.standard = plots.Band(self._left, CONDITIONS["standard"])
        self.deviant = plots.Band(self._left, CONDITIONS["deviant"])
        names = self.run.setup.contrasts
        self.others = [
            plots.add_curve(self._right, contrast_colour(i), 1) for i in range(len(names))
        ]
        self.difference = plots.Band(self._right, CONDITIONS["difference"])
        self._limits = [0.0, 0.0]
        self.caption = Text(size_px=SMALL_PX, colour=MUTED, lines=2)
        self.contrasts = self._contrast_list(names)
        return [self.legend, view, self.contrasts, self.caption]

    def draw(self) -> str | None:
        run, snapshot, contrast = self.run, self.run.snapshot, self.run.contrast
        if not (snapshot and contrast and len(snapshot.times_s)):
            return NO_TRIALS
        times_ms, wave = 1e3 * snapshot.times_s, contrast.wave
        colour = contrast_colour(run.chosen_contrast)
        self.difference.paint(colour)
        left = [
            band.draw(times_ms, average.mean, average.standard_error)
            for band, average in [(self.standard, wave.standard), (self.deviant, wave.deviant)]
        ]
        right = [self.difference.draw(times_ms, wave.mean, wave.standard_error)]
        for index, other in enumerate(snapshot.contrasts):
            right.append(self._draw_other(index, times_ms, other.wave))
            found = other.detected_at_trial
            factor = wording.bayes_factor(other.log_bayes_factor)
            verdict = f"differs since trial {found}" if found else f"inconclusive, BF {factor}"
            if item := self.contrasts.item(index):
                item.setText(f"{' '.join(other.name[:24].split())}: {verdict}")
                item.setToolTip(
                    tip(f"{other.name}\n{wording.verdict(found, other.log_bayes_factor)}")
                )
        for side, (plot, heights) in enumerate([(self._left, left), (self._right, right)]):
            needed = float(np.abs(np.concatenate(heights)).max(initial=0)) or 1.0
            self._limits[side] = limit = plots.steady_limit(needed, self._limits[side])
            plot.setRange(xRange=times_ms[[0, -1]], yRange=(-limit, limit), padding=0)
        plots.label(self._left, "left", f"Amplitude ({run.unit})")
        plots.label(self._right, "left", f"Difference ({run.unit})")

        # Before a verdict, the likeliest place is only where the noise is largest.
        at = contrast.location if contrast.detected_at_trial else None
        self.span.setVisible(at is not None)
        entries = [
            ("━", CONDITIONS["standard"], f"standard, n = {wave.standard.n:.0f}"),
            ("━", CONDITIONS["deviant"], f"deviant, n = {wave.deviant.n:.0f}"),
            ("━", colour, "deviant − standard"),
        ]
        if at:
            half_s = run.setup.settings.epochs.window_s / 2
            self.span.setRegion((1e3 * (at.start_s - half_s), 1e3 * (at.end_s + half_s)))
            entries.append(("■", "#dfe3e7", "strongest evidence"))
        self.legend.list_entries(entries)
        self.caption.say(f"{words.place(run, contrast)} {contrast.outlook.text}".strip())
        return None

    def _draw_other(self, index: int, times_ms: FloatArray, wave: Difference) -> FloatArray:
        mean = np.broadcast_to(wave.mean, times_ms.shape)
        shown = np.isfinite(mean) & (index != self.run.chosen_contrast)
        self.others[index].setData(times_ms[shown], mean[shown])
        return mean[shown]

    def _contrast_list(self, names: Sequence[str]) -> QListWidget:
        chips = QListWidget()
        chips.setFont(font(SMALL_PX))
        chips.setFlow(QListView.Flow.LeftToRight)
        chips.setWrapping(True)
        chips.setResizeMode(QListView.ResizeMode.Adjust)
        chips.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        chips.setFixedHeight(4 + 20 * min((len(names) + 1) // 2, 3))
        for index in range(len(names)):
            QListWidgetItem(chips).setData(
                Qt.ItemDataRole.DecorationRole, QColor(contrast_colour(index))
            )
        chips.setCurrentRow(0)
        chips.currentRowChanged.connect(self._choose)
        if len(names) < 2:
            chips.hide()
        return chips

    def _choose(self, index: int) -> None:
        self.run.chosen_contrast = max(index, 0)
        self.chosen.emit()

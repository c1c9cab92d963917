"""Which family of models explains each latency."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyqtgraph as pg
from PyQt5.QtCore import QRectF
from PyQt5.QtWidgets import QWidget

from rtmmn.arrays import FloatArray
from rtmmn.evidence.families import in_words, leader, time_constant_posteriors
from rtmmn.evidence.fit import Fit
from rtmmn.output import wording
from rtmmn.output.style import MUTED
from rtmmn_apps.gui import plots
from rtmmn_apps.gui.panels.base import NO_TRIALS, Panel
from rtmmn_apps.gui.state import Run
from rtmmn_apps.gui.theme import SMALL_PX
from rtmmn_apps.gui.widgets import Choice, ColourBar, Text

COLOURS = ("#f7fafc", "#c6dbef", "#6baed6", "#2171b5", "#08306b")


def trials_choice(run: Run, panel: Panel) -> Choice:
    """Its value says whether to show the rolling evidence."""
    options = {"All trials": False, f"Last {run.setup.settings.evidence.rolling_trials}": True}
    hint = "The last trials alone describe change, and never give a verdict"
    return Choice(options, False, panel.outdate, hint)


class HeatMap:
    """Each family's probability by latency."""

    def __init__(self) -> None:
        self.view = plots.canvas()
        self.plot = plots.add_plot(self.view, 0, x=plots.LATENCY)
        self.plot.invertY()
        self.image = pg.ImageItem(lut=pg.ColorMap(None, COLOURS).getLookupTable(nPts=255))
        self.image.setZValue(-10)
        self.plot.addItem(self.image)
        plots.add_rule(self.plot, 0, upright=True)
        self.bar = ColourBar(COLOURS, "Probability 0", "1")

    def draw(self, times_s: FloatArray, probabilities: Mapping[str, FloatArray]) -> None:
        half_ms = 500 * (times_s[1] - times_s[0] if len(times_s) > 1 else 0.01)
        start, end, n = 1e3 * times_s[0] - half_ms, 1e3 * times_s[-1] + half_ms, len(probabilities)
        rows = np.nan_to_num(list(probabilities.values()))
        self.image.setImage(rows, levels=(0, 1), rect=QRectF(start, 0, end - start, n))
        plots.name_rows(self.plot, [row + 0.5 for row in range(n)], list(probabilities))
        self.plot.setRange(xRange=(start, end), yRange=(0, n), padding=0)


class LatencyPanel(Panel):
    name, title = "By latency", "Model families by latency, in the ROI"
    follows = ("snapshot",)

    def build(self) -> list[QWidget]:
        self.map, self.rolling = HeatMap(), trials_choice(self.run, self)
        self.controls = [self.rolling]
        self._cursor = plots.add_rule(self.map.plot, 0, upright=True, dashed=True)
        self.picked_s: float | None = None
        self.map.view.scene().sigMouseClicked.connect(self._pick)
        self.map.view.setToolTip("Click a latency to read it out; click a name to follow the peak")
        self.caption = Text(size_px=SMALL_PX, colour=MUTED, lines=2)
        return [self.map.bar, self.map.view, self.caption]

    def draw(self) -> str | None:
        run, snapshot = self.run, self.run.snapshot
        fit = snapshot and (snapshot.rolling if self.rolling.value else snapshot.cumulative)
        if not (snapshot and fit and fit.n_trials):
            return NO_TRIALS
        times_s = snapshot.window_times_s
        probabilities = fit.family_probabilities(merge_controls=run.merge_controls)
        self.map.draw(times_s, probabilities)
        if self.picked_s is None:
            best = np.nan_to_num(fit.log_bayes_factor, nan=-np.inf).max(axis=0)
            window = int(np.where(times_s > 0, best, -np.inf).argmax())
        else:
            window = int(np.abs(times_s - self.picked_s).argmin())
        self._cursor.setValue(1e3 * times_s[window])
        there = {name: float(row[window]) for name, row in probabilities.items()}
        said = f"At {1e3 * times_s[window]:.0f} ms. {wording.best_family(there)}."
        said += _details(fit, there, window)
        if run.contrast and not self.rolling.value:
            snr = np.broadcast_to(run.contrast.windows.snr, times_s.shape)[window]
            said += f" SNR {snr:.2g}." if np.isfinite(snr) else ""
        self.caption.say(said)
        return None

    def _pick(self, event: Any) -> None:
        box = self.map.plot.vb
        inside = box.sceneBoundingRect().contains(event.scenePos())
        self.picked_s = box.mapSceneToView(event.scenePos()).x() / 1e3 if inside else None
        self.outdate()


def _details(fit: Fit, probabilities: Mapping[str, float], window: int) -> str:
    """The leading family's time constant, and whether one trial carries its best model."""
    name, log_bayes_factor = leader(probabilities)
    if in_words(log_bayes_factor) == "inconclusive":
        return ""
    said, evidence = "", fit.log_evidence[:, window]
    if constant := time_constant_posteriors(evidence, fit.members).get(name):
        median = float(constant.median)
        said += f" Time constant {'∞' if math.isinf(median) else f'{median:g}'} trials."
    if fit.unreliable[np.nan_to_num(evidence, nan=-np.inf).argmax()]:
        said += " Unreliable: one trial dominates."
    return said

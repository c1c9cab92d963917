"""What chosen models predict for each recent trial, above what was measured."""

from collections import defaultdict

import numpy as np
import pyqtgraph as pg
from PyQt5.QtWidgets import QMenu, QWidget

from rtmmn.output.style import CONDITIONS, MUTED, family_colour
from rtmmn_apps.gui import plots, words
from rtmmn_apps.gui.frames import SHOWN_TRIALS
from rtmmn_apps.gui.panels.base import Panel
from rtmmn_apps.gui.widgets import Legend, menu_button, menu_text

USUAL = ("SSA_10", "BLsurp_20", "TP_6")
MOST_MODELS = 6
MMN_S = (0.1, 0.25)


class SurprisePanel(Panel):
    name, title = "Surprise", "Predicted and measured, by trial"
    follows = ("heard", "snapshot")

    def build(self) -> list[QWidget]:
        models = self.run.setup.models
        usual = [i for i, model in enumerate(models) if model.name in USUAL]
        self.chosen = usual or [i for i, model in enumerate(models) if model.name != "null"][:3]
        menu = QMenu(self)
        menu.aboutToShow.connect(lambda: self._fill(menu))
        self.controls = [menu_button("Models", menu)]
        view, self.legend = plots.canvas(), Legend()
        view.setToolTip("Each model's bars run from its least to its greatest value on screen")
        self._lanes = plots.add_plot(view, 0, x=None)
        self._measured = plots.add_plot(view, 1, x="Trial")
        view.ci.layout.setRowStretchFactor(0, 5)
        view.ci.layout.setRowStretchFactor(1, 6)
        self.bars = [
            pg.BarGraphItem(x=[], height=[], width=0.7, pen=(0,) * 4) for _ in range(MOST_MODELS)
        ]
        for bars in self.bars:
            self._lanes.addItem(bars, ignoreBounds=True)
        plots.add_rule(self._measured, 0)
        self.dots = {
            "standard": plots.add_dots(self._measured, "o", 5, CONDITIONS["standard"]),
            "deviant": plots.add_dots(self._measured, "t", 9, CONDITIONS["deviant"]),
            "context": plots.add_dots(self._measured, "o", 5, MUTED, hollow=True),
            "flagged": plots.add_dots(self._measured, "x", 7, MUTED),
        }
        return [self.legend, view]

    def choose(self, model: int) -> None:
        """Show a model, or hide it if it is shown."""
        others = [index for index in self.chosen if index != model]
        self.chosen = others if model in self.chosen else [*others, model][-MOST_MODELS:]
        self.outdate()

    def draw(self) -> str | None:
        run, heard = self.run, self.run.heard
        if not heard:
            return "Waiting for the first stimulus"
        trials = np.array([each.trial for each in heard])
        values = np.array([each.values[self.chosen] for each in heard]).T
        models = [run.setup.models[index] for index in self.chosen]
        for lane, bars in enumerate(self.bars):
            bars.setVisible(lane < len(models))
            if lane < len(models):
                raised = np.nan_to_num(values[lane] - np.fmin.reduce(values[lane]))
                height = 0.04 + 0.8 * raised / (raised.max() or 1)
                colour = family_colour(models[lane].family)
                bars.setOpts(x=trials, y0=-lane, height=height, brush=colour)
        names = [model.name for model in models]
        heights = [0.35 - lane for lane in range(len(names))]
        self._measured.getAxis("left").setWidth(plots.name_rows(self._lanes, heights, names))

        self._draw_measured(int(trials[0]))
        span = (trials[0] - 1, trials[0] + SHOWN_TRIALS)
        self._lanes.setRange(xRange=span, yRange=(1 - max(len(names), 1), 1), padding=0)
        self._measured.setXRange(*span, padding=0)
        return None

    def _draw_measured(self, first_trial: int) -> None:
        run, amplitudes = self.run, {}
        found_s = words.found_span_s(run, run.contrast) if run.contrast else None
        start_s, end_s = run.setup.settings.evidence.amplitude_window_s or found_s or MMN_S
        if run.snapshot and len(times_s := run.snapshot.times_s):
            first, stop = times_s.searchsorted([start_s - 1e-9, end_s + 1e-9])
            if stop > first:
                amplitudes = {trial: wave[first:stop].mean() for trial, wave in run.roi_waves}
        points: dict[str, list[tuple[int, float]]] = defaultdict(list)
        for trial in (trial for trial in run.trials if trial.trial >= first_trial):
            if trial.status != "ok":
                points["flagged"].append((trial.trial, 0))
            elif trial.trial in amplitudes:
                points[trial.stimulus.role].append((trial.trial, amplitudes[trial.trial]))
        for kind, dots in self.dots.items():
            dots.setData(pos=np.reshape(points[kind], (-1, 2)))
        plots.label(self._measured, "left", f"ROI ({run.unit})")
        self.legend.list_entries(
            [
                ("●", CONDITIONS["standard"], "standard"),
                ("▼", CONDITIONS["deviant"], "deviant"),
                ("×", MUTED, "flagged"),
                ("", MUTED, f"mean of {1e3 * start_s:.0f} to {1e3 * end_s:.0f} ms"),
            ]
        )

    def _fill(self, menu: QMenu) -> None:
        for old in menu.findChildren(QMenu):
            old.deleteLater()
        menu.clear()
        families: dict[str, QMenu] = {}
        for index, model in enumerate(self.run.setup.models):
            if model.family not in families:
                families[model.family] = QMenu(menu_text(model.family), menu)
                menu.addMenu(families[model.family])
            action = families[model.family].addAction(menu_text(model.name))
            action.setCheckable(True)
            action.setChecked(index in self.chosen)
            action.triggered.connect(lambda _, index=index: self.choose(index))

"""How the evidence has grown over the run."""

import math

import numpy as np
from PyQt5.QtWidgets import QWidget

from rtmmn.evidence.detector import THRESHOLD
from rtmmn.output.style import CONDITIONS, INK, MUTED, family_colour
from rtmmn_apps.gui import plots, words
from rtmmn_apps.gui.panels.base import NO_TRIALS, Panel
from rtmmn_apps.gui.panels.latency import trials_choice
from rtmmn_apps.gui.widgets import Legend


class FamilyCoursePanel(Panel):
    name, title = "Over trials", "Model families over trials"
    follows = ("snapshot",)

    def build(self) -> list[QWidget]:
        view, self.legend = plots.canvas(), Legend()
        self.rolling = trials_choice(self.run, self)
        self.controls = [self.rolling]
        self._plot = plots.add_plot(view, 0, x="Trial", y="Probability")
        self._plot.setYRange(0, 1, padding=0.03)
        self.curves = {
            name: plots.add_curve(self._plot, family_colour(name), 1.5)
            for name in self.run.families
        }
        return [self.legend, view]

    def draw(self) -> str | None:
        course = self.run.rolling_course if self.rolling.value else self.run.cumulative_course
        if not (self.run.snapshot and self.run.snapshot.amplitude_cumulative.n_trials):
            return words.why_no_families(self.run)
        trials, probabilities = course.arrays()
        entries = []
        for (name, curve), values in zip(self.curves.items(), probabilities, strict=True):
            curve.setData(trials, values)
            entries.append(("━", family_colour(name), f"{name} {values[-1]:.0%}"))
        self.legend.list_entries(entries)
        self._plot.setXRange(0, max(trials[-1], 20), padding=0.01)
        return None


class VerdictCoursePanel(Panel):
    name, title = "Verdict", "Evidence for a response, over trials"
    follows = ("snapshot",)

    def build(self) -> list[QWidget]:
        view, self.legend = plots.canvas(), Legend()
        self._plot = plots.add_plot(view, 0, x="Trial", y="log₁₀ Bayes factor")
        plots.add_rule(self._plot, 0)
        plots.add_rule(self._plot, math.log10(THRESHOLD), dashed=True)
        self.curve = plots.add_curve(self._plot, INK)
        self.found = plots.add_dots(self._plot, "o", 10, CONDITIONS["difference"])
        return [self.legend, view]

    def draw(self) -> str | None:
        run = self.run
        if not (run.verdict_course and run.snapshot):
            return NO_TRIALS
        trials, (decades,) = run.verdict_course.arrays()
        self.curve.setData(trials, decades)
        entries = [("╌", MUTED, f"threshold, a Bayes factor of {THRESHOLD}")]
        if found := run.snapshot.detected_at_trial:
            self.found.setData([found], [np.interp(found, trials, decades)])
            entries.append(("●", CONDITIONS["difference"], f"verdict at trial {found}"))
        self.legend.list_entries(entries)
        heights = (min(decades.min(), -1), max(decades.max(), 2))
        self._plot.setRange(xRange=(0, max(trials[-1], 20)), yRange=heights, padding=0.03)
        return None

"""An offline fit of the models, drawn like the live one."""

from PyQt5.QtWidgets import QWidget

from rtmmn.output.style import MUTED
from rtmmn_apps.gui.offline.job import ModelFit
from rtmmn_apps.gui.panels.latency import HeatMap
from rtmmn_apps.gui.panels.waves import Wave, WaveView
from rtmmn_apps.gui.theme import SMALL_PX
from rtmmn_apps.gui.widgets import Text, column, sheet


class ModelsView:
    def __init__(self, fit: ModelFit, source: str) -> None:
        self.fit = fit
        self.waves, self.map = WaveView(len(fit.waves), self._draw_waves), HeatMap()
        self._draw_waves(0)
        self.map.draw(fit.window_times_s, fit.families)
        verdict, *rest = fit.headlines
        captions = [Text(size_px=SMALL_PX, colour=MUTED, lines=2) for _ in range(2)]
        about_waves = [line for line in rest if line.startswith("Contrast")]
        captions[0].say(" ".join([verdict, *about_waves]))
        captions[1].say(" ".join(line for line in rest if line not in about_waves))
        title = f"Offline, zero-phase: {fit.summary['n_trials']:,} trials of {source}"
        self.widget: QWidget = column(
            sheet(title, *self.waves.widgets, captions[0]),
            sheet("Offline: model families by latency", self.map.bar, self.map.view, captions[1]),
            stretch={0: 1, 1: 1},
        )

    def _draw_waves(self, chosen: int) -> None:
        fit, found = self.fit, self.fit.summary["contrasts"]
        waves = [
            Wave(name, wave, found[name]["detected_at_trial"], found[name]["log_bayes_factor"])
            for name, wave in fit.waves.items()
        ]
        self.waves.draw(fit.times_s, waves, chosen, fit.unit)

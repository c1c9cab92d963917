"""The Kalman trackers' predictions and mismatches, after Kaya and Elhilali's Figures 3 and 4."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from PyQt5.QtWidgets import QScrollArea, QWidget

from rtmmn.models.kalman.readings import Reading
from rtmmn.output.style import CYCLE, INK, MUTED
from rtmmn_apps.gui import plots
from rtmmn_apps.gui.panels.base import Panel
from rtmmn_apps.gui.theme import OMITTED, SMALL_PX
from rtmmn_apps.gui.widgets import Legend, Text

N_SHOWN = 40
ROW_PX = 58
RHYTHM = "interval (s)"
LEGEND = (
    ("•", INK, "heard"),
    ("○", CYCLE[0], "predicted"),
    ("○", INK, "value mismatch"),
    ("□", INK, "timing mismatch"),
    ("×", OMITTED, "omitted"),
)

Points = dict[str | int, list[tuple[float, float]]]  # by kind of mark, or a stream's colour


class TrackersPanel(Panel):
    name, title = "Trackers", "Kalman trackers"
    follows = ("heard", "omissions")

    def build(self) -> list[QWidget]:
        self._view, legend, area = plots.canvas(), Legend(), QScrollArea()
        area.setWidget(self._view)
        area.setWidgetResizable(True)
        self.rows: dict[str, tuple[Any, dict[str | int, Any]]] = {}
        self._legend = legend
        self.caption = Text(size_px=SMALL_PX, colour=MUTED, lines=1)
        return [legend, area, self.caption]

    def draw(self) -> str | None:
        run = self.run
        if not any(model.family == "Kalman" for model in run.setup.models):
            return "The Kalman trackers are not among this run's models."
        readings = {h.trial: h.kalman for h in list(run.heard)[-N_SHOWN:] if h.kalman}
        if not readings:
            return "The trackers have failed" if run.heard else "Waiting for the first stimulus"
        rows = _marks(readings)
        self._legend.list_entries(LEGEND if run.n_omissions else LEGEND[:-1])
        last_trial, last = next(reversed(readings.items()))
        if run.omissions and run.omissions[-1].expected_s > last.onset_s:
            overdue = (last_trial + 0.5, run.omissions[-1].expected_s - last.onset_s)
            rows[RHYTHM]["omitted"].append(overdue)
        if list(rows) != list(self.rows):
            self._lay_out(list(rows))
        first = next(iter(readings))
        for name, (plot, dots) in self.rows.items():
            marks = {kind: np.reshape(rows[name][kind], (-1, 2)) for kind in dots}
            marks = {kind: at[np.isfinite(at[:, 1])] for kind, at in marks.items()}
            for kind, at in marks.items():
                if len(at) or len(dots[kind].data):
                    dots[kind].setData(pos=at)
            heights = np.concatenate(list(marks.values()))[:, 1]
            # A few tones are best read off as themselves.
            levels = {float(f"{value:.4g}") for value in marks["heard"][:, 1]}
            ticks = [[(level, f"{level:g}") for level in levels]] if len(levels) <= 3 else None
            plot.getAxis("left").setTicks(ticks)
            low, high = (heights.min(), heights.max()) if len(heights) else (0, 1)
            room = max(0.3 * (high - low), 0.05 * abs(high)) or 1
            plot.setRange(
                xRange=(first - 1, first + N_SHOWN + 1), yRange=(low - room, high + room), padding=0
            )
        fired = [(trial, reading) for trial, reading in readings.items() if reading.mismatch]
        said = f"No mismatch in the last {len(readings)} stimuli."
        if fired:
            sources = ", ".join(fired[-1][1].fired).replace(":", " ")
            said = f"Last mismatch: trial {fired[-1][0]}, {sources}."
        self.caption.say(said)
        return None

    def _lay_out(self, names: list[str]) -> None:
        self._view.clear()
        self._view.setMinimumHeight(ROW_PX * len(names) + 36)
        self.rows = {}
        for row, name in enumerate(names):
            plot = plots.add_plot(self._view, row, x="Trial" if name == names[-1] else None, y=name)
            plot.getAxis("left").setTickDensity(0.9)
            plot.getAxis("left").setStyle(showValues=name != "joint")
            dots: dict[str | int, Any] = {
                index: plots.add_dots(plot, "o", 7, colour, hollow=True)
                for index, colour in enumerate(CYCLE)
            }
            dots["heard"] = plots.add_dots(plot, "o", 3.5, INK)
            dots["value"] = plots.add_dots(plot, "o", 13, INK, hollow=True)
            dots["timing"] = plots.add_dots(plot, "s", 12, INK, hollow=True)
            dots["omitted"] = plots.add_dots(plot, "x", 11, OMITTED)
            self.rows[name] = plot, dots


def _marks(readings: dict[int, Reading]) -> dict[str, Points]:
    rows: dict[str, Points] = defaultdict(lambda: defaultdict(list))
    for trial, reading in readings.items():
        for feature in reading.features:
            row, heard = rows[feature.name], (trial, feature.value)
            for prediction in feature.predictions():
                row[prediction.stream % len(CYCLE)].append((trial, prediction.value))
            row["heard"].append(heard)
            row["value"] += [heard] * (feature.value_distance > 1)
            row["timing"] += [heard] * (feature.timing_distance > 1)
    for trial, reading in readings.items():
        row, rhythm = rows[RHYTHM], reading.rhythm
        # A pause would flatten everything else.
        heard = (trial, math.nan if rhythm.paused else rhythm.interval_s)
        row[0].append((trial, rhythm.expected_s))
        row["heard"].append(heard)
        row["timing"] += [heard] * (rhythm.distance > 1)
        row["omitted"] += [(trial - 0.5, rhythm.expected_s)] * bool(reading.omission)
    return rows

"""The Kalman trackers' predictions and mismatches, after Kaya and Elhilali's Figures 3 and 4."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rtmmn.errors import InputError, listing
from rtmmn.models.kalman.readings import FeatureReading, Reading
from rtmmn.output.style import CYCLE, INK, MUTED, new_figure, styled

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FORMATS = (".png", ".svg", ".pdf")
_HOLLOW = {"linestyle": "none", "markerfacecolor": "none"}
MARKS: dict[str, dict[str, Any]] = {
    "heard": {"linestyle": "none", "marker": ".", "markersize": 4, "color": "#c1121f"},
    "predicted, a colour per stream": {**_HOLLOW, "marker": "o", "markersize": 6, "color": MUTED},
    "value mismatch": {**_HOLLOW, "marker": "o", "markersize": 12, "color": INK},
    "timing mismatch": {**_HOLLOW, "marker": "s", "markersize": 12, "color": INK},
}
HEARD, PREDICTED, VALUE_MISMATCH, TIMING_MISMATCH = MARKS.values()


def check_plot_path(path: Path) -> None:
    """Refuse a file that cannot or must not be written, before any work."""
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"The plot {path} needs one of the endings {listing(FORMATS)}.")
    if path.exists():
        raise InputError(f"{path} exists, and nothing is overwritten. Choose another --plot.")


@styled
def save_trackers(path: Path, readings: Sequence[Reading], first_trial: int = 1) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draw_trackers(readings, first_trial).savefig(path)


@styled
def draw_trackers(readings: Sequence[Reading], first_trial: int = 1) -> "Figure":
    """A row for each feature, for the joint tracker, for the rhythm, and for the surprise."""
    from matplotlib.lines import Line2D
    from matplotlib.ticker import MaxNLocator

    trials = np.arange(first_trial, first_trial + len(readings))
    features: dict[str, dict[int, FeatureReading]] = {}
    for trial, reading in enumerate(readings, first_trial):
        for feature in reading.features:
            features.setdefault(feature.name, {})[trial] = feature
    timed = any(reading.rhythm.interval_s > 0 for reading in readings)
    n_rows = len(features) + timed + 1
    figure, axes = new_figure(n_rows, height_in=0.8 + 1.4 * n_rows, sharex=True)

    for row, (name, heard) in zip(axes, features.items(), strict=False):
        _draw_feature(row, heard)
        row.set_ylabel("joint (stream)" if name == "joint" else name)
    if timed:
        _draw_rhythm(axes[-2], trials, readings)
    axes[-1].vlines(trials, 0, [reading.surprise for reading in readings], color=INK)
    axes[-1].axhline(1, color=MUTED, linewidth=0.8, linestyle="--")
    axes[-1].set(ylabel="surprise", ylim=(0, 2.1), xlabel="Trial")
    axes[-1].set_xlim(trials[0] - 1, trials[-1] + 1)
    axes[-1].xaxis.set_major_locator(MaxNLocator(integer=True))
    handles = [Line2D([], [], label=label, **mark) for label, mark in MARKS.items()]
    figure.legend(handles=handles, loc="outside upper center", ncols=len(handles))
    figure.align_ylabels()
    return figure


def _draw_feature(axes: "Axes", heard: dict[int, FeatureReading]) -> None:
    streams: dict[int, list[tuple[int, float]]] = {}
    for trial, feature in heard.items():
        for prediction in feature.predictions():
            streams.setdefault(prediction.stream, []).append((trial, prediction.value))
    for order, predictions in enumerate(streams.values()):
        colour = CYCLE[order % len(CYCLE)]
        axes.plot(*np.transpose(predictions), **{**PREDICTED, "color": colour})
    trials = np.array(list(heard))
    values = np.array([feature.value for feature in heard.values()])
    axes.plot(trials, values, **HEARD)
    fired = np.array([(f.value_distance > 1, f.timing_distance > 1) for f in heard.values()])
    axes.plot(trials[fired[:, 0]], values[fired[:, 0]], **VALUE_MISMATCH)
    axes.plot(trials[fired[:, 1]], values[fired[:, 1]], **TIMING_MISMATCH)
    axes.margins(y=0.2)


def _draw_rhythm(axes: "Axes", trials: np.ndarray, readings: Sequence[Reading]) -> None:
    interval, expected, _, distance, paused = np.array([r.rhythm for r in readings]).T
    interval[paused > 0] = np.nan  # a pause would flatten everything else
    axes.plot(trials, expected, **PREDICTED)
    axes.plot(trials, interval, **HEARD)
    axes.plot(trials[distance > 1], interval[distance > 1], **TIMING_MISMATCH)
    axes.set_ylabel("interval (s)")
    axes.margins(y=0.2)

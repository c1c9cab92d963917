"""A fitted DCM."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyqtgraph as pg
from PyQt5.QtWidgets import QWidget

from rtmmn.arrays import FloatArray
from rtmmn.output.style import CONDITIONS, MUTED
from rtmmn_apps.gui import plots
from rtmmn_apps.gui.offline.job import NetworkFit
from rtmmn_apps.gui.theme import ACCENT, SMALL_PX
from rtmmn_apps.gui.widgets import Legend, Text, column, row, sheet

ROLES = ("standard", "deviant")
N_MODES, N_MODELS, MOST_SOURCES = 3, 6, 8


def network_view(fit: NetworkFit, source: str) -> QWidget:
    times_ms, modes, sources = 1e3 * fit.times_s, plots.canvas(), plots.canvas()
    reach = np.array([fit.observed_uv, fit.predicted_uv])
    largest = np.argsort(-np.square(fit.observed_uv).sum(axis=(0, 1)))[:N_MODES]
    for index, mode in enumerate(largest):
        plot = plots.add_plot(modes, 0, index, x=plots.LATENCY, y=f"Mode {mode + 1} (µV)")
        _draw_roles(plot, times_ms, fit.predicted_uv[..., mode], reach)
        for role, observed in zip(ROLES, fit.observed_uv[..., mode], strict=True):
            plots.add_dots(plot, "o", 3.5, CONDITIONS[role]).setData(times_ms, observed)
    sources.ci.setSpacing(16)
    shown = list(fit.sources.items())[:MOST_SOURCES]
    reach = np.array([activity for _, activity in shown])
    for index, (name, activity) in enumerate(shown):
        plot = plots.add_plot(
            sources, 0, index, x=f"{name} (ms)", y="Arbitrary units" * (not index)
        )
        _draw_roles(plot, times_ms, activity, reach)
        plot.showAxis("left", not index)

    legend, notes = Legend(), Text(size_px=SMALL_PX, colour=MUTED, lines=2)
    legend.list_entries(
        [("━", CONDITIONS[role], role) for role in ROLES]
        + [("•", MUTED, "observed"), ("━", MUTED, "predicted")]
    )
    notes.say(" ".join(reversed(fit.notes)))  # cautions about the fit come last
    title = f"DCM of {source}: {fit.explained_variance:.0%} of the variance explained"
    likeliest = dict(sorted(fit.models.items(), key=lambda item: -item[1])[:N_MODELS])
    return row(
        column(
            sheet(title, legend, modes, notes),
            sheet("Source activity", sources),
            stretch={0: 6, 1: 5},
        ),
        column(
            sheet("Connections changed by deviance", _bars(fit.families)),
            sheet("The likeliest models", _bars(likeliest)),
            stretch={0: 6, 1: 5},
        ),
        stretch={0: 5, 1: 2},
    )


def _draw_roles(plot: Any, times_ms: FloatArray, by_role: FloatArray, reach: FloatArray) -> None:
    plots.add_rule(plot, 0)
    for role, values in zip(ROLES, by_role, strict=True):
        plots.add_curve(plot, CONDITIONS[role]).setData(times_ms, values)
    plot.setYRange(reach.min(), reach.max())


def _bars(probabilities: Mapping[str, float]) -> QWidget:
    view, rows = plots.canvas(), list(range(len(probabilities)))
    plot = plots.add_plot(view, 0, x="Probability")
    widths = list(probabilities.values())
    plot.addItem(
        pg.BarGraphItem(x0=0, y=rows, width=widths, height=0.5, brush=ACCENT, pen=(0,) * 4)
    )
    names = [f"{name[:32]}  {probability:.0%}" for name, probability in probabilities.items()]
    plots.name_rows(plot, rows, names)
    plot.invertY()
    plot.setRange(xRange=(0, 1.04), yRange=(-0.6, len(rows) - 0.4), padding=0)
    return view

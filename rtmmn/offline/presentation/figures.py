"""The figures of one participant's report."""

import math
from collections.abc import Mapping
from typing import Any

import mne
import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from rtmmn.arrays import FloatArray
from rtmmn.evidence.families import BANDS
from rtmmn.offline.analyses.patterns import LONGEST, pooled
from rtmmn.offline.sensors import can_be_mapped, measured_positions
from rtmmn.output import style
from rtmmn.output.style import family_colour, new_figure, styled

TIME = "Time from the stimulus (ms)"
PER_ROW = 4
FEWEST_IN_TREE = 5  # trials of a pattern that is drawn


def _panels(n: int, row_height_in: float, **shared: Any) -> tuple[Figure, list[Any]]:
    rows = math.ceil(n / PER_ROW)
    figure, grid = new_figure(
        rows, math.ceil(n / rows), height_in=0.4 + row_height_in * rows, squeeze=False, **shared
    )
    for spare in grid.ravel()[n:]:
        spare.remove()
    return figure, list(grid.ravel()[:n])


def band(axes: Any, x: Any, mean: Any, error: Any, colour: str, label: str = "") -> None:
    axes.fill_between(x, mean - error, mean + error, color=colour, alpha=0.25, lw=0)
    axes.plot(x, mean, color=colour, label=label)


def rank_ticks(grid: FloatArray) -> tuple[Any, list[str]]:
    """Places and labels for an axis of time constants that are spaced by their rank."""
    ticks = np.unique(np.linspace(0, len(grid) - 1, 7).round().astype(int))
    return ticks, [f"{tau:g}".replace("inf", "∞") for tau in grid[ticks]]


@styled
def bayes_factors(evidence: pd.DataFrame, time_constant: Mapping[str, float]) -> Figure:
    """A panel per family and a line per model, as in Poublan-Couzardot et al.'s Fig 2."""
    families = list(evidence[evidence.model != "null"].groupby("family", sort=False))
    figure, panels = _panels(len(families), 1.9, sharey=True)
    finite = [tau for tau in time_constant.values() if math.isfinite(tau)]
    scale = ScalarMappable(
        LogNorm(min(finite, default=1), max(finite, default=1) * 1.01), style.SEQUENTIAL
    )
    for axes, (family, rows) in zip(panels, families, strict=True):
        lines = rows.pivot(index="time", columns="model", values="log_bayes_factor")
        for number, model in enumerate(sorted(lines, key=time_constant.__getitem__)):
            tau = time_constant[model]
            colour = style.CYCLE[number % len(style.CYCLE)] if math.isnan(tau) else style.INK
            axes.plot(
                1e3 * lines.index,
                lines[model],
                color=scale.to_rgba(np.array([tau]))[0] if math.isfinite(tau) else colour,
                lw=1 if lines.shape[1] < 10 or math.isinf(tau) else 0.4,
                label=None if math.isfinite(tau) else model,
                rasterized=lines.shape[1] >= 10,
            )
        axes.axhline(0, color=style.MUTED, lw=0.6)
        axes.axhline(math.log(BANDS[0][0]), color=style.MUTED, lw=0.6, ls="--")
        axes.set_title(family)
        if axes.get_legend_handles_labels()[1]:
            axes.legend(fontsize=7, loc="upper left", handlelength=1)
    if finite:
        figure.colorbar(scale, ax=panels, label="Time constant (trials)", pad=0.01, aspect=40)
    figure.supxlabel(TIME, fontsize=9)
    figure.supylabel("ln Bayes factor against the null", fontsize=9)
    return figure


@styled
def goodness_of_fit(rows: pd.DataFrame, snr: pd.DataFrame, unit: str) -> Figure:
    """One model's slope and R² by latency, beside the signal-to-noise ratio."""
    figure, (slope, explained, ratio) = new_figure(1, 3, height_in=2.7, sharex=True)
    ms, colour = 1e3 * rows.time, family_colour(rows.model.iloc[0])
    slope.fill_between(ms, rows.slope_low, rows.slope_high, color=colour, alpha=0.25, lw=0)
    slope.plot(ms, rows.slope, color=colour)
    slope.axhline(0, color=style.MUTED, lw=0.6)
    slope.set(title=f"Slope of {rows.model.iloc[0]}", ylabel=f"{unit} per unit of the model")
    explained.plot(ms, 100 * rows.r_squared, color=colour, label="R²")
    explained.plot(ms, 100 * rows.r_squared_max, color=style.INK, lw=0.8, ls="--", label="R²max")
    explained.set(title="Variance explained", ylabel="%", xlabel=TIME)
    # Where a model hardly tells deviants from standards, R²max is mostly noise, and huge.
    explained.set_ylim(0, min(explained.get_ylim()[1], 200 * rows.r_squared.max() + 0.01))
    explained.legend()
    ratio.plot(1e3 * snr.time, snr.snr, color=style.CONDITIONS["difference"])
    ratio.set(title="Signal-to-noise ratio", ylabel="(difference ÷ single-trial SD)²")
    return figure


@styled
def time_constants(posteriors: pd.DataFrame, evident: pd.DataFrame) -> Figure:
    """Each family's posterior by latency, with the optimum where `evident` has one."""
    families = list(posteriors.groupby("family", sort=False))
    figure, panels = _panels(len(families), 2.0)
    for axes, (family, rows) in zip(panels, families, strict=True):
        posterior = rows.pivot(index="time_constant", columns="time", values="probability")
        grid, ranks = posterior.index.to_numpy(), np.arange(len(posterior))
        odds = np.log10(np.clip(posterior.to_numpy() * len(grid), 0.1, 10))
        mesh = axes.pcolormesh(
            1e3 * posterior.columns,
            ranks,
            odds,
            cmap=style.DIVERGING,
            vmin=-1,
            vmax=1,
            rasterized=True,
        )
        own, finite = evident[evident.family == family], np.isfinite(grid)
        if finite.any():
            place = np.interp(np.log(own.optimum), np.log(grid[finite]), ranks[finite])
            place[np.isinf(own.optimum)] = ranks[-1]
            axes.plot(1e3 * own.time, place, ".", color=style.INK, ms=3)
        axes.set_yticks(*rank_ticks(grid))
        axes.set_title(family)
    bar = figure.colorbar(mesh, ax=panels, label="Posterior ÷ prior", pad=0.01, aspect=40)
    bar.set_ticks([-1, 0, 1], labels=["0.1", "1", "10"])
    figure.supxlabel(TIME, fontsize=9)
    figure.supylabel("Time constant (trials)", fontsize=9)
    return figure


@styled
def channel_map(
    times_s: FloatArray,
    values: FloatArray,
    info: Any,
    maps: Mapping[str, FloatArray],
    label: str,
    *,
    signed: bool,
) -> Figure:
    """Values (n_times, n_channels) as an image, and each of `maps` (n_channels,) on a head."""
    places = measured_positions(info)
    usable = np.isfinite([*places.T, *maps.values()]).all(axis=0)
    picks = np.flatnonzero(usable & ~np.isin(info.ch_names, info["bads"]))
    # Fewer sensors would make a picture of the interpolation.
    maps = maps if can_be_mapped(places[picks], fewest=8) else {}
    height_in = min(3.2, 1.5 + 0.1 * values.shape[1])
    figure, row = new_figure(
        1, 1 + len(maps), height_in=height_in, width_ratios=[3] + [1] * len(maps), squeeze=False
    )
    limit = np.nanmax(np.abs(np.vstack([values, *maps.values()])), initial=1e-12)
    colours = colormaps[style.DIVERGING if signed else style.SEQUENTIAL].with_extremes(
        bad=style.GRID
    )
    low, axes, channels = -limit if signed else 0, row[0, 0], np.arange(values.shape[1])
    extent = (1e3 * times_s[0], 1e3 * times_s[-1], len(channels) - 0.5, -0.5)
    image = axes.imshow(values.T, cmap=colours, vmin=low, vmax=limit, aspect="auto", extent=extent)
    step = math.ceil(len(channels) / 16)
    axes.set_yticks(channels[::step], info.ch_names[::step])
    axes.set_xlabel(TIME)
    figure.colorbar(image, ax=axes, label=label, pad=0.02)
    for head, (title, topography) in zip(row[0, 1:], maps.items(), strict=True):
        with mne.use_log_level("error"):
            mne.viz.plot_topomap(
                topography[picks],
                mne.pick_info(info, picks),
                axes=head,
                show=False,
                cmap=colours,
                vlim=(low, limit),
                contours=0,
            )
        head.set_title(title, loc="center")
    return figure


@styled
def differences(waves: pd.DataFrame, unit: str) -> Figure:
    """Each difference wave of an ERP table, ± one standard error."""
    each, colour = list(waves.groupby("contrast", sort=False)), style.CONDITIONS["difference"]
    figure, panels = _panels(len(each), 1.9, sharey=True)
    for axes, (name, rows) in zip(panels, each, strict=True):
        band(axes, 1e3 * rows.time, rows.difference, rows.standard_error, colour)
        axes.axhline(0, color=style.MUTED, lw=0.6)
        axes.set_title(name.replace(": ", "\n"), fontsize=9)
    figure.supxlabel(TIME, fontsize=9)
    figure.supylabel(f"Difference ({unit})", fontsize=9)
    return figure


@styled
def trees(patterns: pd.DataFrame, models: list[str], unit: str, *, pool: bool) -> Figure:
    """One condition's observed tree beside those that models predict (Maheu et al.'s Fig 3)."""
    chosen = (patterns.pattern.str.startswith("X") == pool) & (patterns.n_trials >= FEWEST_IN_TREE)
    nodes = patterns[chosen].set_index("pattern")
    figure, row = new_figure(1, 1 + len(models), height_in=3.3, squeeze=False)
    for axes, column in zip(row[0], ["amplitude", *models], strict=True):
        height = nodes[column]
        for pattern, value in height.items():
            changes = len(pattern) > 1 and pattern[-1] != pattern[-2]
            colour = style.CONDITIONS[
                "deviant" if (changes if pool else pattern[-1] == "A") else "standard"
            ]
            parent = pooled(pattern[1:]) if pool else pattern[1:]
            x, y = [len(pattern) - 1, len(pattern)], [height.get(parent, np.nan), value]
            axes.plot(x, y, color=colour, lw=1, marker="o", ms=3, markevery=[1])
        leaves = height[nodes.length == LONGEST].sort_values()
        for (pattern, value), y in zip(leaves.items(), _apart(leaves, height), strict=True):
            axes.plot([LONGEST + 0.08, LONGEST + 0.35], [value, y], color=style.GRID, lw=0.6)
            axes.text(LONGEST + 0.4, y, pattern, fontsize=7, va="center", family="monospace")
        axes.set(xlim=(0.7, LONGEST + 1.3), xticks=range(1, LONGEST + 1), xlabel="Pattern length")
        axes.set_title("Observed" if column == "amplitude" else column)
    row[0, 0].set_ylabel(f"Filtered amplitude ({unit})")
    return figure


def _apart(ascending: pd.Series, everything: pd.Series) -> FloatArray:
    """Heights for labels, as near to their values as leaves a line's room between them."""
    steps = np.arange(len(ascending)) * (everything.max() - everything.min()) / 20
    level = ascending.to_numpy() - steps
    pushed_up, pushed_down = np.maximum.accumulate(level), np.minimum.accumulate(level[::-1])[::-1]
    return (pushed_up + pushed_down) / 2 + steps

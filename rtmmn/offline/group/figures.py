"""The figures of a group report."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from rtmmn.offline.group.cohort import Cohort
from rtmmn.offline.group.comparison import Evidence
from rtmmn.offline.group.waves import SIGNIFICANT, Wave, has_positions
from rtmmn.offline.presentation.figures import band, rank_ticks
from rtmmn.output import style
from rtmmn.output.style import new_figure, styled

LATENCY = "Latency (ms)"
MOST_MAPS = 4


@styled
def probabilities(evidence: Evidence, conclusive: Any, step_s: float) -> Figure:
    figure, (fixed, random, protected) = new_figure(3, 1, height_in=6.2, sharex=True)
    families, times_ms = evidence.family_table(), 1e3 * evidence.points.time
    solid = np.where(evidence.uses_fixed, conclusive, evidence.fixed_is_conclusive)
    _stack(fixed, families, "fixed_probability", step_s, solid)
    fixed.set(title="Fixed effects", ylabel="Posterior probability")
    solid = np.where(evidence.uses_fixed, evidence.random_is_conclusive, conclusive)
    _stack(random, families, "expected_frequency", step_s, solid)
    random.set(title="Random effects", ylabel="Expected frequency")
    for name, rows in families.groupby("family", sort=False):
        protected.plot(times_ms, rows.protected_exceedance, color=_colour(name))
    chance = evidence.by_family["omnibus_risk"]
    risk = protected.plot(times_ms, chance, ":", color=style.INK, label="omnibus risk")
    protected.set(ylabel="Protected exceedance", xlabel=LATENCY, ylim=(0, 1.03))
    _legend(figure, families.family, risk)
    return figure


@styled
def subsets(table: pd.DataFrame, measure: str, step_s: float) -> Figure:
    parts = list(table.groupby("snr_above"))
    figure, column = new_figure(
        len(parts), height_in=0.9 + 1.3 * len(parts), sharex=True, squeeze=False
    )
    for axes, (threshold, rows) in zip(column.flat, parts, strict=True):
        each = rows.drop_duplicates("time")
        _stack(axes, rows, measure, step_s, each.conclusive.to_numpy())
        axes.set(title=f"SNR above {threshold:g}", ylabel=measure.split("_")[1].capitalize())
        counts = axes.twinx()
        counts.plot(1e3 * each.time, each.n_participants, ".", color=style.INK, markersize=4)
        counts.set(ylabel="Participants", ylim=(0, 1.08 * table.n_participants.max()))
        counts.set_yticks([0, table.n_participants.max()])
    column[-1, 0].set_xlabel(LATENCY)
    _legend(figure, table.family)
    return figure


@styled
def bayes_factors(cohort: Cohort, evidence: Evidence) -> Figure:
    figure, (left, right) = new_figure(1, 2, height_in=3.4, width_ratios=[2, 1])
    times_ms = 1e3 * evidence.points.time.to_numpy()
    for name in evidence.families:
        members = evidence.summed[np.array(evidence.family_of) == name]
        colour = _colour(name)
        left.fill_between(
            times_ms, *np.percentile(members, [0, 100], axis=0), color=colour, alpha=0.08, lw=0
        )
        left.plot(times_ms, members.max(axis=0), color=colour)
    left.set(xlabel=LATENCY, ylabel="Group ln Bayes factor")
    model, point = divmod(int(evidence.summed.argmax()), len(times_ms))
    snr = cohort.snr[:, evidence.points.index[point]]
    colour = _colour(evidence.family_of[model])
    right.plot(snr, evidence.log_bayes_factor[model, :, point], "o", color=colour, markersize=4)
    right.axhline(0, color=style.MUTED, lw=0.6)
    title = f"{evidence.models[model].name} at {times_ms[point]:.0f} ms"
    right.set(title=title, xlabel="SNR", ylabel="ln Bayes factor", xmargin=0.05)
    _legend(figure, evidence.families)
    return figure


@styled
def by_latency(table: pd.DataFrame, lines: dict[str, str], label: str, level: float) -> Figure:
    """Columns of a table over time, with a dashed level: 0, or a probability."""
    figure, axes = new_figure(height_in=2.3)
    for column, name in lines.items():
        axes.plot(1e3 * table.time, table[column], ".-", label=name)
    axes.axhline(level, color=style.MUTED, lw=0.8, linestyle="--")
    axes.set(xlabel=LATENCY, ylabel=label, xmargin=0.01)
    axes.update_datalim([(1e3 * time_s, level) for time_s in table.time])
    axes.autoscale_view()
    if level:  # a probability
        axes.set_ylim(0, 1.03)
    if len(lines) > 1:
        figure.legend(loc="outside lower center", ncols=len(lines))
    return figure


@styled
def time_constants(table: pd.DataFrame) -> Figure:
    """The winners' rows of the table of time constants."""
    figure, axes = new_figure(height_in=3)
    values = table[["low", "median", "high"]].to_numpy()
    finite = values[np.isfinite(values)]
    infinite = 3 * finite.max(initial=30)
    for name, rows in table.groupby("family", sort=False):
        centre = rows["mean"].fillna(rows["median"])
        low, centre, high = (np.minimum(part, infinite) for part in (rows.low, centre, rows.high))
        axes.vlines(1e3 * rows.time, low, high, color=_colour(name), alpha=0.5)
        axes.plot(1e3 * rows.time, centre, "o", color=_colour(name), markersize=4)
    axes.set(xlabel=LATENCY, ylabel="Time constant (trials)", yscale="log", xmargin=0.03)
    ticks = [tick for tick in (1, 3, 10, 30, 100, 300, 1000) if tick <= infinite / 2]
    labels = [f"{tick}" for tick in ticks] + ["∞"] * (len(finite) < values.size)
    axes.set_yticks([*ticks, infinite][: len(labels)], labels)
    _legend(figure, table.family)
    return figure


@styled
def windows(evidence: Evidence) -> Figure:
    """Families' frequencies, over the posterior of the winner's time constant."""
    n, names = len(evidence.points), evidence.families
    figure, grid = new_figure(2, n, height_in=4.8, sharey="row", squeeze=False)
    constants = {family: (shared, own) for family, shared, own in evidence.time_constants()}
    colours = [_colour(name) for name in names]
    for point, (window, (top, bottom)) in enumerate(
        zip(evidence.points.itertuples(), grid.T, strict=True)
    ):
        top.bar(
            range(len(names)), evidence.by_family["expected_frequency"][:, point], color=colours
        )
        top.set_xticks(range(len(names)), names, rotation=90 * (len(names) * n > 15))
        span = f"{1e3 * window.start:.0f}–{1e3 * window.end:.0f} ms"
        top.set(title=f"{window.window}, {span}", ylim=(0, 1), xmargin=0.03)
        winner = names[evidence.winner[point]]
        if winner not in constants:
            bottom.set_axis_off()
            continue
        shared, own = constants[winner]
        each, ranks = pd.DataFrame(own[..., point].T), np.arange(len(shared.grid))
        band(bottom, ranks, each.mean(), each.sem(), _colour(winner))
        bottom.set_xticks(*rank_ticks(shared.grid))
        bottom.set(xlabel=f"Time constant of {winner} (trials)", xmargin=0.03)
    grid[0, 0].set_ylabel("Expected frequency")
    grid[1, 0].set_ylabel("Posterior probability")
    return figure


@styled
def goodness_of_fit(table: pd.DataFrame) -> Figure:
    has_ratio = table.ratio.notna().any()
    figure, row = new_figure(1, 1 + has_ratio, height_in=2.9, sharex=True, squeeze=False)
    for axes in row[0]:
        axes.set_xmargin(0.03)
    times_ms, colours = 1e3 * table.time, [style.family_colour(name) for name in table.model]
    row[0, 0].scatter(times_ms, 100 * table.r_squared, c=colours, s=16)
    row[0, 0].set(xlabel=LATENCY, ylabel="R² (%)", ylim=(0, None))
    if has_ratio:
        row[0, 1].vlines(times_ms, table.ratio_low, table.ratio_high, colors=colours, alpha=0.5)
        row[0, 1].scatter(times_ms, table.ratio, c=colours, s=16)
        row[0, 1].axhline(1, color=style.MUTED, lw=0.8, linestyle="--")
        row[0, 1].set(xlabel=LATENCY, ylabel="R² ÷ R²max", yscale="log", ylim=(0.2, 5))
        row[0, 1].set_yticks([0.25, 0.5, 1, 2, 4], ["0.25", "0.5", "1", "2", "4"])
    _legend(figure, [name.partition("_")[0] for name in table.model])
    return figure


@styled
def roi_wave(wave: Wave, unit: str) -> Figure:
    assert wave.sides is not None
    figure, (left, right) = new_figure(1, 2, sharey=True)
    times_ms, difference = 1e3 * wave.times_s, wave.difference[..., 0]
    right.plot(times_ms, difference.T, color=style.MUTED, lw=0.4, alpha=0.35, rasterized=True)
    parts = [(left, "standard"), (left, "deviant"), (right, "difference")]
    for (axes, name), waves in zip(parts, [*wave.sides, difference], strict=True):
        each = pd.DataFrame(waves)
        band(axes, times_ms, each.mean(), each.sem(), style.CONDITIONS[name], label=name)
    within = wave.significant[:, 0]
    across = right.get_xaxis_transform()
    right.fill_between(times_ms, 0, 1, where=within, transform=across, color=style.GRID, zorder=0)
    for axes in (left, right):
        axes.axhline(0, color=style.MUTED, lw=0.6)
        axes.set_xlabel(LATENCY)
        axes.legend()
    left.set_ylabel(f"Amplitude ({unit})")
    return figure


@styled
def scalp_wave(wave: Wave, unit: str) -> Figure:
    """The grand average on every channel, and a map of each significant cluster."""
    import mne

    assert wave.average is not None
    masks = [mask for mask, _, p in wave.clusters if p < SIGNIFICANT][:MOST_MAPS]
    masks = sorted(masks, key=lambda mask: mask.any(axis=1).argmax()) * has_positions(
        wave.average.info
    )
    figure, row = new_figure(
        1, 1 + len(masks), height_in=3.4, width_ratios=[3.5] + [1] * len(masks), squeeze=False
    )
    mean, times_ms, axes = wave.difference.mean(axis=0), 1e3 * wave.times_s, row[0, 0]
    limit, channels = np.abs(mean).max(), np.arange(mean.shape[1])
    image = axes.imshow(
        mean.T,
        cmap=style.DIVERGING,
        vmin=-limit,
        vmax=limit,
        aspect="auto",
        extent=(times_ms[0], times_ms[-1], len(channels) - 0.5, -0.5),
        alpha=np.where(wave.significant.T | (not wave.clusters), 1, 0.3),
    )
    step = -(-len(channels) // 16)
    axes.set_yticks(channels[::step], wave.channels[::step])
    axes.set_xlabel(LATENCY)
    figure.colorbar(image, ax=axes, label=f"Difference ({unit})", pad=0.02)
    for head, mask in zip(row[0, 1:], masks, strict=True):
        during = mask.any(axis=1)
        with mne.use_log_level("error"):
            mne.viz.plot_topomap(
                mean[during].mean(axis=0),
                wave.average.info,
                axes=head,
                show=False,
                cmap=style.DIVERGING,
                contours=0,
                mask=mask.any(axis=0),
                mask_params={"markersize": 2.5, "markerfacecolor": "k", "markeredgewidth": 0},
                sensors=False,
            )
        head.set_title(f"{times_ms[during][0]:.0f}–{times_ms[during][-1]:.0f} ms", loc="center")
    return figure


def _stack(axes: Any, table: pd.DataFrame, measure: str, step_s: float, conclusive: Any) -> None:
    """Stacked bars by latency, pale where no family stands out."""
    bottom = 0.0
    for name, rows in table.groupby("family", sort=False):
        top, centre = bottom + rows[measure].to_numpy(), 1e3 * rows.time.to_numpy()
        left, right = centre - 460 * step_s, centre + 460 * step_s
        corners = [(left, bottom), (right, bottom), (right, top), (left, top)]
        bars = np.array([np.broadcast_arrays(*corner) for corner in corners]).transpose(2, 0, 1)
        alpha = np.where(conclusive, 1, 0.45)
        axes.add_collection(PolyCollection(list(bars), color=_colour(name), alpha=alpha, lw=0))
        bottom = top
    axes.autoscale_view()
    axes.set_ylim(0, 1)


def _legend(figure: Figure, families: Any, more: Any = ()) -> None:
    patches = [Patch(color=_colour(name), label=name) for name in dict.fromkeys(families)]
    figure.legend(
        handles=[*patches, *more],
        loc="outside lower center",
        ncols=11,
        handlelength=1.1,
        columnspacing=1.1,
        handletextpad=0.4,
    )


def _colour(family: str) -> Any:
    """Where one family's members are compared with each other, the time constant sets the shade."""
    try:
        time_constant = float(family.partition("_")[2])
    except ValueError:
        return style.family_colour(family)
    return colormaps[style.SEQUENTIAL](min(np.log10(time_constant) / 3, 1.0))

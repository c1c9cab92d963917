"""Figures that the reports of monitored runs and of offline fits share."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rtmmn.arrays import FloatArray
from rtmmn.evidence.averages import Difference
from rtmmn.output import style
from rtmmn.output.style import new_figure, styled

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@styled
def waves_figure(
    times_s: FloatArray, wave: Difference, unit: str, span_s: tuple[float, float] | None = None
) -> "Figure":
    """Standard and deviant, and their difference, each ± one standard error."""
    figure, (left, right) = new_figure(1, 2, sharey=True)
    for axes, name in [(left, "standard"), (left, "deviant"), (right, "difference")]:
        part: Any = getattr(wave, name, wave)
        mean, error = np.broadcast_arrays(part.mean, part.standard_error, times_s)[:2]
        label = "deviant − standard" if part is wave else f"{name} (n = {part.n:.0f})"
        colour = style.CONDITIONS[name]
        axes.fill_between(1e3 * times_s, mean - error, mean + error, color=colour, alpha=0.2, lw=0)
        axes.plot(1e3 * times_s, mean, color=colour, label=label)
    if span_s:
        right.axvspan(
            *(1e3 * edge for edge in span_s), color=style.GRID, zorder=0, label="strongest evidence"
        )
    for axes in (left, right):
        _time_axis(axes)
        axes.axhline(0, color=style.MUTED, lw=0.6)
        _legend_above(axes)
    left.set_ylabel(f"Amplitude ({unit})")
    return figure


@styled
def families_figure(
    times_s: FloatArray, probability: Mapping[str, FloatArray], best: Mapping[str, FloatArray]
) -> "Figure":
    """Each family's probability by latency, over its best model's log Bayes factor."""
    figure, (top, bottom) = new_figure(2, 1, height_in=5.2, sharex=True)
    names = list(probability)
    mesh = top.pcolormesh(
        1e3 * times_s,
        np.arange(len(names)),
        np.array(list(probability.values())),
        cmap="Blues",
        vmin=0,
        vmax=1,
        rasterized=True,
    )
    top.set_yticks(range(len(names)), names)
    top.invert_yaxis()
    figure.colorbar(mesh, ax=top, label="Probability", pad=0.01)
    for name, log_bayes_factor in best.items():
        bottom.plot(1e3 * times_s, log_bayes_factor, color=style.family_colour(name), label=name)
    bottom.set_ylabel("ln Bayes factor against the null")
    _legend_above(bottom, fontsize=8, columnspacing=1, handlelength=1.2)
    _time_axis(bottom)
    return figure


@styled
def course_figure(log_bayes_factors: Sequence[float], threshold: float) -> "Figure":
    figure, axes = new_figure(height_in=2.4)
    decades = np.asarray(log_bayes_factors) / np.log(10)
    axes.plot(np.arange(1, len(decades) + 1), decades, color=style.INK)
    label = f"verdict, at a Bayes factor of {threshold:g}"
    axes.axhline(np.log10(threshold), color=style.MUTED, ls="--", label=label)
    axes.set(xlabel="Trial", ylabel="log₁₀ Bayes factor")
    _legend_above(axes)
    return figure


def _legend_above(axes: Any, **options: Any) -> None:
    """Inside the axes it would cover data that fill them."""
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=10, borderaxespad=0, **options)


def _time_axis(axes: Any) -> None:
    axes.axvline(0, color=style.MUTED, lw=0.6)
    axes.set_xlabel("Time from the stimulus (ms)")

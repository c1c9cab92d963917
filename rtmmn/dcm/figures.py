"""Figures of a fitted network."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from rtmmn.arrays import FloatArray
from rtmmn.dcm.network import Network
from rtmmn.output.style import CONDITIONS, CYCLE, DIVERGING, GRID, INK, MUTED, new_figure, styled

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SIDES = ("standard", "deviant")
_UP, _DOWN = "#b2182b", "#2166ac"


@styled
def responses(times_s: FloatArray, observed: FloatArray, predicted: FloatArray) -> "Figure":
    """The four largest modes: both conditions above, their difference below."""
    largest = np.argsort(-np.sum(observed**2, axis=(0, 1)))[:4]
    figure, axes = new_figure(
        2, len(largest), height_in=4.2, sharex=True, sharey="row", squeeze=False
    )
    for (top, bottom), mode in zip(axes.T, largest, strict=True):
        for data, style in (observed, ":"), (predicted, "-"):
            for side, wave in zip(_SIDES, data[:, :, mode], strict=True):
                label = side if style == "-" else None
                top.plot(1000 * times_s, wave, style, color=CONDITIONS[side], label=label)
            difference = data[1, :, mode] - data[0, :, mode]
            bottom.plot(1000 * times_s, difference, style, color=CONDITIONS["difference"])
        top.set_title(f"Mode {mode + 1}")
        bottom.set_xlabel("Time (ms)")
    axes[0, 0].set_ylabel("µV")
    axes[1, 0].set_ylabel("Deviant − standard (µV)")
    axes[0, -1].legend()
    return figure


@styled
def sources(times_s: FloatArray, activity: FloatArray, names: Sequence[str]) -> "Figure":
    rows = -(-len(names) // 6)
    figure, axes = new_figure(rows, -(-len(names) // rows), height_in=2.2 * rows, squeeze=False)
    for panel in axes.ravel()[len(names) :]:
        panel.set_axis_off()
    for index, (panel, name) in enumerate(zip(axes.ravel(), names, strict=False)):
        for side, wave in zip(_SIDES, activity[:, :, index], strict=True):
            panel.plot(1000 * times_s, wave, color=CONDITIONS[side], label=side)
        panel.set(title=name, xlabel="Time (ms)")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return figure


@styled
def network(net: Network, effects: Mapping[str, tuple[float, float]]) -> "Figure":
    """Seen from above. `effects` holds each link's change in log gain, and its probability."""
    figure, axes = new_figure(height_in=5)
    # Ranks keep left, right, front and back, and move close sources apart.
    x = np.unique(np.round(net.mni_mm[:, 0] / 12), return_inverse=True)[1]
    level = np.where(net.inputs, 0, len(x))
    for _ in x:
        level = np.minimum(level, np.where(net.forward, level + 1, len(x)).min(axis=1))
    level = np.unique(level, return_inverse=True)[1]
    at = np.c_[x / max(x.max(), 1), level / max(level.max(), 1)]
    for i in range(len(at)):
        at[i, 0] += 0.17 * np.sum((x[:i] == x[i]) & (level[:i] == level[i]))

    def look(link: str) -> tuple[str, str, float]:
        if link not in effects:
            return "", MUTED, 1
        size, probability = effects[link]
        colour = (_UP if size > 0 else _DOWN) if probability > 0.95 else MUTED
        return f"×{np.exp(size):.2f}", colour, 2.5 if probability > 0.95 else 1

    box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
    kinds = (net.forward, "-"), (net.backward, "--"), (net.lateral, ":")
    for mask, style in kinds:
        for target, origin in np.argwhere(mask):
            text, colour, width = look(net.link(target, origin))
            arrow = {"arrowstyle": "-|>", "color": colour, "lw": width, "linestyle": style}
            arrow |= {"shrinkA": 27, "shrinkB": 27, "connectionstyle": "arc3,rad=0.25"}
            axes.annotate("", at[target], at[origin], arrowprops=arrow)
            along = at[target] - at[origin]
            middle = at[origin] + along / 2 + 0.17 * np.array([along[1], -along[0]])
            axes.text(*middle, text, color=colour, ha="center", va="center", bbox=box)
    for name, place, has_input in zip(net.sources, at, net.inputs, strict=True):
        text, colour, width = look(name)
        axes.scatter(*place, 2300, GRID if has_input else "white", edgecolors=colour, lw=width)
        axes.text(*place, f"{name}\n{text}".strip(), color=INK, ha="center", va="center")
    axes.set(xlim=(-0.25, at[:, 0].max() + 0.25), ylim=(-0.15, 1.15), aspect="equal")
    axes.set_axis_off()
    return figure


@styled
def probabilities(net: Network, models: FloatArray, families: FloatArray) -> "Figure":
    shown = np.sort(np.argsort(-models)[:16])
    height_in = 0.9 + 0.2 * max(len(shown), 8)
    figure, (left, right) = new_figure(1, 2, height_in=height_in, width_ratios=[3, 2])
    left.barh([f"{i + 1}. {net.model_names[i]}" for i in shown], models[shown], color=CYCLE[0])
    right.barh(list(net.families), np.nan_to_num(families), color=CYCLE[2])
    right.axvline(0.95, color=MUTED, linestyle=":")
    for panel, title in (left, "Models"), (right, "Families: is it modulated?"):
        panel.set(title=title, xlim=(0, 1), xlabel="Posterior probability")
        panel.invert_yaxis()
    return figure


@styled
def matrices(
    panels: Mapping[str, FloatArray], rows: Sequence[str], columns: Sequence[str], lowest: float = 0
) -> "Figure":
    """Values from `lowest` to 1, written out where they fit."""
    across = min(2, len(panels))
    down = -(-len(panels) // across)
    height_in = down * (0.9 + 0.26 * min(len(rows), 18)) + 0.8
    figure, axes = new_figure(
        down, across, height_in=height_in, sharex=True, sharey=True, squeeze=False
    )
    for panel, (title, values) in zip(axes.ravel(), panels.items(), strict=False):
        colours = DIVERGING if lowest < 0 else "Blues"
        image = panel.imshow(values, cmap=colours, vmin=lowest, vmax=1, aspect="auto")
        panel.set_title(title)
        panel.set_yticks(range(len(rows)), rows)
        panel.set_xticks(range(len(columns)), columns, rotation=35, ha="right")
        if len(columns) * across <= 16:
            for (row, column), value in np.ndenumerate(values):
                colour = "white" if abs(value) > 0.6 else INK
                panel.text(
                    column, row, f"{value:.2f}", color=colour, ha="center", va="center", size=8
                )
    figure.colorbar(image, ax=axes, shrink=0.7)
    return figure

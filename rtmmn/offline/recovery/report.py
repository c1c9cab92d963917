"""The report of a recovery study."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from rtmmn.arrays import FloatArray
from rtmmn.config.load import as_toml
from rtmmn.offline.recovery.simulation import (
    distances,
    positive_predictive_value,
    true_positive_rate,
)
from rtmmn.offline.recovery.study import DETECTION, Confusions, RecoveryResult
from rtmmn.output.report import Report, shown
from rtmmn.output.style import CYCLE, INK, MUTED, family_colour, new_figure, styled

LEGEND_COLUMNS = 6
MATRIX = "Rows are the true model and columns the selected one, from pale (never) to dark (always)"


def recovery_report(result: RecoveryResult) -> Report:
    wanted, found = result.settings.recover, result.confusions
    expected = f"{shown(result.amplitude_uv)} µV in noise of {shown(result.noise_sd_uv)} µV"
    order = f"{MATRIX}, in the order {', '.join(result.models)}."
    report = Report("Model recovery and power", ", ".join(result.models))
    report.facts(
        {
            "Sequences": "your own" if result.inputs else "generated",
            "Participants": result.n_participants,
            "Scored trials": result.n_trials,
            "Score": result.settings.evidence.score,
            "Comparison": f"{wanted.effects} effects",
        }
    )
    for note in result.notes:
        report.warning(note)

    report.section("Power")
    report.table(
        needed_in_words(result),
        f"Participants needed for {wanted.power:.0%} power, given a response of {expected}. Under "
        "a model's name: to select that model when it is true. Under “any difference”: for a "
        "two-sided t test of deviants against standards, at 0.05.",
    )
    report.figure(
        _power(result),
        "Power by group size, with a line for each number of trials. True amplitudes vary between "
        f"participants, with an SD of {wanted.between_participants:.0%} of their mean. Selected "
        "means ranked first, however narrowly.",
    )

    report.section("Amplitude and noise")
    report.figure(
        _grid(result), f"Confusion matrices for {result.n_participants} participants. {order}"
    )
    report.figure(
        _by_snr(result),
        "The grid by SNR, the squared amplitude ÷ the noise variance. Far from both perfect "
        "recovery and chance, the comparison is biased: it favours some models whatever is true.",
    )
    report.table(
        {"Model": result.models, **dict(zip(result.models, result.correlations.T, strict=True))},
        "Correlations between the models' values. The closest pairs are confused first.",
    )

    report.section("Sample size")
    sizes = found["sample_size"]
    titles = [f"N = {n}" for n in sizes.cases.n_participants]
    report.figure(_strip(sizes.rates, titles), f"Confusion matrices at {expected}. {order}")
    report.figure(
        _rates(result.models, sizes, sizes.cases.n_participants, "Participants"),
        "The true positive rate is P(selected | true). The positive predictive value is "
        "P(true | selected), with all models equally likely beforehand.",
    )

    if "latency" in found:
        report.section("Latency")
        times_ms = found["latency"].cases.time.to_numpy() * 1000
        some = np.unique(np.linspace(0, len(times_ms) - 1, 12).round().astype(int))
        report.figure(
            _strip(found["latency"].rates[some], [f"{time:.0f} ms" for time in times_ms[some]]),
            f"Confusion matrices with each participant's own amplitude and noise. {order}",
        )
        report.figure(
            _rates(result.models, found["latency"], times_ms, "Latency (ms)"),
            "Recovery by latency. Observed amplitudes were first shrunk by what noise adds to "
            "them. Dashed lines mark the customary 0.8 and 0.95.",
        )

    report.section("Methods")
    scaled = {"difference": "difference between deviants and standards", "sd": "SD over trials"}
    report.text(
        f"Each model's values were scaled to a given {scaled[wanted.amplitude_is]}, and white "
        f"Gaussian noise was added, in {wanted.realisations} realisations per participant, as "
        f"pairs of opposite sign. All models were fitted with the {result.settings.evidence.score} "
        f"score. Each of {wanted.groups} bootstrapped groups took one realisation from every "
        f"participant, and selected a model by {wanted.effects}-effects comparison. Distances "
        "between matrices are L1 norms. The procedure is that of Poublan-Couzardot et al. Drift, "
        "artefacts and a true model outside this set would all lower the rates."
    )
    report.code(as_toml(result.settings), "Every setting")
    return report


def needed_in_words(result: RecoveryResult) -> dict[str, list[Any]]:
    """The table of participants needed, which says where the search met its limits."""
    sizes = result.settings.recover.sample_sizes
    smallest, largest = int(sizes[0]), f"over {sizes[-1]:.0f}"
    columns = {"Trials": [str(n) for n in result.needed.n_trials]}
    for name in result.needed.columns[1:]:
        header, limit = ("any difference", "over 1000") if name == DETECTION else (name, largest)
        words = {None: limit} | ({} if name == DETECTION else {smallest: f"≤ {smallest}"})
        columns[header] = [words.get(n, str(n)) for n in result.needed[name]]
    return columns


def _colours(models: list[str]) -> list[str]:
    by_family = [family_colour(name) for name in models]
    distinct = len(set(by_family)) == len(models)
    return by_family if distinct else [CYCLE[i % len(CYCLE)] for i in range(len(models))]


def _mosaic(axes: Any, rates: FloatArray, *, numbers: bool) -> tuple[FloatArray, FloatArray]:
    """Matrices (rows, columns, k, k) as one image; returns the centres of rows and columns."""
    rows, columns, k, _ = rates.shape
    padded = np.pad(rates, [(0, 0), (0, 0), (0, 1), (0, 1)], constant_values=np.nan)
    image = padded.swapaxes(1, 2).reshape(rows * (k + 1), columns * (k + 1))[:-1, :-1]
    axes.imshow(image, cmap="Blues", vmin=-0.08, vmax=1, interpolation="none")
    for (row, column), rate in np.ndenumerate(image if numbers else np.empty((0, 0))):
        if rate >= 0.095:
            colour = "white" if rate > 0.55 else INK
            text = f"{100 * rate:.0f}"
            axes.text(
                column, row, text, ha="center", va="center", size=7, color=colour, in_layout=False
            )
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    centres = np.arange(max(rows, columns)) * (k + 1) + (k - 1) / 2
    return centres[:rows], centres[:columns]


@styled
def _grid(result: RecoveryResult) -> Figure:
    wanted, k = result.settings.recover, len(result.models)
    shape = len(wanted.amplitudes_uv), len(wanted.noise_sds_uv)
    figure, axes = new_figure(height_in=min(7.5, 1 + 1.25 * shape[0]))
    rates = result.confusions["grid"].rates.reshape(*shape, k, k)
    rows, columns = _mosaic(axes, rates, numbers=k * max(shape) <= 36)
    axes.set_yticks(rows, [f"{value:g}" for value in wanted.amplitudes_uv])
    axes.set_xticks(columns, [f"{value:g}" for value in wanted.noise_sds_uv])
    axes.set(xlabel="Single-trial noise SD (µV)", ylabel="Amplitude (µV)")
    return figure


@styled
def _strip(rates: FloatArray, titles: list[str]) -> Figure:
    figure, axes = new_figure(height_in=0.4 + min(1.6, 9.2 / len(rates)))
    _, columns = _mosaic(axes, rates[None], numbers=rates.shape[1] * len(rates) <= 36)
    axes.set_xticks(columns, titles)
    axes.set_yticks([])
    return figure


@styled
def _by_snr(result: RecoveryResult) -> Figure:
    grid = result.confusions["grid"]
    figure, (left, right) = new_figure(1, 2, sharex=True)
    for axes in (left, right):
        axes.set_xmargin(0.04)
    names = "from perfect recovery", "from chance"
    for distance, name, marker in zip(distances(grid.rates), names, "os", strict=True):
        left.semilogx(grid.cases.snr, distance, marker, markersize=4, label=name)
    left.set(xlabel="SNR", ylabel="Distance", ylim=(-0.1, None))
    left.legend()
    order = grid.cases.snr.argsort().to_numpy()
    rates = true_positive_rate(grid.rates)[order].T
    for rate, name, colour in zip(rates, result.models, _colours(result.models), strict=True):
        right.semilogx(grid.cases.snr[order], rate, ".-", color=colour, label=name)
    right.set(xlabel="SNR", ylabel="True positive rate", ylim=(0, 1.03))
    figure.legend(handles=right.lines, loc="outside lower center", ncols=LEGEND_COLUMNS)
    return figure


@styled
def _rates(models: list[str], found: Confusions, x: Any, label: str) -> Figure:
    figure, pair = new_figure(1, 2, sharey=True)
    measures = [
        (true_positive_rate, "True positive rate", 0.8),
        (positive_predictive_value, "Positive predictive value", 0.95),
    ]
    for axes, (measure, title, customary) in zip(pair, measures, strict=True):
        for rate, name, colour in zip(
            measure(found.rates).T, models, _colours(models), strict=True
        ):
            axes.plot(x, rate, ".-", color=colour, label=name)
        axes.axhline(customary, color=MUTED, linestyle="--", linewidth=0.8)
        axes.set(title=title, xlabel=label, ylim=(0, 1.03), xmargin=0.02)
    figure.legend(handles=pair[0].lines[:-1], loc="outside lower center", ncols=LEGEND_COLUMNS)
    return figure


@styled
def _power(result: RecoveryResult) -> Figure:
    questions = list(result.power.groupby("to_find", sort=False))
    columns = min(len(questions), 5)
    rows = -(-len(questions) // columns)
    figure, grid = new_figure(rows, columns, height_in=0.8 + 2 * rows, sharey=True, squeeze=False)
    for axes, (name, table) in zip(grid.flat, questions, strict=False):
        lines = list(table.groupby("n_trials"))
        shades = colormaps["viridis"](np.linspace(0.85, 0, len(lines)))
        for (n_trials, line), shade in zip(lines, shades, strict=True):
            axes.plot(
                line.n_participants, line.power, ".-", color=shade, label=f"{n_trials} trials"
            )
        axes.axhline(result.settings.recover.power, color=MUTED, linestyle="--", linewidth=0.8)
        title = "any difference" if name == DETECTION else name
        axes.set(title=title, xlabel="Participants", ylim=(0, 1.03), xmargin=0.04)
    for axes in grid.flat[len(questions) :]:
        axes.set_axis_off()
    grid[0, 0].set_ylabel("Power")
    figure.legend(handles=grid[0, 0].lines[:-1], loc="outside lower center", ncols=LEGEND_COLUMNS)
    return figure

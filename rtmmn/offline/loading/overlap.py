"""Removing neighbouring responses from epochs, by regression on the continuous signal.

The signal is modelled as a sum over stimuli. Each adds a waveform that all in its condition
share and, unless it is of the commonest kind there, one for its kind. An epoch keeps its own
response and its own noise.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg, sparse

from rtmmn.arrays import BoolArray, FloatArray, IntArray
from rtmmn.eeg.epochs import clean_epoch
from rtmmn.errors import InputError
from rtmmn.log import Notice
from rtmmn.monitor.runs import Run
from rtmmn.offline.loading.epoched import Epoched

KNOTS_HZ = 250  # waveforms are piecewise linear at no less than this rate
MOST_COEFFICIENTS = 6000
# Separating responses adds noise to their averages, which the trials' spread does not show. A
# waveform whose average it would make this many times noisier is not removed.
MOST_INFLATION = 3.0
NOTABLE_INFLATION = 1.2
PROBE_S = 0.1  # that is judged on means over this long, as EEG noise is slow
RIDGE = 1e-6


def remove_overlap(epoched: Epoched, runs: Sequence[Run]) -> None:
    """Correct `epoched.samples` in place."""
    layout, grid = epoched.layout, epoched.grid
    n_after = max(grid.n_after, round(epoched.settings.fit.response_s * layout.rate_hz))
    lags = np.arange(-grid.n_before, n_after + 1)
    basis = _basis(len(lags), max(1, int(layout.rate_hz // KNOTS_HZ)))
    adds, deviant = _waveforms(epoched)
    n_waveforms, n_knots = adds.shape[1], basis.shape[1]
    if n_waveforms * n_knots > MOST_COEFFICIENTS:
        raise InputError(
            f"fit.overlap would need {n_waveforms * n_knots:,} coefficients for {n_waveforms} "
            f"kinds of stimulus, and the limit is {MOST_COEFFICIENTS:,}. Shorten the epoch and "
            "fit.response_s, or group sounds with paradigm.same_sound."
        )
    trials = [np.flatnonzero(epoched.run == number + 1) for number in range(len(runs))]
    spread = sparse.block_diag([basis] * n_waveforms, format="csr")
    designs = [
        _design(_onsets(run), adds[own], lags, len(run.data)) @ spread
        for run, own in zip(runs, trials, strict=True)
    ]

    ok, span = epoched.status == "ok", lags[: len(grid.times_s)]
    serves = (epoched.good | np.concatenate([run.flat for run in runs])) & ok[:, None]
    patterns, pattern_of = np.unique(serves, axis=1, return_inverse=True)
    coefficients = np.zeros((n_waveforms * n_knots, len(layout.names)))
    inflation: FloatArray = np.empty(0)
    for number in np.argsort(-patterns.sum(axis=0)):
        channels, usable = np.flatnonzero(pattern_of == number), patterns[:, number]
        covered = [
            _covered(run.sample[usable[own]], span, len(run.data))
            for run, own in zip(runs, trials, strict=True)
        ]
        gram, products, norms = _normal_equations(runs, designs, covered, channels)
        factor = linalg.cho_factor(gram)
        coefficients[:, channels] = linalg.cho_solve(factor, products) / norms[:, None]
        if not len(inflation):  # on the channels with the most trials
            probes = _probes(epoched, len(lags))
            inflation = _inflation(factor, norms, basis.T @ probes, adds[usable])
            inflation /= np.linalg.norm(probes, axis=0)
    worst = inflation.max(axis=1)
    coefficients[np.repeat(worst > MOST_INFLATION, n_knots)] = 0
    epoched.notices.append(_account(worst, deviant))

    waves = (spread @ coefficients).reshape(n_waveforms, len(lags), -1)[:, : len(span)]
    settings = epoched.settings.epochs
    for run, own, design in zip(runs, trials, designs, strict=True):
        for row in np.flatnonzero(ok[own]):
            at, trial = run.sample[row], own[row]
            others = design[at + span[0] : at + span[-1] + 1] @ coefficients
            others -= waves[adds[trial]].sum(axis=0)
            cleaned = clean_epoch(others, run.good[row], layout, grid, settings, flat=run.flat[row])
            epoched.samples[trial] -= cleaned.samples


def _waveforms(epoched: Epoched) -> tuple[BoolArray, BoolArray]:
    """Which waveforms each stimulus adds (n, n_waveforms), and which are those of deviants."""
    roving = bool(epoched.settings.paradigm.roving)  # there the role matters, not the sound
    kinds = [(one.block_name, one.role, 0 if roving else one.item) for one in epoched.stimuli]
    columns: dict[tuple[Any, ...], BoolArray] = {}
    for kind, _ in Counter(kinds).most_common():
        key = kind if kind[:1] in columns else kind[:1]
        columns[key] = np.array([other[: len(key)] == key for other in kinds])
    return np.column_stack(list(columns.values())), np.array(
        ["deviant" in key[1:] for key in columns]
    )


def _onsets(run: Run) -> IntArray:
    """Every stimulus's sample. One with no whole epoch is placed from the next that has one."""
    placed = np.flatnonzero(run.sample >= 0)
    if not len(placed):
        return np.full(len(run.sample), 2 * len(run.data))
    anchor = placed[np.minimum(placed.searchsorted(np.arange(len(run.sample))), len(placed) - 1)]
    apart = np.nan_to_num((run.onset_s - run.onset_s[anchor]) * run.layout.rate_hz, nan=-1e12)
    return run.sample[anchor] + np.rint(apart).astype(np.int64)


def _basis(n_lags: int, step: int) -> Any:
    """(n_lags, n_knots): linear interpolation between every `step`th lag."""
    knots = np.arange(0, n_lags + step - 1, step)
    return sparse.csr_array(np.maximum(1 - np.abs(np.arange(n_lags)[:, None] - knots) / step, 0))


def _design(onsets: IntArray, adds: BoolArray, lags: IntArray, n_samples: int) -> Any:
    """(n_samples, n_waveforms × n_lags): which lag of which waveform each sample holds."""
    stimulus, waveform = np.nonzero(adds)
    rows = onsets[stimulus, None] + lags
    columns = waveform[:, None] * len(lags) + np.arange(len(lags))
    inside = (rows >= 0) & (rows < n_samples)
    entries = np.ones(inside.sum()), (rows[inside], columns[inside])
    return sparse.csr_array(entries, shape=(n_samples, adds.shape[1] * len(lags)))


def _covered(onsets: IntArray, span: IntArray, n_samples: int) -> BoolArray:
    """Only samples of clean epochs count, since no others were checked for artefacts."""
    covered = np.zeros(n_samples, bool)
    covered[onsets[:, None] + span] = True
    return covered


def _normal_equations(
    runs: Sequence[Run], designs: list[Any], covered: list[BoolArray], channels: IntArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """XᵀX and XᵀY for columns of unit norm, with an intercept per run projected out."""
    n = designs[0].shape[1]
    gram, products, squares = np.zeros((n, n)), np.zeros((n, len(channels))), np.zeros(n)
    for run, design, rows in zip(runs, designs, covered, strict=True):
        if rows.any():
            x, y = design[rows], run.data[np.ix_(rows, channels)].astype(float)
            own, totals = (x.T @ x).toarray(), x.sum(axis=0)
            gram += own - np.outer(totals, totals) / len(y)
            products += x.T @ (y - y.mean(axis=0))
            squares += own.diagonal()
    # A lag that hardly any epoch reaches is held at zero.
    rare = squares < 1
    gram[rare], gram[:, rare], products[rare], squares[rare] = 0, 0, 0, 1
    norms = np.sqrt(squares)
    return gram / np.outer(norms, norms) + np.diag(rare + RIDGE), products / norms[:, None], norms


def _probes(epoched: Epoched, n_lags: int) -> FloatArray:
    """(n_lags, n_probes): means over consecutive stretches of the epoch, less the baseline's."""
    grid = epoched.grid
    n_probes = max(1, round(grid.times_s[-1] / PROBE_S))
    probes = np.zeros((n_lags, n_probes))
    for number, lags in enumerate(
        np.array_split(np.arange(grid.n_before, len(grid.times_s)), n_probes)
    ):
        probes[lags, number] = 1 / len(lags)
    probes[: grid.n_before] -= 1 / max(grid.n_before, 1)
    return probes


def _inflation(factor: Any, norms: FloatArray, probes: FloatArray, adds: BoolArray) -> FloatArray:
    """(n_waveforms, n_probes): the SD of each estimate, in units of that with no overlap."""
    together = adds.T.astype(float) @ adds
    alone = linalg.pinvh(together).diagonal()
    asked = linalg.block_diag(*[probes] * len(alone)) / norms[:, None]
    variance = (asked * linalg.cho_solve(factor, asked)).sum(axis=0).reshape(len(alone), -1)
    return np.sqrt(variance / np.where(together.diagonal() > 0, alone, 1e-12)[:, None])


def _account(inflation: FloatArray, deviant: BoolArray) -> Notice:
    removed = inflation <= MOST_INFLATION
    if not (removed[deviant] if deviant.any() else removed).any():
        raise InputError(
            "The order and timing of the stimuli are too regular to separate overlapping "
            "responses. Shorten fit.response_s, or switch fit.overlap off."
        )
    of_differences = inflation[removed & deviant].max(initial=1)
    text = (
        f"With overlap removed, true standard errors are up to {of_differences:.2f} times those "
        f"shown for differences, and {inflation[removed].max():.2f} times for averages."
    )
    if not removed.all():
        whose = "What stimuli share" if removed[deviant].all() else "Some deviants' overlap"
        text += f" {whose} was left in, as order and timing vary too little to separate it."
    harmless = removed[deviant].all() and of_differences < NOTABLE_INFLATION
    return Notice("info" if harmless else "warning", "overlap", text)

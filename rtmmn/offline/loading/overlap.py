"""Removing neighbouring responses from epochs, by regression on the continuous signal.

The signal is modelled as a sum, over stimuli, of one waveform that all share and one more for
each other kind than the first standard. An epoch keeps its own response and its own noise.
"""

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
# In a direction with less than this share of the information that lone responses would give,
# the design cannot tell overlapping responses apart.
LEAST_INFORMATION = 0.01
RIDGE = 1e-6


def remove_overlap(epoched: Epoched, runs: Sequence[Run]) -> None:
    """Correct `epoched.samples` in place."""
    layout, grid = epoched.layout, epoched.grid
    n_after = max(grid.n_after, round(epoched.settings.fit.response_s * layout.rate_hz))
    lags = np.arange(-grid.n_before, n_after + 1)
    basis = _basis(len(lags), max(1, int(layout.rate_hz // KNOTS_HZ)))
    kind = _kinds(epoched)
    n_kinds, n_knots = int(kind.max()) + 1, basis.shape[1]
    if n_kinds * n_knots > MOST_COEFFICIENTS:
        raise InputError(
            f"fit.overlap would need {n_kinds * n_knots:,} coefficients for {n_kinds} kinds of "
            f"stimulus, and the limit is {MOST_COEFFICIENTS:,}. Shorten fit.response_s, or group "
            "sounds with paradigm.same_sound."
        )
    trials = [np.flatnonzero(epoched.run == number + 1) for number in range(len(runs))]
    spread = sparse.block_diag([basis] * n_kinds, format="csr")
    designs = [
        _design(_onsets(run), kind[own], n_kinds, lags, len(run.data)) @ spread
        for run, own in zip(runs, trials, strict=True)
    ]

    ok, span = epoched.status == "ok", lags[: len(grid.times_s)]
    serves = (epoched.good | np.concatenate([run.flat for run in runs])) & ok[:, None]
    patterns, pattern_of = np.unique(serves, axis=1, return_inverse=True)
    coefficients = np.zeros((n_kinds * n_knots, len(layout.names)))
    shared_is_known = None
    for number in np.argsort(-patterns.sum(axis=0)):
        channels, usable = np.flatnonzero(pattern_of == number), patterns[:, number]
        covered = [
            _covered(run.sample[usable[own]], span, len(run.data))
            for run, own in zip(runs, trials, strict=True)
        ]
        gram, products, norms = _normal_equations(runs, designs, covered, channels)
        if shared_is_known is None:
            shared_is_known = _judge(gram, n_knots)
        coefficients[:, channels] = linalg.solve(gram, products, assume_a="pos") / norms[:, None]
    if not shared_is_known:
        coefficients[:n_knots] = 0
        text = (
            "The intervals vary too little to separate the response that all stimuli share from "
            "its own overlap. Differences and model fits are corrected; the averages of standards "
            "and of deviants still hold the tail of a standard."
        )
        epoched.notices.append(Notice("info", "overlap", text))

    waves = (spread @ coefficients).reshape(n_kinds, len(lags), -1)[:, : len(span)].copy()
    waves[1:] += waves[0]
    settings = epoched.settings.epochs
    for run, own, design in zip(runs, trials, designs, strict=True):
        for row in np.flatnonzero(ok[own]):
            at, trial = run.sample[row], own[row]
            others = design[at + span[0] : at + span[-1] + 1] @ coefficients - waves[kind[trial]]
            cleaned = clean_epoch(others, run.good[row], layout, grid, settings, flat=run.flat[row])
            epoched.samples[trial] -= cleaned.samples


def _kinds(epoched: Epoched) -> IntArray:
    """A number for each sound in each role; 0 for the commonest."""
    keys = [f"{stimulus.role} {stimulus.item}" for stimulus in epoched.stimuli]
    if epoched.settings.paradigm.roving:  # there the role matters, and the sounds are many
        keys = [stimulus.role for stimulus in epoched.stimuli]
    _, kind, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-counts, kind="stable"))[kind]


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


def _design(onsets: IntArray, kind: IntArray, n_kinds: int, lags: IntArray, n_samples: int) -> Any:
    """(n_samples, n_kinds × n_lags): which lag of which waveform each sample holds."""
    rows = np.append(onsets, onsets[kind > 0])[:, None] + lags
    waveform = np.append(np.zeros_like(kind), kind[kind > 0])
    columns = waveform[:, None] * len(lags) + np.arange(len(lags))
    inside = (rows >= 0) & (rows < n_samples)
    entries = np.ones(inside.sum()), (rows[inside], columns[inside])
    return sparse.csr_array(entries, shape=(n_samples, n_kinds * len(lags)))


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


def _judge(gram: FloatArray, n_shared: int) -> bool:
    """Whether the shared waveform can be estimated. The others must be."""
    shared, cross = gram[:n_shared, :n_shared], gram[:n_shared, n_shared:]
    others = gram[n_shared:, n_shared:] - cross.T @ linalg.solve(shared, cross, assume_a="pos")
    if linalg.eigvalsh(others, subset_by_index=(0, 0))[0] < LEAST_INFORMATION:
        raise InputError(
            "The order and timing of the stimuli are too regular to separate overlapping "
            "responses. Shorten fit.response_s, or switch fit.overlap off."
        )
    return bool(linalg.eigvalsh(shared, subset_by_index=(0, 0))[0] >= LEAST_INFORMATION)

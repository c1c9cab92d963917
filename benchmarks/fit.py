"""Offline evidence against statsmodels, MNE and the matrix product that it cannot avoid."""

import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import rtmmn
from benchmarks.figure import Figure, best_s
from rtmmn.evidence.fit import fit_values
from rtmmn.evidence.trials import Trials
from rtmmn.models.bank import model_values
from rtmmn.models.base import Stimuli, World
from rtmmn.models.catalogue import choose_models

MNE_MODELS = 3  # each takes a second or so, and they all cost the same


def run() -> Iterator[Figure]:
    yield from cohort()
    yield from mass_univariate()


def values_of(models: str, sequence: np.ndarray) -> np.ndarray:
    return model_values(choose_models(models), Stimuli.of(sequence), World())


def once_s(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def cohort() -> Iterator[Figure]:
    """Both sides are handed the models' values; then both are charged for computing them."""
    from statsmodels.regression.linear_model import OLS

    rng = np.random.default_rng(0)
    sequences = (rng.random((82, 750)) < 0.2).astype(int)
    amplitudes = rng.normal(0, 10, (82, 750, 21)) - 2 * sequences[..., None]
    values = [values_of("mmn27", sequence) for sequence in sequences]

    models = choose_models("mmn27")

    def ours() -> list[np.ndarray]:
        return [
            fit_values(own, columns, models, Trials.of(sequence), "published").log_evidence
            for own, columns, sequence in zip(amplitudes, values, sequences, strict=True)
        ]

    def ours_from_sequences() -> list[np.ndarray]:
        return [
            rtmmn.fit_amplitudes(own, sequence, "mmn27", "published").log_evidence
            for own, sequence in zip(amplitudes, sequences, strict=True)
        ]

    def theirs() -> None:
        for own, columns in zip(amplitudes, values, strict=True):
            for column in columns.T:
                design = np.column_stack([np.ones(750), column])[:, : 1 + column.any()]
                for window in own.T:
                    _ = OLS(window, design).fit().llf

    ours_s, theirs_s = best_s(ours, 5), once_s(theirs)
    name = "82 participants × 21 windows × 27 models × 750 trials, published score"
    yield Figure(
        name,
        f"{ours_s:.3f} s",
        f"statsmodels: {theirs_s:.1f} s, {theirs_s / ours_s:.0f}× ours",
        "100× faster",
        theirs_s >= 100 * ours_s,
    )
    ours_s = best_s(ours_from_sequences, 5)
    theirs_s += best_s(lambda: [values_of("mmn27", sequence) for sequence in sequences])
    yield Figure(
        f"{name}, with the models' values",
        f"{ours_s:.3f} s",
        f"statsmodels: {theirs_s:.1f} s, {theirs_s / ours_s:.0f}× ours",
        "under 1 s",
        ours_s < 1,
    )


def mass_univariate() -> Iterator[Figure]:
    import mne

    rng = np.random.default_rng(1)
    sequence, runs = rng.integers(2, size=1620), np.arange(1620) // 405
    amplitudes = rng.standard_normal((1620, 102, 313))
    values = values_of("observers", sequence)
    flat, name = (
        amplitudes.reshape(1620, -1),
        "165 models × 102 channels × 313 times × 1,620 trials",
    )

    def ours(score: str = "bic") -> np.ndarray:
        fit = rtmmn.fit_amplitudes(amplitudes, sequence, "observers", score, runs=runs)
        return fit.log_evidence

    product_s, ours_s = best_s(lambda: values.T @ flat, 5), {}
    for score in ("bic", "scale-free", "published"):
        ours_s[score] = best_s(partial(ours, score), 5)
        yield Figure(
            f"{name}, {score} score",
            f"{ours_s[score]:.2f} s, {ours_s[score] / product_s:.1f}× the product",
            f"the matrix product: {product_s:.2f} s",
            "within 3×",
            ours_s[score] <= 3 * product_s,
        )

    epochs = mne.EpochsArray(amplitudes, mne.create_info(102, 250, "mag"), verbose="error")
    intercepts = np.eye(4)[runs]

    def theirs() -> None:
        for column in values.T[:MNE_MODELS]:
            with mne.use_log_level("error"):
                mne.stats.linear_regression(epochs, np.column_stack([intercepts, column]))

    theirs_s = once_s(theirs) * values.shape[1] / MNE_MODELS
    yield Figure(
        f"{name}, against MNE",
        f"{ours_s['bic']:.2f} s",
        f"linear_regression: {theirs_s:.0f} s (from {MNE_MODELS} models), "
        f"{theirs_s / ours_s['bic']:.0f}× ours",
        "50× faster",
        theirs_s >= 50 * ours_s["bic"],
    )

    tracemalloc.start()
    ours()
    peak = tracemalloc.get_traced_memory()[1] + amplitudes.nbytes
    tracemalloc.stop()
    yield Figure(
        f"{name}, memory with the data", f"{peak / 1e9:.2f} GB", "", "under 2 GB", peak < 2e9
    )

"""How often the true model is found: the adaptive design against classic and fixed sequences."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from benchmarks.adaptive_judge import Judge
from benchmarks.adaptive_participants import (
    Population,
    Run,
    chance_right,
    classic,
    from_runs,
    winners,
)
from benchmarks.adaptive_search import (
    BEST_RUNS,
    EFFECTS,
    FAMILIES,
    LENGTHS,
    OFF_GRID,
    OFF_GRID_RUNS,
    with_time_constants,
)
from benchmarks.figure import Figure
from rtmmn.arrays import FloatArray, IntArray
from rtmmn.design.adaptive import TRIALS_PER_PLAN, AdaptiveDesign
from rtmmn.evidence.families import time_constant_posteriors
from rtmmn.evidence.fit import fit_amplitudes

STRONG_RUNS = (16, 2, 2, 2, 2, 2, 2)
SEED = 5005  # used for nothing while the design was tuned
Rng = np.random.Generator


class Estimate(NamedTuple):
    mean: float
    margin: float  # half the 95% interval

    @classmethod
    def of(cls, scores: FloatArray, shares: FloatArray) -> "Estimate":
        """From (n_models, n_each) scores and each model's share of the population."""
        # A few participants per model may all agree by chance, so then the spread is pooled.
        spread = scores.var(axis=1 if scores.shape[1] >= 10 else None, ddof=1)
        variance = (shares**2 * spread).sum() / scores.shape[1]
        return cls(shares @ scores.mean(axis=1), 1.96 * np.sqrt(variance))

    def beats(self, other: "Estimate") -> bool:
        return bool(self.mean - other.mean > np.hypot(self.margin, other.margin))

    def __str__(self) -> str:
        return f"{self.mean:.3f} ± {self.margin:.3f}"

    def __format__(self, sign: str) -> str:
        """With `+`, as a difference."""
        return f"{self.mean:+.4f} ± {self.margin:.4f}" if sign else str(self)


ZERO = Estimate(0.0, 0.0)


def run() -> Iterator[Figure]:
    rng, leads = np.random.default_rng(SEED), []
    for effect in EFFECTS:
        population = Population.of(FAMILIES, effect)
        leads.append((yield from against_all(f"Effect {effect}", population, 27, BEST_RUNS, rng)))
    means, margins = np.transpose(leads)
    pooled = Estimate(means.mean(), np.linalg.norm(margins) / len(margins))
    measure = "Both effects and lengths: lead over the best fixed sequence"
    yield Figure(measure, f"{pooled:+}", "", "above 0", pooled.beats(ZERO))

    between = Population.of(with_time_constants(OFF_GRID), 1)
    for figure in chain(
        against_all("Effect 1.0, τ not in the bank", between, 10, OFF_GRID_RUNS, rng),
        against_all("SD 1.0", Population.of(FAMILIES, 1, unit_sd=True), 4, BEST_RUNS, rng),
        against_all("Fixed response, effect 1.0", Population.of(["DD"], 1), 60, BEST_RUNS, rng),
    ):
        yield replace(figure, target="", met=None)
    yield observers(rng)
    yield time_constant(rng)
    yield from drift(rng)
    yield from cost()


def cohort(
    population: Population, n_each: int, n_trials: int, rng: Rng, **options: object
) -> Iterator[Run]:
    """Closed-loop runs, each with a seed of its own, model by model."""
    for who in np.repeat(np.arange(len(population.models)), n_each):
        design = AdaptiveDesign(seed=rng.integers(2**32), **options)
        yield population.closed_loop(who, design, rng.standard_normal(n_trials))


def fixed_accuracy(
    population: Population,
    make: Callable[[], IntArray],
    rng: Rng,
    models: str = "mmn27",
    n_sequences: int = 60,
) -> Estimate:
    """The share identified, of about 500 participants under each sequence."""
    shares, n_each = [], 500 // len(population.models)
    for _ in range(n_sequences):
        sequence = make()
        found = winners(population.responses(sequence, n_each, rng), sequence, models)
        shares.append(population.shares @ (found == population.families[:, None]).mean(axis=1))
    return Estimate.of(np.array([shares]), np.ones(1))


def against_all(
    title: str, population: Population, n_each: int, best_runs: Sequence[int], rng: Rng
) -> Generator[Figure, None, Estimate]:
    """Return the lead over the best fixed sequence, averaged over the lengths."""
    runs, judge = list(cohort(population, n_each, max(LENGTHS), rng)), Judge(population)
    rival = from_runs(best_runs, max(LENGTHS))
    leads = np.array([judge.leads(each, rival, LENGTHS, rng) for each in runs])

    def pooled(scores: Sequence[float] | FloatArray) -> Estimate:
        return Estimate.of(np.reshape(scores, (-1, n_each)), population.shares)

    for index, n in enumerate(LENGTHS):
        measure, lead = f"{title}, {n} trials", pooled(leads[:, index, 0])
        best = fixed_accuracy(population, rival[:n].copy, rng, n_sequences=300)
        ours = Estimate(best.mean + lead.mean, np.hypot(best.margin, lead.margin))
        slow = fixed_accuracy(population, lambda n=n: classic(4 * n, rng), rng)
        same = fixed_accuracy(population, lambda n=n: classic(n, rng), rng)
        strong = fixed_accuracy(population, from_runs(STRONG_RUNS, n).copy, rng)
        found, peer = f"{measure}: family found", f"classic, {4 * n} trials: {slow}"
        yield Figure(found, str(ours), peer, "as often", bool(ours.mean >= slow.mean))
        yield Figure(found, str(ours), f"classic: {same}")
        yield Figure(found, str(ours), f"16 and six of 2: {strong}", "more", ours.beats(strong))
        yield Figure(
            f"{measure}: lead", f"{lead:+}", f"best fixed: {best}", "above 0", lead.beats(ZERO)
        )
        yield Figure(
            f"{measure}: lead in the true family's probability", f"{pooled(leads[:, index, 1]):+}"
        )
        right = [chance_right(population, y[:n], sequence[:n], "mmn27") for sequence, y, _ in runs]
        yield Figure(f"{found}, from the final fits alone", str(pooled(right)))
    return pooled(leads[..., 0].mean(axis=1))


def observers(rng: Rng) -> Figure:
    names = [f"{family}_{omega}" for family in ("IF", "AF", "TP") for omega in (6, 13, 50, "inf")]
    population, n_each = Population.of(names, 0.3, unit_sd=True), 8
    runs = cohort(population, n_each, 300, rng, models="observers")
    right = [chance_right(population, y, sequence, "observers") for sequence, y, _ in runs]
    ours = Estimate.of(np.reshape(right, (-1, n_each)), population.shares)
    peer = fixed_accuracy(population, lambda: classic(300, rng), rng, "observers")
    return Figure("Observers, SD 0.3: family found after 300 trials", str(ours), f"classic: {peer}")


def time_constant(rng: Rng) -> Figure:
    population, n_each = Population.of([f"BLsurp_{tau}" for tau in (7, 14, 40, 75)], 1), 15
    grid = [f"BLsurp_{tau:.3g}" for tau in np.geomspace(2, 256, 29)]
    true = np.array([model.time_constant for model in population.models])[:, None]

    def median(sequence: IntArray, amplitudes: FloatArray) -> FloatArray:
        fit = fit_amplitudes(amplitudes, sequence, grid)
        return time_constant_posteriors(fit.log_evidence, fit.members)["BLsurp"].median

    def error(medians: Sequence[FloatArray]) -> Estimate:
        octaves = np.abs(np.log2(np.reshape(medians, (len(true), -1)) / true))
        return Estimate.of(octaves, population.shares)

    runs = cohort(population, n_each, 600, rng, models=grid, target="time_constant")
    sequences = [classic(600, rng) for _ in range(300)]
    peer = np.hstack([median(each, population.responses(each, 1, rng)) for each in sequences])
    return Figure(
        "Effect 1.0: mean error of BLsurp's τ after 600 trials, in octaves",
        str(error([median(sequence, y) for sequence, y, _ in runs])),
        f"classic: {error(peer)}",
    )


def drift(rng: Rng) -> Iterator[Figure]:
    """A fixed response on a wandering baseline, which slow swings of the rate might seem to fit."""
    population, n_runs, n_trials = Population.of(["DD"], 1), 60, 600

    def noise() -> FloatArray:
        keep = np.exp(-1 / 50)
        white, steps = rng.standard_normal((2, 2 * n_trials))
        return (white + 0.5 * lfilter([np.sqrt(1 - keep**2)], [1, -keep], steps))[n_trials:]

    def misled(sequence: IntArray, amplitudes: FloatArray) -> bool:
        found = fit_amplitudes(amplitudes, sequence, "mmn27").family_probabilities()
        return any(found[family] > 0.95 for family in FAMILIES)

    designs = (AdaptiveDesign(seed=seed) for seed in range(n_runs))
    ours = sum(misled(*population.closed_loop(0, design, noise())[:2]) for design in designs)
    sequences = (classic(n_trials, rng) for _ in range(10 * n_runs))
    peer = sum(misled(sequence, sequence + noise()) for sequence in sequences)
    yield Figure(
        "Fixed response with drift: a wrong family above 0.95 after 600 trials",
        f"{ours} of {n_runs}",
        f"classic: {peer} of {10 * n_runs}",
    )


def cost() -> Iterator[Figure]:
    for models in ("mmn27", "all"):
        design, marker_s, plan_s = AdaptiveDesign(models), [], []
        for trial, noise in enumerate(np.random.default_rng(0).standard_normal(2000), 1):
            start_s = time.thread_time()
            stimulus, _ = design.choose(), design.advice()
            advised_s = time.thread_time()
            design.observe(trial, stimulus + noise)
            marker_s.append(advised_s - start_s)
            plan_s.append(time.thread_time() - advised_s)
        planned_s = sorted(plan_s)[-len(plan_s) // TRIALS_PER_PLAN :]
        yield Figure(
            f"Models `{models}`: CPU per choice; per amplitude, mean; per plan, median and most",
            f"{1e6 * np.mean(marker_s):.0f} µs; {1e3 * np.mean(plan_s):.2f} ms; "
            f"{1e3 * np.median(planned_s):.0f} and {1e3 * planned_s[-1]:.0f} ms",
        )

"""Search for the best fixed sequence: `python -m benchmarks.adaptive_search [SEED [TAU...]]`.

It keeps to the adaptive design's limits, and is told what that design is not: the effects, the
generating models and the trials at which it will be judged. Given time constants, it searches
for participants who have those. It prints the merit of its result and of `BEST_RUNS`.
"""

import sys
from collections.abc import Sequence
from itertools import product

import numpy as np

from benchmarks.adaptive_judge import Futures, Judge, products
from benchmarks.adaptive_participants import Population, from_runs, to_runs
from rtmmn.arrays import IntArray
from rtmmn.design.adaptive import AdaptiveDesign
from rtmmn.design.limits import Limits, Tally

FAMILIES = ("SSA", "BLsurp", "BLpwpe", "BLmadj")
EFFECTS, LENGTHS = (1.0, 0.3), (300, 600)
N_STEPS, STEPS_PER_NOISE = 12_000, 200
# The best found for the bank's time constants, and below for others.
BEST_RUNS = (
    14, 4, *[2] * 12, *[4] * 3, 16, 16, 4, *[2] * 12, *[4] * 6, 16, 16, 4, *[2] * 12, 4, 4, 16,
    16, *[4] * 4, *[2] * 12, *[4] * 13, 7, 13, 16, 4, 4, *[2] * 12, *[4] * 4, 16, 16, 4, 4,
    *[2] * 9, 3, 3,
)  # fmt: skip

OFF_GRID = (6, 7, 8, 12, 14, 17, 25, 40, 60, 75)
OFF_GRID_RUNS = (
    14, 2, 4, *[2] * 11, 4, 4, 16, 16, *[2] * 11, 16, 14, *[2] * 12, *[4] * 5, 16, 16, 4,
    *[2] * 12, *[4] * 5, 16, 16, 4, *[2] * 12, *[4] * 5, 16, 16, *[2] * 12, *[4] * 5, 16, 16, 4,
    *[2] * 11, 4,
)  # fmt: skip
LIMITS = Limits()


def with_time_constants(taus: Sequence[float | str]) -> list[str]:
    return [f"{family}_{tau}" for family in FAMILIES for tau in taus]


def merit(judge: Judge, sequence: IntArray, futures: Futures) -> float:
    """A smooth form of the accuracy, averaged over the effects and lengths."""
    values = judge.values(sequence)
    finals = [products(values, sequence, n) for n in LENGTHS]
    return float(np.mean([judge.smooth_accuracy(final, EFFECTS, futures) for final in finals]))


def within_limits(wishes: list[int]) -> IntArray:
    tally, runs = Tally(), []
    for wish in to_runs(from_runs(wishes, 2 * max(LENGTHS)))[: max(LENGTHS) // 4]:
        allowed = LIMITS.run_lengths(tally)
        runs.append(min(max(int(wish), allowed[0]), allowed[-1]))
        tally = LIMITS.after_run(tally, runs[-1])
    return from_runs(runs, max(LENGTHS))


def neighbour(sequence: IntArray, rng: np.random.Generator) -> IntArray:
    """Rearrange a few runs, leaving the later ones where they are."""
    runs = to_runs(sequence)
    first = rng.integers(len(runs) - 1)
    part = runs[first : first + rng.integers(2, 24)]
    kind = rng.integers(4)
    if kind == 0:
        part[:] = part[::-1].copy()
    elif kind == 1:
        part[:] = np.roll(part, rng.choice([-2, -1, 1, 2]))
    elif kind == 2:
        part[[0, -1]] = part[[-1, 0]]
    else:
        moved = rng.integers(part[-1] - 1) if rng.random() < 0.5 else -rng.integers(part[0] - 1)
        part[[0, -1]] += moved, -moved
    return within_limits([*runs, rng.integers(2, 17)])


def starting_points() -> list[IntArray]:
    """The best known, periodic patterns, and what the adaptive design plays without amplitudes."""
    grid = product((10, 13, 16), (1, 2), range(7), range(7), (0, 1))
    points = [within_limits([*runs, 4]) for runs in (BEST_RUNS, OFF_GRID_RUNS)]
    for long, count, rest, pause, dense_first in grid:
        sparse, dense = [long] * count + [4] * rest, [2] * (count * (long - 4) // 2) + [4] * pause
        points.append(within_limits(dense + sparse if dense_first else sparse + dense))
    for seed in range(50):
        design = AdaptiveDesign(seed=seed)
        points.append(np.array([design.choose() for _ in range(max(LENGTHS))]))
    return points


def search(judge: Judge, rng: np.random.Generator, n_steps: int = N_STEPS) -> IntArray:
    """Anneal from the best starting point. The noise is renewed, so that none is fitted."""
    futures = judge.futures(judge.population.shares, 4000, rng)
    best = max(starting_points(), key=lambda sequence: merit(judge, sequence, futures))
    for step in range(n_steps):
        if step % STEPS_PER_NOISE == 0:
            futures = judge.futures(judge.population.shares, 2000, rng)
            reached = merit(judge, best, futures)
        other = neighbour(best, rng)
        if (other != best).any():
            offered = merit(judge, other, futures)
            if offered > reached + 5e-5 * (1 - step / n_steps) * np.log(rng.random()):
                best, reached = other, offered
    return best


def main(seed: str = "0", *taus: str) -> None:
    rng = np.random.default_rng(int(seed))
    judge = Judge(Population.of(with_time_constants(taus) or FAMILIES, 1.0))
    found = search(judge, rng)
    futures = judge.futures(judge.population.shares, 200_000, rng)
    known = merit(judge, from_runs(BEST_RUNS, max(LENGTHS)), futures)
    print(f"{merit(judge, found, futures):.4f} against {known:.4f}:", *to_runs(found))


if __name__ == "__main__":
    main(*sys.argv[1:])

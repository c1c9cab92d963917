"""Search for the best fixed sequence: `python -m benchmarks.adaptive_search [SEED]`.

It keeps to the adaptive design's limits, and is told what that design is not: the effects, the
generating models and the trials at which it will be judged.
"""

import sys
from itertools import product

import numpy as np

from benchmarks.adaptive_participants import Population, from_runs, to_runs, values_of
from rtmmn.arrays import FloatArray, IntArray
from rtmmn.design.adaptive import AdaptiveDesign
from rtmmn.design.limits import Limits, Tally
from rtmmn.evidence import families, scores
from rtmmn.evidence.sums import Regression, inverse
from rtmmn.evidence.trials import Trials
from rtmmn.models.catalogue import choose_models

FAMILIES = ("SSA", "BLsurp", "BLpwpe", "BLmadj")
EFFECTS, LENGTHS = (1.0, 0.3), (300, 600)
N_STEPS, STEPS_PER_NOISE = 24_000, 200
# What seed 0 finds.
BEST_RUNS = (
    14, 4, *[2] * 12, *[4] * 3, 16, 16, 4, *[2] * 12, *[4] * 6, 16, 16, 4, *[2] * 12, 4, 4, 16,
    16, *[4] * 4, *[2] * 12, *[4] * 13, 7, 13, 16, 4, 4, *[2] * 12, *[4] * 4, 16, 16, 4, 4,
    *[2] * 9, 3, 3,
)  # fmt: skip

LIMITS, MODELS = Limits(), choose_models("mmn27")
POPULATION = Population.of(FAMILIES, 1.0)


def merit(sequence: IntArray, noise: FloatArray) -> float:
    """A smooth form of the accuracy, from sums drawn directly; `noise` is (27, 25, n_each)."""
    all_values, total = values_of(MODELS, sequence), 0.0
    own = np.arange(len(POPULATION.models))
    true = own + len(MODELS) - len(own)
    names = families.family_names(MODELS)
    for n in LENGTHS:
        spread = all_values[:n].std(axis=0)
        values = all_values[:n] * inverse(spread)
        sums = Trials.of(sequence[:n]).sums(values, values, "scale-free", 2)
        gram = Regression.of(sums, project=True)
        sizes, directions = np.linalg.eigh(gram.gy)
        chance = np.tensordot(directions * np.sqrt(sizes.clip(0)) @ directions.T, noise, 1)
        for effect in EFFECTS:
            slope = (effect * POPULATION.slopes * spread[true])[:, None]
            gy = gram.gy[:, true, None] * slope + chance
            yy = n - gram.n_nuisance + slope * (gy + chance)[true, own]
            fit = Regression(
                n=n,
                n_nuisance=gram.n_nuisance,
                gg=gram.gg,
                gy=gy.reshape(len(gy), -1),
                yy=yy.ravel(),
            )
            found = families.probabilities(scores.scale_free(fit, scores.SLOPE_VARIANCE), names)
            votes = np.array(list(found.values())).reshape(len(found), *yy.shape) ** 4
            right = votes[[list(found).index(name) for name in POPULATION.families], own]
            total += POPULATION.shares @ (right / votes.sum(axis=0)).mean(axis=1)
    return total / len(LENGTHS) / len(EFFECTS)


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
    """Periodic patterns, and sequences that the adaptive design plays when given no amplitudes."""
    grid = product((10, 13, 16), (1, 2), range(7), range(7), (0, 1))
    points = []
    for long, count, rest, pause, dense_first in grid:
        sparse, dense = [long] * count + [4] * rest, [2] * (count * (long - 4) // 2) + [4] * pause
        points.append(within_limits(dense + sparse if dense_first else sparse + dense))
    for seed in range(50):
        design = AdaptiveDesign(seed=seed)
        points.append(np.array([design.choose() for _ in range(max(LENGTHS))]))
    return points


def search(seed: int) -> tuple[IntArray, float]:
    """Anneal from the best starting point. The noise is renewed, so that none is fitted."""
    rng = np.random.default_rng(seed)

    def draw(n_each: int) -> FloatArray:
        half = rng.standard_normal((len(MODELS), len(POPULATION.models), n_each // 2))
        return np.concatenate([half, -half], axis=-1)

    noise = draw(100)
    best = max(starting_points(), key=lambda sequence: merit(sequence, noise))
    for step in range(N_STEPS):
        if step % STEPS_PER_NOISE == 0:
            noise = draw(40)
            reached = merit(best, noise)
        other = neighbour(best, rng)
        if (other != best).any():
            offered = merit(other, noise)
            if offered > reached + 1e-4 * (1 - step / N_STEPS) * np.log(rng.random()):
                best, reached = other, offered
    return best, merit(best, draw(4000))


if __name__ == "__main__":
    sequence, reached = search(int(sys.argv[1]) if sys.argv[1:] else 0)
    print(f"{reached:.4f}:", *to_runs(sequence))

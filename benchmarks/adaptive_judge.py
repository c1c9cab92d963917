"""How often the default score will name the true family, without playing the trials to come.

A count of adaptive participants is too noisy to show a lead of 0.01. But each time the design
plans, one can compute the chance of a right answer, given the data so far, under the new plan and
under the old one, both continued by a fixed rival. Before the first plan that chance is the
rival's, and after the last it is the design's. So the differences add up, on average, to the lead.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.adaptive_participants import Population, Run, classic, values_of
from rtmmn.arrays import FloatArray, IntArray
from rtmmn.design.adaptive import TRIALS_PER_PLAN
from rtmmn.design.products import Products
from rtmmn.evidence import families, scores
from rtmmn.evidence.sums import Regression, inverse
from rtmmn.evidence.trials import TRIALS_PER_INTERCEPT
from rtmmn.models.catalogue import choose_models

N_FUTURES = 2048
N_DIRECTIONS = 20  # that hold all of the models' variance, and fit into the last plan's trials


class Futures(NamedTuple):
    who: IntArray  # (n_futures,): the true model
    noise: FloatArray  # (n_columns, n_futures)
    rest: FloatArray  # (n_futures,): the squares of the noise that no model can follow


def products(columns: FloatArray, sequence: IntArray, n_trials: int) -> Products:
    return Products.of(columns[:n_trials], np.append(0, sequence)[:n_trials])


def freedom(n_trials: int) -> int:
    """The trials that the intercepts and the lag-1 term leave."""
    return max(n_trials - len(range(0, n_trials, TRIALS_PER_INTERCEPT)) - 1, 0)


class Judge:
    """Its columns are the scored models, then any others that the population follows."""

    def __init__(self, population: Population, models: str = "mmn27") -> None:
        self.population, scored = population, choose_models(models)
        self.models = choose_models([model.name for model in (*scored, *population.models)])
        names = [model.name for model in self.models]
        self.true = np.array([names.index(model.name) for model in population.models])
        spread = values_of(self.models, classic(600, np.random.default_rng(0))).std(axis=0)
        self.scale, self.slopes = inverse(spread), population.slopes * spread[self.true]
        self.family_of = families.family_names(scored)
        order = list(dict.fromkeys(self.family_of))
        self.right = np.array([order.index(name) for name in population.families])

    def values(self, sequence: IntArray) -> FloatArray:
        return values_of(self.models, sequence) * self.scale

    def futures(self, chances: FloatArray, n: int, rng: np.random.Generator) -> Futures:
        who = np.searchsorted(chances.cumsum()[:-1], (np.arange(n // 2) + rng.random()) / (n // 2))
        half = rng.standard_normal((len(self.models), n // 2))
        return Futures(np.tile(who, 2), np.hstack([half, -half]), np.zeros(n))

    def smooth_accuracy(self, final: Products, effects: Sequence[float], futures: Futures) -> float:
        """For a fixed sequence, with votes by the 8th power of each family's probability."""
        futures = futures._replace(rest=freedom(round(final.n_trials)) - N_DIRECTIONS)
        nothing, truth = np.zeros((len(self.models) + 1,) * 2), self._truth(futures)
        votes = self._probabilities(nothing, final, futures, effects)
        votes = np.square(np.square(np.square(np.maximum(votes, 1e-3))))
        return float((votes[truth] / votes.sum(axis=0)).mean())

    def leads(
        self, run: Run, rival: IntArray, lengths: Sequence[int], rng: np.random.Generator
    ) -> FloatArray:
        """(n_lengths, 2): the lead in right answers, and in the true family's probability."""
        measured = np.column_stack([self.values(run.sequence), run.amplitudes])
        rival_values, leads = self.values(rival), np.zeros((len(lengths), 2))
        finals = [products(rival_values, rival, n) for n in lengths]
        whole = finals.copy()
        for step, intended in enumerate(run.intended):
            now, fixed = step * TRIALS_PER_PLAN, slice((step + 1) * TRIALS_PER_PLAN)
            # The sum telescopes only if no amplitude can change its own plan's stimuli.
            assert np.array_equal(intended[fixed], run.sequence[fixed])
            past, values = products(measured, run.sequence, now).gram, self.values(intended)
            futures = self.futures(self._posterior(past), N_FUTURES, rng)
            for index, n in enumerate(lengths):
                if now >= n:
                    continue
                end, before = min(len(intended), n), finals[index]
                sequel = whole[index].plus(products(rival_values, rival, end), -1)
                finals[index] = products(values, intended, end).plus(sequel)
                rest = rng.chisquare(freedom(n) - freedom(now) - N_DIRECTIONS, N_FUTURES)
                futures = futures._replace(rest=rest)
                leads[index] += self.outcome(past, finals[index], futures)
                leads[index] -= self.outcome(past, before, futures)
        return leads

    def outcome(self, past: FloatArray, final: Products, futures: Futures) -> FloatArray:
        """The share of right answers, and the true family's mean probability.

        `past` is the Gram matrix of the columns and the amplitudes so far.
        """
        found = self._probabilities(past, final, futures, [1.0])
        true = found[self._truth(futures)]
        return np.array([np.mean(true == found.max(axis=0)), true.mean()])

    def _truth(self, futures: Futures) -> tuple[IntArray, IntArray]:
        return self.right[futures.who], np.arange(len(futures.who))

    def _posterior(self, past: FloatArray) -> FloatArray:
        fit = self.slopes * past[self.true, -1] - self.slopes**2 * past.diagonal()[self.true] / 2
        return families.normalised(fit + np.log(self.population.shares))

    def _probabilities(
        self, past: FloatArray, final: Products, futures: Futures, effects: Sequence[float]
    ) -> FloatArray:
        """(n_families, n_futures, n_effects): the default score's, at the end of each future."""
        gram, n, scored = final.gram, round(final.n_trials), slice(len(self.family_of))
        to_come, true = gram - past[:-1, :-1], self.true[futures.who]
        sizes, directions = (part[..., -N_DIRECTIONS:] for part in np.linalg.eigh(to_come))
        followed = directions.T @ futures.noise
        chance = directions * np.sqrt(sizes.clip(0)) @ followed
        base = past[:-1, -1:][scored] + chance[scored]
        squares = past[-1, -1] + np.einsum("ij,ij->j", followed, followed) + futures.rest
        own_chance, found = chance[true, np.arange(len(true))], []
        for effect in effects:
            slope = effect * self.slopes[futures.who]
            fit = Regression(
                n=n,
                n_nuisance=n - freedom(n),
                gg=gram.diagonal()[scored],
                gy=base + to_come[scored][:, true] * slope,
                yy=squares + slope * (slope * to_come[true, true] + 2 * own_chance),
            )
            score = scores.scale_free(fit, scores.SLOPE_VARIANCE * inverse(final.variance[scored]))
            found.append(list(families.probabilities(score, self.family_of).values()))
        return np.moveaxis(found, 0, -1)

"""Simulated single-trial amplitudes, and how often a sequence reveals the model behind them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from rtmmn.arrays import FloatArray, IntArray
from rtmmn.design.adaptive import TRIALS_PER_PLAN, AdaptiveDesign
from rtmmn.evidence.families import normalised
from rtmmn.evidence.fit import fit_amplitudes
from rtmmn.models.bank import Bank, model_values
from rtmmn.models.base import Model, Stimuli, World
from rtmmn.models.catalogue import choose_models

# Runs of 2 to 8 standards, 4 on average.
CLASSIC_CHANCES = (0.26, 0.21, 0.17, 0.14, 0.10, 0.07, 0.05)
# Amplitudes are handed over this many trials at a time, so each comes 0 to 2 trials late.
BATCH = 3


def from_runs(runs: Sequence[int] | IntArray, n_trials: int) -> IntArray:
    """The sequence with these runs of standards, repeated as often as needed."""
    return np.resize(np.concatenate([[0] * run + [1] for run in runs]), n_trials)


def to_runs(sequence: IntArray) -> IntArray:
    return np.diff(np.flatnonzero(sequence), prepend=-1) - 1


def classic(n_trials: int, rng: np.random.Generator) -> IntArray:
    return from_runs(rng.choice(np.arange(2, 9), n_trials // 3, p=CLASSIC_CHANCES), n_trials)


def values_of(models: Sequence[Model], sequence: IntArray) -> FloatArray:
    return model_values(models, Stimuli.of(sequence), World())


class Run(NamedTuple):
    sequence: IntArray
    amplitudes: FloatArray
    intended: list[IntArray]  # the stimuli so far and the design's outlook, as each plan began


@dataclass(frozen=True)
class Population:
    """Participants who each follow one model, with noise of SD 1. Families are equally common."""

    models: tuple[Model, ...]
    slopes: FloatArray

    @classmethod
    def of(cls, names: Sequence[str], effect: float, *, unit_sd: bool = False) -> Self:
        """`effect` is deviant minus standard under a classic oddball, or with `unit_sd` the SD."""
        models, sequence = choose_models(names), classic(2400, np.random.default_rng(0))
        values = values_of(models, sequence)
        gap = values[sequence == 1].mean(axis=0) - values[sequence == 0].mean(axis=0)
        return cls(models, effect / (values.std(axis=0) if unit_sd else gap))

    @property
    def families(self) -> np.ndarray:
        return np.array([model.family for model in self.models])

    @property
    def shares(self) -> FloatArray:
        relatives = (self.families[:, None] == self.families).sum(axis=1)
        return 1 / relatives / len(set(self.families))

    def responses(self, sequence: IntArray, n_each: int, rng: np.random.Generator) -> FloatArray:
        """Amplitudes (n_trials, n_models, n_each) under a fixed sequence."""
        signal = values_of(self.models, sequence) * self.slopes
        return signal[..., None] + rng.standard_normal((*signal.shape, n_each))

    def closed_loop(self, who: int, design: AdaptiveDesign, noise: FloatArray) -> Run:
        """One participant who follows `models[who]`."""
        bank, amplitudes, intended = Bank.start([self.models[who]]), noise.copy(), []
        for first in range(0, len(noise), BATCH):
            trials, stimuli = range(first, min(first + BATCH, len(noise))), []
            for trial in trials:
                if trial % TRIALS_PER_PLAN == 0:
                    intended.append(np.array(design.sequence + design.outlook()))
                stimuli.append(design.choose())
            values, bank = bank.hear(Stimuli.of(stimuli))
            amplitudes[trials] += self.slopes[who] * values[:, 0]
            for trial in trials:
                design.observe(trial + 1, amplitudes[trial])
        return Run(np.array(design.sequence), amplitudes, intended)


def winners(amplitudes: FloatArray, sequence: IntArray, models: str) -> np.ndarray:
    """The likeliest family for each signal, under the default score."""
    probabilities = fit_amplitudes(amplitudes, sequence, models).family_probabilities()
    return np.array(list(probabilities))[np.argmax(list(probabilities.values()), axis=0)]


def chance_right(
    population: Population, amplitudes: FloatArray, sequence: IntArray, models: str
) -> float:
    """The probability that the winner is the true family, given the data and the population.

    Its mean over participants is the share identified, with half the sampling variance of a count.
    """
    names = [model.name for model in population.models]
    fit, slopes = fit_amplitudes(amplitudes, sequence, names).regression, population.slopes
    agreement = slopes * fit.gy[:, 0]  # of either sign, as neither design nor score can tell
    log_likelihood = np.logaddexp(agreement, -agreement) - slopes**2 * fit.gg / 2
    posterior = normalised(log_likelihood + np.log(population.shares))
    return float(posterior[population.families == winners(amplitudes, sequence, models)].sum())

"""Bayesian learning of how often each sound occurs (Poublan-Couzardot et al., Eqs. 7–11)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import digamma, gammaln

from rtmmn.arrays import FloatArray, IntArray
from rtmmn.models.base import Model, Stimuli, World, linear_recursion, time_constants

OUTPUTS = ("BLsurp", "BLpwpe", "BLmadj")
# An unheard sound's count leaks towards zero and two outputs grow as its inverse. This floor
# keeps them, and their squares in the running sums, finite.
LEAST_COUNT = 1e-100


@dataclass(frozen=True)
class BayesianLearning:
    """A Dirichlet belief, Beta for two sounds, whose counts all leak, the prior's included."""

    keep: FloatArray  # (n_time_constants,): exp(−1/τ)
    columns: IntArray  # (n_models,): into the outputs, laid side by side
    counts: FloatArray  # (n_items, n_time_constants)

    @classmethod
    def start(cls, models: Sequence[Model], world: World) -> Self:
        tau, which = np.unique(time_constants(models), return_inverse=True)
        output = np.array([OUTPUTS.index(model.family) for model in models])
        return cls(np.exp(-1 / tau), output * len(tau) + which, np.ones((world.n_items, len(tau))))

    def hear(self, stimuli: Stimuli) -> tuple[FloatArray, Self]:
        # Items lead the arrays below: sums over a short middle axis are slow in NumPy.
        heard = (np.arange(len(self.counts))[:, None] == stimuli.item)[..., None]
        states = linear_recursion(self.counts, self.keep, heard.swapaxes(0, 1))
        prior = np.maximum(states[:-1].swapaxes(0, 1), LEAST_COUNT, order="C")
        total = prior.sum(axis=0)
        count = prior[stimuli.item, np.arange(len(stimuli))]

        surprise_nats = np.log(total / count)
        # (u − mean) / variance of the heard sound's marginal Beta; standards count as u = 0.
        weighted_error = np.where(stimuli.deviant, 1.0, -1.0)[:, None] * total * (total + 1) / count
        adjustment = dirichlet_divergence(prior, self.keep * prior + heard)
        outputs = np.concatenate([surprise_nats, weighted_error, adjustment], axis=1)
        return outputs[:, self.columns], type(self)(self.keep, self.columns, states[-1].copy())


def dirichlet_divergence(p: FloatArray, q: FloatArray) -> FloatArray:
    """KL(Dirichlet(p) ‖ Dirichlet(q)), with the counts along the first axis."""
    total = p.sum(axis=0)
    terms = gammaln(q) - gammaln(p) + (p - q) * (digamma(p) - digamma(total))
    return terms.sum(axis=0) + gammaln(total) - gammaln(q.sum(axis=0))

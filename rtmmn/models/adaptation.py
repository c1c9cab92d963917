"""Stimulus-specific adaptation (Poublan-Couzardot et al., Eq. 6)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rtmmn.arrays import FloatArray
from rtmmn.models.base import Model, Stimuli, World, linear_recursion, time_constants


@dataclass(frozen=True)
class Adaptation:
    """The sound played loses responsiveness; the others recover at half that rate."""

    adapt: FloatArray  # (n_models,): exp(−1/τ)
    recover: FloatArray  # (n_models,): exp(−1/2τ)
    responsiveness: FloatArray  # (n_items, n_models)

    @classmethod
    def start(cls, models: Sequence[Model], world: World) -> Self:
        tau = time_constants(models)
        return cls(np.exp(-1 / tau), np.exp(-0.5 / tau), np.ones((world.n_items, len(tau))))

    def hear(self, stimuli: Stimuli) -> tuple[FloatArray, Self]:
        played = (stimuli.item[:, None] == np.arange(len(self.responsiveness)))[..., None]
        states = linear_recursion(
            self.responsiveness,
            keep=np.where(played, self.adapt, self.recover),
            add=np.where(played, 0.0, 1 - self.recover),
        )
        values = states[np.arange(len(stimuli)), stimuli.item]
        return values, type(self)(self.adapt, self.recover, states[-1].copy())

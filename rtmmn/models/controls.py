"""The two models that learn nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rtmmn.arrays import FloatArray
from rtmmn.models.base import Model, Stimuli, World


@dataclass(frozen=True)
class Controls:
    """`null` predicts no response; `DD` the same response to every deviant."""

    deviant_value: FloatArray

    @classmethod
    def start(cls, models: Sequence[Model], world: World) -> Self:
        return cls(np.array([float(model.family == "DD") for model in models]))

    def hear(self, stimuli: Stimuli) -> tuple[FloatArray, Self]:
        return stimuli.deviant[:, None] * self.deviant_value, self

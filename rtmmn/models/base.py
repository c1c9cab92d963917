"""What every family of models is given, and what it must provide."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol, Self

import numpy as np

from rtmmn.arrays import BoolArray, FloatArray, IntArray
from rtmmn.models.kalman.parameters import KalmanParameters


@dataclass(frozen=True)
class Model:
    """One regressor, such as `SSA_10`."""

    name: str
    family: str
    time_constant: float = np.nan  # in trials; NaN for a model that has none


@dataclass(frozen=True, kw_only=True)
class World:
    """What the models know before the first stimulus."""

    n_items: int = 2
    feature_names: tuple[str, ...] = ()
    kalman: KalmanParameters = field(default_factory=KalmanParameters)


@dataclass(frozen=True, kw_only=True)
class Stimuli:
    """Consecutive stimuli: one at a time when live, a whole run when offline."""

    item: IntArray  # (n,): which sound, from 0
    deviant: BoolArray  # (n,): whether it played the deviant's role
    onset_s: FloatArray  # (n,): NaN where unknown
    features: FloatArray  # (n, n_features): NaN where unknown

    @classmethod
    def of(cls, items: Sequence[int] | IntArray) -> Self:
        """A plain oddball, in which every item but 0 is a deviant."""
        item = np.asarray(items, dtype=np.intp)
        return cls(
            item=item,
            deviant=item > 0,
            onset_s=np.full(item.size, np.nan),
            features=np.empty((item.size, 0)),
        )

    def __len__(self) -> int:
        return len(self.item)

    def __getitem__(self, rows: slice) -> "Stimuli":
        return Stimuli(
            item=self.item[rows],
            deviant=self.deviant[rows],
            onset_s=self.onset_s[rows],
            features=self.features[rows],
        )


class Learner(Protocol):
    """The belief of several related models. It never changes; hearing returns a new one."""

    @classmethod
    def start(cls, models: Sequence[Model], world: World) -> Self:
        """The belief before any stimulus."""

    def hear(self, stimuli: Stimuli) -> tuple[FloatArray, Self]:
        """Return values (n_stimuli, n_models), each from the belief before its stimulus."""


def time_constants(models: Sequence[Model]) -> FloatArray:
    return np.array([model.time_constant for model in models])


def linear_recursion(start: FloatArray, keep: FloatArray, add: FloatArray) -> FloatArray:
    """Run x ← keep·x + add along the first axis of `add`; return all n + 1 states.

    Composing steps in pairs, fours and so on takes log₂ n array operations instead of n,
    so one piece of code is quick for a single stimulus and for a whole run.
    """
    states = np.empty((len(add) + 1, *start.shape))
    states[0], states[1:] = start, add
    varies = keep.ndim == add.ndim
    span = 1
    while span < len(states):
        states[span:] += keep * states[:-span]
        keep = keep[span:] * keep[:-span] if varies else keep * keep
        span *= 2
    return states

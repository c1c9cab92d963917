"""Which models exist and what they are called."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from rtmmn.errors import InputError, did_you_mean
from rtmmn.models.adaptation import Adaptation
from rtmmn.models.base import Learner, Model
from rtmmn.models.bayesian import BayesianLearning
from rtmmn.models.controls import Controls
from rtmmn.models.kalman.learner import MISMATCH, SURPRISE, KalmanTrackers
from rtmmn.models.observers import AlternationFrequency, ItemFrequency, TransitionProbabilities

SSA_TAUS = (3, 10, 20, 30, 50, 100, 200)
BL_TAUS = (5, 10, 20, 30, 50, 100)
# Maheu et al. show their 55 values only in a figure; this grid is as long and as wide.
OMEGAS = (
    *range(1, 31),
    *range(32, 41, 2),
    *range(45, 61, 5),
    *range(70, 101, 10),
    *range(120, 201, 20),
    *(250, 300, 350, 400, 600, 800, math.inf),
)
SHORTEST_TIME_CONSTANT = 0.1


@dataclass(frozen=True)
class Family:
    """A learner, and its members in the default bank: time constants, or else names."""

    learner: type[Learner]
    time_constants: tuple[float, ...] = ()
    names: tuple[str, ...] = ()


# To add a model, write a Learner and give it a line here.
FAMILIES = {
    "null": Family(Controls, names=("null",)),
    "DD": Family(Controls, names=("DD",)),
    "SSA": Family(Adaptation, SSA_TAUS),
    "BLsurp": Family(BayesianLearning, BL_TAUS),
    "BLpwpe": Family(BayesianLearning, BL_TAUS),
    "BLmadj": Family(BayesianLearning, BL_TAUS),
    "IF": Family(ItemFrequency, OMEGAS),
    "AF": Family(AlternationFrequency, OMEGAS),
    "TP": Family(TransitionProbabilities, OMEGAS),
    "Kalman": Family(KalmanTrackers, names=(MISMATCH, SURPRISE)),
}
SETS = {
    "all": tuple(FAMILIES),
    "mmn27": ("null", "DD", "SSA", "BLsurp", "BLpwpe", "BLmadj"),
    "observers": ("IF", "AF", "TP"),
}


def choose_models(names: str | Iterable[str] | None = None) -> tuple[Model, ...]:
    """Look up models, families and sets by name. Any time constant will do: `SSA_12.5`."""
    wanted = ["all"] if names is None else [names] if isinstance(names, str) else list(names)
    models = {model.name: model for name in wanted for model in _expand(str(name).strip())}
    if not models:
        raise InputError("The list of models is empty. Name at least one, or leave the list out.")
    return tuple(models.values())


def _with_time_constant(family: str, time_constant: float) -> Model:
    return Model(f"{family}_{time_constant:.12g}", family, float(time_constant))


def _members(family: str) -> list[Model]:
    fixed = [Model(name, family) for name in FAMILIES[family].names]
    return fixed + [_with_time_constant(family, tau) for tau in FAMILIES[family].time_constants]


def _expand(name: str) -> list[Model]:
    if name in SETS or name in FAMILIES:
        return [model for family in SETS.get(name, (name,)) for model in _members(family)]
    family, _, number = name.rpartition("_")
    if family in FAMILIES and FAMILIES[family].time_constants:
        try:
            time_constant = float(number)
        except ValueError:
            time_constant = math.nan
        if not time_constant >= SHORTEST_TIME_CONSTANT:
            raise InputError(
                f"The model {name!r} needs a time constant of at least {SHORTEST_TIME_CONSTANT} "
                f"trials, as in '{family}_10'."
            )
        return [_with_time_constant(family, time_constant)]
    known = {model.name: model for model in _expand("all")}
    if name not in known:
        hint = did_you_mean(name, [*SETS, *FAMILIES, *known])
        raise InputError(f"There is no model called {name!r}. {hint}")
    return [known[name]]

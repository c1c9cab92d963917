"""What a participant may be doing, and what each wrong conclusion would cost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, Self

import numpy as np

from rtmmn.arrays import FloatArray, IntArray
from rtmmn.design.products import Products
from rtmmn.errors import InputError, did_you_mean
from rtmmn.evidence.families import family_names
from rtmmn.models.bank import Bank
from rtmmn.models.base import Model, Stimuli, time_constants

Target = Literal["family", "time_constant"]

MOST_MODELS, FEWEST_PER_FAMILY = 48, 8
LONGEST_TIME_CONSTANT = 1000  # in trials; any longer one acts like it
WIDEST_GAP = 1.45  # a larger ratio of neighbouring time constants gets one between them
# No response, or a fixed one, is wanted less than a way of learning, but it must not be lost.
CONTROL_WEIGHT = 0.3
SETTLING_TRIALS = 100


@dataclass(frozen=True, kw_only=True)
class Hypotheses:
    """The models that are scored, and after them those that a participant may follow as well."""

    models: tuple[Model, ...]
    log_prior: FloatArray  # (n_models,)
    usual_sd: FloatArray  # (n_models,): of their values under a plain oddball
    answers: FloatArray  # (n_answers, n_scored): each model's share of a family or time constant
    costs: FloatArray  # (n_answers, n_models): of each answer, if that model is true

    @classmethod
    def of(cls, chosen: Sequence[Model], target: Target, oddball: IntArray) -> Self | None:
        """None if there is nothing to tell apart."""
        if target not in ("family", "time_constant"):
            hint = did_you_mean(str(target), ("family", "time_constant"))
            raise InputError(f"There is no target {target!r}. {hint}")
        # The Kalman trackers answer to timing and features, which no plan sets.
        chosen = [model for model in chosen if model.family != "Kalman"]
        by_family = target == "family" and len(set(family_names(chosen))) > 1
        if not by_family:
            chosen = [model for model in chosen if not math.isnan(model.time_constant)]
            if len(set(_log_time_constants(chosen))) < 2:
                if target == "family":
                    return None
                raise InputError(
                    "The target 'time_constant' needs models with different time constants. "
                    "Name a family, such as 'SSA' or 'TP'."
                )
        scored, between = representatives(chosen)
        models, n_scored = scored + between, len(scored)
        family = np.array(family_names(models))
        if by_family:
            members = np.unique(family)[:, None] == family
            answers, costs = members[:, :n_scored] * 1.0, 1.0 - members
        else:
            place = _log_time_constants(models)
            answers, costs = np.eye(n_scored), (place[:n_scored, None] - place) ** 2
        weight = np.where(np.isin(family, ("null", "DD")), CONTROL_WEIGHT, 1.0)
        values = Bank.start(models).hear(Stimuli.of(oddball))[0]
        settled = Products.of(values[SETTLING_TRIALS:], oddball[SETTLING_TRIALS - 1 : -1])
        return cls(
            models=models,
            log_prior=np.log(weight / (family[:, None] == family).sum(axis=1)),
            usual_sd=np.sqrt(settled.centred.diagonal()[1:] / settled.n_trials),
            answers=answers / answers.sum(axis=1, keepdims=True),
            costs=costs,
        )


def representatives(models: Sequence[Model]) -> tuple[tuple[Model, ...], tuple[Model, ...]]:
    """The models to score, and others for the gaps between their time constants.

    Dense grids are thinned instead, as neighbours ask for the same stimuli.
    """
    by_family: dict[str, list[Model]] = {}
    for model in models:
        by_family.setdefault(model.family, []).append(model)
    most = max(FEWEST_PER_FAMILY, MOST_MODELS // len(by_family))
    scored, between = [], []
    for family, members in by_family.items():
        place = _log_time_constants(members)
        if len(members) > most:
            wanted = np.linspace(place.min(), place.max(), most)
            scored += [members[row] for row in np.unique(abs(place - wanted[:, None]).argmin(1))]
            continue
        scored += members
        for low, high in pairwise(np.exp(np.sort(place))):
            if high > WIDEST_GAP * low:
                middle = math.sqrt(low * high)
                between.append(Model(f"{family}_{middle:.3g}", family, middle))
    return tuple(scored), tuple(between)


def _log_time_constants(models: Sequence[Model]) -> FloatArray:
    return np.minimum(np.log(time_constants(models)), math.log(LONGEST_TIME_CONSTANT))

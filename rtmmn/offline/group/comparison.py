"""Tables that compare families and models, at each latency or in each named window."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from rtmmn.arrays import BoolArray, FloatArray, IntArray
from rtmmn.config.group import GroupSettings
from rtmmn.evidence.families import (
    BANDS,
    TimeConstant,
    in_words,
    normalised,
    time_constant_posteriors,
)
from rtmmn.evidence.group import compare_group, family_evidence
from rtmmn.models.base import Model
from rtmmn.offline.observers import over_observers
from rtmmn.offline.tidy import tidy

CONCLUSIVE = 0.95


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """A group's evidence at some points, which are latencies or named windows."""

    log_bayes_factor: FloatArray  # (n_models, n_participants, n_points)
    compared: BoolArray  # (n_participants, n_points)
    points: pd.DataFrame  # the columns that say which point a row is about
    models: tuple[Model, ...]
    family_of: Sequence[str]
    settings: GroupSettings

    def among(self, chosen: BoolArray) -> Self:
        """Only these participants, and only the points at which some are left."""
        compared = self.compared & chosen
        left = compared.any(axis=0)
        return replace(
            self,
            log_bayes_factor=self.log_bayes_factor[..., left],
            compared=compared[:, left],
            points=self.points[left],
        )

    @property
    def families(self) -> list[str]:
        return list(dict.fromkeys(self.family_of))

    @cached_property
    def summed(self) -> FloatArray:
        """(n_models, n_points): the group's log Bayes factors under fixed effects."""
        return (self.log_bayes_factor * self.compared).sum(axis=1)

    @cached_property
    def by_family(self) -> dict[str, FloatArray]:
        """Each measure as (n_families, n_points) or (n_points,).

        Random effects compare each participant's mean evidence over a family's members. Prior
        counts shared out among the members would be tiny, with many local optima.
        """
        found = self._random(family_evidence(self.log_bayes_factor, self.family_of))
        fixed = family_evidence(self.summed, self.family_of)
        rest = [np.delete(fixed, own, axis=0) for own in range(len(fixed))]
        others = np.array([np.logaddexp.reduce(rows) for rows in rest])
        return found | {
            "log_bayes_factor": fixed,
            "fixed_probability": normalised(fixed),
            "log_bayes_factor_against_rest": fixed - others + np.log(max(len(fixed) - 1, 1)),
        }

    @property
    def uses_fixed(self) -> BoolArray:
        """(n_points,): where fixed effects name the winner."""
        if self.settings.effects == "auto":
            return self.by_family["fixed_against_random"] > 0
        return np.full(len(self.points), self.settings.effects == "fixed")

    @cached_property
    def winner(self) -> IntArray:
        """(n_points,): the leading family."""
        family = self.by_family
        standing = np.where(self.uses_fixed, family["log_bayes_factor"], family["alpha"])
        return standing.argmax(axis=0)

    @cached_property
    def fixed_is_stable(self) -> BoolArray:
        """(n_points,): whether the fixed-effects winner stays so without any one participant."""
        without = self.summed[:, None] - self.log_bayes_factor * self.compared
        leaders = family_evidence(without, self.family_of).argmax(axis=0)
        stays = (leaders == self.by_family["log_bayes_factor"].argmax(axis=0)).all(axis=0)
        return stays & (self.compared.sum(axis=0) > 1)

    @property
    def fixed_is_conclusive(self) -> BoolArray:
        """By the article's Bayes factor of 3 where fixed effects were asked for; else stricter."""
        if self.settings.effects == "fixed":
            second, first = np.sort(self.by_family["log_bayes_factor"], axis=0)[-2:]
            leads = first - second >= np.log(BANDS[-1][0])
        else:
            likely = self.by_family["fixed_probability"].max(axis=0) >= CONCLUSIVE
            leads = likely & self.fixed_is_stable
        # Where the null is no candidate, the best of several bad fits is no finding.
        return leads & (self.summed.max(axis=0) >= 0)

    @property
    def random_is_conclusive(self) -> BoolArray:
        return self.by_family["protected_exceedance"].max(axis=0) >= CONCLUSIVE

    @cached_property
    def best_model(self) -> IntArray:
        """(n_points,): the leading family's best member."""
        within = np.array(self.family_of)[:, None] == np.array(self.families)[self.winner]
        return np.where(within, self.summed, -np.inf).argmax(axis=0)

    def family_table(self) -> pd.DataFrame:
        names = [name for name, values in self.by_family.items() if values.ndim == 2]
        measures = {name: self.by_family[name].T for name in names}
        return tidy(self._counted(), {"family": self.families}, **measures)

    def model_table(self) -> pd.DataFrame:
        found = self._random(self.log_bayes_factor)
        return tidy(
            self._counted(),
            {"model": [model.name for model in self.models], "family": self.family_of},
            log_bayes_factor=self.summed.T,
            fixed_probability=normalised(self.summed).T,
            **{name: values.T for name, values in found.items() if values.ndim == 2},
            omnibus_risk=found["omnibus_risk"][:, None],
        )

    def winner_table(self) -> pd.DataFrame:
        family, names = self.by_family, np.array(self.families)
        at = self.winner, np.arange(len(self.points))
        fixed = family["log_bayes_factor"]
        rivals = np.where(np.arange(len(fixed))[:, None] == self.winner, -np.inf, fixed)
        lead = fixed[at] - rivals.max(axis=0)
        words = np.array([in_words(max(value, 0)) for value in lead])
        rows = [row for row, model in enumerate(self.models) if model.family != "null"]
        responses = family_evidence(self.summed[rows], [self.family_of[row] for row in rows])
        return self._counted().assign(
            winner=names[self.winner],
            conclusive=np.where(
                self.uses_fixed, self.fixed_is_conclusive, self.random_is_conclusive
            ),
            effects=np.where(self.uses_fixed, "fixed", "random"),
            best_model=[self.models[index].name for index in self.best_model],
            fixed_winner=names[fixed.argmax(axis=0)],
            random_winner=names[family["expected_frequency"].argmax(axis=0)],
            log_bayes_factor=fixed[at],
            response_log_bayes_factor=responses.max(axis=0),
            fixed_probability=family["fixed_probability"][at],
            runner_up=names[rivals.argmax(axis=0)],
            log_bayes_factor_against_runner_up=lead,
            strength=words,
            stable_without_any_one=self.fixed_is_stable,
            expected_frequency=family["expected_frequency"][at],
            exceedance=family["exceedance"][at],
            protected_exceedance=family["protected_exceedance"][at],
            omnibus_risk=family["omnibus_risk"],
            log_bayes_factor_fixed_against_random=family["fixed_against_random"],
        )

    def time_constants(self) -> Iterator[tuple[str, TimeConstant, FloatArray]]:
        """For each family: the fixed-effects posterior, and each participant's own."""
        shared, own = (
            time_constant_posteriors(evidence, self.models) | over_observers(evidence, self.models)
            for evidence in (self.summed, self.log_bayes_factor)
        )
        return ((family, shared[family], own[family].posterior) for family in shared)

    def time_constant_table(self) -> pd.DataFrame:
        tables = [
            self._counted().assign(
                family=family,
                mean=shared.mean,
                median=shared.median,
                mode=shared.grid[shared.posterior.argmax(axis=0)],
                low=shared.grid[(shared.posterior.cumsum(axis=0) >= 0.025).argmax(axis=0)],
                high=shared.grid[(shared.posterior.cumsum(axis=0) >= 0.975).argmax(axis=0)],
                p_infinite=shared.p_infinite,
                participants_mode=shared.grid[(own * self.compared).sum(axis=1).argmax(axis=0)],
            )
            for family, shared, own in self.time_constants()
        ]
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()

    def _counted(self) -> pd.DataFrame:
        return self.points.assign(n_participants=self.compared.sum(axis=0))

    def _random(self, log_evidence: FloatArray) -> dict[str, FloatArray]:
        """Random effects at every point; points with the same participants are done together."""
        found: dict[str, FloatArray] = {}
        choices, which = np.unique(self.compared, axis=1, return_inverse=True)
        for number, chosen in enumerate(choices.T):
            at = which.ravel() == number
            group = compare_group(log_evidence[:, chosen][..., at], self.settings.prior_count)
            measures = {
                "alpha": group.alpha,
                "expected_frequency": group.expected_frequency,
                "exceedance": group.exceedance,
                "protected_exceedance": group.protected_exceedance,
                "omnibus_risk": group.omnibus_risk,
                "fixed_against_random": group.log_evidence_fixed - group.log_evidence_random,
            }
            for name, values in measures.items():
                whole = found.setdefault(name, np.empty((*values.shape[:-1], len(at))))
                whole[..., at] = values
        return found

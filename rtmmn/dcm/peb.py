"""Parametric empirical Bayes: a linear model of participants' parameters (Friston et al. 2016).

Participant i has θᵢ ~ N(Xᵢ α, Λ⁻¹), where Λ = e⁻⁸ Λ₀ + Σⱼ exp(ζⱼ) Qⱼ, the Qⱼ are blocks of Λ₀,
and Λ₀ is 16 times the participants' prior precision.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.special import logsumexp, softmax

from rtmmn.arrays import BoolArray, FloatArray, IntArray
from rtmmn.dcm.comparison import (
    Comparison,
    family_probability,
    model_average,
    model_log_prior,
)
from rtmmn.dcm.gaussian import Estimate, Gaussian, damped_step, log_det, switched_off, with_prior


@dataclass(frozen=True, kw_only=True)
class GroupModel:
    effects: Estimate  # of α: every random effect for design column 1, then for column 2, ...
    log_scales: Gaussian  # ζ
    between_covariance: FloatArray
    participants: list[Estimate]  # each under its empirical prior
    iterations: int


class _Point(NamedTuple):
    at: FloatArray  # α, then ζ
    free_energy: float
    complexity: float
    gradient: FloatArray
    curvature: FloatArray
    precision: FloatArray  # Λ


class _Objective:
    def __init__(
        self,
        participants: Sequence[Estimate],
        design: FloatArray,
        random: BoolArray,
        components: IntArray,
        scale_variance: float,
        group_prior: Gaussian | None,
    ) -> None:
        self.design, self.marginals = design, []
        for prior, posterior, free_energy in participants:
            prior, (mean, covariance) = prior.marginal(random), posterior.marginal(random)
            # Keeps the posterior more precise than the prior, which rounding can spoil.
            precision = np.linalg.inv(covariance) + np.linalg.inv(prior.covariance) / 16
            self.marginals.append(
                Estimate(prior, Gaussian(mean, np.linalg.inv(precision)), free_energy)
            )
        priors = zip(*(each.prior for each in self.marginals), strict=True)
        typical = Gaussian(*(np.mean(part, axis=0) for part in priors))
        self.expected = 16 * np.linalg.inv(typical.covariance)
        self.parts = np.array(
            [
                self.expected * np.outer(components == j, components == j)
                for j in np.unique(components)
            ]
        )
        mean, covariance = typical if group_prior is None else group_prior.marginal(random)
        self.prior = Gaussian(
            np.kron(np.eye(design.shape[1])[0], mean),
            np.kron(np.diag(1 / np.mean(design**2, axis=0)), covariance),
        )
        self.start = np.r_[self.prior.mean, np.zeros(len(self.parts))]
        self.prior_precision = block_diag(
            np.linalg.inv(self.prior.covariance), np.eye(len(self.parts)) / scale_variance
        )
        self.alpha, self.zeta = slice(len(self.prior.mean)), slice(len(self.prior.mean), None)

    def expected_means(self, at: FloatArray) -> FloatArray:
        return self.design @ at[self.alpha].reshape(self.design.shape[1], -1)

    def __call__(self, at: FloatArray) -> _Point:
        alpha, zeta = self.alpha, self.zeta
        parts = np.exp(at[zeta])[:, None, None] * self.parts
        precision = np.exp(-8) * self.expected + parts.sum(axis=0)
        between = np.linalg.inv(precision)
        offset = at - self.start
        gradient, curvature = -self.prior_precision @ offset, self.prior_precision.copy()
        total = 0.0

        def traces(matrix: FloatArray) -> FloatArray:
            products = matrix @ parts
            return products.reshape(len(parts), -1) @ products.mT.reshape(len(parts), -1).T

        prior_traces = traces(between)
        for row, mean, own in zip(
            self.design, self.expected_means(at), self.marginals, strict=True
        ):
            _, (shrunk, within), free_energy = with_prior(own, Gaussian(mean, between))
            total += free_energy
            error = shrunk - mean
            pulls = parts @ error
            excess = (np.tensordot(parts, between - within) - pulls @ error) / 2
            gradient += np.r_[np.kron(row, precision @ error), excess]
            curvature[alpha, alpha] += np.kron(
                np.outer(row, row), precision - precision @ within @ precision
            )
            curvature[alpha, zeta] -= np.kron(row[:, None], pulls.T - precision @ within @ pulls.T)
            curvature[zeta, zeta] += (
                (prior_traces - traces(within)) / 2 - pulls @ within @ pulls.T - np.diag(excess)
            )
        curvature[zeta, alpha] = curvature[alpha, zeta].T
        complexity = (
            offset @ self.prior_precision @ offset
            + log_det(curvature)
            - log_det(self.prior_precision)
        ) / 2
        return _Point(at, total - complexity, complexity, gradient, curvature, precision)


def _spm_ascent(objective: _Objective) -> tuple[_Point, FloatArray, int]:
    """SPM's schedule. Returns the last point evaluated, the move after it, and the count."""
    alpha, zeta = objective.alpha, objective.zeta
    at, log_rate, gain, best = objective.start, -4.0, 0.0, None
    for iteration in range(1, 65):
        point = objective(at)
        if best is None or point.free_energy >= best.free_energy:
            gain = 0 if best is None else point.free_energy - best.free_energy
            best, log_rate = point, min(log_rate + 1 / 4, 2)
        else:
            log_rate = max(log_rate - 1, -4)
        step = damped_step(point.curvature, point.gradient, log_rate)
        if np.abs(step).sum() >= 8:
            separate = block_diag(best.curvature[alpha, alpha], best.curvature[zeta, zeta])
            step = damped_step(separate, point.gradient, log_rate)
        at = best.at + np.r_[step[alpha], np.tanh(step[zeta])]
        if iteration >= 5 and (log_rate <= -4 or gain < 1e-4):
            break
    return point, at, iteration


def _converged_ascent(objective: _Objective) -> tuple[_Point, FloatArray, int]:
    """Newton steps on the log joint, with no cross terms and a curvature kept positive.

    SPM's schedule stops early where participants differ far more than expected, which leaves the
    group's effects overconfident.
    """
    alpha, zeta = objective.alpha, objective.zeta
    point, floor = objective(objective.start), objective.prior_precision[-1, -1]
    for iteration in range(1, 129):
        part = alpha if iteration % 2 else zeta
        values, vectors = np.linalg.eigh(point.curvature[part, part])
        values = np.maximum(np.abs(values), floor if part is zeta else 0)
        step = vectors @ (vectors.T @ point.gradient[part] / values)
        at = point.at.copy()
        at[part] += np.clip(step, -0.7, 0.7) if part is zeta else step
        point = objective(at)
        if part is zeta and np.abs(step).max() < 1e-3:
            break
    return point, point.at, iteration


def fit_group(
    participants: Sequence[Estimate],
    design: FloatArray,
    random: BoolArray,
    *,
    components: IntArray | None = None,
    scale_variance: float = 1 / 16,
    group_prior: Gaussian | None = None,
    ascent: str = "spm",
) -> GroupModel:
    """Fit the group model to participants' estimates.

    Parameters
    ----------
    design : (participants, columns); the first column is ones.
    random : which parameters are random effects.
    components : for each random effect, which ζ scales its precision. By default they share one.
    scale_variance : the prior variance of each ζ.
    group_prior : the prior of the group mean, if not the participants' own.
    """
    labels = np.zeros(random.sum(), int) if components is None else components
    objective = _Objective(participants, design, random, labels, scale_variance, group_prior)
    point, at, iterations = (_spm_ascent if ascent == "spm" else _converged_ascent)(objective)
    updated = []
    for own, expected in zip(participants, objective.expected_means(point.at), strict=True):
        mean, precision = own.prior.mean.copy(), np.linalg.inv(own.prior.covariance)
        mean[random], precision[np.ix_(random, random)] = expected, point.precision
        new = with_prior(own, Gaussian(mean, np.linalg.inv(precision)))
        updated.append(new._replace(free_energy=new.free_energy - point.complexity / len(design)))
    effects, log_scales = (
        Gaussian(at[part], np.linalg.inv(point.curvature[part, part]))
        for part in (objective.alpha, objective.zeta)
    )
    return GroupModel(
        effects=Estimate(objective.prior, effects, point.free_energy),
        log_scales=log_scales,
        between_covariance=np.linalg.inv(point.precision),
        participants=updated,
        iterations=iterations,
    )


def iterate_group(
    first: Sequence[Estimate],
    refit: Callable[[list[Gaussian]], Sequence[Estimate]],
    design: FloatArray,
    *,
    rounds: int = 4,
    scale_variance: float = 1 / 16,
    ascent: str = "spm",
) -> tuple[list[Estimate], list[GroupModel]]:
    """Refit participants under the group's priors, to pull them out of their own local maxima.

    Returns the participants back under their original prior, and the group model of each round
    that was kept.
    """
    original, everything = first[0].prior, np.ones(len(first[0].prior.mean), bool)
    kept: list[GroupModel] = []
    for _ in range(rounds):
        current = refit([each.prior for each in kept[-1].participants]) if kept else first
        group = fit_group(
            current,
            design,
            everything,
            scale_variance=scale_variance,
            group_prior=original,
            ascent=ascent,
        )
        if kept and _uncertainty(group) > _uncertainty(kept[-1]):
            break
        kept.append(group)
    return [with_prior(each, original) for each in kept[-1].participants], kept


def _uncertainty(group: GroupModel) -> float:
    return log_det(group.effects.posterior.covariance)


def compare_columns(
    effects: Estimate, members: BoolArray, models: BoolArray, sparsity: float = 0
) -> list[Comparison]:
    """One comparison per design column; `members` is (families, random effects).

    Every pair of models is scored, one for the group mean and one for a covariate, with further
    columns left on. A column's result sums over the other's models; the mean is paired with the
    first covariate.
    """
    k = members.shape[1]
    columns, lacking = len(effects.prior.mean) // k, ~models @ members
    log_prior = model_log_prior(members, models, sparsity)
    results = []
    for column in range(columns):
        partner = 0 if column else 1
        others = lacking if columns > 1 else np.zeros((1, k), bool)
        gains, posteriors = np.empty((len(models), len(others))), []
        own = np.arange(columns * k) // k == column
        for i, j in np.ndindex(gains.shape):
            off = np.zeros((columns, k), bool)
            off[partner % columns], off[column] = others[j], lacking[i]
            gains[i, j], posterior = switched_off(effects, off.ravel())
            posteriors.append(posterior.marginal(own))
        partner_prior = log_prior - logsumexp(log_prior) if columns > 1 else np.zeros(1)
        marginal = logsumexp(gains + partner_prior, axis=1)
        joint = gains + partner_prior + log_prior[:, None]
        results.append(
            Comparison(
                log_bayes_factor=marginal - marginal[models.sum(axis=1).argmax()],
                probability=softmax(marginal + log_prior),
                family_probability=family_probability(marginal, models, log_prior),
                average=model_average(posteriors, joint.ravel()),
            )
        )
    return results

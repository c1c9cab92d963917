"""Model comparison over a group (Stephan et al. 2009; Rigoux et al. 2014)."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import digamma, expit, gammainc, gammainccinv, gammaincinv, gammaln

from rtmmn.arrays import BoolArray, FloatArray, IntArray
from rtmmn.errors import InputError
from rtmmn.evidence.families import normalised
from rtmmn.evidence.fit import checked_numbers

# Lists of model indices, with or without names, or else one label for each model.
Families = Sequence[Sequence[int]] | Mapping[Any, Sequence[int]] | Sequence[Hashable]

MOST_UPDATES = 100_000
MOST_TUPLES = 20_000


@dataclass(frozen=True, kw_only=True)
class GroupComparison:
    """The posterior over how often each model occurs in the population.

    Arrays are (n_models, ...) or (n_families, ...), where `...` are the input's further axes.
    With no families given, each model is a family of its own.
    """

    alpha: FloatArray  # Dirichlet counts
    attribution: FloatArray  # (n_models, n_subjects, ...): P(model | this subject)
    log_evidence_random: FloatArray  # subjects differ; the variational bound
    log_evidence_fixed: FloatArray  # one model holds for all subjects
    log_evidence_chance: FloatArray  # all families are equally frequent
    fixed_probability: FloatArray  # P(model | one model holds for all)
    family_names: tuple[Hashable, ...]
    membership: BoolArray  # (n_families, n_models)

    @property
    def expected_frequency(self) -> FloatArray:
        return self.alpha / self.alpha.sum(axis=0)

    @cached_property
    def exceedance(self) -> FloatArray:
        """The probability that each model is the most frequent one."""
        return exceedance(self.alpha)

    @property
    def omnibus_risk(self) -> FloatArray:
        """The probability that the frequencies differ by chance alone."""
        return expit(self.log_evidence_chance - self.log_evidence_random)

    @property
    def protected_exceedance(self) -> FloatArray:
        return self._protected(self.exceedance)

    @property
    def family_alpha(self) -> FloatArray:
        return np.tensordot(self.membership, self.alpha, 1)

    @property
    def family_fixed_probability(self) -> FloatArray:
        return np.tensordot(self.membership, self.fixed_probability, 1)

    @cached_property
    def family_exceedance(self) -> FloatArray:
        return exceedance(self.family_alpha)

    @property
    def family_protected_exceedance(self) -> FloatArray:
        return self._protected(self.family_exceedance)

    def _protected(self, exceeds: FloatArray) -> FloatArray:
        return (1 - self.omnibus_risk) * exceeds + self.omnibus_risk / len(exceeds)


def compare_group(
    log_evidence: ArrayLike,
    prior_counts: ArrayLike | None = None,
    families: Families | None = None,
) -> GroupComparison:
    """Compare models by random effects, and by fixed effects beside them.

    Parameters
    ----------
    log_evidence : (n_models, n_subjects, ...) in nats. Further axes, such as latency, are
        separate comparisons.
    prior_counts : of the Dirichlet prior: a number, or one for each model. The default is one
        count per model, which favours large families; 1 ÷ family size gives each the same mass.
    families : lists of model indices from 0, a mapping of names to such lists, or one label
        for each model. Fixed effects and the omnibus risk give every family the same prior.
    """
    given = _checked(log_evidence)
    n_models, n_subjects, *shape = given.shape
    names, membership = _partition(families, n_models)
    prior = _prior(prior_counts, n_models)
    share = family_shares(membership)

    evidence = np.moveaxis(given.reshape(n_models, n_subjects, -1), 2, 0)
    best = evidence.max(axis=1, keepdims=True)
    evidence, offset = evidence - best, best.sum(axis=(1, 2))
    likelihood = np.exp(evidence, order="C")

    alpha = _converge(likelihood, prior, np.ones(n_models))
    bound, attribution = _bound(evidence, prior, alpha)
    if np.ptp(prior) > 0:
        # Small unequal counts make local optima, and either start can end in the worse one.
        other = _converge(likelihood, prior, prior)
        other_bound, other_attribution = _bound(evidence, prior, other)
        wins = other_bound > bound + 1e-9
        alpha[wins], bound[wins] = other[wins], other_bound[wins]
        attribution[wins] = other_attribution[wins]
    pooled = (evidence.sum(axis=2) + np.log(share)).T

    def shaped(batch_first: FloatArray) -> FloatArray:
        return np.moveaxis(batch_first, 0, -1).reshape((*batch_first.shape[1:], *shape))[()]

    return GroupComparison(
        alpha=shaped(alpha),
        attribution=shaped(attribution),
        log_evidence_random=shaped(bound + offset),
        log_evidence_fixed=shaped(np.logaddexp.reduce(pooled) + offset),
        log_evidence_chance=shaped(np.log(share @ likelihood).sum(axis=1) + offset),
        fixed_probability=shaped(normalised(pooled).T),
        family_names=names,
        membership=membership,
    )


def compare_conditions(log_evidence: ArrayLike) -> GroupComparison:
    """Ask whether each subject uses one model in all conditions.

    `log_evidence` is (n_models, n_subjects, n_conditions, ...). Each way of giving a model to
    every condition counts as a model, and these form the families "same" and "different":
    `family_protected_exceedance[0]` is the protected probability of "same".
    """
    given = _checked(log_evidence)
    if given.ndim < 3 or len(given) < 2 or given.shape[2] < 2:
        raise InputError(
            f"The log evidence has the shape {given.shape}. Give (models, subjects, conditions), "
            "with at least two models and two conditions."
        )
    n_models, _, n_conditions = given.shape[:3]
    if n_models**n_conditions > MOST_TUPLES:
        raise InputError(
            f"{n_models} candidates in {n_conditions} conditions can be combined in more than "
            f"{MOST_TUPLES} ways. Compare fewer of them, or fewer conditions."
        )
    tuples = np.array(list(product(range(n_models), repeat=n_conditions)))
    joint = sum(given[tuples[:, condition], :, condition] for condition in range(n_conditions))
    same = np.ptp(tuples, axis=1) == 0
    counts = family_shares(np.array([same, ~same]))
    return compare_group(joint, counts, np.where(same, "same", "different").tolist())


def most_frequent(log_evidence: FloatArray, prior_count: float = 1) -> IntArray:
    """Only the winner of each comparison (n_comparisons, n_models, n_subjects), for simulations.

    The largest count has the largest exceedance, and the order settles long before the counts.
    """
    likelihood = np.exp(log_evidence - log_evidence.max(axis=1, keepdims=True), order="C")
    prior = np.full(log_evidence.shape[1], float(prior_count))
    return _converge(likelihood, prior, prior, tolerance=1e-3).argmax(axis=1)


def family_shares(membership: BoolArray) -> FloatArray:
    """Each model's prior probability when every family has the same."""
    return (membership / membership.sum(axis=1, keepdims=True)).mean(axis=0)


def family_evidence(log_evidence: FloatArray, family_of: Sequence[str]) -> FloatArray:
    """Log evidence (n_families, ...), averaged over the members; families in order of appearance.

    This leaves each subject free to have a time constant of their own.
    """
    rows = []
    for members in _partition(family_of, len(log_evidence))[1]:
        best = log_evidence[members].max(axis=0)
        rows.append(best + np.log(np.exp(log_evidence[members] - best).mean(axis=0)))
    return np.array(rows)


def exceedance(alpha: FloatArray, n_points: int = 160) -> FloatArray:
    """P(frequency k is the largest) under Dirichlet(alpha), along the first axis.

    ∫ GammaPdf(x; α_k) Π_{j≠k} GammaCdf(x; α_j) dx (Soch and Allefeld 2016). Over ln x the
    integrand is smooth and dies away at both ends, so an even grid converges geometrically.
    """
    tail, largest = 1e-13, alpha.max(axis=0)
    # Two bounds on where the largest of the Gamma variables can lie; the second uses
    # GammaCdf(x; α) ≤ x^α / Γ(α + 1), and is the tighter one for small counts.
    low = np.maximum(
        np.log(np.maximum(gammaincinv(largest, tail), 1e-300)),
        (np.log(tail) + gammaln(alpha + 1).sum(axis=0)) / alpha.sum(axis=0),
    )
    log_x = np.linspace(low, np.log(gammainccinv(largest, tail / len(alpha))), n_points)
    x, counts = np.exp(log_x), alpha[:, None]
    log_cdf = np.log(np.maximum(gammainc(counts, x), 1e-300))
    mass = np.exp(counts * log_x - x - gammaln(counts) + log_cdf.sum(axis=0) - log_cdf).sum(axis=1)
    return mass / mass.sum(axis=0)


def _converge(
    likelihood: FloatArray, prior: FloatArray, start: FloatArray, tolerance: float = 1e-12
) -> FloatArray:
    """Counts (n_comparisons, n_models) from likelihoods (n_comparisons, n_models, n_subjects)."""
    result = np.empty(likelihood.shape[:2])
    alpha, unsettled = np.broadcast_to(start, result.shape), np.arange(len(result))
    for _ in range(MOST_UPDATES // 8):
        for _ in range(8):
            # The floor keeps a subject's only plausible model possible under a tiny count.
            before, weight = alpha, np.exp(np.maximum(digamma(alpha), -600))
            each_subject = 1 / (weight[:, None] @ likelihood)
            alpha = prior + weight * (likelihood @ each_subject.mT)[..., 0]
        result[unsettled] = alpha
        moving = np.abs(alpha - before).max(axis=1) > tolerance * likelihood.shape[2]
        if not moving.any():
            break
        if not moving.all():
            alpha, likelihood, unsettled = alpha[moving], likelihood[moving], unsettled[moving]
    return result


def _bound(
    evidence: FloatArray, prior: FloatArray, alpha: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The free energy at these counts, and the attributions that attain it."""
    log_frequency = digamma(alpha) - digamma(alpha.sum(axis=1, keepdims=True))
    joint = evidence + log_frequency[..., None]
    best = joint.max(axis=1, keepdims=True)
    weights = np.exp(joint - best)
    total = weights.sum(axis=1, keepdims=True)
    divergence = _log_beta(prior) - _log_beta(alpha) + ((alpha - prior) * log_frequency).sum(axis=1)
    return (best + np.log(total)).sum(axis=(1, 2)) - divergence, weights / total


def _log_beta(counts: FloatArray) -> FloatArray:
    return gammaln(counts).sum(axis=-1) - gammaln(counts.sum(axis=-1))


def _checked(log_evidence: ArrayLike) -> FloatArray:
    complaint = "The log evidence must be numbers, as (models, subjects)."
    given = checked_numbers(log_evidence, complaint).astype(float, copy=False)
    if given.ndim < 2 or not given.size:
        raise InputError(f"The log evidence has the shape {given.shape}. Give (models, subjects).")
    if not np.isfinite(given).all():
        model, subject = np.argwhere(~np.isfinite(given))[0, :2]
        raise InputError(
            f"The log evidence at [{model}, {subject}] is not finite. "
            "Leave that model or that subject out."
        )
    return given


def _prior(prior_counts: ArrayLike | None, n_models: int) -> FloatArray:
    complaint = (
        f"`prior_counts` must be one positive number, or one for each of the {n_models} models."
    )
    counts = checked_numbers(1 if prior_counts is None else prior_counts, complaint).astype(float)
    if counts.shape not in [(), (n_models,)] or not ((counts > 0) & (counts < np.inf)).all():
        raise InputError(complaint)
    return np.broadcast_to(counts, n_models)


def _partition(families: Any, n_models: int) -> tuple[tuple[Hashable, ...], BoolArray]:
    if families is None:
        return tuple(range(n_models)), np.eye(n_models, dtype=bool)
    members: dict[Hashable, Any] = {}
    if isinstance(families, Mapping):
        members.update(families)
    elif not np.iterable(families):
        members[0] = families
    elif all(np.isscalar(label) for label in families):
        for model, label in enumerate(families):
            members.setdefault(label, []).append(model)
    else:
        members.update(enumerate(families))
    lists = [np.ravel(list(at) if np.iterable(at) else at).tolist() for at in members.values()]
    listed = [model for at in lists for model in at]
    if not all(lists) or len(listed) != n_models or set(listed) != set(range(n_models)):
        raise InputError(
            f"`families` must put each of the {n_models} models in exactly one family. "
            "Give lists of indices from 0, or one label for each model."
        )
    return tuple(members), np.array([np.isin(np.arange(n_models), at) for at in lists])

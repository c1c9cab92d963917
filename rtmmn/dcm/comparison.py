"""Probabilities of models and families, and the average over models."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from rtmmn.arrays import BoolArray, FloatArray
from rtmmn.dcm.gaussian import Estimate, Gaussian, switched_off

_OCCAM_WINDOW = 8


@dataclass(frozen=True, kw_only=True)
class Comparison:
    log_bayes_factor: FloatArray  # (models,): against the full model
    probability: FloatArray  # (models,)
    family_probability: FloatArray  # (families,): that each is modulated; NaN if no model asks
    average: Gaussian  # of the parameters, over models


def model_log_prior(members: BoolArray, models: BoolArray, sparsity: float) -> FloatArray:
    """Each modulated parameter costs `sparsity` in log probability.

    `members` is (families, parameters) and `models` (models, families).
    """
    return -sparsity * (models @ members.sum(axis=1))


def family_probability(
    log_evidence: FloatArray, models: BoolArray, log_prior: FloatArray
) -> FloatArray:
    """With against without each family. Unless `log_prior` says otherwise, both start level."""
    weights = softmax(log_evidence + log_prior)
    with np.errstate(invalid="ignore"):
        present, absent = (weights @ side / side.sum(axis=0) for side in (models, ~models))
    return present / (present + absent)


def model_average(posteriors: list[Gaussian], log_posterior: FloatArray) -> Gaussian:
    """The mean and covariance of the mixture of those models that are near the best."""
    near = log_posterior >= log_posterior.max() - _OCCAM_WINDOW
    weights = softmax(np.where(near, log_posterior, -np.inf))
    means, covariances = (np.array(part) for part in zip(*posteriors, strict=True))
    offsets = means - weights @ means
    between = offsets.T @ (weights[:, None] * offsets)
    return Gaussian(weights @ means, np.tensordot(weights, covariances, 1) + between)


def compare(
    full: Estimate, members: BoolArray, models: BoolArray, sparsity: float = 0
) -> Comparison:
    """Score every model by switching off, in the full one, the families that it lacks."""
    gains, posteriors = zip(*(switched_off(full, ~on @ members) for on in models), strict=True)
    log_bayes_factor, log_prior = np.array(gains), model_log_prior(members, models, sparsity)
    return Comparison(
        log_bayes_factor=log_bayes_factor,
        probability=softmax(log_bayes_factor + log_prior),
        family_probability=family_probability(log_bayes_factor, models, log_prior),
        average=model_average(list(posteriors), log_bayes_factor + log_prior),
    )


def correlations(density: Gaussian) -> FloatArray:
    return density.covariance / np.outer(density.sd, density.sd)

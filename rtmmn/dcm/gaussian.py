"""Gaussian densities, and Bayesian model reduction between them (Friston et al. 2016)."""

from typing import NamedTuple

import numpy as np

from rtmmn.arrays import BoolArray, FloatArray

_RIDGE = 1e-8  # added to covariances before they are inverted, as in SPM


class Gaussian(NamedTuple):
    mean: FloatArray
    covariance: FloatArray

    @property
    def sd(self) -> FloatArray:
        return np.sqrt(np.maximum(np.diag(self.covariance), 0))

    def marginal(self, keep: BoolArray) -> "Gaussian":
        return Gaussian(self.mean[keep], self.covariance[np.ix_(keep, keep)])


class Estimate(NamedTuple):
    """What a fit leaves behind, which is all that reduction and group models need."""

    prior: Gaussian
    posterior: Gaussian
    free_energy: float


def log_det(matrix: FloatArray) -> float:
    return float(np.linalg.slogdet(matrix)[1])


def with_prior(full: Estimate, prior: Gaussian) -> Estimate:
    """The fit that another prior would have given. Exact for linear models."""
    densities = (full.posterior, prior, full.prior)
    precision, weighted, twice_gain = np.zeros_like(prior.covariance), 0 * prior.mean, 0.0
    for sign, density in zip((1, 1, -1), densities, strict=True):
        own = np.linalg.inv(density.covariance + _RIDGE * np.eye(len(precision)))
        # Measured from the posterior mean, so that large terms need not cancel.
        offset = density.mean - full.posterior.mean
        precision += sign * own
        weighted += sign * own @ offset
        twice_gain += sign * (log_det(own) - float(offset @ own @ offset))
    covariance = np.linalg.inv(precision)
    shift = covariance @ weighted
    twice_gain += float(shift @ weighted) - log_det(precision)
    posterior = Gaussian(full.posterior.mean + shift, covariance)
    return Estimate(prior, posterior, full.free_energy + twice_gain / 2)


def switched_off(full: Estimate, off: BoolArray) -> tuple[float, Gaussian]:
    """Fix some parameters at zero: the change in log evidence, and the new posterior.

    The change is the log ratio of posterior to prior density at zero (Savage and Dickey).
    """

    def log_density_at_zero(density: Gaussian) -> float:
        mean, covariance = density.marginal(off)
        covariance = covariance + 2 * _RIDGE * np.eye(len(mean))  # its own, and the new prior's
        return -(log_det(covariance) + float(mean @ np.linalg.solve(covariance, mean))) / 2

    mean, covariance = full.posterior
    slope = np.linalg.solve(covariance[np.ix_(off, off)], covariance[off]).T
    reduced = Gaussian(
        (mean - slope @ mean[off]) * ~off,
        (covariance - slope @ covariance[off]) * np.outer(~off, ~off),
    )
    return log_density_at_zero(full.posterior) - log_density_at_zero(full.prior), reduced


def damped_step(curvature: FloatArray, gradient: FloatArray, log_rate: float) -> FloatArray:
    """Follow the gradient flow of a quadratic for a while: (I − exp(−tA)) A⁻¹ g.

    A low rate gives a short gradient step and a high one Newton's step.
    """
    values, vectors = np.linalg.eigh(curvature)
    duration = np.exp(log_rate - np.log(np.abs(values)).mean())
    # The curvature of a group model can be indefinite far from its maximum.
    growth = np.expm1(np.minimum(-duration * values, 64))
    return vectors @ (-growth / values * (vectors.T @ gradient))

"""Noise models, each held as the linear map that makes its noise white."""

from dataclasses import dataclass, replace

import numpy as np

from rtmmn.arrays import FloatArray
from rtmmn.dcm.gaussian import log_det
from rtmmn.dcm.observation import Observations, cosines

BAND_HZ = 30  # above it, averages show their low-pass filter more than the brain
MOST_MISFIT = 0.05  # of the data's variance; with more, a poor start would excuse itself


@dataclass(frozen=True, kw_only=True)
class Noise:
    """Whitened data, mix c, are `in_time[c] @ (mixing @ data)[c] @ in_space[c]`.

    Their precision is exp(λ), and λ has a Gaussian prior.
    """

    mixing: FloatArray  # (conditions, conditions)
    in_time: FloatArray  # (conditions, components, times)
    in_space: FloatArray  # (conditions, modes, modes)
    log_precision_mean: float
    log_precision_variance: float

    def over_time(self, signals: FloatArray) -> FloatArray:
        """For signals of shape (..., conditions, times, any)."""
        mixed = self.mixing @ signals.reshape(*signals.shape[:-2], -1)
        return self.in_time @ mixed.reshape(signals.shape)

    def whiten(self, signals: FloatArray) -> FloatArray:
        return self.over_time(signals) @ self.in_space

    def colour(self, white: FloatArray) -> FloatArray:
        """The inverse of `whiten`."""
        mixed = np.linalg.pinv(self.in_time) @ white @ np.linalg.inv(self.in_space)
        flat = mixed.reshape(*mixed.shape[:-2], -1)
        return np.linalg.solve(self.mixing, flat).reshape(mixed.shape)

    def log_jacobian(self) -> float:
        """Half the log determinant of the precision at λ = 0. The mixing has determinant 1."""
        return sum(
            len(in_space) * log_det(in_time @ in_time.T) / 2 + len(in_time) * log_det(in_space)
            for in_time, in_space in zip(self.in_time, self.in_space, strict=True)
        )

    def of_first_mix(self) -> "Noise":
        return replace(self, mixing=np.eye(1), in_time=self.in_time[:1], in_space=self.in_space[:1])


def published_noise(observations: Observations, variance: float = 1 / 128) -> Noise:
    """SPM's model: autoregressive with coefficient ½, equal in every mode, and very small."""
    conditions, times, modes = observations.data.shape
    precision = 1.25 * np.eye(times) - 0.5 * (np.eye(times, k=1) + np.eye(times, k=-1))
    return Noise(
        mixing=np.eye(conditions),
        in_time=np.tile(np.linalg.cholesky(precision).T, (conditions, 1, 1)),
        in_space=np.tile(np.eye(modes), (conditions, 1, 1)),
        log_precision_mean=6,
        log_precision_variance=variance,
    )


def estimated_noise(observations: Observations, shares: FloatArray, errors: FloatArray) -> Noise:
    """Noise for the weighted mean of two conditions and for their difference.

    What the model leaves of the difference shows the noise: its spectrum, and its covariance
    between modes. The mean holds the same noise, less by the conditions' `shares` of the trials,
    and an allowance for misfit that has the published form. `errors` is (any, conditions, times,
    modes), and its summed squares are the expected squared residual.
    """
    times_s, modes = observations.times_s, observations.data.shape[2]
    duration_s = len(times_s) * (times_s[1] - times_s[0])
    # Cosine coefficients of stationary noise are nearly independent.
    orders = np.arange(len(times_s))[observations.drift.shape[1] :]
    orders = orders[orders <= 2 * BAND_HZ * duration_s + 1e-6]
    band = cosines(len(times_s), orders[-1] + 1).T[orders]
    mixing = np.array([shares, [-1, 1]])
    mean, difference = (band @ np.tensordot(mixing, errors, (1, 1))).swapaxes(1, 2)

    # Identical conditions would otherwise have infinite precision.
    scatter = difference.mT @ difference + 1e-6 * np.eye(modes)
    # The spectrum of the published noise at 200 Hz.
    shape = 1 / (1.25 - np.cos(np.pi * orders / (200 * duration_s)))[:, None, None]
    misfit = np.clip(np.sum(mean**2 / shape) / (len(band) * modes), 1e-4, MOST_MISFIT)
    parts = (
        _separable(shares.prod() * scatter + misfit * shape * np.eye(modes)),
        _separable(scatter),
    )
    return Noise(
        mixing=mixing,
        in_time=np.array([band / np.sqrt(spectrum)[:, None] for spectrum, _ in parts]),
        in_space=np.array([np.linalg.cholesky(np.linalg.inv(spatial)) for _, spatial in parts]),
        log_precision_mean=0,
        log_precision_variance=1e-8,  # the levels are set already
    )


def _separable(scatter: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Fit spectrum[k] × spatial to the scatter (components, modes, modes) of each component k.

    There are few values for so many variances, and each one that is too small by chance would
    pass for precise data. So the spectrum is smoothed and has a floor, and the correlations
    between modes are shrunk.
    """
    components, modes, _ = scatter.shape
    near = np.exp(-0.5 * np.subtract.outer(range(components), range(components)) ** 2)
    near /= near.sum(axis=1, keepdims=True)
    shrinkage = np.where(np.eye(modes), 1, components / (components + modes))
    spatial = np.eye(modes)
    for _ in range(8):
        spectrum = near @ np.einsum("kij,ij->k", scatter, np.linalg.inv(spatial))
        spectrum = np.maximum(spectrum / spectrum.max(), 1e-3)
        spatial = shrinkage * np.mean(scatter / spectrum[:, None, None], axis=0)
    return spectrum, spatial

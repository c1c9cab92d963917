"""The generative model of one data set: predictions, their derivatives and the free energy.

The unknowns z are the neural parameters θ, then the observation parameters φ (the weights of two
non-pyramidal populations, and each source's dipole moment), then the drift coefficients β.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from rtmmn.arrays import FloatArray, IntArray
from rtmmn.dcm.gaussian import Gaussian, log_det
from rtmmn.dcm.integrator import STEP
from rtmmn.dcm.masses import NeuralMass
from rtmmn.dcm.noise import Noise
from rtmmn.dcm.observation import Observations

VARIANCE_FLOOR = np.exp(-16)  # added to every posterior variance, as in SPM


class Linearised(NamedTuple):
    """The whitened residual e at z, and the derivatives K of the prediction: (unknowns, data)."""

    z: FloatArray
    residual: FloatArray
    derivatives: FloatArray
    gram: FloatArray  # K Kᵀ


class Solution(NamedTuple):
    z: FloatArray
    covariance: FloatArray
    log_precision: float
    free_energy: float
    iterations: int = 0


class Problem:
    """`design` is (conditions, effects). `prior` covers the mass's free parameters."""

    def __init__(
        self,
        mass: NeuralMass,
        observations: Observations,
        design: FloatArray,
        noise: Noise,
        onset_s: float,
        prior: Gaussian | None = None,
    ) -> None:
        self.mass, self.observations, self.design = mass, observations, design
        self.noise, self.onset_s = noise, onset_s
        self.prior = prior or Gaussian(
            mass.prior_mean[mass.free], np.diag(mass.prior_variance[mass.free])
        )
        times_s = observations.times_s
        self.dt_s = float(times_s[-1] - times_s[0]) / (len(times_s) - 1)
        # As in SPM, the state after step k is compared with sample k: one sample early.
        self._after_onset_s = times_s[0] + self.dt_s * np.arange(1, len(times_s) + 1) - onset_s

        conditions, _, modes = observations.data.shape
        self.data = noise.whiten(observations.data).ravel()
        self._lead_field = observations.lead_field @ noise.in_space[:, None]
        drift = np.einsum("ac,tp,bm->abpctm", np.eye(conditions), observations.drift, np.eye(modes))
        self._drift = noise.whiten(drift).reshape(-1, self.data.size)
        self._log_jacobian = noise.log_jacobian()

        k, n = len(mass.free), mass.n_sources
        self.neural, self.weights = slice(k), slice(k, k + 2)
        self.moments, self.drift = slice(k + 2, k + 2 + 3 * n), slice(k + 2 + 3 * n, None)
        self.spatial = slice(k, self.drift.start)
        self.linear = slice(k + 2, None)  # what the prediction is linear in
        variance = np.repeat([1 / 32, 64, np.exp(16)], [2, 3 * n, len(self._drift)])
        self.prior_mean = np.r_[self.prior.mean, 0 * variance]
        self.prior_precision = block_diag(
            np.linalg.inv(self.prior.covariance), np.diag(1 / variance)
        )
        self._prior_log_det = log_det(self.prior_precision)

    def adopt(self, z: FloatArray) -> FloatArray:
        """The θ and φ of a related problem's solution, as a point of this one."""
        return np.r_[z[: self.drift.start], self.prior_mean[self.drift]]

    def substeps(self, theta: FloatArray) -> IntArray:
        """Per condition. Held across a derivative, which would otherwise see them jump."""
        whole = np.tile(self.mass.complete(theta), (len(self.design), 1))
        circuits = self.mass.circuits(whole, self.design, self._after_onset_s)
        return self.mass.substeps(circuits, self.dt_s)

    def potentials(self, thetas: FloatArray, substeps: IntArray) -> FloatArray:
        """The observed populations for each row: (rows, conditions, times, 3 × sources)."""
        rows, conditions = len(thetas), len(self.design)
        # An effect does not touch a condition whose design value is 0, and without effects the
        # conditions are alike, so many of these trajectories need not be integrated twice.
        effects = self.mass.effects_of(thetas, self.design)
        others = np.repeat(thetas[:, ~self.mass.is_effect], conditions, axis=0)
        seen: dict[bytes, int] = {}
        keys = np.c_[others, effects.reshape(len(others), -1) + 0.0, np.tile(substeps, rows)]
        first = [seen.setdefault(key.tobytes(), i) for i, key in enumerate(keys)]
        needed, copies = np.unique(first, return_inverse=True)
        row, condition = np.divmod(needed, conditions)
        circuits = self.mass.circuits(
            self.mass.complete(thetas[row]), self.design[condition], self._after_onset_s
        )
        states = self.mass.states(circuits, self.dt_s, substeps[condition])
        return states[:, :, self.mass.observed][copies].reshape(
            rows, conditions, states.shape[1], -1
        )

    def responses(self, thetas: FloatArray, substeps: IntArray) -> FloatArray:
        """The potentials, whitened over time."""
        return self.noise.over_time(self.potentials(thetas, substeps))

    def response_and_slopes(
        self, theta: FloatArray, substeps: IntArray
    ) -> tuple[FloatArray, FloatArray]:
        """The response at θ, and its derivative with respect to each entry."""
        responses = self.responses(theta + STEP * np.eye(len(theta) + 1, len(theta), -1), substeps)
        return responses[0], (responses[1:] - responses[0]) / STEP

    def _to_modes(self, z: FloatArray, lead_field: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The populations' weights, and each source's pattern: (..., sources, modes)."""
        patterns = z[self.moments].reshape(-1, 1, 3) @ lead_field
        return np.concatenate(([1.0], z[self.weights])), patterns[..., 0, :]

    def sources_and_prediction(self, z: FloatArray) -> tuple[FloatArray, FloatArray]:
        """(conditions, times, sources) and (conditions, times, modes), neither whitened."""
        theta = z[self.neural]
        potentials = self.potentials(theta[None], self.substeps(theta))[0]
        weights, patterns = self._to_modes(z, self.observations.lead_field)
        sources = weights @ potentials.reshape(*potentials.shape[:2], 3, -1)
        return sources, sources @ patterns

    def residual(self, z: FloatArray, response: FloatArray) -> FloatArray:
        weights, patterns = self._to_modes(z, self._lead_field)
        prediction = response @ np.hstack([weight * patterns for weight in weights])
        return self.data - prediction.ravel() - z[self.drift] @ self._drift

    def linearise(
        self, z: FloatArray, response: FloatArray, slopes: FloatArray | None = None
    ) -> Linearised:
        """Without the slopes, the derivatives cover the linear unknowns only."""
        weights, patterns = self._to_modes(z, self._lead_field)
        populations = response.reshape(*response.shape[:2], 3, -1).transpose(2, 0, 1, 3)
        by_population = populations @ patterns
        sources = (weights @ populations.reshape(3, -1)).reshape(populations.shape[1:])
        lead_field = self._lead_field.transpose(1, 2, 0, 3)[:, :, :, None]
        by_moment = sources.transpose(2, 0, 1)[:, None, :, :, None] * lead_field
        parts = [by_moment, self._drift]
        if slopes is not None:
            by_theta = slopes @ np.hstack([weight * patterns for weight in weights])
            parts = [by_theta, by_population[1:], *parts]
        derivatives = np.concatenate([part.reshape(-1, self.data.size) for part in parts])
        prediction = weights @ by_population.reshape(3, -1) + z[self.drift] @ self._drift
        return Linearised(z, self.data - prediction, derivatives, derivatives @ derivatives.T)

    def curvature(self, at: Linearised, log_precision: float) -> FloatArray:
        k = len(at.gram)
        return np.exp(log_precision) * at.gram + self.prior_precision[-k:, -k:]

    def gradient(self, at: Linearised, log_precision: float) -> FloatArray:
        pull = self.prior_precision @ (at.z - self.prior_mean)
        return np.exp(log_precision) * (at.derivatives @ at.residual) - pull[-len(at.gram) :]

    def log_joint(self, z: FloatArray, residual: FloatArray, log_precision: float) -> float:
        """The terms of the free energy that involve no curvature."""
        offset, noise, n = z - self.prior_mean, self.noise, self.data.size
        return self._log_jacobian - 0.5 * float(
            np.exp(log_precision) * (residual @ residual)
            + offset @ self.prior_precision @ offset
            + (log_precision - noise.log_precision_mean) ** 2 / noise.log_precision_variance
            + n * (np.log(2 * np.pi) - log_precision)
        )

    def laplace(self, at: Linearised, log_precision: float) -> Solution:
        """The Gaussian posterior around a point, and its free energy."""
        covariance = np.linalg.inv(self.curvature(at, log_precision))
        covariance += VARIANCE_FLOOR * np.eye(len(covariance))
        free_energy = self.log_joint(at.z, at.residual, log_precision) + 0.5 * (
            self._prior_log_det
            + log_det(covariance)
            - np.log1p(self.data.size / 2 * self.noise.log_precision_variance)
        )
        return Solution(at.z, covariance, log_precision, float(free_energy))

    def noise_step(self, at: Linearised, around: Solution) -> tuple[float, float]:
        """The gradient of the free energy in λ, and the Fisher-scoring step."""
        noise, n = self.noise, self.data.size
        expected_error = at.residual @ at.residual + np.vdot(around.covariance, at.gram)
        gradient = (n - np.exp(around.log_precision) * expected_error) / 2
        gradient -= (around.log_precision - noise.log_precision_mean) / noise.log_precision_variance
        return gradient, gradient / (n / 2 + 1 / noise.log_precision_variance)

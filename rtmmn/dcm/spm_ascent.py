"""Variational Laplace by SPM's schedule of steps, for reproducing SPM's results."""

import numpy as np

from rtmmn.dcm.gaussian import damped_step
from rtmmn.dcm.problem import Linearised, Problem, Solution

_SMALL_GAIN = np.exp(-2)


def spm_ascent(problem: Problem) -> Solution:
    """Alternate between the observation parameters and one damped step of the neural ones."""
    neural = problem.neural
    z, log_precision = problem.prior_mean.copy(), problem.noise.log_precision_mean
    observations = problem.observations
    z[problem.drift] = (observations.data.mT @ observations.drift).ravel()
    log_rate, small_gains = -4.0, 0
    best: Solution | None = None
    for iteration in range(1, 65):
        response, slopes = problem.response_and_slopes(z[neural], problem.substeps(z[neural]))
        accepted = False
        if np.abs(slopes).max() < 1e12:  # false for NaN, too
            for sweep in range(8):
                at = problem.linearise(z, response, slopes)
                here, log_precision = _update_noise(problem, at, log_precision)
                gradient = problem.gradient(at, here.log_precision)
                curvature = problem.curvature(at, here.log_precision)
                z = z.copy()
                for part, rate in (problem.drift, 4), (problem.spatial, -4 if iteration < 8 else 2):
                    step = damped_step(curvature[part, part], gradient[part], rate)
                    z[part] += step
                if sweep > 0 and gradient[problem.spatial] @ step < _SMALL_GAIN:
                    break
            accepted = best is None or iteration <= 3 or here.free_energy > best.free_energy
        if accepted:
            best = here._replace(z=z)
            kept = curvature[neural, neural], gradient[neural], log_precision
            log_rate = min(log_rate + 0.5, 4)
        else:
            log_rate = min(log_rate - 2, -4)
        assert best is not None, "the network is stable at its prior mean"
        step = damped_step(kept[0], kept[1], log_rate)
        z, log_precision = best.z.copy(), kept[2]
        z[neural] += step
        small_gains = small_gains + 1 if kept[1] @ step < 0.1 else 0
        if small_gains == 4:
            break
    assert best is not None
    return best._replace(iterations=iteration)


def _update_noise(problem: Problem, at: Linearised, log_precision: float) -> tuple[Solution, float]:
    """SPM goes on with the posterior from before the last update, and the λ from after it."""
    for _ in range(4):
        here = problem.laplace(at, log_precision)
        gradient, step = problem.noise_step(at, here)
        log_precision += float(np.clip(step, -2, 2))
        if gradient * step < _SMALL_GAIN:
            break
    return here, log_precision

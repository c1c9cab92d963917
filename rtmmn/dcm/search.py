"""The default search: screen many starting points cheaply, then climb from the best few.

The prediction is linear in the dipole moments, so they are solved again for every
candidate θ. That removes the long curved valleys in which an alternating ascent stalls.
"""

import numpy as np

from rtmmn.arrays import FloatArray, IntArray
from rtmmn.dcm.problem import Linearised, Problem, Solution
from rtmmn.dcm.spm_ascent import spm_ascent
from rtmmn.errors import InputError

_SCREENED = 96
_CONVERGED = 0.05  # a step's gain in log density
_SETTLED = 0.3  # near enough to the summit to rank it
_PROBE = 0.1  # the share of a step at which its bend is measured


class Climb:
    """Levenberg–Marquardt steps on all unknowns at once, which can be paused and resumed.

    A rough climb integrates a stiff neural mass with few substeps: nearly the same trajectory,
    at a third of the cost.
    """

    def __init__(
        self, problem: Problem, z: FloatArray, log_precision: float, *, rough: bool = False
    ) -> None:
        self.problem, self.z, self.log_precision = problem, z, log_precision
        self.height, self.gain, self.iterations = -np.inf, np.inf, 0
        self.visited: list[Solution] = []
        self.at: Linearised | None = None
        self._substeps = _few_substeps(problem) if rough else None
        self._damping = 30.0
        # Nonlinear unknowns are damped by their prior precision.
        self._metric = problem.prior_precision.copy()
        self._metric[problem.linear, problem.linear] = 0

    @property
    def free_energy(self) -> float:
        return max((point.free_energy for point in self.visited), default=-np.inf)

    def advance(self, iterations: int, least_gain: float = _CONVERGED) -> "Climb":
        for _ in range(iterations):
            if self.gain >= least_gain:
                self.gain = self._iterate()
        return self

    def _iterate(self) -> float:
        problem, theta = self.problem, self.z[self.problem.neural]
        substeps = problem.substeps(theta) if self._substeps is None else self._substeps
        response, slopes = problem.response_and_slopes(theta, substeps)
        if not np.abs(slopes).max() < 1e9:  # true for NaN, too
            return 0
        self.iterations += 1
        z, _ = _solve_linear(problem, self.z, response, self.log_precision)
        at = problem.linearise(z, response, slopes)
        try:
            here = _with_best_noise(problem, at, self.log_precision)
            np.linalg.cholesky(here.covariance)
        except np.linalg.LinAlgError:
            return 0  # near chaos the curvature is lost to rounding, and its free energy with it
        self.visited.append(here)
        self.at, self.log_precision = at, here.log_precision
        self.height = problem.log_joint(z, at.residual, self.log_precision)
        for _ in range(3):
            dampings = self._damping * np.array([1 / 6, 2])
            candidates = self._candidates(at, dampings, substeps)
            best = int(np.argmax([height for _, height in candidates]))
            if (gain := candidates[best][1] - self.height) > 0:
                self.z, self.height = candidates[best]
                self._damping = max(dampings[best], 0.1)
                # A short step gains little anywhere, so only a long one can show convergence.
                return gain * max(1, min(dampings[best], 10))
            self._damping *= 100
        return 0

    def _candidates(
        self, at: Linearised, dampings: FloatArray, substeps: IntArray
    ) -> list[tuple[FloatArray, float]]:
        """One step per damping, bent to follow the valley (geodesic acceleration)."""
        problem, precision = self.problem, self.log_precision
        inverses = np.linalg.inv(
            problem.curvature(at, precision) + dampings[:, None, None] * self._metric
        )
        steps = inverses @ problem.gradient(at, precision)
        probes = problem.responses((at.z + _PROBE * steps)[:, problem.neural], substeps)
        for step, probe, inverse in zip(steps, probes, inverses, strict=True):
            if np.abs(probe).max() < 1e9:
                moved = at.residual - problem.residual(at.z + _PROBE * step, probe)
                second_order = (moved / _PROBE - step @ at.derivatives) / _PROBE
                bend = np.exp(precision) * inverse @ (at.derivatives @ second_order)
                if bend @ self._metric @ bend < step @ self._metric @ step:
                    step -= bend
        responses = problem.responses((at.z + steps)[:, problem.neural], substeps)
        return [
            _solve_linear(problem, at.z + step, response, precision)
            for step, response in zip(steps, responses, strict=True)
        ]


def _few_substeps(problem: Problem) -> IntArray:
    return np.full(len(problem.design), -(-problem.substeps(problem.prior.mean).max() // 8))


def _solve_linear(
    problem: Problem, z: FloatArray, response: FloatArray, log_precision: float
) -> tuple[FloatArray, float]:
    """The best moments and drift: the new z, and its log joint density."""
    if not np.abs(response).max() < 1e9:
        return z, -np.inf
    at = problem.linearise(z, response)
    z = z.copy()
    z[problem.linear] += np.linalg.solve(
        problem.curvature(at, log_precision), problem.gradient(at, log_precision)
    )
    residual = problem.residual(z, response)
    return z, problem.log_joint(z, residual, log_precision)


def _with_best_noise(problem: Problem, at: Linearised, log_precision: float) -> Solution:
    for _ in range(32):
        here = problem.laplace(at, log_precision)
        gradient, step = problem.noise_step(at, here)
        if gradient * step < 0.01:
            break
        log_precision += float(np.clip(step, -1, 1))
    return here


def _starts(problem: Problem, count: int) -> list[Climb]:
    """The prior mean, then draws from the prior in the order of how well they fit."""
    mass, prior = problem.mass, problem.prior
    # Effects start at their prior mean, so that swapping the conditions mirrors the search.
    spread = prior.sd * ~mass.is_effect * np.where(mass.in_blocks("stimulus"), 1.5, 1)
    draws = np.random.default_rng(0).standard_normal((count, len(spread)))
    draws[0] = 0
    points = np.tile(problem.prior_mean, (count, 1))
    points[:, problem.neural] += spread * draws
    responses = problem.responses(points[:, problem.neural], _few_substeps(problem))
    # As if nine tenths of the variance will be explained.
    log_precision = float(np.log(10 / np.mean(problem.data**2)))
    solved = [
        _solve_linear(problem, z, response, log_precision)
        for z, response in zip(points, responses, strict=True)
    ]
    order = sorted(range(count), key=lambda i: (i > 0, -solved[i][1]))
    return [Climb(problem, solved[i][0], log_precision, rough=True) for i in order[:8]]


def refine(problem: Problem, z: FloatArray, log_precision: float, iterations: int = 48) -> Climb:
    """Climb to the nearest summit. The last point visited is exact even for a stiff mass."""
    climb = Climb(problem, z, log_precision, rough=True).advance(iterations)
    if climb.visited and _is_stiff(problem):
        climb = Climb(problem, climb.visited[-1].z, climb.log_precision).advance(2)
    if not climb.visited:
        climb = Climb(problem, z, log_precision).advance(iterations)
    return climb


def _is_stiff(problem: Problem) -> bool:
    return bool(problem.substeps(problem.prior.mean).max() > 1)


def _agree(climbs: list[Climb], margin: float) -> bool:
    best, second = sorted(climbs, key=lambda climb: -climb.height)[:2]
    return max(best.gain, second.gain) < _SETTLED and best.height - second.height < margin


def _fits_closely(climbs: list[Climb]) -> bool:
    errors = [np.sum(c.at.residual**2) / np.sum(c.problem.data**2) for c in climbs if c.at]
    return bool(min(errors, default=1) < 0.05)


def _leaders(climbs: list[Climb]) -> list[Climb]:
    return sorted(climbs, key=lambda climb: -climb.free_energy)


def search(problem: Problem, near: FloatArray | None = None, *, check_spm: bool = True) -> Solution:
    """The point of highest free energy found. The search is deterministic.

    It ends early if the first climbs agree. Otherwise the landscape is rugged, and more climbs
    race. With `check_spm`, only a close fit ends it early, and SPM's own ascent joins the race,
    whose result then cannot be below SPM's. Given a point `near` the answer, only it and the
    prior mean are climbed from.
    """
    climbs, found = _starts(problem, _SCREENED if near is None else 1), []
    if near is not None:
        climbs.append(Climb(problem, problem.adopt(near), climbs[0].log_precision, rough=True))
    # The second margin is 3% of the residual variance: neighbouring summits of one range.
    for count, margin in (2, 2.0), (3, max(2, 0.015 * problem.data.size)):
        first = [climb.advance(24 - climb.iterations, _SETTLED) for climb in climbs[:count]]
        if near is not None or (_agree(first, margin) and (_fits_closely(first) or not check_spm)):
            break
    else:
        for climb in climbs[3:]:
            climb.advance(10, _SETTLED)
        if check_spm:
            found.append(spm := spm_ascent(problem))
            climbs.append(Climb(problem, spm.z, spm.log_precision, rough=True).advance(4))
        for keep, iterations in (4, 14), (2, 40):
            for climb in _leaders(climbs)[:keep]:
                climb.advance(iterations, _SETTLED)

    for climb in _leaders(climbs):
        points = climb.advance(4).visited
        if points and _is_stiff(problem):
            rough = max(points, key=lambda point: point.free_energy)
            points = Climb(problem, rough.z, rough.log_precision).advance(2).visited
        found += points
        if points:
            break
    if not found:
        raise InputError("The network is unstable at every starting point. Check its definition.")
    best = max(found, key=lambda point: point.free_energy)
    return best._replace(iterations=sum(climb.iterations for climb in climbs))

"""Fitting one data set with the full model."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from rtmmn.arrays import FloatArray
from rtmmn.dcm.comparison import Comparison, compare
from rtmmn.dcm.gaussian import Estimate, Gaussian
from rtmmn.dcm.masses import NeuralMass, neural_mass_on
from rtmmn.dcm.network import Network, load_network
from rtmmn.dcm.noise import estimated_noise, published_noise
from rtmmn.dcm.observation import Observations, prepare
from rtmmn.dcm.problem import Problem, Solution
from rtmmn.dcm.search import Climb, refine, search
from rtmmn.dcm.spm_ascent import spm_ascent
from rtmmn.errors import InputError
from rtmmn.evidence.fit import checked_numbers

MOST_SAMPLES = 2048
OVERCONFIDENT = (
    "The published noise prior presumes very clean data. On real averages it finds confident "
    "modulations where there are none, so use it to reproduce results, not to test hypotheses."
)


@dataclass(frozen=True, kw_only=True)
class Task:
    """One data set, and how to fit it."""

    mass: NeuralMass
    observations: Observations
    design: FloatArray  # (conditions, effects)
    shares: FloatArray  # each condition's share of the trials
    onset_s: float
    noise: Literal["estimated", "published"]
    ascent: Literal["search", "spm"]
    log_precision_variance: float = 1 / 128  # of the published noise


@dataclass(frozen=True, kw_only=True)
class Posterior:
    """A fitted model. Responses are in the spatial modes, in the unit of the data."""

    task: Task
    problem: Problem
    solution: Solution
    observed: FloatArray  # (conditions, times, modes)
    predicted: FloatArray
    sources: FloatArray  # (conditions, times, sources), in the model's own unit

    @property
    def free_energy(self) -> float:
        """The approximate log evidence; comparable only between fits to the same data."""
        return self.solution.free_energy

    @property
    def explained_variance(self) -> float:
        """From 0 to 1, of the responses in the spatial modes."""
        return _explained(self.observed, self.predicted)

    @property
    def explained_difference(self) -> float:
        """The same, of the differences between conditions."""
        return _explained(np.diff(self.observed, axis=0), np.diff(self.predicted, axis=0))

    @property
    def estimate(self) -> Estimate:
        """Prior and posterior of the free neural parameters, which `labels` names."""
        neural, (z, covariance, *_) = self.problem.neural, self.solution
        posterior = Gaussian(z[neural], covariance[neural, neural])
        return Estimate(self.problem.prior, posterior, self.free_energy)

    @property
    def labels(self) -> list[str]:
        return self.task.mass.labels

    @property
    def moments(self) -> FloatArray:
        """(sources, 3): each dipole's direction and size, along the lead field's axes."""
        return self.solution.z[self.problem.moments].reshape(-1, 3)

    def cautions(self, comparison: Comparison) -> list[str]:
        """What a reader should know before trusting this fit."""
        cautions = [OVERCONFIDENT] if self.task.noise == "published" else []
        if self.explained_variance < 0.5:
            cautions.append(
                f"The model explains only {self.explained_variance:.0%} of the variance: the "
                "averages are noisy, or this network does not describe them."
            )
        return cautions + missed_difference([self], comparison)

    def compare(self, sparsity: float = 0) -> Comparison:
        """Score the network's models by reduction."""
        mass = self.task.mass
        return compare(self.estimate, mass.family_members, mass.network.models, sparsity)


def _explained(observed: FloatArray, predicted: FloatArray) -> float:
    total = np.sum(observed**2)
    return float(max(0, 1 - np.sum((observed - predicted) ** 2) / total)) if total else 1.0


def missed_difference(fits: Sequence[Posterior], comparison: Comparison) -> list[str]:
    """A caution where nothing is found, and the model has not accounted for the difference."""
    share = np.median([fit.explained_difference for fit in fits])
    if share >= 0.25 or (comparison.family_probability > 0.95).any():
        return []
    return [
        f"The model reproduces {share:.0%} of the difference between deviants and standards. The "
        "rest is noise or beyond this network, so low probabilities do not show that nothing is "
        "modulated."
    ]


def fit_arrays(
    data: ArrayLike,
    times: ArrayLike,
    lead_field: ArrayLike,
    network: str | Path | Network = "mmn",
    neural_mass: str = "erp",
    *,
    ascent: Literal["search", "spm"] = "search",
    noise: Literal["estimated", "published"] = "published",
    onset_s: float = 0.06,
    design: ArrayLike | None = None,
    n_trials: ArrayLike | None = None,
    drift_terms: int = 1,
    taper: bool = False,
) -> Posterior:
    """Fit a network's full model to evoked responses, by variational Laplace.

    Parameters
    ----------
    data : (conditions, times, channels), in any unit; the standard first.
    times : in seconds from the stimulus, evenly spaced. The network rests until the first.
    lead_field : (sources, channels, 3), in any unit, with the data's reference.
    network : `mmn`, `face` or a network file.
    neural_mass : `erp` or `cmc`.
    ascent : `spm` takes SPM's steps and gives its numbers; `search` ends higher.
    noise : `published` is SPM's prior. Its probabilities are overconfident on real averages,
        for which the commands use `estimated`.
    onset_s : when the stimulus is expected to reach the cortex.
    design : (conditions, effects). By default each further condition has its own effects.
    n_trials : in each average, which `estimated` noise weights them by.
    drift_terms : how many slow cosines to remove; 1 removes the mean.
    taper : whether to fade both ends of the data.
    """
    complaint = "The data, times and lead field must be arrays of numbers."
    return invert(
        define_task(
            *(checked_numbers(each, complaint).astype(float) for each in (data, times, lead_field)),
            network=load_network(network),
            neural_mass=neural_mass,
            ascent=ascent,
            noise=noise,
            onset_s=onset_s,
            design=design,
            n_trials=n_trials,
            drift_terms=drift_terms,
            taper=taper,
        )
    )


def define_task(
    data: FloatArray,
    times: FloatArray,
    lead_field: FloatArray,
    *,
    network: Network,
    neural_mass: str,
    ascent: Literal["search", "spm"],
    noise: Literal["estimated", "published"],
    onset_s: float,
    design: ArrayLike | None = None,
    n_trials: ArrayLike | None = None,
    drift_terms: int = 1,
    taper: bool = False,
) -> Task:
    """Check and prepare the arguments of `fit_arrays`."""
    _check_arrays(data, times, lead_field, network, onset_s)
    if ascent not in ("search", "spm"):
        raise InputError(f"ascent is {ascent!r}. Use 'search' or 'spm'.")
    if noise not in ("estimated", "published"):
        raise InputError(f"noise is {noise!r}. Use 'estimated' or 'published'.")
    if not 1 <= drift_terms <= 20 * (times[-1] - times[0]):
        raise InputError(f"drift_terms is {drift_terms}. Use 1, or at most one per 50 ms of data.")
    counts = np.ones(len(data)) if n_trials is None else np.asarray(n_trials, float)
    columns = np.eye(len(data))[:, 1:] if design is None else np.asarray(design, float)
    columns = columns[:, None] if columns.ndim == 1 else columns
    if counts.shape != (len(data),) or len(columns) != len(data) or not (counts > 0).all():
        raise InputError("design and n_trials need one row per condition, and counts above 0.")
    shares = counts / counts.sum()
    if noise == "estimated":
        if len(data) != 2 or ascent == "spm":
            raise InputError(
                "Estimated noise needs two conditions and the default search. "
                "For SPM's ascent or other designs, set noise to 'published'."
            )
        # The other parameters then describe the mean response, and effects the difference.
        columns = columns - shares @ columns
    return Task(
        mass=neural_mass_on(network, neural_mass, columns.shape[1]),
        observations=prepare(data, times, lead_field, drift_terms=drift_terms, taper=taper),
        design=columns,
        shares=shares,
        onset_s=onset_s,
        noise=noise,
        ascent=ascent,
    )


def _check_arrays(
    data: FloatArray, times: FloatArray, lead_field: FloatArray, network: Network, onset_s: float
) -> None:
    if data.ndim != 3 or times.shape != data.shape[1:2] or not data.size:
        raise InputError(
            f"The data have shape {data.shape} and the times {times.shape}. "
            "Give the data as (conditions, times, channels)."
        )
    expected = (len(network.sources), data.shape[2], 3)
    if lead_field.shape != expected:
        raise InputError(
            f"The lead field has shape {lead_field.shape}; network {network.name!r} and these "
            f"data need (sources, channels, 3) = {expected}."
        )
    if not all(np.isfinite(array).all() for array in (data, times, lead_field)):
        raise InputError("The data, times or lead field hold NaN or inf. Drop those channels.")
    if not lead_field.any():
        raise InputError("The lead field is all zeros. Check the forward model.")
    check_channel_count(data.shape[2], network)
    if not 16 <= len(times) <= MOST_SAMPLES:
        raise InputError(
            f"There are {len(times)} samples; DCM takes 16 to {MOST_SAMPLES}. "
            "About 400 ms at 200 Hz is usual."
        )
    steps_s = np.diff(times)
    if not (0 < steps_s.mean() <= 0.0201 and np.ptp(steps_s) < 0.05 * steps_s.mean()):
        raise InputError(
            f"The times advance by {steps_s.min():g} to {steps_s.max():g}. "
            "Give evenly spaced times in seconds, at most 0.02 apart."
        )
    if not times[0] < onset_s < times[-1]:
        raise InputError(
            f"The data span {times[0]:g} to {times[-1]:g} s, which misses the input's onset at "
            f"{onset_s:g} s. Start the data at the stimulus, or change onset_s."
        )


def check_channel_count(count: int, network: Network) -> None:
    if count < (needed := max(8, len(network.sources) + 1)):
        raise InputError(
            f"DCM needs at least {needed} good EEG channels to tell {len(network.sources)} "
            f"sources apart, and there are {count}. Use a recording with a fuller cap."
        )


def invert(task: Task, prior: Gaussian | None = None, near: Posterior | None = None) -> Posterior:
    """Fit a task. Given `near`, an earlier fit, the search climbs from there and the prior mean."""
    with fitting():
        if task.noise == "estimated":
            return _invert_with_estimated_noise(task, prior, near)
        noise = published_noise(task.observations, task.log_precision_variance)
        problem = Problem(task.mass, task.observations, task.design, noise, task.onset_s, prior)
        if task.ascent == "spm":
            return posterior_at(task, problem, spm_ascent(problem))
        return posterior_at(task, problem, search(problem, near.solution.z if near else None))


@contextmanager
def fitting() -> Iterator[None]:
    """Threads only slow matrices this small, and trial points are allowed to overflow."""
    with threadpool_limits(1, "blas"), np.errstate(all="ignore"):
        yield


def _invert_with_estimated_noise(
    task: Task, prior: Gaussian | None, near: Posterior | None
) -> Posterior:
    """Search with the mean response alone, then fit both conditions in turns with their noise."""
    mass, observations, onset_s = task.mass, task.observations, task.onset_s
    # At first the whole difference counts as noise.
    noise = estimated_noise(observations, task.shares, observations.data[None])
    noise = near.problem.noise if near else noise
    mean = replace(observations, data=np.tensordot(task.shares, observations.data, 1)[None])
    alone = Problem(mass, mean, 0 * task.design[:1], noise.of_first_mix(), onset_s, prior)
    z = search(alone, near.solution.z if near else None, check_spm=False).z
    for iterations in 4, 4, 16:
        problem = Problem(mass, observations, task.design, noise, onset_s, prior)
        climb = refine(problem, problem.adopt(z), 0, iterations)
        if not climb.visited:
            climb = refine(problem, problem.prior_mean, 0)
        z = climb.visited[-1].z
        noise = estimated_noise(observations, task.shares, _expected_errors(climb))
    return posterior_at(task, problem, climb.visited[-1])


def _expected_errors(climb: Climb) -> FloatArray:
    """The residual, and the prediction's uncertainty: fitted noise must still count as noise."""
    assert climb.at is not None
    variances, axes = np.linalg.eigh(climb.visited[-1].covariance)
    spread = (axes * np.sqrt(np.abs(variances))).T @ climb.at.derivatives
    white = np.vstack([climb.at.residual, spread])
    noise = climb.problem.noise
    return noise.colour(white.reshape(len(white), *noise.in_time.shape[:2], -1))


def posterior_at(task: Task, problem: Problem, solution: Solution) -> Posterior:
    observations = task.observations
    sources, prediction = problem.sources_and_prediction(solution.z)
    return Posterior(
        task=task,
        problem=problem,
        solution=solution,
        observed=observations.data * observations.unit,
        predicted=observations.without_drift(prediction) * observations.unit,
        sources=sources,
    )

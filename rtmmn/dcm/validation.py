"""`dcm validate`: can this network's models be told apart in data like these?

Each model is fitted to the data, simulated with the fitted noise, and then competes with the
others on its own simulation.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from rtmmn.arrays import FloatArray
from rtmmn.config.load import Config, load_settings
from rtmmn.config.settings import Settings
from rtmmn.dcm import figures
from rtmmn.dcm.comparison import model_log_prior
from rtmmn.dcm.gaussian import Estimate, Gaussian, switched_off
from rtmmn.dcm.inputs import as_sources, read_averages, settings_for
from rtmmn.dcm.inversion import Posterior, fitting, invert, posterior_at
from rtmmn.dcm.masses import neural_mass_on
from rtmmn.dcm.network import load_network
from rtmmn.dcm.participant import folder_maker, task_for
from rtmmn.dcm.problem import Problem
from rtmmn.dcm.results import Table, finish, headed, stacked, subtitle
from rtmmn.dcm.search import refine
from rtmmn.dcm.simulate import grand_average
from rtmmn.dcm.spm_ascent import spm_ascent
from rtmmn.errors import InputError
from rtmmn.offline.parallel import Progress, Workers
from rtmmn.output.report import Report

METHODS = ("full fits", "reduction")
MOST_MODELS = 64  # the number of fits grows with its square


@dataclass(frozen=True, kw_only=True)
class Validation:
    generating: list[int]  # models, from 0
    log_evidence: FloatArray  # (generating, repeats, methods, models), against the best
    probability: dict[
        tuple[str, str], FloatArray
    ]  # by method and prior: (generating, repeats, models)
    outcomes: Table
    folder: Path | None


def fit_model(full: Posterior, model: int) -> Posterior:
    """Fit a model by itself, with the full model's data and noise.

    The climb starts where reduction expects the summit, so that models are not ranked by their
    luck with local maxima. SPM's ascent starts from the prior mean, as it does in SPM.
    """
    task, mass, problem = full.task, full.task.mass, full.problem
    on = mass.network.models[model]
    families = tuple(np.array(mass.network.families)[on].tolist())
    network = replace(mass.network, families=families, effects=mass.network.effects[on])
    smaller = neural_mass_on(network, mass.name)
    own = Problem(smaller, task.observations, task.design, problem.noise, task.onset_s)
    with fitting():
        if task.ascent == "spm":
            return posterior_at(replace(task, mass=smaller), own, spm_ascent(own))
        z, covariance, log_precision, *_ = full.solution
        off = np.zeros(len(z), bool)
        off[problem.neural] = ~on @ mass.family_members
        whole = Gaussian(z, covariance)
        starts = switched_off(Estimate(whole, whole, 0), off)[1].mean, z
        # Far from the full model's summit, the linear guess may be the worse start.
        climbs = [refine(own, start[~off], log_precision, 3) for start in starts]
        best = max(climbs, key=lambda climb: climb.height)
        summit = refine(own, best.z, best.log_precision, 24).visited[-1]
    return posterior_at(replace(task, mass=smaller), own, summit)


def _simulate_and_score(real: Posterior, truth: Posterior, seed: Sequence[int]) -> FloatArray:
    """Log evidence (methods, models) on one simulation of `truth`."""
    observations, noise = real.task.observations, truth.problem.noise
    white = np.random.default_rng(seed).standard_normal(noise.whiten(observations.data).shape)
    errors = noise.colour(white) * np.exp(-truth.solution.log_precision / 2)
    data = observations.without_drift(truth.predicted / observations.unit + errors)
    full = invert(replace(real.task, observations=replace(observations, data=data)))
    fitted = [fit_model(full, m).free_energy for m in range(len(real.task.mass.network.models))]
    scores = np.array([fitted, full.compare().log_bayes_factor])
    return scores - scores.max(axis=1, keepdims=True)


def validate(
    inputs: Any = None,
    config: Config = None,
    overrides: Mapping[str, Any] | Iterable[str] = (),
    *,
    models: Sequence[int] = (),
    repeats: int = 2,
    seed: int = 0,
    out: Path | str | Callable[[], Path] | None = None,
    n_jobs: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
    **shortcuts: Any,
) -> Validation:
    """Simulate the `models` (numbered from 1; by default all) and see which model wins.

    `inputs` are as for `fit`. Without them, a simulated grand average stands in.
    """
    sources, make_folder = as_sources(inputs) if inputs is not None else [], folder_maker(out)
    settings = settings_for(sources, load_settings(config, overrides, **shortcuts))
    network, workers = load_network(settings.dcm.network), Workers(n_jobs, cluster, progress)
    count, mass = len(network.models), neural_mass_on(network, settings.dcm.neural_mass)
    if count > MOST_MODELS:
        raise InputError(f"Validation takes up to {MOST_MODELS} models, not {count}. List fewer.")
    if repeats < 1 or not all(1 <= model <= count for model in models):
        raise InputError(f"Choose models from 1 to {count}, and at least one repeat.")
    generating = sorted({model - 1 for model in models} or range(count))
    (averages,) = read_averages(sources or grand_average(mass, seed), settings)
    real = invert(task_for(averages, network, settings.dcm))
    truths = workers.map(fit_model, [(real, model) for model in generating])
    jobs = [
        (real, truth, (seed, model, repeat))
        for model, truth in zip(generating, truths, strict=True)
        for repeat in range(repeats)
    ]
    scores = np.reshape(workers.map(_simulate_and_score, jobs), (len(truths), repeats, 2, count))

    priors = {"equal": 0, "sparse": settings.dcm.sparsity}
    probability = {
        (method, prior): softmax(
            scores[:, :, index]
            + model_log_prior(mass.family_members, network.models, priors[prior]),
            2,
        )
        for (index, method), prior in product(enumerate(METHODS), priors)
    }
    sizes, rows = network.models @ mass.family_members.sum(axis=1), []
    true = np.array(generating)[:, None]
    for (method, prior), values in probability.items():
        winner = values.argmax(axis=2)
        shares = {
            "recovered": winner == true,
            "larger_model_won": sizes[winner] > sizes[true],
            "smaller_model_won": sizes[winner] < sizes[true],
            "extra_modulations": values @ sizes - sizes[true],
        }
        rows.append(
            ({"method": method, "prior": prior}, {k: [v.mean()] for k, v in shares.items()})
        )
    result = Validation(
        generating=generating,
        log_evidence=scores,
        probability=probability,
        outcomes=stacked(rows),
        folder=make_folder(),
    )
    if result.folder:
        _write(result.folder, result, real, settings, sources)
    return result


def _write(
    folder: Path, result: Validation, real: Posterior, settings: Settings, sources: Sequence[Any]
) -> None:
    network, repeats = real.task.mass.network, result.log_evidence.shape[1]
    names = network.model_names
    rows = [
        (
            {"generating": names[model], "repeat": repeat + 1, "method": method},
            {
                "model": names,
                "log_bayes_factor": result.log_evidence[g, repeat, index],
                "probability_equal_prior": result.probability[method, "equal"][g, repeat],
                "probability_sparse_prior": result.probability[method, "sparse"][g, repeat],
            },
        )
        for (g, model), repeat, (index, method) in product(
            enumerate(result.generating), range(repeats), enumerate(METHODS)
        )
    ]
    report = Report("DCM face validation", subtitle(network, settings))
    report.facts(
        {
            "Data": "as given" if sources else "a simulated grand average",
            "Explained variance": f"{real.explained_variance:.1%}",
            "Simulations": len(result.generating) * repeats,
            "Sparse prior, per parameter": settings.dcm.sparsity,
        }
    )
    report.section("Recovery")
    report.text(
        "A Gaussian prior charges less for many small modulations than for one large one, so a "
        "larger model can beat the one that made the data. The sparse prior charges each "
        "modulated parameter as well."
    )
    report.table(
        headed(result.outcomes),
        "Shares of the simulations. Extra modulations: the posterior's expected number of "
        "modulated parameters, less the true number.",
    )
    panels = {
        f"{method.capitalize()}, {prior} prior": values.mean(axis=1)
        for (method, prior), values in result.probability.items()
    }
    report.figure(
        figures.matrices(
            panels,
            [f"{model + 1}. {names[model]}" for model in result.generating],
            [str(number + 1) for number in range(len(names))],
        ),
        "The mean probability of each model (columns), by the model that made the data (rows).",
    )
    report.table({"Model": range(1, len(names) + 1), "Modulated": names}, "Models", folded=True)
    summary = {
        "command": "dcm validate",
        "simulated_input": not sources,
        "repeats": repeats,
        "explained_variance": real.explained_variance,
        "outcomes": result.outcomes,
    }
    tables = {"validation": stacked(rows), "outcomes": result.outcomes}
    finish(folder, report, tables, summary, network=network, settings=settings, sources=sources)

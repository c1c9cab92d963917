"""`dcm group`: fit every participant, then a group model of their connections and effects."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rtmmn.arrays import BoolArray, FloatArray
from rtmmn.config.dcm import DcmSettings
from rtmmn.config.load import Config, load_settings
from rtmmn.config.settings import Settings
from rtmmn.dcm.averages import Averages
from rtmmn.dcm.comparison import Comparison
from rtmmn.dcm.gaussian import Estimate, Gaussian, with_prior
from rtmmn.dcm.group_results import write_group
from rtmmn.dcm.inputs import read_averages, with_stored_dcm
from rtmmn.dcm.inversion import OVERCONFIDENT, Posterior, Task, fitting, invert, missed_difference
from rtmmn.dcm.masses import NeuralMass
from rtmmn.dcm.network import Network, load_network
from rtmmn.dcm.participant import folder_maker, task_for, with_lead_field
from rtmmn.dcm.peb import GroupModel, compare_columns, fit_group, iterate_group
from rtmmn.dcm.problem import VARIANCE_FLOOR
from rtmmn.dcm.roster import Roster, design_matrix, find_participants
from rtmmn.errors import InputError
from rtmmn.offline.parallel import Progress, Workers

FEWEST_PARTICIPANTS = 3
_SCALE_VARIANCE = 4  # of ζ: the spread may be several times smaller or larger than expected


@dataclass(frozen=True, kw_only=True)
class GroupResult:
    participants: list[str]
    posteriors: list[Posterior]  # each participant's last fit
    estimates: list[Estimate]  # the same, under the original prior
    columns: list[str]  # "mean", then the covariates
    design: FloatArray
    random: BoolArray  # which free parameters the group model covers
    model: GroupModel
    comparisons: list[Comparison]  # one per column
    rounds: int
    failed: dict[str, str]
    notes: list[str]
    cautions: list[str]  # what a reader should know before trusting the results
    folder: Path | None = None

    @property
    def family_probability(self) -> dict[str, float]:
        """That each family is modulated in the group's mean."""
        families = self.posteriors[0].task.mass.network.families
        return dict(zip(families, self.comparisons[0].family_probability.tolist(), strict=True))


def fit_participants(
    tasks: Sequence[Task], design: FloatArray, settings: DcmSettings, workers: Workers
) -> tuple[list[Posterior], list[Estimate], int]:
    """Each participant's fit, its estimate under the original prior, and the rounds used."""
    if settings.iterate:
        tasks = [replace(task, log_precision_variance=1 / 32) for task in tasks]
    rounds = [workers.map(invert, [(task,) for task in tasks])]
    estimates = [posterior.estimate for posterior in rounds[0]]
    if not settings.iterate:
        return rounds[0], estimates, 1

    def refit(priors: Sequence[Gaussian]) -> list[Estimate]:
        rounds.append(workers.map(invert, list(zip(tasks, priors, rounds[-1], strict=True))))
        return [_without_floor(posterior.estimate) for posterior in rounds[-1]]

    if settings.noise == "published":
        estimates, kept = iterate_group(estimates, refit, design)
        return rounds[len(kept) - 1], estimates, len(kept)

    # The published scheme expects a 16 times smaller spread in each round, and feeds the group's
    # effects back as priors. Here the spread is learned, and only the other parameters are pooled.
    original, effect = estimates[0].prior, tasks[0].mass.is_effect
    for _ in range(2):
        with fitting():
            group = fit_group(
                estimates,
                design,
                np.ones_like(effect),
                components=effect.astype(int),
                scale_variance=1,
                ascent="search",
            )
        priors = [
            Gaussian(
                np.where(effect, original.mean, each.prior.mean),
                np.diag(np.where(effect, original.sd, each.prior.sd) ** 2),
            )
            for each in group.participants
        ]
        estimates = [with_prior(estimate, original) for estimate in refit(priors)]
    return rounds[-1], estimates, len(rounds)


def _without_floor(estimate: Estimate) -> Estimate:
    """Under a tight prior, the floor could make a posterior wider than that prior."""
    mean, covariance = estimate.posterior
    return estimate._replace(
        posterior=Gaussian(mean, covariance - VARIANCE_FLOOR * np.eye(len(mean)))
    )


def group_effects(
    estimates: Sequence[Estimate], design: FloatArray, mass: NeuralMass, settings: DcmSettings
) -> tuple[BoolArray, GroupModel, list[Comparison]]:
    """PEB on the connections and their effects, and the comparison of models at group level."""
    published = settings.noise == "published"
    random = mass.in_blocks("effect", *mass.connections)
    family = mass.family_number[random]
    components = {
        "single": 0 * family,
        "block": np.minimum(family, 1),
        "family": family,
        "parameter": np.arange(len(family)),
        "auto": 0 * family if published else family,
    }[settings.components]
    with fitting():
        model = fit_group(
            estimates,
            design,
            random,
            components=components,
            scale_variance=1 / 16 if published else _SCALE_VARIANCE,
            ascent="spm" if published else "search",
        )
        members, models = mass.family_members[:, random], mass.network.models
        return random, model, compare_columns(model.effects, members, models, settings.model_cost)


def _read(
    sources: list[Any], settings: Settings, network: Network, partitions: Sequence[str]
) -> list[Averages]:
    read = read_averages(sources, settings, partitions)
    placed = [with_lead_field(averages, network, settings.dcm) for averages in read]
    for averages in placed:
        task_for(averages, network, settings.dcm)  # so that unfit data cost one participant only
    return placed


def read_cohort(
    roster: Roster, settings: Settings, workers: Workers, partitions: Sequence[str] = ()
) -> tuple[dict[str, list[Averages]], dict[str, str]]:
    """Each participant's averages by partition, and why any others could not be read."""
    network = load_network(settings.dcm.network)
    jobs = [(sources, settings, network, partitions) for sources in roster.sources.values()]
    outcomes = dict(zip(roster.sources, workers.attempt(_read, jobs), strict=True))
    read = {name: outcome.value for name, outcome in outcomes.items() if not outcome.error}
    failed = {name: outcome.error for name, outcome in outcomes.items() if outcome.error}
    if len(read) < FEWEST_PARTICIPANTS:
        reason = "".join(f" {name}: {error}" for name, error in list(failed.items())[:1])
        raise InputError(
            f"A group needs at least {FEWEST_PARTICIPANTS} participants, and {len(read)} of "
            f"{len(outcomes)} can be used.{reason or ' For one, use `rtmmn dcm fit`.'}"
        )
    seen: dict[bytes, str] = {}
    for name, (averages, *_) in read.items():
        if (twin := seen.setdefault(averages.data_uv.tobytes(), name)) != name:
            raise InputError(f"{twin} and {name} hold the same data. Give each participant once.")
    return read, failed


def group_cautions(failed: Mapping[str, str], settings: DcmSettings) -> list[str]:
    cautions = [f"{name} is left out. {reason}" for name, reason in failed.items()]
    return cautions + [OVERCONFIDENT] * (settings.noise == "published")


def group(
    inputs: Any,
    config: Config = None,
    overrides: Mapping[str, Any] | Iterable[str] = (),
    *,
    covariates: Path | str | None = None,
    columns: Sequence[str] = (),
    out: Path | str | Callable[[], Path] | None = None,
    n_jobs: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
    **shortcuts: Any,
) -> GroupResult:
    """Find which families of connections a deviant changes in a group.

    Parameters
    ----------
    inputs : one per participant, each as `fit` takes it; or a folder of them; or a mapping from
        participants' labels to inputs.
    covariates : a table with a `participant_id` column; `columns` chooses among the others.
    n_jobs, cluster : local processes, or the address of a dask scheduler.
    """
    roster, make_folder = find_participants(inputs), folder_maker(out)
    settings = with_stored_dcm(roster.all_sources, load_settings(config, overrides, **shortcuts))
    network, workers = load_network(settings.dcm.network), Workers(n_jobs, cluster, progress)
    read, failed = read_cohort(roster, settings, workers)
    names, design = design_matrix(list(read), Path(covariates) if covariates else None, columns)
    tasks = [task_for(averages, network, settings.dcm) for (averages,) in read.values()]
    posteriors, estimates, rounds = fit_participants(tasks, design, settings.dcm, workers)
    random, model, comparisons = group_effects(estimates, design, tasks[0].mass, settings.dcm)
    result = GroupResult(
        participants=list(read),
        posteriors=posteriors,
        estimates=estimates,
        columns=names,
        design=design,
        random=random,
        model=model,
        comparisons=comparisons,
        rounds=rounds,
        failed=failed,
        cautions=group_cautions(failed, settings.dcm)
        + missed_difference(posteriors, comparisons[0]),
        notes=roster.notes
        + [f"{name}: {note}" for name, (own,) in read.items() for note in own.notes],
        folder=make_folder(),
    )
    if result.folder:
        write_group(result.folder, result, settings, roster.all_sources)
    return result

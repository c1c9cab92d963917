"""`dcm reproduce`: do independent halves of the trials lead to the same conclusions?

The design is that of Litvak et al. (2015): odd, even and null partitions, both neural masses, and
a fit to the grand mean beside an empirical Bayesian fit to the group.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rtmmn.arrays import BoolArray
from rtmmn.config.load import Config, load_settings
from rtmmn.config.settings import Settings
from rtmmn.dcm import figures
from rtmmn.dcm.averages import pooled
from rtmmn.dcm.cohort import fit_participants, group_cautions, group_effects, read_cohort
from rtmmn.dcm.comparison import Comparison
from rtmmn.dcm.gaussian import Gaussian
from rtmmn.dcm.inversion import invert
from rtmmn.dcm.masses import NeuralMass, neural_mass_on
from rtmmn.dcm.network import load_network
from rtmmn.dcm.participant import folder_maker, task_for
from rtmmn.dcm.results import (
    Table,
    family_table,
    finish,
    headed,
    model_table,
    parameter_table,
    stacked,
)
from rtmmn.dcm.roster import Roster, find_participants
from rtmmn.offline.parallel import Progress, Workers
from rtmmn.output.report import Report

PARTITIONS = ("odd", "even", "null")
METHODS = ("grand mean", "PEB")


class Analysis(NamedTuple):
    mass: NeuralMass
    covered: BoolArray  # which free parameters the next two describe
    posterior: Gaussian
    comparison: Comparison
    explained_variance: float  # the participants' median, for PEB


@dataclass(frozen=True)
class Reproduction:
    analyses: dict[tuple[str, str, str], Analysis]  # by neural mass, method and partition
    correlations: Table
    failed: dict[str, str]
    notes: list[str]
    folder: Path | None


def reproduce(
    inputs: Any,
    config: Config = None,
    overrides: Mapping[str, Any] | Iterable[str] = (),
    *,
    neural_masses: Sequence[str] = ("erp", "cmc"),
    out: Path | str | Callable[[], Path] | None = None,
    n_jobs: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
    **shortcuts: Any,
) -> Reproduction:
    """Run every analysis on every partition. `inputs` are as for `group`, with single trials."""
    roster, make_folder = find_participants(inputs), folder_maker(out)
    settings, workers = (
        load_settings(config, overrides, **shortcuts),
        Workers(n_jobs, cluster, progress),
    )
    network = load_network(settings.dcm.network)
    masses = [neural_mass_on(network, name) for name in dict.fromkeys(neural_masses)]
    read, failed = read_cohort(roster, settings, workers, PARTITIONS)
    design, analyses = np.ones((len(read), 1)), {}
    for mass, (index, partition) in product(masses, enumerate(PARTITIONS)):
        own = settings.dcm.model_copy(update={"neural_mass": mass.name})
        averages = [by_partition[index] for by_partition in read.values()]
        grand = invert(task_for(pooled(averages, by_trials=False), network, own))
        analyses[mass.name, "grand mean", partition] = Analysis(
            mass,
            np.ones(len(mass.free), bool),
            grand.estimate.posterior,
            grand.compare(own.model_cost),
            grand.explained_variance,
        )
        tasks = [task_for(each, network, own) for each in averages]
        posteriors, estimates, _ = fit_participants(tasks, design, own, workers)
        random, model, (comparison,) = group_effects(estimates, design, mass, own)
        explained = float(np.median([posterior.explained_variance for posterior in posteriors]))
        analyses[mass.name, "PEB", partition] = Analysis(
            mass, random, model.effects.posterior, comparison, explained
        )
    order = product([mass.name for mass in masses], METHODS, PARTITIONS)
    analyses = {key: analyses[key] for key in order}
    notes = roster.notes + group_cautions(failed, settings.dcm)
    result = Reproduction(analyses, _correlations(analyses), failed, notes, make_folder())
    if result.folder:
        _write(result.folder, result, settings, roster)
    return result


def _correlations(analyses: Mapping[tuple[str, str, str], Analysis]) -> Table:
    def values(analysis: Analysis) -> dict[str, Any]:
        mass, covered, posterior, comparison, _ = analysis
        return {
            "r_effects": posterior.mean[mass.is_effect[covered]],
            "r_averaged_effects": comparison.average.mean[mass.is_effect[covered]],
            "r_connections": posterior.mean[mass.in_blocks(*mass.connections)[covered]],
            "r_log_evidence": comparison.log_bayes_factor,
        }

    def correlation(one: Any, other: Any) -> float:
        varied = len(one) > 2 and np.ptp(one) > 0 and np.ptp(other) > 0
        return float(np.corrcoef(one, other)[0, 1]) if varied else np.nan

    rows = []
    for (first, one), (second, other) in combinations(analyses.items(), 2):
        if first[:2] == second[:2]:
            names = {
                "neural_mass": first[0],
                "method": first[1],
                "partitions": f"{first[2]}, {second[2]}",
            }
            rows.append(
                (names, {k: [correlation(v, values(other)[k])] for k, v in values(one).items()})
            )
    return stacked(rows)


def _write(folder: Path, result: Reproduction, settings: Settings, roster: Roster) -> None:
    analyses = list(result.analyses.values())
    network = analyses[0].mass.network
    keys = [
        dict(zip(["neural_mass", "method", "partition"], key, strict=True))
        for key in result.analyses
    ]
    rows = [f"{mass.upper()}, {method}, {partition}" for mass, method, partition in result.analyses]

    def of_each(table: Callable[[Analysis], Table]) -> Table:
        return stacked([(key, table(each)) for key, each in zip(keys, analyses, strict=True)])

    tables = {
        "families": of_each(lambda a: family_table(network, a.comparison)),
        "models": of_each(lambda a: model_table(network, a.comparison)),
        "parameters": of_each(
            lambda a: parameter_table(a.mass, a.covered, a.posterior, a.comparison)
        ),
        "fits": of_each(lambda a: {"explained_variance": [a.explained_variance]}),
        "reproducibility": result.correlations,
    }
    count = len(roster.sources) - len(result.failed)
    report = Report(
        "DCM reproducibility",
        f"{count} participants, network {network.name}, {settings.dcm.noise} noise",
    )
    for note in result.notes:
        report.warning(note)
    report.section("Conclusions")
    families = np.array([each.comparison.family_probability for each in analyses])
    report.figure(
        figures.matrices(
            {"Probability that a family is modulated": families}, rows, network.families
        ),
        "Odd and even trials should agree. The null partition compares standards with standards, "
        "so it should show nothing.",
    )
    models = np.array([each.comparison.probability for each in analyses])
    shown = np.sort(np.argsort(-models.max(axis=0))[:16])
    names = [network.model_names[i] for i in shown]
    report.figure(
        figures.matrices({"Probability of each model": models[:, shown]}, rows, names),
        "Each model is named by the families that it lets change.",
    )
    report.section("Agreement between partitions")
    report.table(
        headed(result.correlations), "Pearson correlations over parameters, and over models."
    )
    report.table(headed(tables["fits"]), "Explained variance; for PEB, the participants' median.")
    report.table(headed(tables["parameters"]), "Parameters", folded=True)
    summary = {
        "command": "dcm reproduce",
        "n_participants": count,
        "analyses": [
            key | {"family_probability": dict(zip(network.families, row, strict=True))}
            for key, row in zip(keys, families, strict=True)
        ],
        "failed": result.failed,
        "notes": result.notes,
    }
    finish(
        folder,
        report,
        tables,
        summary,
        network=network,
        settings=settings,
        sources=roster.all_sources,
    )

"""The results folder of a group analysis."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rtmmn.config.settings import Settings
from rtmmn.dcm import figures
from rtmmn.dcm.comparison import compare, model_log_prior
from rtmmn.dcm.results import (
    Table,
    describe_effects,
    family_table,
    finish,
    headed,
    model_table,
    parameter_table,
    stacked,
    subtitle,
)
from rtmmn.evidence.group import compare_group
from rtmmn.output.report import Report

if TYPE_CHECKING:
    from rtmmn.dcm.cohort import GroupResult


def _participants(result: "GroupResult", cost: float) -> tuple[Table, Table]:
    """Each participant's fit, and how common each model is among them."""
    mass = result.posteriors[0].task.mass
    members, network = mass.family_members, mass.network
    own = [compare(estimate, members, network.models, cost) for estimate in result.estimates]
    families = np.array([comparison.family_probability for comparison in own]).T
    participants = {
        "participant": result.participants,
        "explained_variance": [posterior.explained_variance for posterior in result.posteriors],
        "free_energy": [estimate.free_energy for estimate in result.estimates],
        **{f"p_{name}": values for name, values in zip(network.families, families, strict=True)},
    }
    evidence = np.array([comparison.log_bayes_factor for comparison in own]).T
    counts = compare_group(evidence + model_log_prior(members, network.models, cost)[:, None])
    return participants, {
        "model": range(1, len(network.models) + 1),
        "modulated": network.model_names,
        "summed_log_bayes_factor": evidence.sum(axis=1),
        "expected_frequency": counts.expected_frequency,
        "protected_exceedance": counts.protected_exceedance,
    }


def write_group(
    folder: Path, result: "GroupResult", settings: Settings, sources: Sequence[Any]
) -> None:
    fits, mass = result.posteriors, result.posteriors[0].task.mass
    network, random = mass.network, result.random
    participants, frequencies = _participants(result, settings.dcm.model_cost)
    explained = participants["explained_variance"]
    confident = [name for name, p in result.family_probability.items() if p > 0.95]

    report = Report("DCM group analysis", subtitle(network, settings))
    report.facts(
        {
            "Participants": len(fits),
            "Modulated, above 0.95": ", ".join(confident) or "none",
            "Median explained variance": f"{np.median(explained):.0%}",
            "Its range": f"{min(explained):.0%} to {max(explained):.0%}",
        }
    )
    for caution in result.cautions:
        report.warning(caution)
    parts: dict[str, list[Any]] = {
        "models": [],
        "families": [],
        "parameters": [],
        "correlations": [],
    }
    column_of = np.arange(len(result.model.effects.prior.mean)) // random.sum()
    for index, (name, comparison) in enumerate(
        zip(result.columns, result.comparisons, strict=True)
    ):
        report.section(f"Covariate {name}" if index else "The group's mean")
        if index:
            report.text("How the modulations change with one unit of this covariate.")
        posterior = result.model.effects.posterior.marginal(column_of == index)
        for kind, table in {
            "models": model_table(network, comparison),
            "families": family_table(network, comparison),
            "parameters": parameter_table(mass, random, posterior, comparison),
            "correlations": describe_effects(report, mass, random, posterior, comparison),
        }.items():
            parts[kind].append(({"column": name}, table))

    report.section("Participants")
    report.table(
        headed(participants), "Each fit, and the probability that it modulates each family."
    )
    report.table(
        headed(frequencies),
        "Random effects over models: how common each is, whatever the signs of its effects",
        folded=True,
    )
    if result.notes:
        report.code("\n".join(result.notes), "What was left out or merged")
    typical = int(np.argsort(explained)[len(fits) // 2])
    fit, times_s = fits[typical], fits[typical].task.observations.times_s
    report.heading(f"The median fit: {result.participants[typical]}")
    report.figure(
        figures.responses(times_s, fit.observed, fit.predicted),
        "Observed (dotted) and predicted (solid), in the largest spatial modes.",
    )
    report.figure(figures.sources(times_s, fit.sources, network.sources), "Its sources.")

    own = [
        (
            {"participant": name},
            {"parameter": mass.labels, "mean": e.posterior.mean, "sd": e.posterior.sd},
        )
        for name, e in zip(result.participants, result.estimates, strict=True)
    ]
    tables = {kind: stacked(part) for kind, part in parts.items()} | {
        "participants": participants,
        "participant_parameters": stacked(own),
        "model_frequencies": frequencies,
    }
    summary = {
        "command": "dcm group",
        "n_participants": len(fits),
        "family_probability": result.family_probability,
        "best_model": network.model_names[result.comparisons[0].probability.argmax()],
        "explained_variance": dict(zip(result.participants, explained, strict=True)),
        "free_energy": result.model.effects.free_energy,
        "design": dict(zip(result.columns, result.design.T, strict=True)),
        "rounds": result.rounds,
        "failed": result.failed,
        "notes": result.notes,
    }
    finish(folder, report, tables, summary, network=network, settings=settings, sources=sources)

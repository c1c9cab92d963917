"""The results folder of one fit."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rtmmn.config.settings import Settings
from rtmmn.dcm import figures
from rtmmn.dcm.averages import Averages
from rtmmn.dcm.inputs import STORED
from rtmmn.dcm.inversion import Posterior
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
from rtmmn.output.folder import FORMAT_VERSION
from rtmmn.output.report import Report


def _time_courses(posterior: Posterior) -> dict[str, Table]:
    times_s, names = posterior.task.observations.times_s, posterior.task.mass.network.sources
    sides = list(enumerate(["standard", "deviant"]))
    observed, predicted = posterior.observed.mT, posterior.predicted.mT
    responses = [
        (
            {"condition": side, "mode": mode + 1},
            {"time": times_s, "observed": observed[c, mode], "predicted": predicted[c, mode]},
        )
        for c, side in sides
        for mode in range(observed.shape[1])
    ]
    activity = [
        ({"condition": side, "source": name}, {"time": times_s, "activity": wave})
        for c, side in sides
        for name, wave in zip(names, posterior.sources[c].T, strict=True)
    ]
    return {"responses": stacked(responses), "sources": stacked(activity)}


def write_fit(
    folder: Path,
    posterior: Posterior,
    averages: Averages,
    settings: Settings,
    sources: Sequence[Any],
    *,
    own_forward: bool,
) -> None:
    mass, observations = posterior.task.mass, posterior.task.observations
    estimate = posterior.estimate
    network, everything = mass.network, np.ones(len(mass.free), bool)
    comparison = posterior.compare(settings.dcm.model_cost)
    assert averages.lead_field is not None
    np.savez_compressed(
        folder / STORED,
        format_version=FORMAT_VERSION,
        averages_uv=averages.data_uv,
        times_s=averages.times_s,
        channels=averages.channels,
        positions_m=averages.positions_m,
        n_trials=averages.n_trials,
        lead_field=averages.lead_field,
        mni_mm=network.mni_mm,
        modes=observations.modes,
        moments=posterior.moments,
        parameters=mass.labels,
        mean=estimate.posterior.mean,
        covariance=estimate.posterior.covariance,
    )

    report, best = Report("DCM fit", subtitle(network, settings)), comparison.probability.argmax()
    report.facts(
        {
            "Explained variance": f"{posterior.explained_variance:.1%}",
            "Best model": network.model_names[best],
            "Its probability": f"{comparison.probability[best]:.2f}",
            "Channels": len(averages.channels),
            "Free energy": f"{posterior.free_energy:.1f}".replace("-", "−"),
        }
    )
    for caution in posterior.cautions(comparison):
        report.warning(caution)
    for note in averages.notes:
        report.text(note)
    report.section("Responses")
    report.figure(
        figures.responses(averages.times_s, posterior.observed, posterior.predicted),
        f"Observed (dotted) and predicted (solid), in the largest of {observations.modes.shape[1]} "
        f"spatial modes. These modes hold {observations.share_in_modes:.0%} of the scalp variance.",
    )
    report.section("Modulations")
    between = describe_effects(report, mass, everything, estimate.posterior, comparison)
    equal, sparse = posterior.compare(), posterior.compare(settings.dcm.sparsity)
    models = model_table(network, comparison) | {
        "probability_equal_prior": equal.probability,
        "probability_sparse_prior": sparse.probability,
    }
    report.table(headed(models), "Models, against the full one", folded=True)
    report.section("Sources")
    report.figure(
        figures.sources(averages.times_s, posterior.sources, network.sources),
        "The model's potential at each source, before its dipole scales it.",
    )
    tables = {
        "models": models,
        "families": family_table(network, comparison),
        "parameters": parameter_table(mass, everything, estimate.posterior, comparison),
        "correlations": between,
        **_time_courses(posterior),
    }
    summary = {
        "command": "dcm fit",
        "free_energy": posterior.free_energy,
        "explained_variance": posterior.explained_variance,
        "variance_in_modes": observations.share_in_modes,
        "best_model": network.model_names[best],
        "family_probability": dict(
            zip(network.families, comparison.family_probability, strict=True)
        ),
        "n_trials": dict(zip(["standard", "deviant"], averages.n_trials.astype(int), strict=True)),
        "channels": averages.channels,
        "own_forward": own_forward,
        "notes": [*averages.notes, *posterior.cautions(comparison)],
    }
    finish(folder, report, tables, summary, network=network, settings=settings, sources=sources)

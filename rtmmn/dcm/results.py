"""The results folder of one fit, and the parts that every DCM folder shares."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from rtmmn.arrays import BoolArray
from rtmmn.config.load import as_tables, as_toml
from rtmmn.config.settings import Settings
from rtmmn.dcm import figures
from rtmmn.dcm.averages import Averages
from rtmmn.dcm.comparison import Comparison, correlations
from rtmmn.dcm.gaussian import Gaussian
from rtmmn.dcm.inputs import STORED
from rtmmn.dcm.inversion import Posterior
from rtmmn.dcm.masses import NeuralMass
from rtmmn.dcm.network import Network
from rtmmn.output.folder import FORMAT_VERSION, write_summary, write_table
from rtmmn.output.report import Report

Table = dict[str, Any]


def stacked(parts: Sequence[tuple[Mapping[str, object], Table]]) -> Table:
    """Tables with the same columns, one below another, each after its own constant columns."""
    table: Table = {}
    for constants, part in parts:
        length = len(next(iter(part.values())))
        for name, values in ({k: [v] * length for k, v in constants.items()} | part).items():
            table.setdefault(name, []).extend(values)
    return table


def model_table(network: Network, comparison: Comparison) -> Table:
    return {
        "model": range(1, len(network.models) + 1),
        "modulated": network.model_names,
        "log_bayes_factor": comparison.log_bayes_factor,
        "probability": comparison.probability,
    }


def family_table(network: Network, comparison: Comparison) -> Table:
    return {"family": network.families, "probability": comparison.family_probability}


def parameter_table(
    mass: NeuralMass, covered: BoolArray, posterior: Gaussian, comparison: Comparison
) -> Table:
    """`posterior` and `comparison` cover only some of the mass's free parameters."""
    family = (np.arange(1, len(mass.family_members) + 1) @ mass.family_members)[covered]
    return {
        "parameter": np.array(mass.labels)[covered].tolist(),
        "family": [(None, *mass.network.families)[i] for i in family],
        "mean": posterior.mean,
        "sd": posterior.sd,
        "averaged_mean": comparison.average.mean,
        "averaged_sd": comparison.average.sd,
        "family_probability": np.r_[np.nan, comparison.family_probability][family],
    }


def describe_effects(
    report: Report,
    mass: NeuralMass,
    covered: BoolArray,
    posterior: Gaussian,
    comparison: Comparison,
) -> Table:
    """Add the probabilities, the network and the effects. Returns the effects' correlations."""
    network, effect = mass.network, mass.is_effect[covered]
    report.figure(
        figures.probabilities(network, comparison.probability, comparison.family_probability),
        "Each model is named by the families that it lets change. The dotted line is 0.95.",
    )
    table = parameter_table(mass, covered, posterior, comparison)
    table = {name: np.array(values, object)[effect].tolist() for name, values in table.items()}
    links = [name.removeprefix("effect ") for name in table["parameter"]]
    sizes = zip(table["averaged_mean"], table["family_probability"], strict=True)
    own = "self-inhibition, so below 1 is more excitable" if mass.name == "cmc" else "excitability"
    report.figure(
        figures.network(network, dict(zip(links, sizes, strict=True))),
        "The factor by which each connection changes, averaged over models. Within a source it "
        f"scales {own}. Red and blue mark families above 0.95. Solid arrows are forward, dashed "
        "backward and dotted lateral; shaded sources receive the stimulus.",
    )
    report.table(table, "Changes in log gain: in the full model, and averaged over models.")
    matrix = correlations(posterior.marginal(effect))
    report.figure(
        figures.matrices({"Posterior correlations between modulations": matrix}, links, links, -1),
        "The data cannot tell strongly correlated modulations apart.",
    )
    return {"effect": links, **dict(zip(links, matrix.T, strict=True))}


def subtitle(network: Network, settings: Settings) -> str:
    dcm = settings.dcm
    return (
        f"Network {network.name}, {dcm.neural_mass.upper()} neural mass, {dcm.noise} noise, "
        f"{dcm.model_prior} model prior, {dcm.partition} trials"
    )


def finish(
    folder: Path,
    report: Report,
    tables: Mapping[str, Table],
    summary: Mapping[str, Any],
    *,
    network: Network,
    settings: Settings,
    sources: Sequence[Any],
) -> None:
    """Write the tables, the network and the summary; then the report, which may be slow."""
    for name, table in tables.items():
        write_table(folder / f"{name}.tsv", table)
    definition = tomli_w.dumps(network.definition)
    (folder / "network.toml").write_text(definition, encoding="utf-8")
    inputs = [each.resolve() if isinstance(each, Path) else type(each).__name__ for each in sources]
    write_summary(folder, {**summary, "inputs": inputs, "settings": as_tables(settings)})
    report.section("Settings")
    report.code(as_toml(settings, complete=False), "Settings that differ from the defaults")
    report.code(definition, "The network")
    report.write(folder / "report.html")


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
    mass, observations, estimate = (
        posterior.task.mass,
        posterior.task.observations,
        posterior.estimate,
    )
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
    for caution in posterior.cautions:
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
    report.table(models, "Models, against the full one", folded=True)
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
        "analysis": "dcm fit",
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
        "notes": [*averages.notes, *posterior.cautions],
    }
    finish(folder, report, tables, summary, network=network, settings=settings, sources=sources)

"""The tables and report sections that every DCM results folder shares."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from rtmmn.arrays import BoolArray
from rtmmn.config.load import as_tables, as_toml
from rtmmn.config.settings import Settings
from rtmmn.dcm import figures
from rtmmn.dcm.comparison import Comparison, correlations
from rtmmn.dcm.gaussian import Gaussian
from rtmmn.dcm.masses import NeuralMass
from rtmmn.dcm.network import Network
from rtmmn.output.folder import write_summary, write_table
from rtmmn.output.report import Report

Table = dict[str, Any]

_HEADERS = {
    "sd": "SD",
    "averaged_sd": "Averaged SD",
    "log_bayes_factor": "ln Bayes factor",
    "summed_log_bayes_factor": "Summed ln Bayes factor",
    "probability_equal_prior": "With the equal prior",
    "probability_sparse_prior": "With the sparse prior",
}


def headed(table: Table) -> Table:
    """A table as a report shows it, with words in place of the file's column names."""

    def header(name: str) -> str:
        if name.startswith("p_"):  # the rest is a family's name, as its user spelled it
            return f"P({name[2:]})"
        words = name.replace("_", " ")
        return f"r, {words[2:]}" if name.startswith("r_") else words.capitalize()

    return {_HEADERS.get(name) or header(name): values for name, values in table.items()}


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
    family = mass.family_number[covered]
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
    report.table(headed(table), "Changes in log gain: in the full model, and averaged over models.")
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

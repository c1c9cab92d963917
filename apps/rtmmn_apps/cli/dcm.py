"""`rtmmn dcm`: dynamic causal modelling of evoked responses."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import click
from rich.console import Console

from rtmmn.config.load import load_settings
from rtmmn.output.folder import check_unused, new_folder
from rtmmn_apps.cli import options
from rtmmn_apps.cli.tables import print_results

_EXISTING = click.Path(exists=True, path_type=Path)
_inputs = click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=_EXISTING)
_shared = options.together(
    click.option("--network", metavar="FILE_OR_PRESET", help="mmn, face or a file. [default: mmn]"),
    click.option("--neural-mass", metavar="erp|cmc", help="[default: erp]"),
    click.option("--forward", type=_EXISTING, help="An MNE forward solution. [default: a sphere]"),
    options.codes,
    options.streams,
    options.config,
    options.out,
)
_workers = options.together(
    click.option("--jobs", "n_jobs", type=click.IntRange(1), help="[default: one per core]"),
    click.option("--cluster", metavar="ADDRESS", help="A dask scheduler to run on."),
)


@contextmanager
def _arguments(given: dict[str, Any], kind: str) -> Iterator[dict[str, Any]]:
    """What every analysis takes, with a status line for as long as it runs."""
    typed = {
        f"dcm.{name}": str(given[name])
        for name in ("network", "neural_mass", "forward")
        if given[name]
    }
    settings = load_settings(options.settings_from(given), typed)
    check_unused(given["out"])
    with Console(stderr=True).status("Reading") as status:
        yield {
            "config": settings,
            "out": partial(new_folder, given["out"], f"dcm-{kind}"),
            "progress": lambda done, total: status.update(f"Fitting: {done} of {total}"),
            **{name: given[name] for name in ("n_jobs", "cluster") if name in given},
        }


def _probabilities(values: Any) -> list[str]:
    return ["n/a" if value != value else f"{value:.3f}" for value in values]


@click.group("dcm")
def command() -> None:
    """Dynamic causal modelling of evoked responses."""


@command.command("fit")
@_inputs
@_shared
def fit_command(inputs: tuple[Path, ...], **given: Any) -> None:
    """Fit a network to one participant, or to a grand average.

    INPUT is a results folder, recordings, or MNE epochs or averages (-epo.fif, -ave.fif). For
    averages, --standard and --deviant name the two conditions, unless they are called just that.
    """
    with _arguments(given, "fit") as arguments:
        from rtmmn.dcm.participant import fit

        result = fit(inputs, **arguments)
    assert result.folder
    best = result.model_probability.argmax()
    click.echo(f"Explained variance: {result.explained_variance:.1%}")
    probability = result.model_probability[best]
    doubt = ", so inconclusive" if probability < 0.95 else ""
    click.echo(f"Likeliest model: {result.model_names[best]} (P = {probability:.2f}{doubt})")
    table = {
        "Family": result.family_names,
        "Probability": _probabilities(result.family_probability),
    }
    print_results({"Is it modulated?": table}, result.notes, result.folder)


@command.command("group")
@_inputs
@click.option(
    "--covariates",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="TABLE",
    help="A CSV or TSV file with a participant_id column.",
)
@click.option("--covariate", "columns", multiple=True, help="A column of it. [default: all]")
@_shared
@_workers
def group_command(
    inputs: tuple[Path, ...], covariates: Path | None, columns: tuple[str, ...], **given: Any
) -> None:
    """Find what is modulated in a group, by empirical Bayes.

    Each INPUT is one participant, as `dcm fit` takes it or as it wrote it, or a folder of them.
    Inputs with the same BIDS label, such as sub-01, are averaged.
    """
    with _arguments(given, "group") as arguments:
        import numpy as np

        from rtmmn.dcm.cohort import group

        result = group(inputs, covariates=covariates, columns=columns, **arguments)
    assert result.folder
    low, median, high = np.quantile([p.explained_variance for p in result.posteriors], [0, 0.5, 1])
    click.echo(f"Explained variance: median {median:.1%}, from {low:.1%} to {high:.1%}")
    table = {"Family": list(result.family_probability)} | {
        "Group mean" if name == "mean" else name: _probabilities(comparison.family_probability)
        for name, comparison in zip(result.columns, result.comparisons, strict=True)
    }
    title = f"Probability of a modulation, N = {len(result.participants)}"
    print_results({title: table}, [*result.notes, *result.cautions], result.folder)


@command.command("reproduce")
@_inputs
@_shared
@_workers
def reproduce_command(inputs: tuple[Path, ...], **given: Any) -> None:
    """Compare odd, even and null partitions of a group's trials.

    Each is analysed with both neural masses (or only --neural-mass), from the grand mean and by
    empirical Bayes. INPUT is as for `dcm group`, with single trials.
    """
    with _arguments(given, "reproduce") as arguments:
        from rtmmn.dcm.reproduction import reproduce

        masses = [given["neural_mass"]] if given["neural_mass"] else ["erp", "cmc"]
        result = reproduce(inputs, neural_masses=masses, **arguments)
    assert result.folder
    analyses = list(result.analyses.values())
    families = zip(*(each.comparison.family_probability for each in analyses), strict=True)
    table = {"Analysis": [", ".join(key) for key in result.analyses]}
    table |= zip(analyses[0].mass.network.families, map(_probabilities, families), strict=True)
    shown = {
        "Neural mass": "neural_mass",
        "Method": "method",
        "Partitions": "partitions",
        "r, modulations": "r_effects",
        "r, model evidence": "r_log_evidence",
    }
    agreement = {header: result.correlations[name] for header, name in shown.items()}
    tables = {"Probability of a modulation": table, "Correlations between partitions": agreement}
    print_results(tables, result.notes, result.folder)


@command.command("validate")
@click.argument("inputs", metavar="[INPUT]...", nargs=-1, type=_EXISTING)
@click.option("--model", "models", type=int, multiple=True, help="One to simulate. [default: all]")
@click.option("--repeats", type=click.IntRange(1), default=2, show_default=True, help="Per model.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@_shared
@_workers
def validate_command(
    inputs: tuple[Path, ...], models: tuple[int, ...], repeats: int, seed: int, **given: Any
) -> None:
    """Simulate each model and see which one wins.

    Models compete by full fits and by reduction, with and without the sparsity prior. INPUT is as
    for `dcm fit`; without it, a simulated grand average stands in.
    """
    with _arguments(given, "validate") as arguments:
        from rtmmn.dcm.validation import validate

        result = validate(inputs or None, models=models, repeats=repeats, seed=seed, **arguments)
    assert result.folder
    table = {
        name.replace("_", " ").capitalize(): values for name, values in result.outcomes.items()
    }
    print_results({"Shares of the simulations": table}, [], result.folder)

"""`rtmmn fit`."""

import shlex
from pathlib import Path
from typing import Any

import click

from rtmmn.errors import InputError
from rtmmn_apps.cli import options


@click.command("fit")
@click.argument("inputs", nargs=-1, required=True, type=click.Path(path_type=Path))
@options.codes
@options.channels
@options.streams
@options.config
@options.out
@click.option("--no-gui", is_flag=True, hidden=True)  # so that a replay's options work unchanged
@click.option(
    "--events",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="For MNE epochs: the events or recording that they were cut from. One for each.",
)
@click.option("--task", metavar="NAME", help="BIDS: the task, where there are several.")
@click.option("--jobs", type=click.IntRange(min=1), help="BIDS: processes. [default: one per core]")
@click.option("--cluster", metavar="ADDRESS", help="BIDS: a dask scheduler to do the work.")
def command(inputs: tuple[Path, ...], **given: Any) -> None:
    """Fit one participant's runs, or a BIDS data set, offline.

    INPUTS are recordings in order, a results folder, MNE epochs (-epo.fif), or a BIDS root.
    An interrupted BIDS fit resumes when it is given the same --out and settings again.
    """
    from rtmmn.offline.loading.dataset import is_dataset

    if any(map(is_dataset, inputs)):
        if len(inputs) > 1 or given["events"]:
            raise InputError("Give a BIDS data set on its own, with no other input or --events.")
        _fit_cohort(inputs[0], given)
    elif given["task"] or given["cluster"]:
        raise InputError("--task and --cluster apply to a BIDS root, and this is not one.")
    else:
        _fit_participant(inputs, given)


def _fit_participant(inputs: tuple[Path, ...], given: dict[str, Any]) -> None:
    from rich.console import Console

    from rtmmn.offline.loading.inputs import Inputs
    from rtmmn.offline.participant import analyse
    from rtmmn.offline.presentation.files import save
    from rtmmn.offline.presentation.prose import headlines
    from rtmmn.output.folder import check_unused

    check_unused(given["out"])
    runs = Inputs.of(inputs, given["events"] or None)
    settings = runs.settings_by(lambda base: options.settings_from(given, base))
    with Console(stderr=True).status("") as status:
        result = analyse(runs, settings, lambda _, step: status.update(step))
        status.update("Writing the results")
        folder = save(result, given["out"])
    for notice in result.epoched.notices:
        if notice.level != "info":
            click.echo(f"Warning: {notice.text}", err=True)
    for line in headlines(result):
        click.echo(line)
    click.echo(f"Report: {folder / 'report.html'}")


def _fit_cohort(root: Path, given: dict[str, Any]) -> None:
    from rich.console import Console

    from rtmmn.offline.cohort import fit_cohort

    with Console(stderr=True).status("Looking for participants") as status:
        result = fit_cohort(
            root,
            out=given["out"],
            config=options.settings_from(given),
            overrides={"fit.bids.task": given["task"]} if given["task"] else {},
            n_jobs=given["jobs"],
            cluster=given["cluster"],
            progress=lambda done, total: status.update(f"Fitted {done} of {total}"),
        )
    table, n_failed = result.participants, len(result.failed)
    earlier = f", {len(result.resumed)} of them earlier" if result.resumed else ""
    click.echo(f"{len(table) - n_failed} of {len(table)} fitted{earlier}.")
    for row in table[table.status == "excluded"].itertuples():
        click.echo(f"{row.participant} is excluded. {row.reason}")
    click.echo(f"Results: {result.folder}")
    if len(table) - n_failed > 1:
        click.echo(f"Next: rtmmn group {shlex.quote(str(result.folder))}")
    if n_failed:
        lines = [f"  {label}: {why}" for label, why in result.failed.items()]
        raise InputError("\n".join([f"{n_failed} of {len(table)} could not be fitted:", *lines]))

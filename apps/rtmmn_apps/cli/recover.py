"""`rtmmn recover`: model recovery and power for a design."""

from pathlib import Path
from typing import Any

import click
from rich.console import Console

from rtmmn.output.folder import check_unused
from rtmmn_apps.cli import options
from rtmmn_apps.cli.tables import print_results

POSITIVE = click.FloatRange(min=0, min_open=True)
SETTINGS = {
    "column": "markers.channel",
    "models": "recover.models",
    "participants": "recover.participants",
    "trials": "present.trials",
    "amplitude": "recover.expected_amplitude_uv",
    "noise": "recover.expected_noise_sd_uv",
}


@click.command("recover")
@click.argument(
    "inputs", metavar="[TABLE|DIR]...", nargs=-1, type=click.Path(exists=True, path_type=Path)
)
@click.option("--column", metavar="NAME", help="The tables' column of marker codes.")
@options.codes
@click.option("--models", metavar="NAMES", help="[default: SSA_10,BLsurp_20,BLpwpe_20,BLmadj_20]")
@click.option("--participants", type=int, metavar="N", help="The group's size for the grid.")
@click.option("--trials", type=int, metavar="N", help="The length of a generated sequence.")
@click.option("--amplitude", type=POSITIVE, metavar="µV", help="The expected response, for power.")
@click.option("--noise", type=POSITIVE, metavar="µV", help="The expected single-trial SD.")
@options.config
@options.out
def command(inputs: tuple[Path, ...], out: Path | None, **given: Any) -> None:
    """Simulate model recovery and power for a design.

    With no input, sequences are generated from --config, as present would play them. A TABLE is
    one participant's sequence, as predict reads it. Results folders (DIR) give their sequences,
    and their amplitudes and noise at each latency.
    """
    from rtmmn.offline.recovery.report import needed_in_words
    from rtmmn.offline.recovery.study import recover

    if inputs and given["trials"] is not None:
        raise click.UsageError("--trials is for generated sequences. Set recover.trial_counts.")
    check_unused(out)
    typed = [f"{key}={given[name]}" for name, key in SETTINGS.items() if given[name] is not None]
    with Console(stderr=True).status("Starting") as status:
        result = recover(
            inputs,
            config=given["config"],
            overrides=[*given["overrides"], *typed],
            announce=status.update,
            **{role: given[role] for role in ("standard", "deviant", "context")},
        )
        status.update("Writing the report")
        folder = result.save(out)
    title = (
        f"Participants needed for {result.settings.recover.power:.0%} power, at "
        f"{result.amplitude_uv:.3g} µV in noise of {result.noise_sd_uv:.3g} µV"
    )
    print_results({title: needed_in_words(result)}, result.notes, folder)

"""`rtmmn present`."""

import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from rtmmn.config.load import load_settings
from rtmmn.config.settings import Settings
from rtmmn.output.folder import check_unused, new_folder
from rtmmn.present.presenter import Presenter, export, seeded
from rtmmn_apps.cli import options

seed = click.option(
    "--seed", type=click.IntRange(min=0), help="Repeat a sequence. [default: a new one each run]"
)
adaptive = click.option("--adaptive", is_flag=True, help="Play what the monitor advises.")


@click.command()
@options.codes
@options.config
@click.option("--trials", type=click.IntRange(min=1), help="How many stimuli, over all blocks.")
@seed
@adaptive
@click.option("--silent", is_flag=True, help="Send the markers and play no sound.")
@click.option("--no-wait", is_flag=True, help="Start at once, even if nothing is listening.")
@click.option(
    "--export",
    "table",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="TABLE.tsv",
    help="Write the sequence to a table, and play nothing.",
)
@options.duration
@options.out
def command(**given: Any) -> None:
    """Play a sequence and send its markers over LSL.

    \b
    rtmmn present --config roving
    rtmmn present --config oddball --adaptive
    rtmmn present --config flip-flop --export sequence.tsv
    """
    settings = seeded(stimulus_settings(given))
    if given["table"] is not None:
        if given["adaptive"]:
            raise click.UsageError("An adaptive sequence is not known ahead. Leave out --export.")
        n_trials = export(settings, given["table"])
        click.echo(f"Wrote {n_trials} stimuli to {given['table']}, seed {settings.present.seed}.")
        return

    check_unused(given["out"])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Presenter(settings, adaptive=given["adaptive"], silent=given["silent"]) as presenter:
        click.echo(f"Output: {presenter.output.description}. Seed: {settings.present.seed}.")
        if not given["no_wait"]:
            _wait(presenter)
        folder = new_folder(given["out"], "present")
        click.echo(f"Playing up to {settings.present.trials} stimuli. Ctrl-C ends the run.")
        with suppress(KeyboardInterrupt):
            presenter.run(folder, given["duration"], lambda: _progress(presenter))
        _conclude(presenter.summary(), folder)


def stimulus_settings(given: dict[str, Any]) -> Settings:
    """The options' settings; with no paradigm in them, those of the classic oddball."""
    settings = options.settings_from(given)
    paradigm = settings.paradigm
    changes: dict[str, Any] = {
        f"present.{name}": given[name] for name in ("seed", "trials") if given.get(name) is not None
    }
    if not paradigm.has_codes:
        changes |= {"paradigm.standard": "1", "paradigm.deviant": "2"}
    return load_settings(settings, changes)


def _wait(presenter: Presenter) -> None:
    name = presenter.settings.present.stream
    wanted = "`rtmmn live --publish`" if presenter.adaptive else "a monitor or recorder"
    click.echo(f"Waiting for {wanted} to open the marker stream {name!r}. --no-wait skips this.")
    warned = False
    while not presenter.heard:
        if presenter.client.status == "several monitors" and not warned:
            warned = True
            click.echo(
                f"Several monitors answer for {name!r}. Close all but one, or give each booth "
                "its own present.stream.",
                err=True,
            )
        time.sleep(0.05)
    if sys.stdin.isatty():  # an operator, who may want to check the signal first
        click.prompt("Connected. Press Enter to start", "", show_default=False)


def _progress(presenter: Presenter) -> None:
    if sys.stdout.isatty():
        record = presenter.client.history[-1]
        note = f"fallback: {record.reason}" if record.reason else ""
        note = note if presenter.client.has_listener else "NOTHING RECEIVES THE MARKERS"
        total = presenter.settings.present.trials
        click.echo(f"\r{presenter.n_trials} of {total}  {note:40}", nl=False)


def _conclude(summary: dict[str, Any], folder: Path) -> None:
    click.echo(f"\nPlayed {summary['n_trials']} stimuli ({summary['ended']}).")
    for reason, count in summary["fallback"].items():
        click.echo(f"From the fallback sequence: {count} ({reason}).")
    if summary["n_unreceived"]:
        click.echo(f"Markers that no program received: {summary['n_unreceived']}.")
    if summary["n_late"]:
        click.echo(f"Started late: {summary['n_late']}. Their markers carry the true times.")
    if summary["n_underflows"]:
        click.echo(f"Audio underflows: {summary['n_underflows']}. Each may have been heard.")
    click.echo(f"The log is in {folder}.")

"""`rtmmn play`."""

from pathlib import Path
from typing import Any

import click

from rtmmn_apps.cli import options


@click.command("play")
@click.argument("file", type=click.Path(path_type=Path))
@options.streams
@options.config
@click.option(
    "--speed",
    type=click.FloatRange(0.1, 100),
    default=1.0,
    help="Send this many times faster. Stamps keep their spacing.",
)
@click.option(
    "--wait",
    type=click.FloatRange(min=0),
    default=30.0,
    metavar="SECONDS",
    show_default=True,
    help="How long to wait for a receiver before starting.",
)
def command(file: Path, speed: float, wait: float, **given: Any) -> None:
    """Send a recording out as LSL streams, in real time."""
    from rtmmn.sources.files import read_files, recording_paths
    from rtmmn.sources.player import play
    from rtmmn_apps.cli.terminal import literal

    paths, settings = recording_paths(file), options.settings_from(given)
    play(
        lambda: read_files(paths, settings),
        settings,
        speed=speed,
        wait_s=wait,
        tell=lambda text: click.echo(literal(text).plain, err=True),
    )

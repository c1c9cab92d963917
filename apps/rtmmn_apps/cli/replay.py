"""`rtmmn replay`."""

from pathlib import Path
from typing import Any

import click

from rtmmn_apps.cli import options


@click.command("replay")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@options.codes
@options.channels
@options.streams
@options.config
@options.out
@options.no_gui
def command(files: tuple[Path, ...], **given: Any) -> None:
    """Run the monitor on one participant's runs, in the order given.

    FILES are XDF, anything MNE reads, or muse-lsl CSV. A recording made by rtmmn brings its
    own settings, which options overrule. With --no-gui it runs at full speed.
    """
    from rtmmn.session.replay import Replay
    from rtmmn.sources.files import recording_paths, settings_for
    from rtmmn_apps.cli.running import run_session

    paths = recording_paths(files)
    settings = settings_for(paths, lambda base: options.settings_from(given, base))
    run_session(Replay(paths, settings, out=given["out"], save=True), given)

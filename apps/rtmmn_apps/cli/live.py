"""`rtmmn live`."""

import sys
from typing import Any

import click

from rtmmn_apps.cli import options


@click.command("live")
@options.codes
@options.channels
@options.streams
@click.option("--fieldtrip", metavar="HOST:PORT", help="Read a FieldTrip buffer instead of LSL.")
@options.config
@options.out
@options.no_gui
@options.duration
@options.publish
def command(**given: Any) -> None:
    """Monitor and record LSL streams, or a FieldTrip buffer.

    With no marker codes, it asks which streams, codes and channels to use, and saves the
    answers as a settings file. Ctrl-C or closing the window ends the run.
    """
    from rtmmn.output.folder import check_unused
    from rtmmn_apps.cli.running import run_live

    check_unused(given["out"])
    settings = options.settings_from(given)
    if not settings.paradigm.has_codes and not given["fieldtrip"] and sys.stdin.isatty():
        from rtmmn_apps.cli.guide import guide

        settings = guide(settings)
    run_live(settings, given)

"""Options that mean the same in every command that has them."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click

from rtmmn.config.load import SHORTCUTS, load_settings
from rtmmn.config.settings import Settings

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def together(*options: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _code(role: str, meaning: str) -> Decorator:
    return click.option(f"--{role}", multiple=True, metavar="CODE", help=f"{meaning} Repeatable.")


codes = together(
    _code("standard", "A standard's marker code."),
    _code("deviant", "A deviant's marker code; each is a contrast of its own."),
    _code("context", "A code that advances the models and is not scored."),
)
channels = together(
    click.option("--roi", metavar="Fz,FCz", help="Channels to average. [default: fronto-central]"),
    click.option("--reference", metavar="M1,M2", help="Channels, average or none. [default: none]"),
)
streams = together(
    click.option("--eeg", metavar="NAME", help="The EEG stream, where there are several."),
    click.option("--markers", metavar="NAME", help="The marker stream, where there are several."),
)
config = together(
    click.option("--config", metavar="FILE_OR_PRESET", help="TOML settings, or a preset's name."),
    click.option(
        "--set", "overrides", multiple=True, metavar="KEY=VALUE", help="One setting. Repeatable."
    ),
)
out = click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="A new or empty folder for the results. [default: a dated one in rtmmn-results]",
)
no_gui = click.option("--no-gui", is_flag=True, help="Use the terminal only.")
duration = click.option(
    "--duration",
    type=click.FloatRange(min=0, min_open=True),
    metavar="SECONDS",
    help="End cleanly after this long.",
)
publish = click.option(
    "--publish", is_flag=True, help="Open the LSL outlets rtmmn-stimuli and rtmmn-trials."
)


def settings_from(options: Mapping[str, Any], base: Mapping[str, Any] | None = None) -> Settings:
    """The settings that a command's `codes`, `channels`, `streams` and `config` options give."""
    shortcuts = {name: options[name] for name in SHORTCUTS if name in options}
    return load_settings(
        options.get("config"), options.get("overrides", ()), base=base, **shortcuts
    )

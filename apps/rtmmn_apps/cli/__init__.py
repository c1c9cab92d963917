"""The `rtmmn` command. Each subcommand is the `command` of the module with its name."""

from importlib import import_module
from typing import Any

import click

from rtmmn import __version__
from rtmmn.errors import InputError

# Summaries stand here so that `rtmmn --help` imports no command.
COMMANDS = {
    "demo": "Monitor a simulated participant, through LSL on this computer only.",
    "streams": "List streams, channels and marker codes, on the network or in a file.",
    "live": "Monitor and record LSL streams, or a FieldTrip buffer.",
    "replay": "Run the monitor on one participant's recordings.",
    "play": "Send a recording out as LSL streams, in real time.",
    "predict": "Compute model values for a stimulus sequence, with no EEG.",
    "present": "Play an oddball sequence, fixed or adaptive, and send its markers.",
    "fit": "Fit one participant's runs, or a BIDS data set, offline.",
    "group": "Compare models over the results folders of a group.",
    "recover": "Simulate model recovery and power for a design.",
    "dcm": "Dynamic causal modelling of evoked responses.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when a pager or `head` closes the pipe
        except (InputError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="rtmmn")
def main() -> None:
    """A real-time deviance detector for oddball EEG. Start with `rtmmn demo`."""

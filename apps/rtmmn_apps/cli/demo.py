"""`rtmmn demo`."""

from typing import Any

import click

from rtmmn.output.folder import check_unused
from rtmmn.present.demo import EFFECT, demo_settings, demo_traits, staged
from rtmmn.present.presenter import seeded
from rtmmn.sources.lsl_config import confine_to_this_computer
from rtmmn_apps.cli import options, present


@click.command()
@options.codes
@options.channels
@options.config
@present.adaptive
@click.option(
    "--seed", type=click.IntRange(min=0), help="Repeat a sequence and a head; the noise differs."
)
@click.option(
    "--effect",
    type=click.FloatRange(0, 20),
    default=EFFECT,
    show_default=True,
    help="The size of the deviance response: 1 is ordinary, and 0 is none.",
)
@options.no_gui
@options.duration
@options.out
@options.publish
def command(**given: Any) -> None:
    """Monitor a simulated participant, through LSL on this computer only.

    \b
    rtmmn demo
    rtmmn demo --config roving
    rtmmn demo --adaptive
    """
    confine_to_this_computer()
    check_unused(given["out"])
    adaptive = given["adaptive"]
    settings = present.stimulus_settings(given)
    settings = seeded(demo_settings(settings, given["overrides"], adaptive=adaptive))
    traits = demo_traits(settings, given["effect"])
    click.echo(
        f"Starting a simulated participant (seed {traits.seed}, effect {traits.effect:g}): "
        f"{traits.early_model} drives the response at 160 ms, {traits.late_model} that at 290 ms."
    )
    with staged(settings, traits, adaptive=adaptive) as stage:
        from rtmmn_apps.cli.running import run_live  # loads while the children start

        stage.wait_until_ready()
        given["publish"] |= adaptive
        run_live(settings, given, kind="demo", finished=stage.finished)
        stage.check()

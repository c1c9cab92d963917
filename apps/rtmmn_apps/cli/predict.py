"""`rtmmn predict`: model values for a table of stimuli."""

from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

import click

from rtmmn.config.load import load_settings
from rtmmn.errors import InputError
from rtmmn.output.folder import check_unused, new_folder, write_table
from rtmmn.output.tracker_plot import check_plot_path, save_trackers
from rtmmn_apps.cli import options

PLOTTED = 100  # more trials than this cannot be told apart on a page


@click.command("predict")
@click.argument("table", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--column", metavar="NAME", help="The column of marker codes.")
@options.codes
@click.option(
    "--features",
    multiple=True,
    metavar="frequency,intensity",
    help="Numeric columns for the Kalman trackers, in any unit.",
)
@click.option("--models", metavar="NAMES", help="Models, families or sets. [default: all]")
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    help=f"Draw the Kalman trackers over {PLOTTED} trials, as PNG, SVG or PDF.",
)
@click.option(
    "--plot-from", type=click.IntRange(min=1), default=1, metavar="TRIAL", help="Where it starts."
)
@options.config
@options.out
def command(
    table: Path,
    column: str | None,
    features: tuple[str, ...],
    plot: Path | None,
    plot_from: int,
    out: Path | None,
    **shared: Any,
) -> None:
    """Compute model values for a stimulus sequence, with no EEG.

    TABLE is a CSV or TSV file with a marker column, feature columns, or both. A column called
    onset, in seconds, is used where present. The values go to trials.tsv.
    """
    from rtmmn.design.predict import read_stimuli

    given = {"markers.channel": column, "markers.features": ",".join(features)}
    settings = load_settings(
        options.settings_from(shared), {key: value for key, value in given.items() if value}
    )
    check_unused(out)
    if plot:
        check_plot_path(plot)
    sequence = read_stimuli(table, settings)
    n = len(sequence.stimuli)
    if plot_from > n:
        raise InputError(f"--plot-from is {plot_from}, but there are only {n} stimuli.")
    trials = sequence.trials(settings.evidence.models)
    path = new_folder(out, "predict") / "trials.tsv"
    write_table(path, trials)

    roles = [f"{k} {role}" for role, k in Counter(sequence.conditions).most_common()]
    click.echo(f"{n} stimuli: {', '.join(roles)}." if sequence.knows_roles else f"{n} stimuli.")
    for note in sequence.notes:
        click.echo(note)
    click.echo(f"Wrote {path}")
    if plot:
        readings = islice(sequence.readings(), plot_from - 1, plot_from - 1 + PLOTTED)
        save_trackers(plot, list(readings), plot_from)
        click.echo(f"Wrote {plot}")

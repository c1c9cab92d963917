"""`rtmmn group`: model comparison and cluster tests over results folders."""

from pathlib import Path
from typing import Any

import click
from rich.console import Console

from rtmmn.output.folder import check_unused
from rtmmn_apps.cli import options
from rtmmn_apps.cli.tables import print_results

KEY = (
    "“ln BF, response” above 3 is strong evidence for some response, even if no family wins. "
    "“null?” is a lead of the null that is not conclusive. The report explains the other columns."
)


@click.command("group")
@click.argument("folders", metavar="DIR...", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option(
    "--participants",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="TABLE",
    help="Who is who: a CSV or TSV file with the columns folder, participant and condition.",
)
@click.option("--models", metavar="NAMES", help="Compare only these models, families or sets.")
@options.config
@options.out
def command(
    folders: tuple[Path, ...],
    participants: Path | None,
    models: str | None,
    out: Path | None,
    **shared: Any,
) -> None:
    """Compare models over the results folders of a group.

    Each DIR was written by fit, replay or live, or holds such folders. The settings stored in
    them apply, unless --config or --set overrule them.
    """
    from rtmmn.offline.group.analysis import analyse_group
    from rtmmn.offline.group.wording import EFFECTS, span_ms, winner_rows

    check_unused(out)
    with Console(stderr=True).status("Starting") as status:
        result = analyse_group(
            folders,
            config=shared["config"],
            overrides=[*shared["overrides"], *([f"group.models={models}"] if models else [])],
            participants=participants,
            announce=status.update,
        )
        status.update("Writing the report")
        folder = result.save(out)

    settings = result.cohort.settings
    winners = winner_rows(result.tables["winners"], settings.epochs.window_s)
    title = f"Winners by {EFFECTS[settings.group.effects]}, N = {len(result.cohort.participants)}"
    tables = {title: winners}
    if "window_winners" in result.tables:
        tables["In the named windows"] = winner_rows(result.tables["window_winners"])
    brief = {
        name: table.filter(regex="^(?!ln BF, runner|Confused)") for name, table in tables.items()
    }
    clusters = result.tables["clusters"].query("p < 0.05") if "clusters" in result.tables else None
    notes = [KEY, *result.notes]
    if clusters is not None and clusters.empty:
        notes.insert(0, "No difference wave has a cluster with p < 0.05.")
    elif clusters is not None:
        brief["Clusters in the difference waves, with p < 0.05"] = {
            "Contrast": clusters.contrast,
            "Span (ms)": list(map(span_ms, clusters.start, clusters.end)),
            "Over": ["the ROI" if name == "ROI" else "the scalp" for name in clusters.channels],
            "Mean difference": clusters.mean_difference,
            "p": clusters.p,
        }
    print_results(brief, notes, folder)

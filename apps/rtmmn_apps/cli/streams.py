"""`rtmmn streams`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rtmmn.errors import listing
from rtmmn_apps.cli import options

if TYPE_CHECKING:
    from rtmmn.sources.inventory import Offer

MOST_SHOWN = 40


@click.command("streams")
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option(
    "--duration",
    type=click.FloatRange(min=0),
    default=3.0,
    metavar="SECONDS",
    show_default=True,
    help="How long to listen for marker codes on the network.",
)
@options.config
def command(file: Path | None, duration: float, **given: Any) -> None:
    """List the streams, channels and marker codes on the network, or in FILE."""
    from rtmmn.sources.files import recording_paths
    from rtmmn.sources.inventory import file_offers, network_offers

    settings = options.settings_from(given)
    if file:
        offers, notices = file_offers(recording_paths(file)[0], settings)
        for notice in notices:
            click.echo(f"Warning: {notice.text}", err=True)
    else:
        offers = network_offers(settings, duration)
    if not offers:
        hint = (
            "Start the sender; if it runs on another computer, check that no firewall blocks LSL."
        )
        click.echo("The file has no streams." if file else f"No LSL streams are visible. {hint}")
    for offer in offers:
        click.echo("\n  ".join(describe(offer)) + "\n")


def describe(offer: "Offer") -> Iterator[str]:
    """Lines in which every text of the stream's own is quoted, and so harmless in a terminal."""
    from rtmmn.eeg.labels import sensor_kind

    stream = offer.stream
    yield str(stream)
    rate = f"{stream.rate_hz:g} Hz" if stream.rate_hz else "irregular"
    length = "" if stream.n_samples is None else f", {stream.n_samples:,} samples"
    if stream.n_samples and stream.rate_hz and stream.format != "string":
        length += f" ({stream.n_samples / stream.rate_hz:,.1f} s)"
    plural = "s" * (stream.n_channels > 1)
    yield f"{stream.n_channels} channel{plural} of {stream.format}, {rate}{length}"
    groups: dict[tuple[str, str], list[str]] = {}
    for channel in stream.channels:
        groups.setdefault((sensor_kind(channel, stream.kind), channel.unit), []).append(
            channel.label
        )
    for (kind, unit), labels in groups.items():
        yield f"{kind}{f' in {unit!r}' if unit else ''}: {listing(labels, 400)}"
    for label, counts in offer.codes.items():
        where = f" in {label!r}" if stream.n_channels > 1 else ""
        yield f"codes{where}:" + ("" if counts else " none seen")
        yield from (f"{n:8,} × {text[:100]!r}" for text, n in counts.most_common(MOST_SHOWN))
        if len(counts) > MOST_SHOWN:
            yield f"     and {len(counts) - MOST_SHOWN:,} more"

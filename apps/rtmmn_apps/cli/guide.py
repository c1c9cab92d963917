"""Leading a newcomer from what is on the network to a settings file."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from rtmmn.config.load import as_toml, load_settings
from rtmmn.config.settings import Settings
from rtmmn.eeg.channels import lay_out
from rtmmn.eeg.paradigm import Paradigm
from rtmmn.errors import InputError, listing
from rtmmn.log import Slot
from rtmmn.sources import choice
from rtmmn.sources.inventory import Offer, network_offers

LISTEN_S = 6.0
FILE = "lab.toml"


def guide(settings: Settings) -> Settings:
    click.echo("No marker codes are set, so let us choose from what is on the network.")
    if Path(FILE).exists():
        click.echo(f"To use your saved answers instead: Ctrl-C, then rtmmn live --config {FILE}")
    while True:
        click.echo(f"Looking for streams, and listening for markers for {LISTEN_S:g} s…")
        offers = network_offers(settings, LISTEN_S)
        streams = [offer.stream for offer in offers]
        if choice.candidates(streams, "eeg", settings):
            break
        click.echo(choice.absence("eeg", settings, streams))
        click.confirm("Start the amplifier's LSL stream. Look again?", default=True, abort=True)

    eeg, settings = _pick(offers, "eeg", settings)
    assert eeg is not None
    markers, settings = _pick(offers, "markers", settings)
    counts, settings = _code_channel(
        markers or eeg, settings, "channel" if markers else "trigger_channel"
    )
    settings = _ask_codes(counts, settings)
    settings = _ask_channels(eeg, settings)
    _save(settings)
    return settings


def _pick(offers: list[Offer], slot: Slot, settings: Settings) -> tuple[Offer | None, Settings]:
    fitting = choice.candidates([offer.stream for offer in offers], slot, settings)
    found = [offer for offer in offers if offer.stream in fitting]
    if not found:
        click.echo(f"There is no {choice.NOUNS[slot]} yet.")
        return None, settings
    for number, offer in enumerate(found, 1):
        click.echo(f"  {number}. {offer.stream}, {_size(offer)}")
    question, numbers = f"Which is the {choice.NOUNS[slot]}?", click.IntRange(1, len(found))
    chosen = found[click.prompt(question, 1 if len(found) == 1 else None, type=numbers) - 1]
    overrides = {f"{slot}.stream": chosen.stream.name}
    namesakes = [offer.stream for offer in found if offer.stream.name == chosen.stream.name]
    if len(namesakes) > 1:
        overrides[f"{slot}.host"] = chosen.stream.host
    if [stream.host for stream in namesakes].count(chosen.stream.host) > 1:
        overrides[f"{slot}.source_id"] = chosen.stream.source_id or chosen.stream.uid
    return chosen, load_settings(settings, overrides)


def _size(offer: Offer) -> str:
    stream = offer.stream
    rate = f" at {stream.rate_hz:g} Hz" if stream.rate_hz else ""
    return f"{stream.n_channels} channel{'s' * (stream.n_channels > 1)}{rate}"


def _code_channel(offer: Offer, settings: Settings, key: str) -> tuple[Counter[str], Settings]:
    labels = list(offer.codes)
    if offer.stream.n_channels == 1 or not labels:
        return sum(offer.codes.values(), Counter()), settings
    later = ["none"] if key == "trigger_channel" else []
    label = click.prompt(
        "Which channel holds the codes?", labels[0], type=click.Choice(labels + later)
    )
    if label not in labels:
        return Counter(), settings
    return offer.codes[label], load_settings(settings, {f"markers.{key}": label})


def likely_codes(counts: Counter[str]) -> tuple[str | None, str | None]:
    """The standard and the deviant, where a few seconds of markers leave little doubt.

    A wrong suggestion that is accepted with Enter would swap the conditions.
    """
    (standard, n_first), (deviant, n_second) = [*counts.most_common(2), ("", 0), ("", 0)][:2]
    if n_first < max(4, 3 * n_second) or not (standard + deviant).isprintable():
        return None, None
    return standard, deviant if len(counts) == 2 else None


def _ask_codes(counts: Counter[str], settings: Settings) -> Settings:
    heard = ", ".join(f"{text[:40]!r} × {n}" for text, n in counts.most_common(20))
    click.echo(f"Codes heard: {heard or 'none; type those that your script will send'}.")
    likely = likely_codes(counts)

    def ask() -> Settings:
        standard = click.prompt("Code of the standard", likely[0])
        deviant = click.prompt("Code of the deviant (several: separate with ;)", likely[1])
        answered = load_settings(settings, standard=standard, deviant=re.split(r"\s*;\s*", deviant))
        Paradigm(answered)
        return answered

    return _until_valid(ask)


def _ask_channels(eeg: Offer, settings: Settings) -> Settings:
    layout = lay_out(eeg.stream, settings)
    click.echo(f"EEG channels: {listing(layout.names, 300)}")

    def ask() -> Settings:
        roi = click.prompt(
            "Channels to average (ROI)", ",".join(layout.names[i] for i in layout.roi)
        )
        reference = click.prompt(
            "Reference (channels, average or none)", ",".join(settings.eeg.reference)
        )
        answered = load_settings(settings, roi=roi, reference=reference)
        lay_out(eeg.stream, answered)
        return answered

    return _until_valid(ask)


def _save(settings: Settings) -> None:
    def ask() -> None:
        name = click.prompt("Save these settings as (- for no file)", FILE)
        if Path(name).exists():
            raise InputError(f"{name} exists already, and is kept. Give another name.")
        if name != "-":
            with Path(name).open("x", encoding="utf-8") as file:
                file.write(as_toml(settings, complete=False))
            click.echo(f"Next time: rtmmn live --config {name}")

    _until_valid(ask)


def _until_valid(ask: Callable[[], Any]) -> Any:
    while True:
        try:
            return ask()
        except (InputError, OSError) as error:
            click.echo(str(error))

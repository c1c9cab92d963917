"""Other programs' XDF files, read in bounded memory."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise
from pathlib import Path

import numpy as np

from rtmmn.config.settings import Settings
from rtmmn.eeg.channels import check_limits, described_channels
from rtmmn.eeg.labels import sensor_kind
from rtmmn.eeg.markers import MarkerReader
from rtmmn.errors import InputError
from rtmmn.log import Event, Notice, Samples, Slot, Stream
from rtmmn.sources import choice, merge
from rtmmn.sources import xdf_format as xdf
from rtmmn.sources.description import parse_description

MOST_MARKERS = 2_000_000  # per stream; they are held in memory


@dataclass
class Surveyed:
    """What a first pass over the file tells about one stream."""

    number: int
    stream: Stream
    n_samples: int = 0
    first_s: float = np.nan
    last_s: float = np.nan  # for continuous streams, of the last chunk's start
    offsets: list[tuple[float, float]] = field(default_factory=list)
    markers: list[Samples] = field(default_factory=list)
    closed: bool = False


def survey(path: Path, marker_name: str | None = None) -> tuple[list[Surveyed], list[Notice]]:
    """Collect descriptions, clock offsets and markers, skipping over the bulky streams."""
    found: dict[int, Surveyed] = {}
    decoders: dict[int, xdf.SampleDecoder] = {}
    skim: set[int] = set()
    damaged = False
    for tag, number, content in xdf.read_chunks(path, skim):
        entry = found.get(number)
        if tag == xdf.STREAM_HEADER:
            stream = parse_description(content.decode(errors="replace"))
            found[number] = Surveyed(number, stream)
            named = marker_name is not None and stream.name.casefold() == marker_name.casefold()
            if stream.kind != choice.OWN_KIND and (
                choice.is_marker_like(stream) or (named and stream.n_channels <= 8)
            ):
                decoders[number] = xdf.SampleDecoder(stream)
            else:
                skim.add(number)
        elif tag == xdf.DAMAGE or entry is None:
            damaged = True
            for decoder in decoders.values():
                decoder.last_s = np.nan
        elif tag == xdf.SAMPLES:
            damaged |= not _note_samples(entry, content, decoders.get(number))
        elif tag == xdf.CLOCK_OFFSET and len(content) == xdf.OFFSET.size:
            entry.offsets.append(xdf.OFFSET.unpack(content))
        elif tag == xdf.FOOTER:
            entry.closed = True
    for entry in found.values():
        entry.stream = replace(entry.stream, n_samples=entry.n_samples)
    whole = not damaged and all(entry.closed for entry in found.values())
    return list(found.values()), [] if whole else [incomplete(path)]


def incomplete(path: Path) -> Notice:
    text = f"{path.name} is incomplete (cut off or damaged); its complete chunks are used."
    return Notice("warning", "incomplete", text)


def _note_samples(entry: Surveyed, content: bytes, decoder: xdf.SampleDecoder | None) -> bool:
    if decoder is None or entry.n_samples > MOST_MARKERS:
        try:
            n, at = xdf.read_count(content)
        except (ValueError, IndexError):
            return False
        stamped = content[at : at + 1] == b"\x08" and len(content) >= at + 9
        stamps = np.frombuffer(content, "<f8", int(stamped), at + stamped)
    elif (decoded := decoder.decode(content)) is None:
        return False
    else:
        stamps, n = decoded[0], len(decoded[0])
        entry.markers.append(Samples("markers", *decoded))
    if len(stamps):
        entry.first_s, entry.last_s = entry.first_s if entry.n_samples else stamps[0], stamps[-1]
    entry.n_samples += n
    return True


def read_xdf(path: Path, settings: Settings) -> Iterator[Event]:
    entries, notices = survey(path, settings.markers.stream)
    yield from notices
    eeg = _choose(path, entries, "eeg", settings)
    if not eeg:
        raise InputError(_absence(path, entries, "eeg", settings))
    check_limits(eeg[0].stream)
    markers: list[Surveyed] = []
    if not settings.markers.trigger_channel:
        if trigger := _trigger_instead(path, eeg[0], entries, settings):
            for entry in eeg:
                entry.stream = replace(entry.stream, trigger_channel=trigger)
            yield choice.trigger_notice(trigger)
        else:
            markers = _choose(path, entries, "markers", settings)
            if not markers and (settings.markers.stream or choice.stimulus_codes(settings).codes):
                hint = " If a channel carries the codes, name it as markers.trigger_channel."
                raise InputError(_absence(path, entries, "markers", settings) + hint)

    skipped: list[Notice] = []
    yield from merge.in_time_order(
        chain.from_iterable(
            merge.timed("eeg", e.stream, blocks(path, e, entries, skipped), settings, e.offsets)
            for e in eeg
        ),
        chain.from_iterable(
            merge.timed(
                "markers", e.stream, merge.one_by_one(merge.joined(e.markers)), settings, e.offsets
            )
            for e in markers
        ),
    )
    yield from () if notices else skipped[:1]


def blocks(
    path: Path, entry: Surveyed, entries: list[Surveyed], skipped: list[Notice]
) -> Iterator[Samples]:
    def chunks() -> Iterator[Samples]:
        decoder = xdf.SampleDecoder(entry.stream)
        others = {other.number for other in entries} - {entry.number}
        for tag, number, content in xdf.read_chunks(path, others):
            if tag == xdf.DAMAGE:
                decoder.last_s = np.nan
            elif tag == xdf.SAMPLES and number == entry.number:
                if decoded := decoder.decode(content):
                    yield Samples("eeg", *decoded)
                else:
                    skipped[:] = [incomplete(path)]

    return merge.eeg_blocks(chunks(), entry.stream.rate_hz)


def _trigger_instead(
    path: Path, eeg: Surveyed, entries: list[Surveyed], settings: Settings
) -> str | None:
    """The EEG's one trigger channel, if it is a better source of codes than any marker stream."""
    channels = described_channels(eeg.stream)
    columns = [i for i, c in enumerate(channels) if sensor_kind(c, eeg.stream.kind) == "trigger"]
    rivals = [entry for entry in entries if entry.markers and entry.n_samples]
    if len(columns) != 1 or settings.markers.stream or any(_has_codes(e, settings) for e in rivals):
        return None
    line = (block.values[:, columns[0]] for block in blocks(path, eeg, entries, []))
    return (
        None if rivals and not choice.carries_codes(line, settings) else channels[columns[0]].label
    )


def _choose(path: Path, entries: list[Surveyed], slot: Slot, settings: Settings) -> list[Surveyed]:
    """One stream, or the successive connections to one source that was restarted."""
    filled = {id(entry.stream): entry for entry in entries if entry.n_samples}
    found = choice.candidates([entry.stream for entry in filled.values()], slot, settings)
    if slot == "markers":
        found = [stream for stream in found if filled[id(stream)].markers]
        found = [stream for stream in found if _has_codes(filled[id(stream)], settings)] or found
    chosen = [filled[id(stream)] for stream in choice.preferred(found, slot)]
    chosen.sort(key=lambda entry: entry.first_s)
    if not all(_continues(*pair) for pair in pairwise(chosen)):
        choice.only([entry.stream for entry in chosen], slot)
    if slot == "markers" and any(entry.n_samples > MOST_MARKERS for entry in chosen):
        raise InputError(f"{path} has more than the limit of {MOST_MARKERS:,} markers in a stream.")
    return chosen


def _continues(earlier: Surveyed, later: Surveyed) -> bool:
    a, b = earlier.stream, later.stream
    return (a.name, a.kind, a.host) == (b.name, b.kind, b.host) and earlier.last_s < later.first_s


def _has_codes(entry: Surveyed, settings: Settings) -> bool:
    try:
        reader = MarkerReader(entry.stream, settings.markers)
    except InputError:
        return False
    book = choice.stimulus_codes(settings)
    samples = (sample for part in entry.markers for sample in part.values)
    return any(book.find(reader.read(sample).code) for sample in samples)


def _absence(path: Path, entries: list[Surveyed], slot: Slot, settings: Settings) -> str:
    filled = [entry.stream for entry in entries if entry.n_samples]
    empty = len(entries) - len(filled)
    also = f" {empty} more have no samples." if empty else ""
    return f"{path.name}: {choice.absence(slot, settings, filled)}{also}"

"""Which stream is the EEG and which holds the markers. Between equals, nothing is guessed."""

from collections.abc import Iterable, Sequence
from typing import Any

from numpy.typing import NDArray

from rtmmn.config.settings import Settings
from rtmmn.eeg.codes import CodeBook
from rtmmn.eeg.markers import TriggerReader
from rtmmn.errors import InputError
from rtmmn.log import Notice, Slot, Stream

OWN_KIND = "rtmmn"  # the type of the monitor's outlets and of a recording's log
NOUNS = {"eeg": "EEG stream", "markers": "marker stream"}


def is_marker_like(stream: Stream) -> bool:
    return stream.format == "string" or stream.rate_hz == 0 or "marker" in stream.kind.casefold()


def candidates(streams: Iterable[Stream], slot: Slot, settings: Settings) -> list[Stream]:
    """The streams that fit the settings and could serve in this slot."""
    wanted = settings.eeg if slot == "eeg" else settings.markers
    found = [
        stream
        for stream in streams
        if stream.kind != OWN_KIND
        and _fits(wanted.stream, stream.name)
        and _fits(wanted.host, stream.host)
        and (_fits(wanted.source_id, stream.source_id) or _fits(wanted.source_id, stream.uid))
    ]
    suited = [stream for stream in found if is_marker_like(stream) == (slot == "markers")]
    if suited or slot == "eeg" or not wanted.stream:
        return suited
    return [stream for stream in found if not is_typed(stream, "eeg")]  # a sampled trigger line


def preferred(streams: Sequence[Stream], slot: Slot) -> list[Stream]:
    """Those whose type says what they are, if any does."""
    return [stream for stream in streams if is_typed(stream, slot)] or list(streams)


def is_typed(stream: Stream, slot: Slot) -> bool:
    words = ("eeg", "meg", "exg") if slot == "eeg" else ("marker",)
    return any(word in stream.kind.casefold() for word in words)


def only(streams: Sequence[Stream], slot: Slot) -> Stream | None:
    if len(streams) > 1:
        twins = len(set(map(str, streams))) < len(streams)
        lines = [f"  {stream}" + (f", UID {stream.uid!r}" if twins else "") for stream in streams]
        raise InputError(
            f"There is more than one {NOUNS[slot]}:\n" + "\n".join(lines) + f"\nChoose with "
            f"--{slot} NAME, --set {slot}.host=HOST or --set {slot}.source_id=ID_OR_UID."
        )
    return streams[0] if streams else None


def absence(slot: Slot, settings: Settings, visible: Sequence[Stream]) -> str:
    wanted = settings.eeg if slot == "eeg" else settings.markers
    named = [repr(part) for part in (wanted.stream, wanted.host, wanted.source_id) if part]
    others = "; ".join(str(stream) for stream in visible[:8] if stream.kind != OWN_KIND)
    which = f" that matches {' and '.join(named)}" if named else ""
    return f"There is no {NOUNS[slot]}{which}. Found: {others or 'no streams'}."


def stimulus_codes(settings: Settings) -> CodeBook:
    return CodeBook(settings.paradigm.stimulus_codes)


def carries_codes(trigger_line: Iterable[NDArray[Any]], settings: Settings) -> bool:
    reader, book = TriggerReader(settings.markers.mask), stimulus_codes(settings)
    return any(book.find(str(code)) for part in trigger_line for code in set(reader.read(part)[1]))


def trigger_notice(channel: str) -> Notice:
    return Notice("info", "trigger", f"Codes are read from the channel {channel!r}.")


def _fits(wanted: str | None, found: str) -> bool:
    return wanted is None or wanted.strip().casefold() == found.casefold()

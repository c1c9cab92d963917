"""Whatever MNE reads as a continuous recording, with its BIDS sidecars where it has them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import mne
import numpy as np

from rtmmn.config.settings import Settings
from rtmmn.eeg.labels import clean
from rtmmn.errors import InputError
from rtmmn.log import Action, Channel, Event, Samples, Stream
from rtmmn.sources import bids, merge
from rtmmn.sources.choice import carries_codes, stimulus_codes, trigger_notice

UNITS = {"mag": "T", "grad": "T/m"}  # MNE holds everything else in volts
USUAL_TRIGGERS = ("STI101", "STI 014", "Status", "UPPT001")
BREAKS = ("boundary", "new segment")
VALUES_AT_ONCE = 2**20


def open_raw(path: Path) -> Any:
    """The recording as an `mne.io.Raw`, with its samples left on disk."""
    if path.name.endswith(("-ave.fif", "_ave.fif", "-epo.fif", "_epo.fif")):
        raise InputError(_not_continuous(path))
    try:
        return mne.io.read_raw(path, verbose="error")
    except Exception as error:  # MNE's readers raise anything on a file that is not theirs
        if "epochs" in str(error):
            raise InputError(_not_continuous(path)) from None
        reason = str(error).strip().split("\n")[0][:200] or type(error).__name__
        hint = " For BrainVision, give the .vhdr file." if path.suffix in (".eeg", ".vmrk") else ""
        raise InputError(f"{path} cannot be read as a recording: {reason}{hint}") from None


def _not_continuous(path: Path) -> str:
    return (
        f"{path.name} holds epochs or averages, and this needs a continuous recording with "
        "markers. Give MNE epochs (-epo.fif) to `rtmmn fit`, and averages (-ave.fif) to "
        "`rtmmn dcm fit`."
    )


def describe(path: Path, raw: Any) -> tuple[Stream, list[str]]:
    """The recording as a stream, and the labels of the channels marked bad in it."""
    kinds, bad = bids.channel_table(path)
    channels = [
        Channel(_undo_numbering(name, raw.ch_names), kinds.get(name, kind), UNITS.get(kind, "V"))
        for name, kind in zip(raw.ch_names, raw.get_channel_types(), strict=True)
    ]
    stream = Stream(
        name=path.name + (" (BioSemi)" if path.suffix.lower() == ".bdf" else ""),
        kind="EEG",
        n_channels=len(channels),
        rate_hz=float(raw.info["sfreq"]),
        n_samples=int(raw.n_times),
        format="double64",
        channels=tuple(channels),
    )
    return stream, [*raw.info["bads"], *bad]


def trigger_channel(stream: Stream) -> str | None:
    triggers = [c.label for c in stream.channels if c.kind.casefold() in ("stim", "trig")]
    usual = [name for name in USUAL_TRIGGERS if name in triggers]
    return usual[0] if usual else triggers[0] if len(triggers) == 1 else None


def annotations(raw: Any) -> tuple[Stream, Samples]:
    # Descriptions are matched as text: `events_from_annotations` would invent numbers.
    texts = [str(text).encode() for text in raw.annotations.description]
    stream = Stream(name="annotations", kind="Markers", n_channels=1, rate_hz=0, format="string")
    onsets_s = np.asarray(raw.annotations.onset) - raw.first_time
    return stream, Samples("markers", onsets_s, np.array(texts, dtype=object).reshape(-1, 1))


def read_mne(path: Path, settings: Settings) -> Iterator[Event]:
    raw = open_raw(path)
    stream, bad = describe(path, raw)
    marker_stream, markers = bids.events(path, settings) or annotations(raw)
    if trigger := _trigger_instead(raw, stream, markers, settings):
        stream = replace(stream, trigger_channel=trigger)
        yield trigger_notice(trigger)
    if stream.trigger_channel or settings.markers.trigger_channel:
        markers = Samples("markers", markers.stamps[:0], markers.values[:0])

    events = merge.in_time_order(
        (
            item
            for first, stop in pairwise(_edges(raw))
            for item in merge.timed("eeg", stream, _blocks(path, raw, first, stop), settings)
        ),
        merge.timed("markers", marker_stream, merge.one_by_one(markers), settings),
    )
    for index, event in enumerate(events):
        yield event
        if not index:  # now that the channels are known
            names = dict(zip(raw.ch_names, settings.eeg.labels or raw.ch_names, strict=True))
            yield from (Action("bad", clean(names[name])) for name in set(bad) & names.keys())


def _trigger_instead(raw: Any, stream: Stream, markers: Samples, settings: Settings) -> str | None:
    """The trigger channel, if it is a better source of codes than the annotations."""
    book, trigger = stimulus_codes(settings), trigger_channel(stream)
    texts = {text.decode() for text in markers.values[:, 0] if not text.upper().startswith(b"BAD")}
    if not trigger or settings.markers.trigger_channel or settings.markers.field:
        return None
    if not texts:
        return trigger
    if not book.codes or any(map(book.find, texts)):
        return None
    return trigger if carries_codes(raw.get_data([trigger], verbose="error"), settings) else None


def _edges(raw: Any) -> list[int]:
    """Where the recording was paused or cut, which its evenly spaced samples do not show."""
    onsets = (raw.annotations.onset - raw.first_time) * raw.info["sfreq"]
    breaks = [
        int(np.ceil(onset - 1e-3))
        for onset, text in zip(onsets, raw.annotations.description, strict=True)
        if any(word in text.casefold() for word in BREAKS) or text.upper().startswith("EDGE")
    ]
    return sorted({0, *(at for at in breaks if 0 < at < raw.n_times), int(raw.n_times)})


def _blocks(path: Path, raw: Any, first: int, stop: int) -> Iterator[Samples]:
    rate_hz = raw.info["sfreq"]
    step = max(round(rate_hz), VALUES_AT_ONCE // len(raw.ch_names))
    signals = [i for i, kind in enumerate(raw.get_channel_types()) if kind != "stim"]
    bad_spans = [
        (round((note["onset"] - raw.first_time) * rate_hz), round(note["duration"] * rate_hz))
        for note in raw.annotations
        if note["description"].upper().startswith("BAD")
    ]

    def chunks() -> Iterator[Samples]:
        for start in range(first, stop, step):
            end = min(start + step, stop)
            try:
                values = raw.get_data(start=start, stop=end, verbose="error")
            except (ValueError, RuntimeError) as error:
                raise InputError(
                    f"{path} is damaged after {start / rate_hz:.0f} s: {error}"
                ) from None
            for at, length in bad_spans:
                if at < end and at + length > start:
                    values[signals, max(at - start, 0) : at + length - start] = np.nan
            yield Samples("eeg", np.arange(start, end) / rate_hz, values.T)

    return merge.eeg_blocks(chunks(), rate_hz)


def _undo_numbering(name: str, names: list[str]) -> str:
    """MNE renames duplicates `Fz-0` and `Fz-1`, which would hide that `Fz` is ambiguous."""
    stem, _, number = name.rpartition("-")
    return stem if number.isdecimal() and {f"{stem}-0", f"{stem}-1"} <= set(names) else name

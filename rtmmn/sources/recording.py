"""rtmmn's own recordings: XDF files that also keep the order in which everything arrived.

Stream 1, `rtmmn-log`, has the settings in its description. Its samples are JSON objects for
all events that XDF has no chunk for.
"""

import json
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from rtmmn import __version__
from rtmmn.config.load import as_toml
from rtmmn.config.settings import Settings
from rtmmn.errors import InputError
from rtmmn.log import Action, ClockOffset, Event, Notice, Opened, Samples, Slot, Stream, Tick
from rtmmn.sources import merge
from rtmmn.sources import xdf_format as xdf
from rtmmn.sources.choice import OWN_KIND
from rtmmn.sources.description import description_xml, extra, parse_description
from rtmmn.sources.xdf import incomplete

FORMAT_VERSION = 1
LOG_NUMBER = 1
LOG = Stream(name="rtmmn-log", kind=OWN_KIND, n_channels=1, rate_hz=0, format="string")
BOUNDARY_EVERY_S = 10.0


@dataclass
class _Written:
    number: int
    stream: Stream
    n_samples: int = 0
    first_s: float = 0.0
    last_s: float = 0.0


class RecordingEncoder:
    """Turns the log into whole XDF chunks."""

    def __init__(self, settings: Settings, now_s: float) -> None:
        self._settings = settings
        self._now_s = self._boundary_s = now_s
        self._written = [_Written(LOG_NUMBER, LOG)]
        self._open: dict[Slot, _Written] = {}

    def start(self) -> bytes:
        xml = description_xml(
            LOG,
            format_version=str(FORMAT_VERSION),
            software_version=__version__,
            settings=as_toml(self._settings),
        )
        header = b'<?xml version="1.0"?><info><version>1.0</version></info>'
        return b"".join(
            [
                xdf.MAGIC,
                xdf.chunk(xdf.FILE_HEADER, header),
                xdf.chunk(xdf.STREAM_HEADER, xml.encode(), LOG_NUMBER),
                # Without one, readers warn that they cannot synchronise the log.
                xdf.chunk(xdf.CLOCK_OFFSET, xdf.OFFSET.pack(self._now_s, 0), LOG_NUMBER),
            ]
        )

    def encode(self, events: Iterable[Event]) -> Iterator[bytes]:
        for slot, run in groupby(events, lambda e: e.slot if isinstance(e, Samples) else None):
            if slot:
                samples = merge.joined([event for event in run if isinstance(event, Samples)])
                yield self._samples(self._open[slot], samples.stamps, samples.values)
            else:
                for event in run:
                    yield from self._other(event)

    def finish(self) -> Iterator[bytes]:
        for written in self._written:
            footer = (
                f'<?xml version="1.0"?><info><first_timestamp>{written.first_s!r}</first_timestamp>'
                f"<last_timestamp>{written.last_s!r}</last_timestamp>"
                f"<sample_count>{written.n_samples}</sample_count></info>"
            )
            yield xdf.chunk(xdf.FOOTER, footer.encode(), written.number)

    def _other(self, event: Event) -> Iterator[bytes]:
        if isinstance(event, ClockOffset):
            content = xdf.OFFSET.pack(event.stamp_s, event.offset_s)
            yield xdf.chunk(xdf.CLOCK_OFFSET, content, self._open[event.slot].number)
        elif isinstance(event, Opened):
            # A source that returns unchanged continues its stream, as other programs expect.
            written = self._open.get(event.slot)
            if written is None or _shape(written.stream) != _shape(event.stream):
                written = self._open[event.slot] = _Written(len(self._written) + 1, event.stream)
                self._written.append(written)
                xml = description_xml(event.stream).encode()
                yield xdf.chunk(xdf.STREAM_HEADER, xml, written.number)
            yield self._log("opened", slot=event.slot, stream=written.number, uid=event.stream.uid)
        elif isinstance(event, Tick):
            self._now_s = event.now_s
            yield self._log("tick")
            if event.now_s - self._boundary_s >= BOUNDARY_EVERY_S:
                self._boundary_s = event.now_s
                yield xdf.chunk(xdf.BOUNDARY, xdf.BOUNDARY_BYTES)
        elif isinstance(event, Action | Notice):
            yield self._log(type(event).__name__.lower(), **asdict(event))

    def _log(self, event: str, /, **details: Any) -> bytes:
        text = json.dumps({"event": event, **details}).encode()
        return self._samples(self._written[0], np.array([self._now_s]), np.array([[text]], object))

    def _samples(self, written: _Written, stamps: Any, values: Any) -> bytes:
        if not written.n_samples:
            written.first_s = float(stamps[0])
        written.n_samples, written.last_s = written.n_samples + len(stamps), float(stamps[-1])
        content = xdf.encode_samples(written.stream, stamps, values)
        return xdf.chunk(xdf.SAMPLES, content, written.number)


def _shape(stream: Stream) -> Stream:
    return replace(stream, uid="", source_id="", xml="")


def stored_settings(path: Path) -> dict[str, Any] | None:
    """The settings of the live run that wrote this XDF file; None for any other file."""
    tag, _, content = next(xdf.read_chunks(path), (xdf.DAMAGE, 0, b""))
    if tag != xdf.STREAM_HEADER:
        return None
    stream = parse_description(content.decode(errors="replace"))
    if (stream.name, stream.kind) != (LOG.name, LOG.kind):
        return None
    if extra(stream, "format_version") != str(FORMAT_VERSION):
        raise InputError(f"{path} was recorded by a newer rtmmn. Upgrade to open it.")
    return tomllib.loads(extra(stream, "settings"))


def read_recording(path: Path) -> Iterator[Event]:
    """The live run's log, in its order."""
    streams: dict[int, Stream] = {}
    decoders: dict[int, xdf.SampleDecoder] = {}
    slots: dict[int, Slot] = {}
    closed, damaged = set(), False
    for tag, number, content in xdf.read_chunks(path):
        if tag == xdf.STREAM_HEADER:
            streams[number] = parse_description(content.decode(errors="replace"))
            decoders[number] = xdf.SampleDecoder(streams[number])
        elif tag == xdf.FOOTER:
            closed.add(number)
        elif tag == xdf.CLOCK_OFFSET:
            if number in slots and len(content) == xdf.OFFSET.size:
                yield ClockOffset(slots[number], *xdf.OFFSET.unpack(content))
        elif not (
            tag == xdf.SAMPLES and number in decoders and (got := decoders[number].decode(content))
        ):
            damaged = True
        elif number in slots:
            yield Samples(slots[number], *got)
        elif number == LOG_NUMBER:
            try:
                event = _logged(json.loads(got[1][0, 0]), float(got[0][0]), streams, slots)
            except (ValueError, LookupError, TypeError):
                damaged = True
            else:
                yield event
    if damaged or closed != streams.keys():
        yield incomplete(path)


def _logged(
    entry: dict[str, Any], now_s: float, streams: dict[int, Stream], slots: dict[int, Slot]
) -> Event:
    kind = entry.pop("event")
    if kind == "tick":
        return Tick(now_s)
    if kind == "opened":
        slots[entry["stream"]] = entry["slot"]
        return Opened(entry["slot"], replace(streams[entry["stream"]], uid=entry["uid"]))
    return Action(**entry) if kind == "action" else Notice(**entry)

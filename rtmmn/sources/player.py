"""A recording sent out again as LSL streams."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pylsl

from rtmmn.config.settings import Settings
from rtmmn.eeg.markers import TriggerReader
from rtmmn.eeg.offsets import ClockOffsets
from rtmmn.errors import InputError
from rtmmn.log import ClockOffset, Event, Opened, Samples, Slot, Stream

CHUNK_S = 0.02
SECOND_CONSUMER_S = 3.0
TRIGGERS = Stream(name="Markers", kind="Markers", n_channels=1, rate_hz=0, format="int32")


def open_outlet(stream: Stream) -> pylsl.StreamOutlet:
    info = pylsl.StreamInfo(
        stream.name or stream.kind,
        stream.kind,
        stream.n_channels,
        stream.rate_hz,
        stream.format,
        stream.source_id,
    )
    channels = info.desc().append_child("channels")
    for channel in stream.channels:
        entry = channels.append_child("channel")
        for tag, text in [("label", channel.label), ("type", channel.kind), ("unit", channel.unit)]:
            entry.append_child_value(tag, text)
    return pylsl.StreamOutlet(info)


def play(
    log: Callable[[], Iterable[Event]],
    settings: Settings,
    *,
    speed: float = 1.0,
    wait_s: float = 30.0,
    tell: Callable[[str], object] = print,
) -> None:
    """Send the log in real time. Stamps keep their jitter and gaps, on this computer's clock."""
    streams: dict[Slot, Stream] = {}
    for event in _common_clock(log(), settings):
        if isinstance(event, Opened):
            streams.setdefault(event.slot, event.stream)
            if len(streams) == 2:
                break
    if "eeg" not in streams:
        raise InputError("The recording has no EEG to play.")
    outlets = {
        slot: open_outlet(replace(stream, source_id=f"rtmmn-play-{slot}"))
        for slot, stream in streams.items()
    }
    tell(f"Sending {' and '.join(repr(stream.name) for stream in streams.values())}.")
    _await_consumers(list(outlets.values()), wait_s)

    first_s, start_s = np.nan, pylsl.local_clock()
    markers: deque[Samples] = deque()

    def send(part: Samples, due_s: float) -> None:
        time.sleep(max(0, start_s + (due_s - first_s) / speed - pylsl.local_clock()))
        values: Any = part.values.tolist() if part.values.dtype.hasobject else part.values
        outlets[part.slot].push_chunk(values, (part.stamps - first_s + start_s).tolist())

    step = max(1, round(CHUNK_S * streams["eeg"].rate_hz))
    for event in _common_clock(log(), settings):
        if isinstance(event, Opened) and event.stream.channels != streams[event.slot].channels:
            raise InputError(f"The stream {event.stream.name!r} changes here, so playing stops.")
        if isinstance(event, Samples) and event.slot == "markers":
            markers.append(event)
        elif isinstance(event, Samples):
            first_s = event.stamps[0] if np.isnan(first_s) else first_s
            for at in range(0, len(event.stamps), step):
                part = Samples("eeg", event.stamps[at : at + step], event.values[at : at + step])
                while markers and not markers[0].stamps[-1] > part.stamps[-1]:
                    send(markers[0], markers.popleft().stamps[-1])
                send(part, part.stamps[-1])
    for late in markers:
        send(late, first_s)
    time.sleep(0.5)  # an outlet that is destroyed at once loses its last samples


def _await_consumers(outlets: list[pylsl.StreamOutlet], wait_s: float) -> None:
    """What is sent before an inlet opens is never delivered."""
    for enough, limit_s in [(any, wait_s), (all, min(wait_s, SECOND_CONSUMER_S))]:
        until_s = time.monotonic() + limit_s
        while time.monotonic() < until_s and not enough(o.have_consumers() for o in outlets):
            time.sleep(0.02)


def _common_clock(events: Iterable[Event], settings: Settings) -> Iterator[Opened | Samples]:
    """Apply the clock offsets, and turn a file's own trigger channel into markers."""
    offsets: dict[Slot, ClockOffsets] = {"eeg": ClockOffsets(), "markers": ClockOffsets()}
    trigger, column = TriggerReader(settings.markers.mask), None
    for event in events:
        if isinstance(event, ClockOffset):
            offsets[event.slot].add(event.stamp_s, event.offset_s)
        elif isinstance(event, Opened):
            yield event
            if name := event.stream.trigger_channel:
                column = [channel.label for channel in event.stream.channels].index(name)
                yield Opened("markers", TRIGGERS)
        elif isinstance(event, Samples):
            known = np.isfinite(event.stamps)
            stamps, values = event.stamps[known], event.values[known]
            shift_s = (settings.eeg if event.slot == "eeg" else settings.markers).time_offset_s
            stamps = stamps + offsets[event.slot].at(stamps) + shift_s
            if column is not None:
                for at, code in zip(*trigger.read(values[:, column]), strict=True):
                    yield Samples("markers", stamps[at : at + 1], np.array([[code]]))
            if len(stamps):
                yield Samples(event.slot, stamps, values)

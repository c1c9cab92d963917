"""Putting a file's separate streams in the order of time."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from rtmmn.config.settings import Settings
from rtmmn.eeg.offsets import REACH_S, RESET_S
from rtmmn.log import ClockOffset, Event, Opened, Samples, Slot, Stream

BLOCK_S = 1.0
JUMP_S = 1.0
AHEAD_S = 5.0  # recorders measure an offset this often


class OffsetFeed:
    """Hands out a stream's clock offsets just before the stamps that they apply to.

    In the file they come up to five seconds late, which after a restart is too late.
    """

    def __init__(self, slot: Slot, measured: Sequence[tuple[float, float]]) -> None:
        self._eras: list[list[ClockOffset]] = []  # one for each time that a clock was started
        for i, (stamp_s, offset_s) in enumerate(measured):
            if not i or abs(offset_s - measured[i - 1][1]) > RESET_S:
                self._eras.append([])
            self._eras[-1].append(ClockOffset(slot, stamp_s, offset_s))
        self._given, self._last_s = 0, -np.inf
        self.offset_s = 0.0

    def due(self, first_s: float, last_s: float) -> list[ClockOffset]:
        if not self._eras:
            return []
        while len(self._eras) > 1 and self._has_moved_on(first_s):
            self._eras.pop(0)
            self._given, self._last_s = 0, -np.inf
        era, start = self._eras[0], self._given
        while self._given < len(era) and (
            not self._given or era[self._given].stamp_s <= last_s + AHEAD_S
        ):
            self._given += 1
        self._last_s, self.offset_s = last_s, era[self._given - 1].offset_s
        return era[start : self._given]

    def _has_moved_on(self, stamp_s: float) -> bool:
        now, later = self._eras[0], self._eras[1:]
        here, there = _distance(now, stamp_s), min(_distance(era, stamp_s) for era in later)
        if later[0][0].stamp_s < now[-1].stamp_s:  # set back, so both may hold this stamp
            return (stamp_s < self._last_s - JUMP_S or here > REACH_S) and there <= max(
                here, REACH_S
            )
        return there < here


def _distance(era: list[ClockOffset], stamp_s: float) -> float:
    return max(era[0].stamp_s - stamp_s, stamp_s - era[-1].stamp_s, 0)


def eeg_blocks(chunks: Iterable[Samples], rate_hz: float) -> Iterator[Samples]:
    """Regroup chunks into blocks of about a second, none of which spans a jump in the stamps."""
    length = max(1, round(BLOCK_S * rate_hz))
    for joined in _gathered(chunks, length):
        jumps = np.flatnonzero(np.abs(np.diff(joined.stamps)) > JUMP_S) + 1
        n = len(joined.stamps)
        for first, stop in pairwise(sorted({*range(0, n - length // 2, length), *jumps, 0, n})):
            yield Samples("eeg", joined.stamps[first:stop], joined.values[first:stop])


def _gathered(chunks: Iterable[Samples], length: int) -> Iterator[Samples]:
    waiting: list[Samples] = []
    n = 0
    for part in chunks:
        waiting.append(part)
        n += len(part.stamps)
        if n >= length:
            yield joined(waiting)
            waiting, n = [], 0
    if n:
        yield joined(waiting)


def joined(parts: Sequence[Samples]) -> Samples:
    if len(parts) == 1:
        return parts[0]
    stamps = np.concatenate([part.stamps for part in parts])
    return Samples(parts[0].slot, stamps, np.concatenate([part.values for part in parts]))


Timed = tuple[float, list[Event]]  # a time on the recorder's clock, and what happens by then


def timed(
    slot: Slot,
    stream: Stream,
    blocks: Iterable[Samples],
    settings: Settings,
    offsets: Sequence[tuple[float, float]] = (),
) -> Iterator[Timed]:
    """One connection to a stream: its opening, then its blocks, each after its clock offsets."""
    feed, opening = OffsetFeed(slot, offsets), [Opened(slot, stream)]
    shift_s = (settings.eeg if slot == "eeg" else settings.markers).time_offset_s
    for block in blocks:
        due = feed.due(block.stamps[0], block.stamps[-1])
        yield block.stamps[-1] + feed.offset_s + shift_s, [*opening, *due, block]
        opening = []


def one_by_one(markers: Samples) -> Iterator[Samples]:
    for i in range(len(markers.stamps)):
        yield Samples("markers", markers.stamps[i : i + 1], markers.values[i : i + 1])


def in_time_order(eeg: Iterable[Timed], markers: Iterable[Timed]) -> Iterator[Event]:
    """Each marker comes just before the block that holds its time. Neither stream is reordered."""
    # Looking at the next marker too keeps one wild stamp from holding up all the others.
    ahead = pairwise(_then_never(markers))
    upcoming, opened = next(ahead, None), False
    for until_s, events in eeg:
        if not opened:  # errors in the EEG's description should come first
            yield events.pop(0)
            opened = True
        while upcoming and not (upcoming[0][0] > until_s and upcoming[1][0] > until_s):
            yield from upcoming[0][1]
            upcoming = next(ahead, None)
        yield from events
    while upcoming:
        yield from upcoming[0][1]
        upcoming = next(ahead, None)


def _then_never(items: Iterable[Timed]) -> Iterator[Timed]:
    yield from items
    yield np.inf, []

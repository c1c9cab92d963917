"""What was played around MNE epochs.

A dropped epoch loses its event code, yet the participant heard its stimulus. The codes come
back from the original events, or from the annotations that epochs inherit from their recording.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import mne
import numpy as np
from mne.io.eeglab.eeglab import EpochsEEGLAB
from numpy.typing import NDArray

from rtmmn.arrays import FloatArray, IntArray
from rtmmn.config.settings import Settings
from rtmmn.eeg.paradigm import Paradigm
from rtmmn.errors import InputError, listing
from rtmmn.log import Notice
from rtmmn.sources import bids, mne_files
from rtmmn.sources.choice import stimulus_codes
from rtmmn.sources.tables import find_column, numbers, read_user_table, require_column

Events = str | PathLike[str] | NDArray[Any]

SAME_TIME_S = 0.005
ROOM = 1.5  # an interval this many times the usual one could hide a stimulus
# An event that was never meant as an epoch, and also one lost by indexing, as in epochs["a"].
IGNORED = "IGNORED"
NO_STIMULUS = ("DROP DUPLICATE", "MERGE DUPLICATE")


@dataclass(frozen=True)
class History:
    """Every marker in order."""

    markers: list[str]
    onset_s: FloatArray  # NaN if unknown
    epoch: IntArray  # its index among the epochs; −1 if it has none
    notices: list[Notice] = field(default_factory=list)


def read_history(epochs: Any, events: Events | None, settings: Settings, name: str) -> History:
    """Raises InputError rather than guess what a missing epoch was."""
    order = np.argsort(epochs.selection)
    rate_hz = epochs._raw_sfreq  # of the event samples, which resampling leaves alone
    own = _markers(epochs, settings, name)
    kept = History([own[i] for i in order], epochs.events[order, 0] / rate_hz, order)
    place = np.asarray(epochs.selection)[order]
    if (np.diff(place) == 0).any():
        raise InputError(f"{name} holds an epoch twice, which would count its trial twice.")
    reasons = [why[0] if why else "" for why in epochs.drop_log]
    dropped = np.array([why not in ("", IGNORED, *NO_STIMULUS) for why in reasons])

    paradigm = Paradigm(settings)
    for labels, onset_s in _lists(epochs, events, settings, rate_hz):
        by_place = [place] if len(labels) == len(reasons) else []
        for index in [*_by_time(labels, onset_s, kept), *by_place]:
            if found := _completed(kept, labels, onset_s, index, int(dropped.sum()), paradigm):
                return found
    if events is not None:
        raise InputError(
            f"The events do not match {name}, in time or in order. Give all the events that "
            "these epochs were cut from, one list for each set of epochs."
        )
    if isinstance(epochs, EpochsEEGLAB) and settings.fit.lost_stimuli != "skip":
        raise InputError(
            f"{name} came from EEGLAB, so it does not show which epochs were rejected. Cut the "
            "cleaned recording with MNE, or if none was, say so with fit.lost_stimuli=skip."
        )
    return _unrecovered(kept, place, dropped, np.array(reasons) == IGNORED, settings, name)


def _markers(epochs: Any, settings: Settings, name: str) -> list[str]:
    """Events' names, or else their numbers. Names come first, since MNE invents numbers."""
    book, codes = stimulus_codes(settings), epochs.events[:, 2].tolist()
    names = {code: str(text) for text, code in epochs.event_id.items()}
    if any(book.find(text) for text in names.values()):
        return [names.get(code, str(code)) for code in codes]
    if any(book.find(str(code)) for code in set(codes)):
        return list(map(str, codes))
    known = listing(f"{text} = {code}" for code, text in names.items())
    raise InputError(
        f"No event of {name} has one of the codes {listing(book.codes)}. Its events are {known}; "
        "give their names or numbers as --standard and --deviant."
    )


def _lists(
    epochs: Any, events: Events | None, settings: Settings, rate_hz: float
) -> Iterator[tuple[list[str], FloatArray]]:
    """Each list of labels and onsets that may hold the whole sequence."""
    if events is None:
        yield from _annotated(epochs.annotations)
    elif not isinstance(events, str | PathLike):
        yield _numbered(np.asarray(events), rate_hz)
    elif not (path := Path(events)).exists():
        raise InputError(f"There is no file {path}.")
    elif path.suffix.lower() in (".tsv", ".csv"):
        table = read_user_table(path, ("onset",))
        onset_s = numbers(table, require_column(table, "onset", path), path)
        for wanted in [settings.markers.channel] if settings.markers.channel else bids.CODE_COLUMNS:
            if column := find_column(table, wanted):
                yield table[column][np.isfinite(onset_s)].tolist(), onset_s[np.isfinite(onset_s)]
    elif path.name.endswith(("eve.fif", "eve.fif.gz", ".eve", ".lst", ".txt")):
        try:
            listed = mne.read_events(path, verbose="error")
        except (ValueError, RuntimeError, AttributeError) as error:
            raise InputError(f"{path} cannot be read as MNE events: {error}") from None
        yield _numbered(listed, rate_hz)
    else:
        raw = mne_files.open_raw(path)
        yield from _annotated(raw.annotations)
        stream, _ = mne_files.describe(path, raw)
        if channel := settings.markers.trigger_channel or mne_files.trigger_channel(stream):
            found = mne.find_events(
                raw, channel, shortest_event=1, mask=settings.markers.mask, verbose="error"
            )
            yield _numbered(found, raw.info["sfreq"])


def _annotated(annotations: Any) -> Iterator[tuple[list[str], FloatArray]]:
    if annotations is not None:
        texts = np.array([str(text) for text in annotations.description])
        events = np.array([not text.upper().startswith(("BAD", "EDGE")) for text in texts], bool)
        yield texts[events].tolist(), np.asarray(annotations.onset)[events]


def _numbered(events: NDArray[Any], rate_hz: float) -> tuple[list[str], FloatArray]:
    if events.ndim != 2 or events.shape[1] != 3 or events.dtype.kind not in "iu":
        raise InputError("`events` must be MNE's array of integers, of the shape (n_events, 3).")
    return list(map(str, events[:, 2].tolist())), events[:, 0] / rate_hz


def _by_time(labels: list[str], onset_s: FloatArray, kept: History) -> list[IntArray]:
    """Each epoch's place in the list, if all have one. Of simultaneous labels, the commonest."""
    order, counts = np.argsort(onset_s, kind="stable"), Counter(labels)
    edges = onset_s[order].searchsorted(np.add.outer([-SAME_TIME_S, SAME_TIME_S], kept.onset_s))
    if (edges[0] == edges[1]).any():
        return []
    near = (order[first:stop].tolist() for first, stop in edges.T)
    return [np.array([max(some, key=lambda i: counts[labels[i]]) for some in near])]


def _completed(
    kept: History,
    labels: list[str],
    onset_s: FloatArray,
    index: IntArray,
    n_dropped: int,
    paradigm: Paradigm,
) -> History | None:
    """The list in the epochs' own terms, if it agrees with them and holds what was dropped."""
    meaning: dict[str, str] = {}
    for at, marker in zip(index, kept.markers, strict=True):
        if meaning.setdefault(labels[at], marker) != marker:
            return None
    epoch = np.full(len(labels), -1)
    epoch[index] = kept.epoch
    # A label that no epoch has stands for itself, unless the epochs use that very code for
    # something else: they were renumbered, and this is not one of them.
    taken = set(meaning.values())
    markers = [meaning.get(label, "" if label in taken else label) for label in labels]
    n_known = sum(marker in taken or paradigm.knows(marker) for marker in markers)
    if len(set(index)) < len(index) or n_known < len(index) + n_dropped:
        return None
    order = np.argsort(onset_s, kind="stable")
    if (np.diff(index) > 0).all():  # events of joined runs each count from their own start
        order = np.arange(len(labels))
    return History([markers[i] for i in order], onset_s[order], epoch[order])


def _unrecovered(
    kept: History, place: IntArray, dropped: Any, ignored: Any, settings: Settings, name: str
) -> History:
    """Without any list, only the intervals can show that an ignored event was no stimulus."""
    intervals_s, adjacent = np.diff(kept.onset_s), np.diff(place) == 1
    usual_s = np.median(intervals_s[adjacent]) if adjacent.any() else intervals_s.min(initial=1e9)
    roomy = np.abs(intervals_s) > ROOM * usual_s
    # Before the first epoch there is no interval to judge by; one start marker is usual there.
    suspect = np.concatenate([[ignored[: place[0]].sum() > 1], roomy, [False]])
    lost = dropped | ignored & suspect[place.searchsorted(np.arange(len(dropped)))]
    lost[place[-1] :] = False  # nothing depends on what came after the last epoch
    notices = []
    unexplained = int((roomy & adjacent & (intervals_s < 4.5 * usual_s)).sum())
    if unexplained > max(2, 0.01 * len(place)):
        text = (
            f"{name} has {unexplained} intervals that would fit another stimulus. If events were "
            "removed before epoching, the model values are wrong: give them all with --events."
        )
        notices.append(Notice("warning", "intervals", text))
    choice, n_lost = settings.fit.lost_stimuli, int(lost.sum())
    if not n_lost:
        return History(kept.markers, kept.onset_s, kept.epoch, notices)

    what = f"{name} lacks {n_lost} epochs whose event codes were lost with them"
    standards = settings.paradigm.standard
    if choice == "refuse" or (choice == "standard" and not standards):
        raise InputError(
            f"{what}, and the models must hear every stimulus. Give the original events or "
            "recording with --events (in Python, events=). Failing that, accept approximate model "
            "values with --set fit.lost_stimuli=standard or skip."
        )
    fate = "taken as standards" if choice == "standard" else "skipped"
    notices.append(
        Notice("warning", "lost", f"{what}. They were {fate}, so model values are approximate.")
    )
    if choice == "skip":
        return History(kept.markers, kept.onset_s, kept.epoch, notices)
    places = np.concatenate([place, np.flatnonzero(lost)])
    order, markers = places.argsort(), kept.markers + [standards[0]] * n_lost
    return History(
        [markers[i] for i in order],
        np.interp(places[order], place, kept.onset_s, left=np.nan),
        np.append(kept.epoch, [-1] * n_lost)[order],
        notices,
    )

"""The CSV files of muse-lsl and EEG-ExPy: stamps, channels in µV, and a marker column."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rtmmn.arrays import FloatArray
from rtmmn.config.settings import Settings
from rtmmn.eeg.labels import sensor_kind
from rtmmn.errors import InputError, listing
from rtmmn.log import Channel, Event, Samples, Stream
from rtmmn.sources import merge
from rtmmn.sources.tables import find_column, numbers, read_user_table

STAMP_COLUMNS = ("timestamps", "timestamp")
_NUMERIC = re.compile(r"[+\-−]?[.,]?\d")


def load_csv(path: Path) -> tuple[Stream, Samples]:
    table = read_user_table(path, STAMP_COLUMNS)
    stamp_column = next((c for name in STAMP_COLUMNS if (c := find_column(table, name))), None)
    if stamp_column is None:
        what = (
            "lists events and has no EEG" if find_column(table, "onset") else "is not a recording"
        )
        raise InputError(
            f"{path.name} {what}: it has no `timestamps` column among {listing(table.columns)}. "
            "Give the recording itself; `rtmmn predict` takes a table of stimuli."
        )
    stamps = numbers(table, stamp_column, path)
    labels = [label for label in table.columns if label and label != stamp_column]
    if len(set(labels)) == len(labels):
        labels = [label for label in labels if any(map(_NUMERIC.match, table[label]))]  # no remarks
    if not labels or len(set(labels)) < len(labels):
        raise InputError(f"{path.name} needs one distinctly named column for each channel.")
    channels = [Channel(label, unit="uV") for label in labels]
    triggers = [c.label for c in channels if sensor_kind(c, "EEG") == "trigger"]
    values = np.column_stack([numbers(table, label, path) for label in labels])
    for label in triggers:  # an empty cell means no marker
        np.nan_to_num(values[:, labels.index(label)], copy=False)
    stream = Stream(
        name=path.name,
        kind="EEG",
        n_channels=len(labels),
        rate_hz=_rate_hz(stamps[np.isfinite(stamps)], path),
        n_samples=len(stamps),
        format="double64",
        channels=tuple(channels),
        trigger_channel=triggers[0] if len(triggers) == 1 else None,
    )
    return stream, Samples("eeg", stamps, values)


def read_csv(path: Path, settings: Settings) -> Iterator[Event]:
    stream, samples = load_csv(path)
    if not (stream.trigger_channel or settings.markers.trigger_channel):
        raise InputError(
            f"{path.name} has no single marker column among "
            f"{listing(c.label for c in stream.channels)}. Name it as markers.trigger_channel."
        )
    blocks = merge.eeg_blocks([samples], stream.rate_hz)
    return merge.in_time_order(merge.timed("eeg", stream, blocks, settings), ())


def _rate_hz(stamps: FloatArray, path: Path) -> float:
    """The file declares no rate. Amplifiers use round ones, and stamps show them within 0.5%."""
    lag = min(512, len(stamps) // 4)
    span_s = float(np.median(stamps[lag:] - stamps[:-lag])) if lag else 0.0
    if not span_s > 0:
        raise InputError(f"{path.name} has too few rising timestamps to tell its sampling rate.")
    measured = lag / span_s
    if measured < 5:
        raise InputError(f"The timestamps of {path.name} seem to be milliseconds. Use seconds.")
    usual = [base * 2.0**k for base in (125, 128, 100, 150, 220) for k in range(-1, 8)]
    nearest = min(usual, key=lambda rate: abs(rate - measured))
    return nearest if abs(nearest / measured - 1) < 0.005 else round(measured, 3)

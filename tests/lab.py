"""A small synthetic recording, and ways to put it before the monitor."""

import subprocess
import sys
import time
from dataclasses import dataclass, replace

import numpy as np

import rtmmn
from rtmmn.log import Channel, ClockOffset, Opened, Samples, Stream
from rtmmn.monitor.engine import Monitor
from rtmmn.monitor.reports import Epoch, Trial
from rtmmn.sources import xdf_format as xdf
from rtmmn.sources.description import description_xml

RATE = 250
LABELS = ("Fz", "Cz", "Pz", "F3", "M1", "M2")
GAINS = np.array([1.0, 0.8, 0.2, 0.7, -0.2, -0.2])
START_S = 700.0
CODES = {"standard": "1", "deviant": "2"}
UNFILTERED = {"filter.highpass_hz": 0, "filter.lowpass_hz": 0, "filter.notch_hz": []}
RTMMN = [sys.executable, "-m", "rtmmn_apps"]


def eeg_stream(labels=LABELS, unit="microvolts", **changes):
    channels = tuple(Channel(label, "EEG", unit) for label in labels)
    stream = Stream(
        name="Amp",
        kind="EEG",
        n_channels=len(labels),
        rate_hz=RATE,
        format="float32",
        channels=channels,
        host="lab",
    )
    return replace(stream, **changes)


def marker_stream(**changes):
    stream = Stream(
        name="Tones", kind="Markers", n_channels=1, rate_hz=0, format="string", host="lab"
    )
    return replace(stream, **changes)


def texts(words):
    return np.array([[str(word).encode()] for word in words], dtype=object).reshape(-1, 1)


@dataclass
class Part:
    """One stream. `times` are true; `stamps`, where given, are what the sender wrote."""

    stream: Stream
    times: np.ndarray
    values: np.ndarray
    stamps: np.ndarray = None
    offsets: tuple = ()  # (true time, offset)

    def without(self, first, stop):
        keep = np.r_[:first, stop : len(self.times)]
        stamps = None if self.stamps is None else self.stamps[keep]
        return replace(self, times=self.times[keep], values=self.values[keep], stamps=stamps)

    def chunks(self, size):
        stamps = self.times if self.stamps is None else self.stamps
        for at in range(0, len(stamps), size):
            rows = slice(at, at + size)
            yield self.times[rows][-1], stamps[rows], self.values[rows]


class Lab:
    """Tones about every 0.5 s; deviants add −6 µV at Fz, 160 ms later."""

    def __init__(self, seed=0, n_trials=60, effect_uv=-6.0):
        rng = np.random.default_rng(seed)
        self.deviant = np.concatenate([[0] * n + [1] for n in rng.integers(2, 6, n_trials)])
        self.deviant = self.deviant[:n_trials].astype(bool)
        self.onsets = 4 * RATE + np.cumsum(rng.integers(120, 135, n_trials))
        data = rng.normal(0, 4, (self.onsets[-1] + 2 * RATE, len(LABELS)))
        bump = np.exp(-0.5 * ((np.arange(100) / RATE - 0.16) / 0.03) ** 2)
        for onset in self.onsets[self.deviant]:
            data[onset : onset + 100] += effect_uv * np.outer(bump, GAINS)
        self.data = data.astype("f4")
        times = START_S + np.arange(len(data)) / RATE
        self.eeg = Part(eeg_stream(), times, self.data.copy())
        self.markers = Part(marker_stream(), times[self.onsets], texts(1 + self.deviant))

    def epochs(self):
        """(n_trials, n_samples, n_channels), cut by plain indexing."""
        epochs = self.data[self.onsets[:, None] + np.arange(-25, 151)].astype(float)
        return epochs - epochs[:, :25].mean(axis=1, keepdims=True)

    def touching(self, first, stop, margin=0):
        """The trials whose epochs reach into these samples."""
        return (self.onsets + 150 >= first) & (self.onsets - 25 - margin < stop)

    def log(self, block=25, marker_lag_s=0.0):
        timed = []
        for slot, part, size in [("eeg", self.eeg, block), ("markers", self.markers, 1)]:
            if part is not None:
                lag_s = marker_lag_s * (slot == "markers")
                timed += [(-np.inf, Opened(slot, part.stream))]
                timed += [(t, ClockOffset(slot, t - o, o)) for t, o in part.offsets]
                timed += [(t + lag_s, Samples(slot, *rest)) for t, *rest in part.chunks(size)]
        return [event for _, event in sorted(timed, key=lambda item: item[0])]

    def write(self, path, *others, interleaved=True):
        parts = [part for part in (*others, self.eeg, self.markers) if part is not None]
        head, body, foot = [xdf.MAGIC, xdf.chunk(1, b"<info><version>1.0</version></info>")], [], []
        for number, part in enumerate(parts, 1):
            head.append(xdf.chunk(2, description_xml(part.stream).encode(), number))
            for t, stamps, values in part.chunks(25 if len(part.times) > 2000 else 1):
                body.append(
                    (t, xdf.chunk(3, xdf.encode_samples(part.stream, stamps, values), number))
                )
            body += [(t, xdf.chunk(4, xdf.OFFSET.pack(t - o, o), number)) for t, o in part.offsets]
            count = f"<info><sample_count>{len(part.times)}</sample_count></info>"
            foot.append(xdf.chunk(6, count.encode(), number))
        body += [(t, xdf.chunk(5, xdf.BOUNDARY_BYTES)) for t in self.eeg.times[:: 5 * RATE]]
        if interleaved:
            body.sort(key=lambda item: item[0])
        path.write_bytes(b"".join([*head, *(content for _, content in body), *foot]))
        return path


class Watched:
    """A monitor that has been fed a whole log, and what it reported."""

    def __init__(self, events, overrides=(), **shortcuts):
        tables = {"evidence.models": ["null", "DD", "SSA_10"], **dict(overrides)}
        self.reports = []
        settings = rtmmn.load_settings(None, tables, **{**CODES, **shortcuts})
        self.monitor = Monitor(settings, self.reports.append)
        for event in events:
            self.monitor.feed(event)
        self.monitor.finish()
        self.trials = self.of(Trial)
        self.status = np.array([trial.status for trial in self.trials])
        self.epochs = [epoch.samples for epoch in self.of(Epoch)]

    def of(self, kind):
        return [report for report in self.reports if isinstance(report, kind)]

    @property
    def said(self):
        return " ".join(getattr(report, "text", "") for report in self.reports)


def run_rtmmn(*arguments, **options):
    command = [*RTMMN, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=180, **options)


def wait_for(condition, seconds=60):
    until = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < until, "The condition was not met in time."
        time.sleep(0.05)
    return found

"""Replay of long recordings beside pyxdf and MNE, how its cost grows, and start-up."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

import rtmmn
from benchmarks.figure import Figure
from rtmmn.log import Channel, Opened, Samples, Stream, Tick
from rtmmn.monitor.engine import Monitor
from rtmmn.sources import xdf_format as xdf
from rtmmn.sources.description import description_xml

MARKERS = Stream(name="Tones", kind="Markers", n_channels=1, rate_hz=0, format="int32")
RTMMN = [sys.executable, "-m", "rtmmn_apps"]
# The quickest way through MNE: the same IIR filter in place, in one pass, and no copies.
PEER = """
import sys, mne, numpy as np, pyxdf
eeg, markers = pyxdf.load_xdf(sys.argv[1], dejitter_timestamps=False)[0]
info = mne.create_info(eeg["time_series"].shape[1], 1000, "eeg")
raw = mne.io.RawArray(eeg.pop("time_series").T, info, verbose="error")
iir = {"order": 2, "ftype": "butter"}
raw.filter(0.1, 30, method="iir", iir_params=iir, phase="forward", verbose="error")
at = np.searchsorted(eeg["time_stamps"], markers["time_stamps"])
events = np.column_stack([at, 0 * at, markers["time_series"][:, 0]])
epochs = mne.Epochs(raw, events, tmin=-0.1, tmax=0.6, reject={"eeg": 150}, verbose="error")
for code in "12":
    epochs[code].average()
"""
# A child's peak memory starts at its parent's, so a small process has to start it.
STOPWATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], capture_output=True, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def log(seconds: int, n_channels: int, rate: int) -> Iterator[Opened | Samples]:
    """Half-second blocks of noise, as LabRecorder writes them, each with one tone."""
    rng = np.random.default_rng(0)
    channels = tuple(Channel(f"E{i}", "EEG", "uV") for i in range(n_channels))
    shape = {"n_channels": n_channels, "rate_hz": rate, "channels": channels}
    yield Opened("eeg", Stream(name="Amp", kind="EEG", format="float32", **shape))
    yield Opened("markers", MARKERS)
    noise, n = rng.normal(0, 10, (97 * rate, n_channels)).astype("f4"), rate // 2
    for block in range(2 * seconds):
        stamps, at = 100 + (block * n + np.arange(n)) / rate, rng.integers(len(noise) - n)
        yield Samples("markers", stamps[:1], np.array([[1 + (rng.random() < 0.2)]]))
        yield Samples("eeg", stamps, noise[at : at + n])


def write(path: Path, seconds: int) -> Path:
    streams = {}
    with path.open("wb") as file:
        file.write(xdf.MAGIC + xdf.chunk(xdf.FILE_HEADER, b"<info><version>1.0</version></info>"))
        for event in log(seconds, 64, 1000):
            number = 1 + (event.slot == "markers")
            if isinstance(event, Opened):
                streams[number] = event.stream
                file.write(
                    xdf.chunk(xdf.STREAM_HEADER, description_xml(event.stream).encode(), number)
                )
            else:
                content = xdf.encode_samples(streams[number], event.stamps, event.values)
                file.write(xdf.chunk(xdf.SAMPLES, content, number))
    return path


def cost(*command: object) -> tuple[float, float]:
    """Wall seconds and peak megabytes."""
    launch = [sys.executable, "-S", "-c", STOPWATCH, *map(str, command)]
    seconds, kilobytes = subprocess.check_output(launch, text=True).split()
    return float(seconds), int(kilobytes) / 1024


def replay_cost(path: Path) -> tuple[float, float]:
    codes = ["--standard=1", "--deviant=2"]
    return cost(*RTMMN, "replay", path, *codes, "--no-gui", "--out", path.with_suffix(""))


def long_run() -> Iterator[Figure]:
    """Eight hours of 64 channels through the engine, with ticks as in a live run."""
    monitor = Monitor(rtmmn.load_settings(standard=1, deviant=2), lambda report: None)
    seconds, sizes = {}, {}
    for event in log(8 * 3600, 64, 250):
        start, trial = time.perf_counter(), monitor.analysis.n_trials
        monitor.feed(event)
        if isinstance(event, Samples) and event.slot == "eeg":
            monitor.feed(Tick(event.stamps[-1]))
        if 500 <= trial < 700 or 50_000 <= trial < 50_200:
            seconds[trial] = seconds.get(trial, 0) + time.perf_counter() - start
        if trial in (3600, 57_000):
            sizes[trial] = psutil.Process().memory_info().rss / 2**20
    early, late = (1e3 * np.median([seconds[at + i] for i in range(200)]) for at in (500, 50_000))
    title = "Engine time for trial 50,000"
    yield Figure(
        title, f"{late:.2f} ms", f"trial 500: {early:.2f} ms", "the same", late < 1.15 * early
    )
    start, end = sizes.values()
    title = "Engine memory after 8 h of 64 channels"
    yield Figure(title, f"{end:.0f} MB", f"after 30 min: {start:.0f} MB", "flat", end < start + 5)


def run() -> Iterator[Figure]:
    ours, peer = (
        min(cost(*command)[0] for _ in range(7))
        for command in ([*RTMMN, "--help"], [sys.executable, "-c", "import numpy"])
    )
    found = f"{1e3 * ours:.0f} ms ({ours / peer:.2f} ×)"
    yield Figure(
        "`rtmmn --help`", found, f"import numpy: {1e3 * peer:.0f} ms", "≤ 3 ×", ours <= 3 * peer
    )

    with tempfile.TemporaryDirectory() as folder:
        hour, tenth = (write(Path(folder, f"{seconds}.xdf"), seconds) for seconds in (3600, 360))
        (long_s, long_mb), (short_s, short_mb) = replay_cost(hour), replay_cost(tenth)
        (peer_s, peer_mb), (short_peer_s, _) = (
            cost(sys.executable, "-c", PEER, p) for p in (hour, tenth)
        )
    title, who = "`rtmmn replay`, 1 h of 64 ch at 1 kHz", "pyxdf and MNE, averages only"
    found = f"{long_s:.1f} s ({peer_s / long_s:.1f} × as fast)"
    yield Figure(
        f"{title}: time", found, f"{who}: {peer_s:.1f} s", "2 × as fast", peer_s >= 2 * long_s
    )
    found = f"{long_mb:.0f} MB ({long_mb / peer_mb:.2f} ×)"
    yield Figure(f"{title}: memory", found, f"{peer_mb:.0f} MB", "≤ 0.25 ×", long_mb <= peer_mb / 4)
    yield Figure("The same, 6 min: time", f"{short_s:.1f} s", f"{short_peer_s:.1f} s")
    found = f"{long_s / short_s:.1f} × the time, {long_mb / short_mb:.2f} × the memory"
    flat = long_s <= 10 * short_s and long_mb <= 1.15 * short_mb
    yield Figure("Ten times the recording", found, "", "linear, flat", flat)
    yield from long_run()

"""Latency and CPU of a live run, beside MNE-LSL and bare pylsl.

This process is the amplifier: 10-sample chunks, and a marker every 0.6 s. Each contender runs
alone, in a process of its own.
"""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import psutil
import pylsl

from benchmarks.contenders import TMAX_S
from benchmarks.figure import Figure
from rtmmn.log import Channel, Stream
from rtmmn.sources.player import open_outlet

SECONDS, WARM_UP_S, CHUNK = 50, 18, 10


@dataclass
class Measured:
    epoch_ms: np.ndarray  # from the last sample's push
    answer_ms: np.ndarray  # from the marker's push
    cpu_percent: float
    n_lost: int


def listen(name: str, outlet: str, times: list[float], done: threading.Event) -> threading.Thread:
    (info,) = pylsl.resolve_byprop("source_id", f"{outlet}:{name}-markers", timeout=60)
    inlet = pylsl.StreamInlet(info)
    inlet.open_stream(10)

    def pull() -> None:
        while not done.is_set():
            if inlet.pull_sample(0.2)[0]:
                times.append(pylsl.local_clock())

    thread = threading.Thread(target=pull)
    thread.start()
    return thread


def delays_ms(received: list[float], sent: list[float]) -> np.ndarray:
    """Each arrival against the latest push before it, once the run has warmed up."""
    arrivals = np.array([t for t in received if sent[0] + WARM_UP_S < t < sent[-1] + 0.4])
    return 1e3 * (arrivals - np.array(sent)[np.searchsorted(sent, arrivals) - 1])


def measure(contender: str, n_channels: int = 64, rate: int = 1000) -> Measured:
    name = f"bench-{uuid.uuid4().hex[:8]}"
    channels = tuple(Channel(f"E{i}", "eeg", "microvolts") for i in range(n_channels))
    common = {"kind": "EEG", "rate_hz": rate, "format": "float32", "source_id": name}
    eeg = open_outlet(Stream(name=name, n_channels=n_channels, channels=channels, **common))
    common |= {"kind": "Markers", "rate_hz": 0, "channels": (Channel("code", "stim", "none"),)}
    markers = open_outlet(Stream(name=f"{name}-markers", n_channels=1, **common))

    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "benchmarks.contenders", contender, name]
        outlets = {"echo": ["rtmmn-stimuli"]}.get(contender, [])
        if contender in ("terminal", "window"):
            command = [sys.executable, "-m", "rtmmn_apps", "live", "--publish", "--out", folder]
            command += [
                "--eeg",
                name,
                "--markers",
                f"{name}-markers",
                "--standard=1",
                "--deviant=2",
            ]
            command += [f"--set=epochs.tmax_s={TMAX_S}"] + ["--no-gui"] * (contender == "terminal")
            outlets = ["rtmmn-stimuli", "rtmmn-trials"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(command, text=True, **pipes)
        answers, epochs, done = [], [], threading.Event()
        threads = [
            listen(name, *pair, done) for pair in zip(outlets, (answers, epochs), strict=False)
        ]
        markers.wait_for_consumers(60)
        time.sleep(2)
        marked, closed, cpu_percent = send(
            eeg, markers, n_channels, rate, psutil.Process(process.pid)
        )
        done.set()
        for thread in threads:
            thread.join()
        if contender in ("terminal", "window"):
            process.send_signal(signal.SIGINT)
        printed, errors = process.communicate()
    if process.returncode:
        raise RuntimeError(errors)
    epochs = epochs or [float(word) for word in printed.rpartition("times")[2].split()]
    n_lost = len(closed) - sum(t < closed[-1] + 0.4 for t in epochs)
    return Measured(delays_ms(epochs, closed), delays_ms(answers, marked), cpu_percent, n_lost)


def send(eeg, markers, n_channels, rate, process):
    """Return when each marker was pushed, when each epoch's last sample was, and the CPU share."""
    rng = np.random.default_rng(0)
    noise = rng.normal(0, 10, (SECONDS * rate, n_channels)).astype("f4")
    # Onsets lie mid-chunk, so that one sample more or less in an epoch changes nothing, and
    # 0.6 s apart, so that a marker and the end of an epoch do not coincide.
    onsets = {int(at) for at in np.arange(1, SECONDS - 1, 0.6) * rate // CHUNK * CHUNK}
    # Deviants evoke a response, since families are compared only once there is a verdict.
    for onset in sorted(onsets)[2::3]:
        noise[onset + rate // 10 : onset + rate // 5, : n_channels // 2] -= 10
    marked, closed, start_s = [], [], pylsl.local_clock()
    for first in range(0, len(noise), CHUNK):
        last_s = start_s + (first + CHUNK - 1) / rate
        time.sleep(max(0, last_s - pylsl.local_clock()))
        if first == WARM_UP_S * rate:
            process.cpu_percent()
        if first - round(TMAX_S * rate) in onsets:
            closed.append(pylsl.local_clock())
        eeg.push_chunk(noise[first : first + CHUNK], last_s)
        if first in onsets:
            # A stimulus computer's markers do not keep step with the amplifier's chunks.
            time.sleep(rng.uniform(0, 0.7 * CHUNK / rate))
            marked.append(pylsl.local_clock())
            markers.push_sample([1 + (len(marked) % 3 == 0)], start_s + (first + CHUNK // 2) / rate)
    return marked, closed, process.cpu_percent()


@contextlib.contextmanager
def display() -> Iterator[None]:
    """A real X server, so that the window really draws."""
    server = subprocess.Popen(
        ["Xvfb", "-displayfd", "1", "-screen", "0", "1440x900x24", "-nolisten", "tcp"],
        stdout=subprocess.PIPE,
        text=True,
    )
    before = dict(os.environ)
    os.environ.update(DISPLAY=f":{server.stdout.readline().strip()}", QT_QPA_PLATFORM="xcb")
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
        server.terminate()
        server.communicate()


def compare(
    measure: str, ours: float, peer: float, who: str, share: float, unit: str = "ms"
) -> Figure:
    target = f"≤ {share:g} × peer"
    mine = f"{ours:.2f} {unit} ({ours / peer:.2f} ×)"
    return Figure(measure, mine, f"{who}: {peer:.2f} {unit}", target, ours <= share * peer)


def run() -> Iterator[Figure]:
    tuned = {}
    for size in [(64, 1000), (256, 2000)]:
        tuned[size] = np.median(measure("tuned", *size).epoch_ms)
        ours = np.median(measure("rtmmn", *size).epoch_ms)
        title = f"Last sample → epoch in a callback, {size[0]} ch at {size[1]} Hz, median"
        yield compare(title, ours, tuned[size], "tuned MNE-LSL", 0.5)

    terminal, echo = measure("terminal"), np.median(measure("echo").answer_ms)
    title = "Last sample → evidence and verdict from `rtmmn-trials`, 64 ch, median"
    yield compare(title, np.median(terminal.epoch_ms), tuned[64, 1000], "its bare epoch", 1)
    answer = np.median(terminal.answer_ms)
    title = "Marker → values and advice from `rtmmn-stimuli`, median"
    yield Figure(
        title, f"{answer:.2f} ms", f"bare pylsl: {echo:.2f} ms", "within 1 ms", answer - echo <= 1
    )
    with display():
        window = measure("window")
    for title, field in [("Marker → values", "answer_ms"), ("Last sample → verdict", "epoch_ms")]:
        with_it, without = (np.percentile(getattr(m, field), 99) for m in (window, terminal))
        yield compare(f"{title} with the window open, p99", with_it, without, "no window", 2)
    yield Figure("Trials lost with the window open", str(window.n_lost), "", "0", not window.n_lost)
    peer = measure("default").cpu_percent
    yield compare(
        "Engine CPU, all models, 64 ch", terminal.cpu_percent, peer, "default MNE-LSL", 0.5, "%"
    )

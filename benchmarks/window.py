"""The window's frame rate and CPU, and the engine's delay with and without it.

A live run takes 64 channels at 1 kHz from another process, through LSL. The window is on the
present display, or offscreen where there is none.
"""

import os
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
from pylsl import local_clock

from benchmarks.figure import Figure
from rtmmn.config.load import load_settings
from rtmmn.log import Channel, Event, Samples, Stream
from rtmmn.session.live import Live
from rtmmn_apps.gui import link
from rtmmn_apps.gui.pipes import Child

N_CHANNELS, RATE_HZ, CHUNK = 64, 1000, 10
WARM_UP_S, MEASURED_S = 15, 30
PAINTS = "RTMMN_BENCHMARK_PAINTS"  # the file in which the window notes each frame


class Timed(Live):
    """Notes how long after its last sample each chunk has been dealt with, and the CPU used."""

    def __init__(self, name: str, out: Path) -> None:
        settings = load_settings(standard="1", deviant="2", eeg=name, markers=f"{name}-markers")
        super().__init__(settings, out=out, duration_s=WARM_UP_S + MEASURED_S)
        self.processes = [psutil.Process()]
        self.delays_ms: list[float] = []
        self.readings: list[list[float]] = []  # the time, then each process's CPU time

    def _feed(self, events: Iterable[Event]) -> None:
        super()._feed(events := list(events))
        if self._elapsed_s() < WARM_UP_S or self.stopping:
            return
        chunks = [e.stamps for e in events if isinstance(e, Samples) and e.slot == "eeg"]
        for stamps in chunks:
            self.delays_ms += list(1e3 * (local_clock() - stamps[CHUNK - 1 :: CHUNK]))
        if not self.readings or time.time() - self.readings[-1][0] > 1:
            self.readings.append([time.time(), *(sum(p.cpu_times()[:2]) for p in self.processes)])

    def cores(self) -> np.ndarray:
        elapsed_s, *used_s = np.subtract(self.readings[-1], self.readings[0])
        return np.array(used_s) / elapsed_s


def run() -> Iterator[Figure]:
    name = f"benchmark-{uuid.uuid4().hex}"
    on_screen = sys.platform != "linux" or "DISPLAY" in os.environ
    with tempfile.TemporaryDirectory() as scratch:
        paints = Path(scratch, "paints")
        environment = {PAINTS: str(paints), "PYTHONPATH": str(Path(__file__).parents[1])}
        environment |= {} if on_screen else {"QT_QPA_PLATFORM": "offscreen"}
        source = subprocess.Popen([sys.executable, "-m", "benchmarks.window", name])
        try:
            bare, watched = (
                Timed(name, Path(scratch, "bare")),
                Timed(name, Path(scratch, "watched")),
            )
            bare.run()
            with (
                patch.dict(os.environ, environment),
                patch.object(link, "Child", lambda _: Child("benchmarks.window")),
            ):
                window = link.Link(watched, stay_open=False)
            watched.consumers.append(window)
            watched.processes.append(psutil.Process(window.child.process.pid))
            watched.run()
        finally:
            source.kill()
            source.wait()
        painted = np.loadtxt(paints)

    first, last = watched.readings[0][0], watched.readings[-1][0]
    painted = painted[(painted >= first) & (painted <= last)]
    rate, (engine, drawing) = len(painted) / (last - first), watched.cores()
    where = "on screen" if on_screen else "offscreen"
    yield Figure(
        f"Window, {N_CHANNELS} channels at 1 kHz, {where}: frames a second, and CPU",
        f"{rate:.1f}, {drawing:.0%} of a core",
        target="30, under 50%",
        met=bool(rate >= 30 and drawing < 0.5),
    )
    yield Figure("Time between frames, 99%", f"{1e3 * np.quantile(np.diff(painted), 0.99):.0f} ms")
    ours, peer = (np.quantile(session.delays_ms, [0.5, 0.99]) for session in (watched, bare))
    yield Figure(
        "Chunk due → processed, with the window: median, 99%",
        f"{ours[0]:.2f} ms, {ours[1]:.2f} ms",
        f"without: {peer[0]:.2f} ms, {peer[1]:.2f} ms",
        "99% at most twice that without",
        bool(ours[1] <= 2 * peer[1]),
    )
    yield Figure("Engine CPU with the window", f"{engine:.1%}", f"without: {bare.cores()[0]:.1%}")


def send(name: str) -> None:
    """Noise, with a marker every half second, for as long as the benchmark could take."""
    from rtmmn.sources.player import open_outlet
    from rtmmn.sources.simulated_head import cap

    channels = tuple(Channel(label, "EEG", "microvolts") for label in cap(N_CHANNELS))
    eeg = open_outlet(
        Stream(
            name=name,
            kind="EEG",
            n_channels=N_CHANNELS,
            rate_hz=RATE_HZ,
            format="float32",
            channels=channels,
        )
    )
    markers = open_outlet(
        Stream(name=f"{name}-markers", kind="Markers", n_channels=1, rate_hz=0, format="string")
    )
    rng, start_s = np.random.default_rng(0), local_clock()
    for chunk in range(4 * (WARM_UP_S + MEASURED_S) * RATE_HZ // CHUNK):
        values = 40 * rng.standard_normal((CHUNK, N_CHANNELS), np.float32)
        due_s = start_s + chunk * CHUNK / RATE_HZ
        time.sleep(max(0, due_s - local_clock()))
        eeg.push_chunk(values, due_s)
        if chunk % (RATE_HZ // CHUNK // 2) == 0:
            markers.push_sample(["2" if rng.random() < 0.2 else "1"], due_s)


def draw() -> None:
    """The ordinary window's process, noting when it paints the traces."""
    from rtmmn_apps.gui.__main__ import main
    from rtmmn_apps.gui.panels.eeg import Scope

    paint = Scope.paintEvent
    with Path(os.environ[PAINTS]).open("w", buffering=1) as notes:

        def noted(scope: Scope, event: object) -> None:
            paint(scope, event)
            print(time.time(), file=notes)

        with patch.object(Scope, "paintEvent", noted):
            main()


if __name__ == "__main__":
    send(sys.argv[1]) if sys.argv[1:] else draw()

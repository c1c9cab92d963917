"""The stimulus side: the simulator's speed, the client's cost, and the demo's time to a verdict."""

import math
import time
import uuid
from collections.abc import Iterator

import numpy as np

from benchmarks.figure import Figure, best_s
from rtmmn.config.load import load_settings
from rtmmn.design.sequences import generate, interpret
from rtmmn.eeg.paradigm import Paradigm, as_stimuli
from rtmmn.log import Opened, Samples, Stream
from rtmmn.monitor.engine import Monitor
from rtmmn.present.demo import EFFECT, demo_settings, demo_traits
from rtmmn.present.participant import describe
from rtmmn.present.presenter import LEAD_IN_S
from rtmmn.sources.simulator import Participant, Traits, simulate

PRESETS = (
    *("oddball", "multi-feature", "three-stimulus", "roving"),
    *("flip-flop", "many-standards", "markov"),
)
N_SEEDS = 10
LONGEST_S = 90


def run() -> Iterator[Figure]:
    yield simulator_speed()
    yield client_cost()
    for preset in PRESETS:
        times_s = [demo_verdict_s(preset, seed) for seed in range(N_SEEDS)]
        yield Figure(
            f"Demo, {preset}: EEG until the verdict, median and longest of {N_SEEDS} seeds",
            f"{np.median(times_s):.0f} s, {max(times_s):.0f} s",
            target="median under 60 s",
            met=bool(np.median(times_s) < 60),
        )


def simulator_speed() -> Figure:
    sequence, traits = np.arange(1200) % 5 // 4, Traits(channels=64)
    n_values = simulate(sequence, traits)[0].size
    ours_s = best_s(lambda: simulate(sequence, traits))
    white_s = best_s(lambda: np.random.default_rng(0).standard_normal(n_values, np.float32))
    return Figure(
        "Simulating 10 min of 64 channels at 250 Hz",
        f"{ours_s:.2f} s",
        f"white noise: {white_s:.2f} s",
    )


def client_cost() -> Figure:
    import pylsl

    from rtmmn.client import Client

    name = f"benchmark-{uuid.uuid4().hex}"
    bare = pylsl.StreamOutlet(pylsl.StreamInfo(f"{name}-bare", "Markers", 1, 0, "string", name))
    ours_us, bare_us = [], []
    with Client(name=name) as client:
        for _ in range(1000):
            for job, times_us in (
                (lambda: (client.choose(), client.mark()), ours_us),
                (lambda: bare.push_sample(["1"]), bare_us),
            ):
                time.sleep(0.002)
                start = time.perf_counter()
                job()
                times_us.append(1e6 * (time.perf_counter() - start))
    ours, peer = (
        f"{np.median(us):.0f} µs, {np.quantile(us, 0.99):.0f} µs" for us in (ours_us, bare_us)
    )
    return Figure("choose() and mark() with no monitor: median, 99%", ours, f"push_sample: {peer}")


def demo_verdict_s(preset: str, seed: int, effect: float = EFFECT) -> float:
    """The demo's sequence and participant, fed to the monitor without LSL and at full speed."""
    overrides = [f"present.seed={seed}", "evidence.models=DD"]  # the verdict needs no others
    settings = demo_settings(load_settings(preset), overrides, adaptive=False)
    paradigm = Paradigm(settings)
    participant = Participant(demo_traits(settings, effect), paradigm.world)
    rate_hz = round(participant.traits.rate_hz)
    monitor = Monitor(settings, lambda _: None)
    monitor.feed(Opened("eeg", describe("eeg", participant)))
    markers = Stream(name="markers", kind="Markers", n_channels=1, rate_hz=0, format="string")
    monitor.feed(Opened("markers", markers))
    events = [event._replace(onset_s=event.onset_s + LEAD_IN_S) for event in generate(settings)]
    for second in range(LONGEST_S):
        due = [event for event in events if second <= event.onset_s < second + 1]
        for stimulus in interpret(paradigm, due):
            participant.hear(as_stimuli([stimulus]), fresh=stimulus.fresh)
        for event in due:
            code = np.array([[event.marker.encode()]], dtype=object)
            monitor.feed(Samples("markers", np.array([event.onset_s]), code))
        monitor.feed(
            Samples("eeg", second + np.arange(rate_hz) / rate_hz, participant.read(rate_hz))
        )
        if monitor.analysis.detected_at_trial:
            return second + 1
    return math.inf

"""Trials to a verdict, beside the ROI average; and the cost of a trial."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from scipy.stats import sem

from benchmarks.figure import Figure
from benchmarks.verdict_runs import (
    BASELINE_VARIANCES,
    CLEAR,
    DATA,
    RATE_HZ,
    TIMES_S,
    UNCLEAR,
    Recording,
    baseline_trials,
    muse,
    oddball,
    simulated,
    verdict_trial,
)
from rtmmn.arrays import FloatArray
from rtmmn.evidence.detector import Detector, Search
from rtmmn.evidence.trials import Trials
from rtmmn.sources.simulated_head import draw_head
from rtmmn.sources.simulator import Traits

# Recordings are long enough for the baseline to reach its verdict too, nearly always.
N_PARTICIPANTS, N_TRIALS, N_STARTS = 16, 9000, 15
UNUSUAL_UV, N_UNUSUAL_TRIALS, N_UNUSUAL_RESPONSES = 3, 3000, 5


def run() -> Iterator[Figure]:
    yield from cost()
    if DATA.is_dir():
        sessions = {name: muse(name) for name in CLEAR + UNCLEAR}
        yield from real_speed(sessions)
    else:
        yield Figure("Real recordings", "absent: point RTMMN_DATA at them")
    yield from (simulated_speed(n_channels) for n_channels in (32, 64))
    yield unusual_speed()


def race(recordings: Iterable[Recording]) -> FloatArray:
    """(n_runs, 5): the run's length, and the trials of ours and of each baseline."""
    return np.array([[len(r.sequence), verdict_trial(r), *baseline_trials(r)] for r in recordings])


def speed(measure: str, races: FloatArray, factor: int | None = None) -> Figure:
    """A run without a verdict counts as its length."""
    log_trials = np.log(np.minimum(races[:, 1:], races[:, :1]))
    means, n_without = np.exp(log_trials.mean(axis=0)), np.isinf(races[:, 1:]).sum(axis=0)
    best = 1 + int(means[1:].argmin())
    ratio = means[best] / means[0]
    margin = np.exp(1.96 * sem(log_trials[:, best] - log_trials[:, 0]))
    return Figure(
        f"Trials to a verdict, {measure} ({len(races)} runs)",
        f"{means[0]:.0f} ({n_without[0]} without), {ratio:.2f} times fewer "
        f"({ratio / margin:.2f} to {ratio * margin:.2f})",
        f"{means[best]:.0f} ({n_without[best]} without; v = {BASELINE_VARIANCES[best - 1]:g})",
        f"{factor} times fewer" if factor else "",
        ratio >= factor if factor else None,
    )


def real_speed(sessions: dict[str, Recording]) -> Iterator[Figure]:
    races = []
    for name in CLEAR:
        starts = np.unique(sessions[name].block, return_index=True)[1]
        races.append(race(map(sessions[name].starting_at, starts)))
        yield speed(name, races[-1])
    yield speed("all clear Muse sessions", np.concatenate(races), 2)
    starts = [
        (sessions[name], n) for name in CLEAR for n in range(0, len(sessions[name].block), 25)
    ]
    yield speed("the same from every 25th trial", race(r.starting_at(n) for r, n in starts))
    for name in UNCLEAR:
        found = verdict_trial(sessions[name]), min(baseline_trials(sessions[name]))
        yield Figure(f"Verdict, {name}", *("none" if np.isinf(n) else f"trial {n}" for n in found))


def simulated_speed(n_channels: int) -> Figure:
    races = []
    for seed in range(N_PARTICIPANTS):
        traits = Traits(channels=n_channels, rate_hz=RATE_HZ, seed=1000 + n_channels + seed)
        recording = simulated(oddball(N_TRIALS, np.random.default_rng(traits.seed)), traits)
        races.append(race(map(recording.starting_at, range(0, N_TRIALS, N_TRIALS // N_STARTS))))
    return speed(f"simulated, {n_channels} channels", np.concatenate(races), 4)


def unusual_speed() -> Figure:
    """One peak from a random dipole, at any latency and of either sign."""
    rng, races = np.random.default_rng(0), []
    for seed in range(N_PARTICIPANTS):
        traits = Traits(channels=(32, 64)[seed % 2], rate_hz=RATE_HZ, effect=0, seed=4000 + seed)
        noise = simulated(oddball(N_UNUSUAL_TRIALS, rng), traits)
        for pattern in rng.choice(draw_head(noise.names, rng).background, N_UNUSUAL_RESPONSES):
            at_s, sd_s = rng.uniform(0.06, 0.56), rng.uniform(0.02, 0.08)
            wave = UNUSUAL_UV * np.exp(-0.5 * ((TIMES_S - at_s) / sd_s) ** 2)
            response = np.outer(wave, pattern / np.abs(pattern).max()).astype(np.float32)
            added = response * (noise.sequence[:, None] * noise.good > 0)[:, None]
            recording = replace(noise, windows=noise.windows + added)
            races.append(race([recording.starting_at(rng.integers(N_UNUSUAL_TRIALS))]))
    return speed("simulated, any place and latency", np.concatenate(races))


def cost() -> Iterator[Figure]:
    rng, trial = np.random.default_rng(0), Trials.of(np.zeros(1, int))
    for n_channels, most_ms in [(4, None), (64, 0.3), (256, 1)]:
        detector = Detector(TIMES_S, range(n_channels), 1, 2, [0], Search())
        good, marks = np.ones(n_channels, bool), []
        for side in oddball(600, rng).tolist():
            windows = rng.standard_normal((len(TIMES_S), n_channels)) + 0.2 * side
            start = time.process_time()
            detector.update(windows, good, [side], trial)
            published = time.process_time()
            detector.prepare()
            marks.append((start, published, time.process_time()))
        update_ms, prepare_ms = 1e3 * np.diff(marks[200:]).T
        yield Figure(
            f"Verdict's CPU time per trial, {n_channels} channels",
            f"{np.median(update_ms):.2f} ms; after publishing {np.median(prepare_ms):.2f} ms, "
            f"at most {prepare_ms.max():.0f} ms",
            target=f"{most_ms} ms" if most_ms else "",
            met=np.median(update_ms) <= most_ms if most_ms else None,
        )

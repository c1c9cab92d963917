"""Trials to a verdict and false verdicts, beside the ROI average; and the cost of a trial."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from benchmarks.figure import Figure
from benchmarks.verdict_runs import (
    BASELINE_VARIANCES,
    DATA,
    TIMES_S,
    Recording,
    baseline_trials,
    muse,
    oddball,
    share,
    simulated,
    verdict_trial,
)
from rtmmn.arrays import FloatArray
from rtmmn.design.adaptive import AdaptiveDesign
from rtmmn.evidence.detector import Detector, Search
from rtmmn.evidence.trials import Trials
from rtmmn.sources.simulator import Traits

CLEAR = (
    "muse-auditory-oddball/subject1/session1",
    "muse-visual-oddball/subject1/session1",
    "muse-visual-oddball/subject1/session2",
)
UNCLEAR = (
    "muse-visual-oddball/subject3/session1",
    "muse-visual-oddball/subject3/session3",
    "muse-visual-oddball/subject5/session1",
)
N_SHIFTS = 30  # of each session's labels
N_PARTICIPANTS, N_TRIALS, N_STARTS = 4, 3000, 5
N_NULL_PARTICIPANTS, N_NULL_TRIALS, N_NULL_SEQUENCES = 6, 600, 5
RATE_HZ = 125


def run() -> Iterator[Figure]:
    yield from cost()
    if DATA.is_dir():
        sessions = {name: muse(name) for name in CLEAR + UNCLEAR}
        yield from real_speed(sessions)
        yield real_nulls(sessions.values())
    else:
        yield Figure("Real recordings", "absent: point RTMMN_DATA at them")
    yield from (simulated_speed(n_channels) for n_channels in (32, 64))
    yield from simulated_nulls()
    yield from across_blocks()


def race(recordings: Iterable[Recording]) -> FloatArray:
    """Trials (n_runs, ours and each baseline). A run without a verdict counts as its length."""
    return np.array(
        [np.minimum([verdict_trial(r), *baseline_trials(r)], len(r.sequence)) for r in recordings]
    )


def speed(measure: str, trials: FloatArray, factor: int | None = None) -> Figure:
    ours, *baselines = np.exp(np.log(trials).mean(axis=0))
    best = int(np.argmin(baselines))
    ratio = baselines[best] / ours
    return Figure(
        f"Trials to a verdict, {measure} ({len(trials)} runs)",
        f"{ours:.0f}, {ratio:.2f} times fewer",
        f"{baselines[best]:.0f} (v = {BASELINE_VARIANCES[best]:g})",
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


def false_verdicts(recordings: Iterable[Recording]) -> FloatArray:
    """(n_runs, 2): whether ours fired, and the baseline at its middle prior."""
    return np.isfinite([(verdict_trial(r), baseline_trials(r)[1]) for r in recordings])


def nulls(measure: str, fired: FloatArray, *, judged: bool = True) -> Figure:
    target = ("at most 5%", fired[:, 0].mean() <= 0.05) if judged else ()
    return Figure(f"False verdicts, {measure}", share(fired[:, 0]), share(fired[:, 1]), *target)


def real_nulls(sessions: Iterable[Recording]) -> Figure:
    shifted = (
        session.labelled(np.roll(session.sequence, shift))
        for session in sessions
        for shift in np.linspace(20, len(session.sequence) - 20, N_SHIFTS).astype(int)
    )
    return nulls("Muse sessions with shifted labels", false_verdicts(shifted))


def simulated_nulls() -> Iterator[Figure]:
    """EEG that ignores the stimuli can be given any sequence afterwards."""
    rng, trial = np.random.default_rng(0), np.arange(N_NULL_TRIALS)
    # Until a verdict the design gets no amplitudes, so under the null it runs open loop.
    design = AdaptiveDesign(seed=0)
    adaptive = np.array([design.choose() for _ in range(2 * N_NULL_TRIALS)])
    sequences = {
        "constrained": lambda: oddball(N_NULL_TRIALS, rng),
        "adaptive": lambda: adaptive[rng.integers(N_NULL_TRIALS) + trial],
        "periodic": lambda: (trial % rng.integers(2, 12) == 1).astype(int),
        "roving": lambda: np.isin(trial, rng.integers(2, 12, len(trial)).cumsum()).astype(int),
    }
    fired: dict[str, list[FloatArray]] = {name: [] for name in sequences}
    for seed in range(N_NULL_PARTICIPANTS):
        traits = Traits(rate_hz=RATE_HZ, effect=0, drift=True, heavy_tails=True, seed=2000 + seed)
        null = simulated(0 * trial, replace(traits, channels=(32, 64)[seed % 2]))
        for name, draw in sequences.items():
            starts = rng.integers(N_NULL_TRIALS, size=N_NULL_SEQUENCES)
            fired[name] += [false_verdicts(null.starting_at(s).labelled(draw()) for s in starts)]
    for name, parts in fired.items():
        yield nulls(f"simulated, {name} sequences", np.concatenate(parts), judged=False)
    yield nulls("all simulated nulls", np.concatenate([np.concatenate(p) for p in fired.values()]))


def across_blocks() -> Iterator[Figure]:
    """A same-sound contrast: 100 deviants in one block, then 200 standards in the next."""
    sequence = (np.arange(300) < 100).astype(int)
    for drift, name in [(False, "steady"), (True, "waning")]:
        traits = Traits(rate_hz=RATE_HZ, effect=0, drift=drift, heavy_tails=True)
        runs = (simulated(0 * sequence, replace(traits, seed=3000 + seed)) for seed in range(20))
        fired = false_verdicts(replace(r, sequence=sequence, block=2 - sequence) for r in runs)
        yield nulls(f"sides in two blocks, {name} response", fired, judged=False)


def cost() -> Iterator[Figure]:
    rng, trial = np.random.default_rng(0), Trials.of(np.zeros(1, int))
    for n_channels, most_ms in [(4, None), (64, 0.3), (256, 1)]:
        detector = Detector(TIMES_S, n_channels, 1, 2, [0], Search())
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

"""False verdicts in whole runs, on real EEG with shifted labels and on simulated nulls."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from benchmarks.figure import Figure
from benchmarks.verdict_runs import (
    CLEAR,
    DATA,
    RATE_HZ,
    UNCLEAR,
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
from rtmmn.sources.simulator import Traits

N_SHIFTS = 150  # of each session's labels
N_NULL_PARTICIPANTS, N_NULL_TRIALS, N_NULL_SEQUENCES = 40, 600, 5


def run() -> Iterator[Figure]:
    if DATA.is_dir():
        yield real_nulls(map(muse, CLEAR + UNCLEAR))
    else:
        yield Figure("Real recordings", "absent: point RTMMN_DATA at them")
    yield from simulated_nulls()
    yield from across_blocks()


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
        runs = (simulated(0 * sequence, replace(traits, seed=3000 + seed)) for seed in range(40))
        fired = false_verdicts(replace(r, sequence=sequence, block=2 - sequence) for r in runs)
        yield nulls(f"sides in two blocks, {name} response", fired, judged=False)

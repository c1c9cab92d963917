"""Whether `fit` and `group` give back what simulated cohorts were made from. Takes minutes."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import mne
import numpy as np
import pandas as pd
from click.testing import CliRunner

import rtmmn
from benchmarks.figure import Figure
from rtmmn.design.sequences import Event, generate
from rtmmn.output.folder import read_table
from rtmmn.sources.simulated_head import cap
from rtmmn.sources.simulator import Traits, simulate
from rtmmn_apps.cli import main

RATE_HZ = 250
ODDBALL = ["--standard", "1", "--deviant", "2"]
# Maheu et al.'s windows: the model, and the latency and SD of its wave in seconds.
STAGES = {"IF_inf": (0.095, 0.02), "TP_13": (0.24, 0.04), "TP_6": (0.54, 0.05)}


def oddball(seed: int, effect: float) -> mne.io.RawArray:
    """SSA_10 drives a wave at 160 ms, and BLmadj_20 one at 290 ms."""
    events = generate(rtmmn.load_settings("oddball"), seed=seed, n_trials=750)
    traits = Traits(effect=effect, late_model="BLmadj_20", seed=seed)
    samples, onsets = simulate([int(e.marker) - 1 for e in events], traits, interval_s=0.8)
    return _raw(samples, list(cap(32)), onsets / RATE_HZ, events)


def markov(seed: int) -> mne.io.RawArray:
    """Each bit of surprise adds a wave of 6 µV to the simulator's EEG."""
    events = generate(rtmmn.load_settings("markov"), seed=seed)
    onsets_s = np.array([event.onset_s for event in events]) + 2
    names = ["Fz", "Cz", "FC1", "FC2"]
    length = np.zeros(int(onsets_s[-1]) + 2, int)
    samples = simulate(length, Traits(channels=names, effect=0, seed=seed), interval_s=1)[0]
    lags_s = np.arange(RATE_HZ) / RATE_HZ
    waves = np.array([6 * np.exp(-0.5 * ((lags_s - at) / sd) ** 2) for at, sd in STAGES.values()])
    starts = [index for index, event in enumerate(events) if event.starts_block]
    for first, stop in zip(starts, [*starts[1:], len(events)], strict=True):
        items = [int(event.marker == "A") for event in events[first + 1 : stop]]
        responses = (rtmmn.predict(items, STAGES).to_numpy() - 1) @ waves
        for onset_s, response in zip(onsets_s[first + 1 : stop], responses, strict=True):
            samples[round(onset_s * RATE_HZ) :][:RATE_HZ] += response[:, None]
    return _raw(samples, names, onsets_s, events)


def _raw(samples: np.ndarray, names: list[str], onsets_s: np.ndarray, events: list[Event]):
    raw = mne.io.RawArray(1e-6 * samples.T, mne.create_info(names, RATE_HZ, "eeg"))
    return raw.set_annotations(mne.Annotations(onsets_s, 0, [event.marker for event in events]))


def command(*arguments: object) -> None:
    done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    if done.exit_code:
        raise RuntimeError(done.output)


def analysed(
    folder: Path, make: Callable[[int], mne.io.RawArray], n: int, options: list[str]
) -> Path:
    folder.mkdir()
    for seed in range(n):
        path = folder / f"{seed}_raw.fif"
        with mne.use_log_level("error"):
            make(seed).save(path)
        command("fit", path, *options, "--out", folder / "fits" / f"sub-{seed:02}")
        path.unlink()
    command("group", folder / "fits", "--out", folder / "group")
    return folder / "group"


def leaders(measure: str, winners: pd.DataFrame, truth: str) -> Figure:
    right = winners.winner == truth
    ours = f"{right.sum()} of {len(right)}, {(right & winners.conclusive).sum()} conclusively"
    return Figure(f"{measure}: latencies that {truth} leads", ours, "", "all", bool(right.all()))


def gradient(folder: Path) -> Iterator[Figure]:
    group = analysed(folder, lambda seed: oddball(seed, 1.5), 20, ODDBALL)
    winners = read_table(group / "winners.tsv")
    # About one SD of each wave either side of its peak.
    for truth, span_s in [("SSA", (0.13, 0.19)), ("BLmadj", (0.24, 0.34))]:
        within = winners[winners.time.between(*span_s)]
        yield leaders(f"20 participants, {span_s[0]} to {span_s[1]} s", within, truth)


def no_effect(folder: Path) -> Iterator[Figure]:
    group = analysed(folder, lambda seed: oddball(100 + seed, 0), 20, ODDBALL)
    yield leaders("20 participants with no effect", read_table(group / "winners.tsv"), "null")
    p = read_table(group / "clusters.tsv").p.min()
    yield Figure("No effect: the smallest cluster p", f"{p:.2f}")


def stages(folder: Path) -> Iterator[Figure]:
    group = analysed(folder, markov, 18, ["--config", "maheu"])
    constants = read_table(group / "window_time_constants.tsv").set_index(["window", "family"])
    winners = read_table(group / "window_winners.tsv")
    for row, truth in zip(winners.itertuples(), STAGES, strict=True):
        omega = constants.participants_mode[row.window, row.winner]
        family, expected = truth.split("_")
        near = omega == float(expected) or abs(omega / float(expected) - 1) < 0.25
        ours = f"{row.winner}, ω = {omega:g}, PXP = {row.protected_exceedance:.2f}"
        yield Figure(
            f"18 participants: {row.window}", ours, "", truth, bool(row.winner == family and near)
        )


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        for cohort in (gradient, no_effect, stages):
            yield from cohort(Path(scratch, cohort.__name__))

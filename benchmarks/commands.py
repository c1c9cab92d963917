"""Each offline command as a user runs it, start-up and report included, small and large."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import mne
import numpy as np

import rtmmn
from benchmarks.figure import Figure, best_s
from benchmarks.replay import RTMMN, cost
from rtmmn.sources.simulated_head import cap
from rtmmn.sources.simulator import Traits, simulate

CODES = ["--standard=1", "--deviant=2"]


def sequence(n_trials: int, seed: int = 0) -> np.ndarray:
    return (np.random.default_rng(seed).random(n_trials) < 0.2).astype(int)


def recording(path: Path, n_trials: int, n_channels: int, seed: int = 0) -> Path:
    tones = sequence(n_trials, seed)
    samples, onsets = simulate(tones, Traits(channels=n_channels, effect=2, seed=seed))
    info = mne.create_info(list(cap(n_channels)), 250, "eeg")
    raw = mne.io.RawArray(1e-6 * samples.T, info, verbose="error")
    raw.set_annotations(mne.Annotations(onsets / 250, 0, (1 + tones).astype(str)))
    raw.save(path, verbose="error")
    return path


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)

        def timed(title: str, out: str, *arguments: object) -> Figure:
            seconds, megabytes = cost(*RTMMN, *arguments, "--out", folder / out)
            return Figure(title, f"{seconds:.1f} s, {megabytes:.0f} MB")

        for n in (1000, 100_000):
            table = folder / f"{n}.tsv"
            rows = (f"{0.5 * i}\t{1 + tone}\n" for i, tone in enumerate(sequence(n)))
            table.write_text("onset\tvalue\n" + "".join(rows))
            yield timed(f"`rtmmn predict`, {n:,} stimuli", f"p{n}", "predict", table, *CODES)
            seconds = best_s(lambda n=n: rtmmn.predict(sequence(n)), 2)
            yield Figure(f"`rtmmn.predict`, {n:,} stimuli", f"{seconds:.3f} s")
        for n, channels in [(400, 32), (4000, 64)]:
            path, size = (
                recording(folder / f"{n}_raw.fif", n, channels),
                f"{n:,} trials, {channels} ch",
            )
            yield timed(f"`rtmmn fit`, {size}", f"f{n}", "fit", path, *CODES)
            yield timed(f"`rtmmn dcm fit`, {size}", f"d{n}", "dcm", "fit", folder / f"f{n}")
        for seed in range(8):
            path = recording(folder / f"s{seed}_raw.fif", 400, 32, seed)
            rtmmn.fit(path, standard=1, deviant=2, out=folder / "cohort" / f"sub-{seed}")
        yield timed("`rtmmn group`, 8 participants", "group", "group", folder / "cohort")
        yield timed("`rtmmn recover`, defaults", "recover", "recover")

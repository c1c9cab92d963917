"""Epochs from the engine, and the detector and its baseline on them."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

import numpy as np
from scipy.stats import binomtest

from rtmmn.arrays import BoolArray, FloatArray, IntArray
from rtmmn.config.load import load_settings
from rtmmn.eeg.epochs import window_times_s
from rtmmn.eeg.labels import mirror_channels
from rtmmn.evidence.detector import THRESHOLD, Detector, Search
from rtmmn.evidence.trials import Trials
from rtmmn.log import Opened, Samples, Stream
from rtmmn.monitor.engine import Monitor
from rtmmn.monitor.reports import Epoch, Report
from rtmmn.present.participant import describe
from rtmmn.session.consumers import Callbacks
from rtmmn.session.replay import Replay
from rtmmn.sources.simulator import Participant, Traits, simulate

DATA = Path(os.environ.get("RTMMN_DATA", Path(__file__).parents[2] / "shared" / "data"))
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
RATE_HZ = 125  # of simulated EEG
CODES = {"standard": "1", "deviant": "2"}
NO_MODELS = ["evidence.models=DD"]  # the verdict needs none
TIMES_S = window_times_s(load_settings().epochs)
BASELINE_VARIANCES = (0.25, 0.5, 1.0)


@dataclass(frozen=True, kw_only=True)
class Recording:
    """One entry per stimulus, flagged ones included."""

    windows: FloatArray  # (n_trials, n_windows, n_channels)
    good: BoolArray  # (n_trials, n_channels); all False in a flagged trial
    sequence: IntArray
    block: IntArray
    names: tuple[str, ...]
    roi: list[int]

    def starting_at(self, trial: int) -> Self:
        """The same trials, with the earlier ones moved to the end."""
        names = ("windows", "good", "sequence", "block")
        return replace(self, **{name: np.roll(getattr(self, name), -trial, 0) for name in names})

    def labelled(self, sequence: IntArray) -> Self:
        return replace(self, sequence=sequence)


class _Collector:
    def __init__(self) -> None:
        self.epochs: list[Epoch] = []

    def __call__(self, report: Report) -> None:
        if isinstance(report, Epoch):
            self.epochs.append(report)

    def recording(self, monitor: Monitor) -> Recording:
        layout, grid = monitor.intake.layout, monitor.intake.grid
        windows = np.zeros((len(self.epochs), len(TIMES_S), len(layout.names)), np.float32)
        for index, epoch in enumerate(self.epochs):
            if epoch.status == "ok":
                windows[index] = grid.windows(epoch.samples) * layout.scalp
        return Recording(
            windows=windows,
            good=windows.any(axis=1),
            sequence=np.array([epoch.stimulus.role == "deviant" for epoch in self.epochs], int),
            block=np.array([epoch.stimulus.block for epoch in self.epochs]),
            names=layout.names,
            roi=layout.roi.tolist(),
        )


def muse(session: str) -> Recording:
    """A session's runs, in order."""
    settings = load_settings(None, NO_MODELS, roi=["TP9", "TP10"], **CODES)
    replay = Replay(sorted((DATA / session).glob("*.csv")), settings, out=None, save=False)
    replay.consumers.append(Callbacks(None, collector := _Collector(), None, None))
    replay.run()
    return collector.recording(replay.monitor)


def simulated(sequence: IntArray, traits: Traits) -> Recording:
    samples, onsets = simulate(sequence, traits)
    monitor = Monitor(load_settings(None, NO_MODELS, **CODES), collector := _Collector())
    monitor.feed(Opened("eeg", describe("eeg", Participant(traits))))
    markers = Stream(name="markers", kind="Markers", n_channels=1, rate_hz=0, format="int32")
    monitor.feed(Opened("markers", markers))
    step = round(4 * traits.rate_hz)
    for first in range(0, len(samples), step):
        due, part = (onsets >= first) & (onsets < first + step), samples[first : first + step]
        if due.any():
            monitor.feed(Samples("markers", onsets[due] / traits.rate_hz, sequence[due, None] + 1))
        monitor.feed(Samples("eeg", (first + np.arange(len(part))) / traits.rate_hz, part))
    monitor.finish()
    return collector.recording(monitor)


def oddball(n_trials: int, rng: np.random.Generator) -> IntArray:
    """20% deviants, with at least two standards between them."""
    deviants = np.cumsum(2 + rng.geometric(1 / 3, n_trials)) - 1
    return np.isin(np.arange(n_trials), deviants).astype(int)


def steps(recording: Recording) -> Iterator[tuple[Detector, Trials, float]]:
    """After each stimulus: the detector, the trial, and its amplitude."""
    detector = Detector(TIMES_S, mirror_channels(recording.names), 1, 2, recording.roi, Search())
    trials = Trials.of(recording.sequence, block=recording.block, include=recording.good.any(1))
    columns = [(part.name, getattr(trials, part.name)) for part in fields(Trials)]
    for index, side in enumerate(recording.sequence.tolist()):
        trial = Trials(**{name: column[index : index + 1] for name, column in columns})
        amplitude = math.nan
        if trial.include[0]:
            windows = recording.windows[index].astype(float)
            amplitude = detector.update(windows, recording.good[index], [side], trial)
        yield detector, trial, amplitude


def verdict_trial(recording: Recording) -> float:
    """Counted from 1; infinite without a verdict."""
    for number, (detector, _, _) in enumerate(steps(recording), 1):
        if detector.log_bayes_factor >= math.log(THRESHOLD):
            return number
    return math.inf


def baseline_trials(recording: Recording) -> list[float]:
    """The same for the ROI's mean in 20 ms windows, at each prior variance."""
    kept = np.flatnonzero(recording.good.any(axis=1))
    roi = recording.windows[:, TIMES_S > 0][:, :, recording.roi][kept].sum(axis=2, dtype=float)
    roi /= recording.good[kept][:, recording.roi].sum(axis=1, keepdims=True)
    y, g = roi.reshape(len(kept), -1, 2).mean(axis=2), recording.sequence[kept, None]
    n = np.arange(1, len(kept) + 1)[:, None]
    gg, gy, yy = (
        (a * b).cumsum(axis=0) - a.cumsum(axis=0) * b.cumsum(axis=0) / n
        for a, b in [(g, g), (g, y), (y, y)]
    )
    found = []
    for v in BASELINE_VARIANCES:
        explained = gy**2 / np.maximum(yy, 1e-12) * v / (1 + v * gg)
        scores = -0.5 * np.log1p(v * gg) - 0.5 * (n - 1) * np.log1p(-explained)
        passed = np.logaddexp.reduce(scores, axis=1) >= math.log(THRESHOLD * y.shape[1])
        found.append(kept[passed.argmax()] + 1 if passed.any() else math.inf)
    return found


def share(outcomes: Sequence[bool]) -> str:
    """With its exact 95% interval."""
    count, n = int(sum(outcomes)), len(outcomes)
    if not n:
        return "0 of 0"
    low, high = binomtest(count, n).proportion_ci()
    return f"{count} of {n}, {count / n:.1%} ({low:.1%} to {high:.1%})"

"""What the window knows of the run. It imports no Qt, and its size is bounded."""

import math
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rtmmn.arrays import FloatArray
from rtmmn.eeg.channels import Layout
from rtmmn.evidence.families import family_names
from rtmmn.log import Notice
from rtmmn.models.kalman.readings import Omission
from rtmmn.monitor.reports import ContrastState, Health, Heard, Snapshot, Trial
from rtmmn_apps.gui.frames import SHOWN_TRIALS, Frame, Setup

MOST_POINTS = 600


class Course:
    """Values over a whole run. The longer it gets, the fewer of its trials are kept."""

    def __init__(self) -> None:
        self._rows: list[tuple[float, ...]] = []
        self._step = 1

    def add(self, trial: int, values: Sequence[float]) -> None:
        rows = self._rows
        if len(rows) > 1 and rows[-1][0] - rows[-2][0] < self._step:
            rows.pop()  # it was only there as the latest
        rows.append((trial, *values))
        if len(rows) > MOST_POINTS:
            self._rows, self._step = rows[::2], 2 * self._step

    def __len__(self) -> int:
        return len(self._rows)

    def arrays(self) -> tuple[FloatArray, FloatArray]:
        """Trials (n,) and values (n_values, n)."""
        columns = np.array(self._rows).T
        return columns[0], columns[1:]


class Run:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.merge_controls = setup.settings.evidence.merge_controls
        names = family_names(setup.models, merge_controls=self.merge_controls)
        self.families = list(dict.fromkeys(names))
        self.layout: Layout | None = None
        self.health: Health | None = None
        self.snapshot: Snapshot | None = None
        self.heard: deque[Heard] = deque(maxlen=SHOWN_TRIALS)
        self.trials: deque[Trial] = deque(maxlen=SHOWN_TRIALS)
        self.roi_waves: deque[tuple[int, FloatArray]] = deque(maxlen=SHOWN_TRIALS)
        self.omissions: deque[Omission] = deque(maxlen=SHOWN_TRIALS)
        self.n_omissions = 0
        self.notices: deque[tuple[str, int, Notice]] = deque(maxlen=500)  # time, trials before
        self.verdict_course, self.cumulative_course = Course(), Course()
        self.rolling_course = Course()
        self.folder: Path | None = None
        self.inputs: tuple[str, ...] = ()
        self.stopping = self.paused = False
        self.errors: tuple[str, ...] | None = None
        self.chosen_contrast = 0
        self.dismissed: set[Notice] = set()

    @property
    def ended(self) -> bool:
        return self.errors is not None

    @property
    def unit(self) -> str:
        return self.layout.unit if self.layout else "µV"

    @property
    def contrast(self) -> ContrastState | None:
        contrasts = self.snapshot.contrasts if self.snapshot else ()
        return contrasts[self.chosen_contrast] if contrasts else None

    def has_problem(self, topic: str) -> bool:
        return any(each.topic == topic for each in self.health.problems) if self.health else False

    def channel_states(self) -> list[str]:
        """For each channel: good, noisy, flat or marked bad."""
        health, n_channels = self.health, len(self.layout.names) if self.layout else 0
        if not health or not health.quality or health.marked_bad is None:
            return ["good"] * n_channels
        faults = [health.marked_bad, health.quality.flat, health.quality.noisy]
        return np.select(faults, ["marked bad", "flat", "noisy"], "good").tolist()

    def take(self, frame: Frame) -> set[str]:
        """Return the names of the frame's parts that brought news."""
        self.layout = frame.layout or self.layout
        self.health = frame.health or self.health
        if frame.health:  # a problem that goes and comes back is shown again
            self.dismissed &= set(frame.health.problems)
        self.folder, self.inputs = frame.folder, frame.inputs
        self.stopping, self.errors = frame.stopping, frame.errors
        self.heard.extend(frame.heard)
        self.trials.extend(frame.trials)
        self.roi_waves.extend(frame.roi_waves)
        self.omissions.extend(frame.omissions)
        self.n_omissions += len(frame.omissions)
        self.notices.extend((time.strftime("%H:%M:%S"), *notice) for notice in frame.notices)
        for trial in frame.trials:
            self.verdict_course.add(trial.trial, [trial.log_bayes_factor / math.log(10)])
            self.cumulative_course.add(trial.trial, [trial.families[f] for f in self.families])
        if frame.snapshot and frame.snapshot.n_trials:
            self.snapshot, fit = frame.snapshot, frame.snapshot.amplitude_rolling
            found = fit.family_probabilities(merge_controls=self.merge_controls)
            self.rolling_course.add(self.snapshot.n_trials, [found[f][0] for f in self.families])
        return {name for name, part in vars(frame).items() if part}

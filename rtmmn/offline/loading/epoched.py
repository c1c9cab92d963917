"""One participant's stimuli, each with its epoch or the reason why it has none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rtmmn.arrays import BoolArray, FloatArray, IntArray
from rtmmn.config.settings import Settings
from rtmmn.eeg.channels import Layout
from rtmmn.eeg.epochs import Cleaned, EpochGrid, roi_weights
from rtmmn.eeg.paradigm import Paradigm, Stimulus, as_stimuli, as_trials
from rtmmn.errors import InputError
from rtmmn.evidence.trials import Trials
from rtmmn.log import Notice
from rtmmn.models.bank import model_values
from rtmmn.models.base import Model


@dataclass(frozen=True, kw_only=True)
class Epoched:
    """The fields from `stimuli` on have one entry per stimulus, in the order played."""

    settings: Settings  # as applied
    layout: Layout
    grid: EpochGrid
    paradigm: Paradigm
    notices: list[Notice]
    source_info: Any  # the `mne.Info` of the first input, if it has one
    ready_made: bool  # the user cut and filtered these epochs

    stimuli: list[Stimulus]
    run: IntArray  # from 1
    onset_s: FloatArray
    status: NDArray[Any]  # "ok", or why not
    culprit: NDArray[Any]  # the channel that caused an artefact flag, or None
    good: BoolArray  # (n, n_channels)
    samples: FloatArray  # (n, n_times, n_channels) in µV; 0 unless "ok" and good

    @classmethod
    def blank(cls, stimuli: list[Stimulus], layout: Layout, grid: EpochGrid, **rest: Any) -> Self:
        """One run, for `put` to fill."""
        n = len(stimuli)
        return cls(
            stimuli=stimuli,
            layout=layout,
            grid=grid,
            run=np.ones(n, int),
            culprit=np.full(n, None),
            samples=np.zeros((n, len(grid.times_s), len(layout.names)), np.float32),
            **rest,
        )

    def put(self, trial: int, epoch: Cleaned) -> None:
        self.status[trial] = epoch.status
        if epoch.status == "ok":
            self.samples[trial] = epoch.samples
        elif epoch.culprit is not None:
            self.culprit[trial] = self.layout.names[epoch.culprit]

    @classmethod
    def join(cls, runs: Sequence[Self]) -> Self:
        notices = list(dict.fromkeys(notice for run in runs for notice in run.notices))
        if len(runs) == 1:
            return replace(runs[0], notices=notices)
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(run, name) for run in runs])
            for name in ("onset_s", "status", "culprit", "good", "samples")
        }
        return replace(
            runs[0],
            notices=notices,
            stimuli=[stimulus for run in runs for stimulus in run.stimuli],
            run=np.repeat(np.arange(len(runs)) + 1, [len(run.stimuli) for run in runs]),
            **arrays,
        )

    @cached_property
    def trials(self) -> Trials:
        return as_trials(self.stimuli, self.status == "ok")

    @cached_property
    def sides(self) -> IntArray:
        """(n_contrasts, n): each trial's side in each of `paradigm.contrasts`."""
        return np.array([stimulus.sides for stimulus in self.stimuli]).T

    @cached_property
    def conditions(self) -> dict[str, BoolArray]:
        """The trials of each named block that has any to score."""
        names = np.array([stimulus.block_name for stimulus in self.stimuli])
        return {
            name: names == name for name in sorted({*names[self.trials.include].tolist()} - {""})
        }

    @cached_property
    def roi_weights(self) -> FloatArray:
        """(n, n_channels): averages the ROI channels that were good on each trial."""
        return np.array([roi_weights(self.layout, good) for good in self.good], dtype=np.float32)

    def roi(self, signals: FloatArray) -> FloatArray:
        """The ROI's average (n, n_times) of any signals (n, n_times, n_channels)."""
        return (signals @ self.roi_weights[:, :, None])[..., 0].astype(float)

    def within(self, span_s: tuple[float, float], setting: str) -> FloatArray:
        """(n_times,): averages the samples in a span, both ends included."""
        times_s, slack_s = self.grid.times_s, 1 / self.layout.rate_hz
        inside = (times_s >= span_s[0] - 1e-9) & (times_s <= span_s[1] + 1e-9)
        if (
            not inside.any()
            or span_s[0] < times_s[0] - slack_s
            or span_s[1] > times_s[-1] + slack_s
        ):
            raise InputError(
                f"{setting} is {span_s[0]:g} to {span_s[1]:g} s. It must hold a sample and lie "
                f"within the epoch, {times_s[0]:.3g} to {times_s[-1]:.3g} s."
            )
        return (inside / inside.sum()).astype(np.float32)

    def model_values(self, models: Sequence[Model]) -> FloatArray:
        """(n, n_models). Every stimulus advances the models, whatever became of its epoch."""
        fresh = np.flatnonzero([stimulus.fresh for stimulus in self.stimuli])
        return model_values(models, as_stimuli(self.stimuli), self.paradigm.world, fresh)

"""The second half of the engine: averages, evidence, the verdict and when to stop."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rtmmn.arrays import BoolArray, FloatArray
from rtmmn.config.settings import Settings
from rtmmn.eeg.channels import Layout
from rtmmn.eeg.epochs import Cleaned, EpochGrid, roi_weights, window_times_s
from rtmmn.eeg.labels import mirror_channels
from rtmmn.eeg.paradigm import DEVIANT_SIDE, NEITHER_SIDE, Paradigm, Stimulus, as_trials
from rtmmn.errors import InputError
from rtmmn.evidence.averages import Difference
from rtmmn.evidence.detector import THRESHOLD, Detector
from rtmmn.evidence.online import OnlineEvidence
from rtmmn.evidence.stopping import Outlook, outlook, stop_reason
from rtmmn.evidence.trials import Trials
from rtmmn.models.base import Model
from rtmmn.monitor.reports import ContrastState, Snapshot

Measured = tuple[Cleaned, FloatArray]  # an epoch, and its windows


class Analysis:
    """Takes every trial in order, flagged or not."""

    def __init__(self, settings: Settings, paradigm: Paradigm, models: Sequence[Model]) -> None:
        self._settings, self._paradigm = settings, paradigm
        self._rules = settings.stop.rules()
        self._window_times_s = window_times_s(settings.epochs)
        self._by_window, self._by_amplitude = (
            OnlineEvidence(
                models,
                n_signals,
                score=settings.evidence.score,
                n_kinds=paradigm.n_kinds,
                rolling_trials=settings.evidence.rolling_trials,
            )
            for n_signals in (len(self._window_times_s), 1)
        )
        self._fixed_window = self._amplitude_weights()
        self._times_s: FloatArray = np.empty(0)
        self._detector: Detector | None = None
        self._averages = [[Difference.empty()] * 3 for _ in paradigm.contrasts]
        self._postponed: tuple[Stimulus, Trials, FloatArray, Measured | None] | None = None
        self._contrast_found_at: list[int | None] = [None] * len(paradigm.contrasts)
        self.n_trials = 0
        self.flagged: Counter[str] = Counter()
        self.families = self._families()
        self.detected_at_trial: int | None = None
        self.stop: str | None = None
        self.stopped_at_trial: int | None = None

    def attach(self, layout: Layout, grid: EpochGrid) -> None:
        """Learn the channels, which a live run knows only once the EEG is there."""
        self._layout, self._grid, self._times_s = layout, grid, grid.times_s
        self._detector = Detector(
            self._window_times_s,
            mirror_channels(layout.names),
            len(self._paradigm.contrasts),
            self._paradigm.n_kinds,
            layout.roi.tolist(),
            self._settings.verdict.parameters(),
        )

    @property
    def log_bayes_factor(self) -> float:
        return float(self._detector.log_bayes_factor) if self._detector else 0.0

    def add(
        self, stimulus: Stimulus, values: FloatArray, status: str, epoch: Cleaned | None
    ) -> float:
        """Return the trial's one amplitude, or NaN."""
        self.catch_up()
        self.n_trials += 1
        if status != "ok":
            self.flagged[status] += 1
        trial = as_trials([stimulus], [status == "ok"])
        measured, amplitude = None, math.nan
        if epoch is not None and trial.include[0]:
            measured = epoch, self._grid.windows(epoch.samples)
            amplitude = self._detect(stimulus, trial, *measured)
        self._postponed = stimulus, trial, values, measured
        if math.isnan(amplitude):
            trial = replace(trial, include=np.array([False]))
        self._by_amplitude.add(trial, values, np.array([amplitude]))
        if trial.include[0]:
            self.families = self._families()
        if self._detector and self.stop is None:
            self.stop = stop_reason(
                self._rules,
                self._detector,
                n_trials=self.n_trials,
                detected=self.detected_at_trial is not None,
                families=self.families,
            )
            self.stopped_at_trial = self.n_trials if self.stop else None
        return amplitude

    def catch_up(self) -> None:
        """Do the work that a trial's report need not wait for."""
        if self._postponed is None:
            return
        (stimulus, trial, values, measured), self._postponed = self._postponed, None
        roi = (
            self._average(stimulus, *measured) if measured else np.zeros_like(self._window_times_s)
        )
        self._by_window.add(trial, values, roi)
        if self._detector:
            self._detector.prepare()

    def snapshot(self) -> Snapshot:
        self.catch_up()
        return Snapshot(
            n_trials=self.n_trials,
            flagged=dict(self.flagged),
            times_s=self._times_s,
            window_times_s=self._window_times_s,
            contrasts=tuple(map(self._contrast, range(len(self._averages)))),
            cumulative=self._by_window.cumulative(),
            rolling=self._by_window.rolling(),
            amplitude_cumulative=self._by_amplitude.cumulative(),
            amplitude_rolling=self._by_amplitude.rolling(),
            log_bayes_factor=self.log_bayes_factor,
            detected_at_trial=self.detected_at_trial,
            stop=self.stop,
            stopped_at_trial=self.stopped_at_trial,
        )

    def _average(self, stimulus: Stimulus, epoch: Cleaned, windows: FloatArray) -> FloatArray:
        """Add an epoch to its contrasts' averages, and return the ROI's windows."""
        weights = roi_weights(self._layout, epoch.good)
        roi = windows @ weights
        parts = epoch.samples @ weights.astype(epoch.samples.dtype), roi, windows
        counted: tuple[bool | BoolArray, ...] = True, True, epoch.good
        for averages, side in zip(self._averages, stimulus.sides, strict=True):
            if side != NEITHER_SIDE:
                averages[:] = [
                    average.plus(part, deviant=side == DEVIANT_SIDE, counted=where)
                    for average, part, where in zip(averages, parts, counted, strict=True)
                ]
        return roi

    def _detect(
        self, stimulus: Stimulus, trial: Trials, epoch: Cleaned, windows: FloatArray
    ) -> float:
        """Update the verdict, and return the trial's amplitude."""
        assert self._detector is not None
        # Eye and auxiliary channels never count as a response.
        scalp = epoch.good & self._layout.scalp
        amplitude = self._detector.update(windows, scalp, stimulus.sides, trial)
        if self.detected_at_trial is None and self.log_bayes_factor >= math.log(THRESHOLD):
            self.detected_at_trial = self.n_trials
        for contrast, found in enumerate(self._detector.contrast_log_bayes_factors):
            if self._contrast_found_at[contrast] is None and found >= math.log(THRESHOLD):
                self._contrast_found_at[contrast] = self.n_trials
        if self._fixed_window is not None:
            return float(self._fixed_window @ windows @ roi_weights(self._layout, epoch.good))
        return amplitude

    def _families(self) -> dict[str, float]:
        merge = self._settings.evidence.merge_controls
        found = self._by_amplitude.cumulative().family_probabilities(merge_controls=merge)
        return {name: float(probability[0]) for name, probability in found.items()}

    def _amplitude_weights(self) -> FloatArray | None:
        if (window := self._settings.evidence.amplitude_window_s) is None:
            return None
        inside = (self._window_times_s >= window[0]) & (self._window_times_s <= window[1])
        if not inside.any():
            raise InputError("evidence.amplitude_window_s is narrower than one window. Widen it.")
        return inside / inside.sum()

    def _contrast(self, index: int) -> ContrastState:
        detector = self._detector
        wave, windows, channels = self._averages[index]
        return ContrastState(
            name=self._paradigm.contrasts[index],
            wave=wave,
            windows=windows,
            channels=channels,
            log_bayes_factor=float(detector.contrast_log_bayes_factors[index]) if detector else 0.0,
            detected_at_trial=self._contrast_found_at[index],
            location=detector.location(index) if detector else None,
            outlook=self._outlook(index),
        )

    def _outlook(self, contrast: int) -> Outlook:
        if self._detector is None:
            return Outlook()
        found = outlook(self._rules, self._detector, contrast, n_trials=self.n_trials)
        # A verdict stands even if the Bayes factor has since fallen back.
        text = "" if self._contrast_found_at[contrast] and found.trials_to_verdict else found.text
        return replace(found, text=text.replace("µV", self._layout.unit))

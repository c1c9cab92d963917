"""Every model against the single trials, in every window, on the ROI and on each channel."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from rtmmn.arrays import BoolArray, FloatArray, IntArray
from rtmmn.evidence.fit import Fit, fit_values
from rtmmn.evidence.trials import Trials
from rtmmn.models.base import Model
from rtmmn.offline.loading.epoched import Epoched

INTERVAL = 0.95


@dataclass(frozen=True)
class Regressions:
    """Arrays (n_models, n_windows) or (n_models, n_windows, n_channels); NaN without trials."""

    log_bayes_factor: FloatArray
    slope: FloatArray
    slope_error: FloatArray
    r_squared: FloatArray
    r_squared_max: FloatArray
    unreliable: FloatArray
    degrees_of_freedom: FloatArray

    def arrays(self) -> dict[str, FloatArray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __getitem__(self, index: Any) -> Self:
        return type(self)(**{name: array[index] for name, array in self.arrays().items()})

    def columns(self) -> dict[str, Any]:
        margin = self.slope_error * stdtrit(self.degrees_of_freedom, (1 + INTERVAL) / 2)
        ceiling = np.where(self.r_squared_max > 0, self.r_squared_max, np.nan)
        return {
            "log_bayes_factor": self.log_bayes_factor,
            "r_squared": self.r_squared,
            "unreliable": (self.unreliable > 0).astype(int),
            "r_squared_max": self.r_squared_max,
            "r_squared_ratio": self.r_squared / ceiling,
            "slope": self.slope,
            "slope_low": self.slope - margin,
            "slope_high": self.slope + margin,
        }


class SingleTrials:
    """Each trial's amplitude in the evidence windows, and then in the named windows."""

    def __init__(self, epoched: Epoched) -> None:
        self.epoched, settings, grid = epoched, epoched.settings, epoched.grid
        named = settings.fit.windows
        weights = [epoched.within(span_s, f"fit.windows.{name}") for name, span_s in named.items()]
        weights = [*grid.windows(np.eye(len(grid.times_s))), *weights]
        self.channels = np.array(weights, np.float32) @ epoched.samples  # (n, windows, channels)
        self.roi = epoched.roi(self.channels)

        self.times_s = grid.window_times_s
        self.latencies, self.named = slice(len(self.times_s)), slice(len(self.times_s), None)
        self.windows = pd.DataFrame(
            {
                "window": [None] * len(self.times_s) + list(named),
                "time": [*self.times_s, *(round(sum(span) / 2, 9) for span in named.values())],
            }
        )
        include = epoched.trials.include
        distance = np.abs(self.roi - self.roi[include].mean(axis=0)) / settings.fit.outlier_sd
        self.outlier = include[:, None] & (distance > self.roi[include].std(axis=0, ddof=1))
        pooling = settings.fit.pooling
        self.pools_evidence = (
            epoched.layout.kind != "eeg" if pooling == "auto" else pooling == "evidence"
        )

    @cached_property
    def kept(self) -> BoolArray:
        """(n, n_windows): the trials in the likelihood."""
        return self.epoched.trials.include[:, None] & ~self.outlier

    def regress(
        self, models: Sequence[Model], values: FloatArray
    ) -> tuple[Regressions, Regressions]:
        """On the ROI, and on each channel."""
        every = np.arange(self.channels.shape[2])
        roi, channels = (
            Regressions(**self._measured(models, values, self.kept, where, _measures))
            for where in (None, every)
        )
        roi = roi[..., 0]
        if self.pools_evidence:
            names = ("log_bayes_factor", "r_squared", "r_squared_max")
            own = self.epoched.layout.roi
            roi = replace(roi, **{n: _pooled(getattr(channels, n)[..., own]) for n in names})
        return roi, channels

    def evidence(
        self, models: Sequence[Model], values: FloatArray, among: BoolArray | None = None
    ) -> FloatArray:
        """The ROI's log Bayes factors alone (n_models, n_windows), from all trials or some."""
        kept = self.kept if among is None else self.kept & among[:, None]
        where = self.epoched.layout.roi if self.pools_evidence else None
        found = self._measured(models, values, kept, where, _evidence)
        return _pooled(found["log_bayes_factor"])

    def _measured(
        self,
        models: Sequence[Model],
        values: FloatArray,
        kept: BoolArray,
        channels: IntArray | None,
        measure: Any,
    ) -> dict[str, FloatArray]:
        """Signals that rest on the same trials are fitted together. No channels means the ROI."""
        epoched, score = self.epoched, self.epoched.settings.evidence.score
        signals = self.roi[..., None] if channels is None else self.channels
        own = np.zeros(1, int) if channels is None else np.sort(channels)
        good = np.ones((len(kept), 1), bool) if channels is None else epoched.good[:, own]
        shape = (len(models), kept.shape[1], len(own))
        precision = float if channels is None else np.float32
        found: dict[str, FloatArray] = {}
        for usable, columns in _alike(good | ~kept.any(axis=1, keepdims=True)):
            for include, windows in _alike(kept & usable[:, None]):
                whole = len(windows) * len(columns) == signals[0].size  # then nothing is copied
                part = signals if whole else signals[:, windows[:, None], own[columns]]
                trials = replace(epoched.trials, include=include)
                fit = fit_values(part, values, models, trials, score)
                for name, array in measure(fit, part, trials).items():
                    if name not in found:
                        found[name] = np.full(shape, np.nan, precision)
                    if fit.degrees_of_freedom > 0:
                        found[name][:, windows[:, None], columns] = array
        return found


def _alike(masks: BoolArray) -> Iterator[tuple[BoolArray, IntArray]]:
    """Each distinct column, and where it stands."""
    places: dict[bytes, list[int]] = {}
    for column, mask in enumerate(masks.T):
        places.setdefault(mask.tobytes(), []).append(column)
    return ((masks[:, columns[0]], np.array(columns)) for columns in places.values())


def _evidence(fit: Fit, amplitudes: FloatArray, trials: Trials) -> dict[str, Any]:
    return {"log_bayes_factor": fit.log_bayes_factor}


def _measures(fit: Fit, amplitudes: FloatArray, trials: Trials) -> dict[str, Any]:
    sides = np.array([trials.standard, trials.deviant]) & trials.include
    counts = sides.sum(axis=1)
    weights = np.array([-1, 1]) / np.maximum(counts, 1) @ sides
    difference = np.tensordot(weights.astype(amplitudes.dtype), amplitudes, 1)
    return {
        "log_bayes_factor": fit.log_bayes_factor,
        "slope": fit.slope,
        "slope_error": fit.slope_error,
        "r_squared": fit.r_squared,
        "r_squared_max": fit.r_squared_max(difference if counts.all() else difference * np.nan),
        "unreliable": fit.unreliable[:, None, None],
        "degrees_of_freedom": fit.degrees_of_freedom,
    }


def _pooled(by_channel: FloatArray) -> FloatArray:
    """Neighbouring channels repeat each other, so their evidence is averaged and not summed."""
    counts = np.isfinite(by_channel).sum(axis=-1)
    return np.nansum(by_channel, axis=-1, dtype=float) / np.where(counts, counts, np.nan)

"""An epoch's samples and windows, and its reference, baseline and artefact check."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from rtmmn.arrays import BoolArray, FloatArray
from rtmmn.config.signal import EpochSettings
from rtmmn.eeg.channels import Layout


def window_times_s(settings: EpochSettings) -> FloatArray:
    """Centres of the evidence windows. By default one edge is time 0, so none straddles it."""
    width, offset = settings.window_s, settings.window_offset_s
    first = np.ceil((settings.tmin_s - offset) / width - 1e-6)
    stop = np.floor((settings.tmax_s - offset) / width + 1e-6)
    return np.round((np.arange(first, stop) + 0.5) * width + offset, 9)


class EpochGrid:
    """The samples of an epoch, and the evidence windows that they are averaged into."""

    def __init__(self, settings: EpochSettings, rate_hz: float) -> None:
        self.n_before = round(-settings.tmin_s * rate_hz)
        self.n_after = round(settings.tmax_s * rate_hz)
        self.times_s = np.arange(-self.n_before, self.n_after + 1) / rate_hz

        self.window_times_s = window_times_s(settings)
        width = settings.window_s
        starts = self.window_times_s - width / 2
        # A sample counts by its overlap with a window, which suits any rate.
        half = 0.5 / rate_hz
        ends = np.minimum(starts[:, None] + width, self.times_s + half)
        overlap = np.maximum(ends - np.maximum(starts[:, None], self.times_s - half), 0)
        self._weights = sparse.csr_array(overlap / overlap.sum(axis=1, keepdims=True))
        self._weights32 = self._weights.astype(np.float32)

    def windows(self, samples: FloatArray) -> FloatArray:
        """Average (n_samples, ...) with one or two axes into (n_windows, ...)."""
        weights = self._weights32 if samples.dtype == np.float32 else self._weights
        return (weights @ samples).astype(float, copy=False)


@dataclass(frozen=True, slots=True)
class Cleaned:
    status: str  # "ok", or why not
    samples: FloatArray  # (n_samples, n_channels); 0 in channels that are not good
    good: BoolArray
    culprit: int | None = None  # the channel that caused an artefact flag


def clean_epoch(
    samples: FloatArray,
    good: BoolArray,
    layout: Layout,
    grid: EpochGrid,
    settings: EpochSettings,
    *,
    flat: BoolArray | None = None,
) -> Cleaned:
    """Reference, check and baseline a filtered epoch (n_samples, n_channels).

    Referencing commutes with filtering. Doing it last lets a channel leave the reference
    between two trials without a filter transient. A `flat` channel still serves as a named
    reference, since the electrode that the amplifier refers to is rightly all zeros.
    """
    serves = good if flat is None or layout.average_reference else good | flat
    if not good[layout.roi].any():
        return Cleaned("roi_set_aside", samples.copy(), good)
    if len(layout.reference) and not serves[layout.reference].any():
        return Cleaned("reference_set_aside", samples.copy(), good)

    epoch = samples if serves.all() else np.where(serves, samples, 0)
    if len(layout.reference):
        epoch = epoch - (epoch @ layout.reference_weights(serves).astype(epoch.dtype))[:, None]
    elif epoch is samples:
        epoch = samples.copy()
    if not good.all():
        epoch[:, ~good] = 0

    swing = peak_to_peak(epoch)
    if np.isnan(swing).any():
        return Cleaned("missing_samples", epoch, good)
    if settings.baseline and grid.n_before:
        epoch -= np.full(grid.n_before, 1 / grid.n_before, epoch.dtype) @ epoch[: grid.n_before]
    if swing.max() > rejection_limit(layout, settings):
        return Cleaned("artefact", epoch, good, int(swing.argmax()))
    return Cleaned("ok", epoch, good)


def peak_to_peak(samples: FloatArray) -> FloatArray:
    """Along the first axis. NumPy pays for each row, so eight rows are laid side by side."""
    n, n_channels = samples.shape
    if n < 256:
        return samples.max(axis=0) - samples.min(axis=0)
    wide, rest = samples[: n - n % 8].reshape(-1, 8 * n_channels), samples[-8:].ravel()
    high, low = np.maximum(wide.max(axis=0), rest), np.minimum(wide.min(axis=0), rest)
    return high.reshape(8, -1).max(axis=0) - low.reshape(8, -1).min(axis=0)


def rejection_limit(layout: Layout, settings: EpochSettings) -> float:
    return settings.reject_uv if layout.kind == "eeg" else settings.reject_ft


def roi_weights(layout: Layout, good: BoolArray) -> FloatArray:
    """(n_channels,): averages the ROI's good channels."""
    weights = np.zeros(len(good))
    used = layout.roi[good[layout.roi]]
    weights[used] = 1 / max(len(used), 1)
    return weights

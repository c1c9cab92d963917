"""The causal filter of the live monitor."""

from itertools import pairwise

import numpy as np
from scipy import signal

from rtmmn.arrays import FloatArray
from rtmmn.config.signal import FilterSettings
from rtmmn.errors import InputError

ORDER = 2  # steeper causal filters shrink the MMN and add a false lobe where a P3a would be
NOTCH_WIDTH_HZ = 2.0
PRIME_S = 0.5


def sections(settings: FilterSettings, rate_hz: float) -> FloatArray:
    """Second-order sections. What lies at or above the Nyquist frequency is left out."""
    if settings.highpass_hz >= rate_hz / 2:
        raise InputError(f"filter.highpass_hz must be below half the rate of {rate_hz:g} Hz.")
    parts = [
        signal.butter(ORDER, edge_hz, kind, fs=rate_hz, output="sos")
        for kind, edge_hz in [("highpass", settings.highpass_hz), ("lowpass", settings.lowpass_hz)]
        if 0 < edge_hz < rate_hz / 2
    ]
    parts += [
        np.concatenate(signal.iirnotch(mains_hz, mains_hz / NOTCH_WIDTH_HZ, fs=rate_hz))[None]
        for mains_hz in settings.notch_hz
        if 0 < mains_hz < rate_hz / 2
    ]
    return np.concatenate(parts) if parts else np.array([[1.0, 0, 0, 1, 0, 0]])


class CausalFilter:
    """Filters blocks (n_samples, n_channels) in float64. NaN passes through and harms nothing."""

    def __init__(self, settings: FilterSettings, rate_hz: float, n_channels: int) -> None:
        self._sections = sections(settings, rate_hz)
        self._steady = signal.sosfilt_zi(self._sections)[..., None]
        self._state = np.full((len(self._sections), 2, n_channels), np.nan)
        self._n_prime = round(PRIME_S * rate_hz)

    def restart(self, first: FloatArray) -> None:
        """Start as if the level of these first samples had always been there.

        That removes a DC offset at once. A mean serves better than the first sample, which
        may sit on a crest of mains noise that the high-pass would take seconds to forget.
        """
        with np.errstate(invalid="ignore"):
            level = first[: self._n_prime].mean(axis=0)
        self._state = self._steady * np.where(np.isfinite(level), level, np.nan)

    def __call__(self, block: FloatArray) -> FloatArray:
        filtered, state = signal.sosfilt(self._sections, block, axis=0, zi=self._state)
        if not np.isfinite(state[-1]).all():
            return self._around_missing(block)
        self._state = state
        return filtered

    def _around_missing(self, block: FloatArray) -> FloatArray:
        """Each channel's filter pauses while that channel is missing."""
        present = np.abs(block) < 1e30
        filtered = np.full(block.shape, np.nan)
        changes = np.flatnonzero((present[1:] != present[:-1]).any(axis=1)) + 1
        for first, stop in pairwise([0, *changes, len(block)]):
            live = np.flatnonzero(present[first])
            if len(live):
                part, state = block[first:stop, live], self._state[..., live]
                state = np.where(np.isnan(state), self._steady * part[0], state)
                done = signal.sosfilt(self._sections, part, axis=0, zi=state)
                filtered[first:stop, live], self._state[..., live] = done
        return filtered

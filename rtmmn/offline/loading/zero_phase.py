"""The zero-phase filter of the offline fit."""

from collections.abc import Iterator
from itertools import pairwise

import mne
import numpy as np
from scipy import signal

from rtmmn.arrays import BoolArray, FloatArray, IntArray
from rtmmn.config.signal import FilterSettings
from rtmmn.eeg.filters import NOTCH_WIDTH_HZ
from rtmmn.errors import InputError

VALUES_AT_ONCE = 2**21
LOWEST_HIGHPASS_HZ = 0.005  # its kernel is 11 minutes long
HAMMING_TRANSITION = 3.3  # a Hamming-windowed sinc's length in s × its transition band in Hz


def kernel(settings: FilterSettings, rate_hz: float) -> FloatArray:
    """MNE's default band-pass, a Hamming-windowed sinc, followed by the notches."""
    if 0 < settings.highpass_hz < LOWEST_HIGHPASS_HZ:
        raise InputError(f"Offline, filter.highpass_hz is 0 or at least {LOWEST_HIGHPASS_HZ} Hz.")
    edges = [
        hz if 0 < hz < rate_hz / 2 else None for hz in (settings.highpass_hz, settings.lowpass_hz)
    ]
    taps = mne.filter.create_filter(None, rate_hz, *edges, verbose="error") if any(edges) else [1.0]
    n_taps = round(HAMMING_TRANSITION / (NOTCH_WIDTH_HZ / 2) * rate_hz) | 1
    for mains_hz in settings.notch_hz:
        band = [mains_hz - NOTCH_WIDTH_HZ / 2, mains_hz + NOTCH_WIDTH_HZ / 2]
        if band[0] > 0 and band[1] < rate_hz / 2:
            taps = signal.fftconvolve(taps, signal.firwin(n_taps, band, fs=rate_hz))
    return np.asarray(taps)


def filter_in_place(
    data: FloatArray, starts: IntArray, settings: FilterSettings, rate_hz: float, shortest: int
) -> None:
    """Filter (n_samples, n_channels), each unbroken stretch of each channel on its own.

    A stretch ends at a segment's start or a missing sample. Those too short to hold an epoch
    are left as they are.
    """
    taps = kernel(settings, rate_hz)[None].astype(np.float32)
    half = taps.size // 2
    for rows, channels in _stretches(np.abs(data) < 1e30, starts, shortest) if half else ():
        step = VALUES_AT_ONCE // (rows.stop - rows.start + 2 * half) + 1
        for first in range(0, len(channels), step):
            some = channels[first : first + step]
            part = data[rows, some].T
            # An electrode's offset would leak through the stop band, and swamp single precision.
            level = part.mean(axis=1, keepdims=True)
            # Mirroring continues the level at an edge. Point reflection would double the noise
            # of the last sample into a step, which the high-pass takes seconds to forget.
            padded = np.pad((part - level).astype(np.float32), [(0, 0), (half, half)], "reflect")
            filtered = signal.oaconvolve(padded, taps, "valid", axes=1)
            data[rows, some] = (filtered if settings.highpass_hz else filtered + level).T


def _stretches(
    present: BoolArray, starts: IntArray, shortest: int
) -> Iterator[tuple[slice, IntArray]]:
    alike: dict[bytes, list[int]] = {}
    for channel, complete in enumerate(np.asarray(present.all(axis=0))):
        alike.setdefault(b"" if complete else present[:, channel].tobytes(), []).append(channel)
    for channels in alike.values():
        there = present[:, channels[0]]
        edges = {0, *starts, *(np.flatnonzero(there[1:] != there[:-1]) + 1), len(there)}
        for first, stop in pairwise(sorted(edges)):
            if there[first] and stop - first >= shortest:
                yield slice(first, stop), np.array(channels)

"""The noise of an epoch over frequencies and channels, learned from earlier trials."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from rtmmn.arrays import BoolArray, FloatArray, IntArray

TOP_HZ = 28  # evoked responses hold next to nothing above this
MAIN_HZ = 9  # and most of their energy lies below this
MOST_COMPONENTS = 48
# Alpha and muscle have other sources than the slow waves, so each band is decorrelated anew.
BAND_EDGES_HZ = (7, 13)
# How far a trial's weight follows its power: a Student's t prior against the trial's own evidence.
PRIOR_SAMPLES, TRIAL_SAMPLES, MOST_WEIGHT = 30, 40, 2.0
BURST_SD_S, BURST_POWER = 0.04, 3  # a component this much louder for this long is turned down
LOUDEST = 1.5  # in learning the noise, no trial counts as louder than this times the median
SAMPLES_PER_BIN = 40  # spectra are smoothed until each value rests on about this many


@dataclass(frozen=True, kw_only=True)
class Cosines:
    """Slow orthonormal waves over an epoch's windows, in which EEG noise is nearly uncorrelated."""

    waves: FloatArray  # (n_waves, n_windows)
    hz: FloatArray  # (n_waves,), ascending
    nearby: FloatArray  # (n_windows, n_windows): from whitened squares to local power

    @classmethod
    def over(cls, times_s: FloatArray, kept: BoolArray, step_s: float) -> Self:
        """The modes of a random walk seen at the kept times: without a gap, the DCT."""
        slopes = np.diff(np.eye(kept.sum()), axis=0)
        slopes *= np.sqrt(step_s / np.diff(times_s[kept]))[:, None]
        roughness, modes = np.linalg.eigh(slopes.T @ slopes)
        hz = np.arcsin(np.sqrt(np.clip(roughness / 4, 0, 1))) / (np.pi * step_s)
        used = hz < TOP_HZ
        # With a baseline in the epoch, the constant adds nothing to what the other waves say.
        used[0] = times_s[0] > 0
        waves = np.zeros((used.sum(), len(times_s)))
        waves[:, kept] = modes[:, used].T
        nearby = np.exp(-0.5 * ((times_s[:, None] - times_s) / BURST_SD_S) ** 2)
        nearby /= np.maximum(nearby @ (waves * waves).sum(axis=0), 1e-300)[:, None]
        return cls(waves=waves, hz=hz[used], nearby=nearby)

    def bursts(self, residual: FloatArray) -> FloatArray:
        """The part of a whitened trial (n_waves, n_components) that is a brief artefact."""
        courses = self.waves.T @ residual
        power = self.nearby @ (courses * courses)
        seen = power[self._kept].ravel()
        limit = BURST_POWER * max(np.partition(seen, len(seen) // 2)[len(seen) // 2], 1)  # median
        return self.waves @ (courses * (1 - limit / np.maximum(power, limit)))

    @cached_property
    def _kept(self) -> IntArray:
        return np.flatnonzero(self.waves.any(axis=0))

    @cached_property
    def n_main(self) -> int:
        return max(int(np.searchsorted(self.hz, MAIN_HZ)), 1)


@dataclass(frozen=True, kw_only=True)
class Noise:
    """Uncorrelated spatial components, the largest first, each with a spectrum of its own."""

    used: BoolArray  # (n_channels,)
    filters: FloatArray  # (n_channels, n_components), each giving unit variance
    patterns: FloatArray  # (n_channels, n_components)
    gains: FloatArray  # (n_waves, n_components): 1 / SD
    bands: list[tuple[slice, FloatArray, FloatArray]]  # waves, their decorrelation, its inverse
    colour: FloatArray  # (n_waves,): the SD that the large components share
    sizes: FloatArray  # (n_components,): variances, where the mean channel has 1
    channel_sd: FloatArray  # (n_channels,); infinite where unused
    n_main: int

    @classmethod
    def fit(cls, spectra: FloatArray, present: BoolArray, cosines: Cosines) -> Self | None:
        """Learn from trials (n_trials, n_waves, n_channels), the latest last.

        `present` (n_trials, n_channels) says where a channel was good. Only channels that are
        good in the latest trial are used. Gives None if none of them varies.
        """
        n_trials, n_main = len(spectra), cosines.n_main
        counts = present.sum(axis=0)
        residuals = spectra - spectra.sum(axis=0) / np.maximum(counts, 1).astype(spectra.dtype)
        # A channel that missed trials keeps its variance and looks less correlated than it is.
        residuals *= (present / np.sqrt(np.maximum(counts - 1, 1))).astype(spectra.dtype)[:, None]
        power = np.einsum("nfc,nfc->fc", residuals, residuals, dtype=float)
        total = power.sum(axis=0) * (present[-1] & (counts > 2))
        used = total > 1e-10 * total.max()
        if not used.any():
            return None
        level = (power[:, used] / total[used]).mean(axis=1)
        level += 1e-9 * level.max()
        channel_sd = np.where(used, np.sqrt((power / level[:, None])[:n_main].mean(axis=0)), np.inf)
        channel_sd[channel_sd == 0] = np.inf

        # An average reference changes when a channel leaves it. Forming it afresh hides that.
        latest = spectra[-1]
        averaged = np.abs(latest.sum(axis=1)).max() < 1e-4 * np.abs(latest).max()
        scaling = np.diag(1 / channel_sd)
        if averaged:
            scaling[used] -= scaling[used].mean(axis=0)
            residuals -= (residuals @ (used / used.sum()).astype(spectra.dtype))[:, :, None]

        main = residuals[:, :n_main] / np.outer(np.sqrt(level[:n_main]), channel_sd).astype("f4")
        loudness = np.einsum("nfc,nfc->n", main, main) + np.float32(1e-30)
        damping = np.sqrt(np.minimum(1, LOUDEST * np.median(loudness) / loudness))[:, None, None]
        main = (main * damping).reshape(-1, len(used))
        sizes, directions = np.linalg.eigh((main.T @ main).astype(float) / n_main)
        n_components = min(int((sizes > 1e-5 * sizes[-1]).sum()), MOST_COMPONENTS)
        if not n_components:
            return None
        sizes, directions = sizes[::-1][:n_components], directions[:, ::-1][:, :n_components]

        filters = scaling @ directions / np.sqrt(sizes)
        courses = (residuals.reshape(-1, len(used)) @ filters.astype(spectra.dtype)).reshape(
            n_trials, -1, n_components
        ) * damping
        spectrum = np.einsum("nfk,nfk->fk", courses, courses, dtype=float)
        usual = 1 / (cosines.hz + 1)[:, None] ** 1.5
        n_large = min(n_components, 8)
        shared = _smoothed(spectrum[:, :n_large].mean(1, keepdims=True), usual, n_trials * n_large)
        # Few samples make the smallest components look smaller than they are.
        bias = 1 + 0.5 * used.sum() / len(main) * np.median(sizes) / sizes
        gains = 1 / np.sqrt(_smoothed(spectrum, shared, n_trials) * bias)
        edges = np.unique([0, *np.searchsorted(cosines.hz, BAND_EDGES_HZ), len(cosines.hz)])
        bands = [slice(*pair) for pair in pairwise(edges.tolist())]
        courses *= gains.astype(courses.dtype)
        return cls(
            used=used,
            filters=filters,
            patterns=directions * np.sqrt(sizes) * np.where(used, channel_sd, 0)[:, None],
            gains=gains,
            bands=[(band, *_decorrelation(courses[:, band])) for band in bands],
            colour=np.sqrt(shared[:, 0]),
            sizes=sizes,
            channel_sd=channel_sd,
            n_main=n_main,
        )

    def whiten(self, spectrum: FloatArray) -> FloatArray:
        """From (n_waves, n_channels) to (n_waves, n_components), in which noise has SD 1."""
        scaled = spectrum @ self.filters * self.gains
        return np.concatenate([scaled[band] @ forward for band, forward, _ in self.bands])

    def unwhiten(self, whitened: FloatArray) -> FloatArray:
        scaled = np.concatenate([whitened[band] @ back for band, _, back in self.bands])
        return scaled / self.gains @ self.patterns.T

    def weight(self, residual: FloatArray) -> float:
        """The precision of a whitened trial, relative to a usual one."""
        main = residual[: self.n_main]
        power = PRIOR_SAMPLES + TRIAL_SAMPLES * np.vdot(main, main) / main.size
        return min(float((PRIOR_SAMPLES + TRIAL_SAMPLES) / power), MOST_WEIGHT)


def _decorrelation(courses: FloatArray) -> tuple[FloatArray, FloatArray]:
    """A matrix that undoes the correlations that chance does not explain, and its inverse.

    `courses` is (n_trials, n_waves, n_components), scaled so that squares sum over trials.
    """
    n_trials, n_waves, n_components = courses.shape
    rows = courses.reshape(-1, n_components)
    sizes, directions = np.linalg.eigh((rows.T @ rows).astype(float) / n_waves)
    sizes /= max(sizes.mean(), 1e-300)
    # Marchenko and Pastur's range of the eigenvalues of uncorrelated samples.
    chance = math.sqrt(n_components / ((n_trials - 1) * n_waves))
    explained = np.clip(sizes, max(1 - chance, 0) ** 2, (1 + chance) ** 2)
    sd = np.sqrt(1 + sizes - explained)
    return directions / sd @ directions.T, directions * sd @ directions.T


def _smoothed(power: FloatArray, shape: FloatArray, n_samples: int) -> FloatArray:
    """Smooth spectra (n_waves, n) around a given shape, less so as the samples grow."""
    steps = np.arange(len(power)) / max(0.6, SAMPLES_PER_BIN / n_samples)
    kernel = np.exp(-0.5 * (steps[:, None] - steps) ** 2)
    ratio = kernel @ (power / shape) / kernel.sum(axis=1, keepdims=True)
    return shape * (ratio + 1e-6 * ratio.max(axis=0))

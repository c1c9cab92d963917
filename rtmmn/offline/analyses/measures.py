"""Averages of standards and deviants, and what is conventionally read from their difference."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from rtmmn.arrays import BoolArray, FloatArray
from rtmmn.eeg.paradigm import DEVIANT_SIDE, STANDARD_SIDE
from rtmmn.evidence.averages import Average, Difference
from rtmmn.evidence.sums import inverse
from rtmmn.offline.analyses.regression import SingleTrials
from rtmmn.offline.loading.epoched import Epoched

MMN_WINDOW_S = (0.1, 0.25)
RESAMPLES = 1000
GAUSSIAN_SD_S = (0.015, 0.1)


@dataclass(frozen=True)
class Comparison:
    """Two sets of included trials; the second minus the first is their difference."""

    name: str
    first: BoolArray
    second: BoolArray

    @property
    def counts(self) -> tuple[int, int]:
        return int(self.first.sum()), int(self.second.sum())

    def of(self, signals: FloatArray, kept: BoolArray | None = None) -> Difference:
        """Of signals (n, n_times), or of their `kept` entries."""
        masks = [
            side[:, None] & (True if kept is None else kept) for side in (self.first, self.second)
        ]
        return Difference(*(_average(signals, mask) for mask in masks))


def _average(signals: FloatArray, mask: BoolArray) -> Average:
    n = mask.sum(axis=0).astype(float).squeeze()
    mean = (signals * mask).sum(axis=0) / np.maximum(n, 1)
    return Average(n, mean, ((signals - mean) ** 2 * mask).sum(axis=0))


def contrasts(epoched: Epoched, standards: str) -> list[Comparison]:
    """The paradigm's contrasts, with `all` their standards or only those `before_deviant`."""
    trials = epoched.trials
    precedes = np.append(trials.deviant[1:] & (trials.position[1:] > 0), False)
    allowed = trials.include & (precedes if standards == "before_deviant" else True)
    return [
        Comparison(name, (side == STANDARD_SIDE) & allowed, (side == DEVIANT_SIDE) & trials.include)
        for name, side in zip(epoched.paradigm.contrasts, epoched.sides, strict=True)
    ]


def amplitude_window_s(epoched: Epoched) -> tuple[float, float]:
    """The user's, or else as much of the usual MMN window as the epoch has."""
    end_s = min(MMN_WINDOW_S[1], epoched.settings.epochs.tmax_s)
    usual = (MMN_WINDOW_S[0] if end_s > MMN_WINDOW_S[0] + 0.02 else 0.0, end_s)
    return epoched.settings.evidence.amplitude_window_s or usual


def snr_table(trials: SingleTrials) -> pd.DataFrame:
    """All deviants against all standards, in each evidence window."""
    roles = Comparison("", trials.epoched.trials.standard, trials.epoched.trials.deviant)
    wave = roles.of(trials.roi, trials.kept)
    squares, n = wave.standard.squares + wave.deviant.squares, wave.standard.n + wave.deviant.n
    columns = {"amplitude": wave.mean, "noise_sd": np.sqrt(squares / (n - 2)), "snr": wave.snr}
    table = trials.windows[["time"]].assign(**columns, n_outliers=trials.outlier.sum(axis=0))
    return table[trials.latencies]


def measure_table(epoched: Epoched, roi: FloatArray) -> pd.DataFrame:
    """A row for each contrast and choice of standards, from the ROI's trials (n, n_times)."""
    start_s, end_s = window_s = amplitude_window_s(epoched)
    weights, times_s = epoched.within(window_s, "evidence.amplitude_window_s"), epoched.grid.times_s
    rows = []
    for standards in ("all", "before_deviant"):
        for contrast in contrasts(epoched, standards):
            row: dict[str, Any] = {"contrast": contrast.name, "standards": standards}
            row["n_standards"], row["n_deviants"] = contrast.counts
            row |= {"start": start_s, "end": end_s}
            if min(contrast.counts) > 1:
                row |= _amplitude(contrast.of((roi @ weights)[:, None]))
                row |= _latency(contrast, roi[:, weights > 0], times_s[weights > 0])
                row |= gaussian_check(
                    times_s, contrast.of(roi).mean, epoched.settings.fit.mmn_peak_s
                )
            rows.append(row)
    return pd.DataFrame(rows)


def _amplitude(mean: Difference) -> dict[str, float]:
    """The standardised measurement error (Luck et al. 2021) of a mean is its standard error."""
    sides = [(side.standard_error[0] ** 2, side.n - 1) for side in (mean.standard, mean.deviant)]
    error = mean.standard_error[0] or np.nan
    freedom = error**4 / (sum(variance**2 / n for variance, n in sides) or np.nan)  # Welch's
    t = mean.mean[0] / error
    return {
        "amplitude": mean.mean[0],
        "amplitude_sme": error,
        "t": t,
        "p": 2 * stdtr(freedom, -abs(t)),
        "snr": mean.snr[0],
    }


def _latency(contrast: Comparison, roi: FloatArray, times_s: FloatArray) -> dict[str, float]:
    """Of the deflection that has the sign of the mean amplitude. Errors are bootstrapped."""
    rng, means = np.random.default_rng(0), []
    for side in (contrast.first, contrast.second):
        n = int(side.sum())
        draws = rng.integers(n, size=(RESAMPLES, n)) + n * np.arange(RESAMPLES)[:, None]
        counts = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape)
        means.append(np.vstack([np.ones(n), counts]) @ roi[side] / n)
    waves = means[1] - means[0]  # the observed one, then the resampled ones
    upright = waves * (-1 if waves[0].mean() < 0 else 1)
    peak = upright.argmax(axis=1)

    # Each sample's area is spread evenly over its period.
    parts = np.maximum(upright, 0)
    area, each = parts.cumsum(axis=1), np.arange(len(waves))
    half = np.where(area[:, -1] > 0, area[:, -1] / 2, np.nan)
    at = (area >= half[:, None]).argmax(axis=1)
    period_s = np.ptp(times_s) / max(len(times_s) - 1, 1)
    half_area_s = times_s[at] + period_s * (0.5 - (area[each, at] - half) / parts[each, at])
    found = {"peak_amplitude": waves[each, peak], "peak_latency": times_s[peak]}
    measures: dict[str, float] = {}
    for name, values in {**found, "half_area_latency": half_area_s}.items():
        measures |= {name: values[0], f"{name}_sme": pd.Series(values[1:]).std()}
    return measures


def gaussian_check(
    times_s: FloatArray, wave: FloatArray, peak_s: tuple[float, float]
) -> dict[str, Any]:
    """Poublan-Couzardot et al.'s check: does a Gaussian that may only be negative fit at all?

    Offset and amplitude are linear, so a grid of the other two finds the global optimum.
    Unlike the article's local search, that would find a dip on the flank of any positivity, so
    a positive Gaussian that peaks inside `peak_s` and fits better fails the check too.
    """
    grid = np.meshgrid(np.linspace(*peak_s, 51), np.geomspace(*GAUSSIAN_SD_S, 30))
    latency_s, sd_s = (axis.ravel() for axis in grid)
    bumps = gaussian(times_s[:, None], 0, 1, latency_s, sd_s)
    centred = bumps - bumps.mean(axis=0)
    squares = (centred**2).sum(axis=0)
    amplitude = wave @ centred * inverse(squares)
    explained = amplitude * np.abs(amplitude) * squares  # signed
    best, rival = explained.argmin(), explained.argmax()
    beaten = peak_s[0] < latency_s[rival] < peak_s[1] and explained[rival] > -explained[best]
    has_mmn = amplitude[best] < 0 and not beaten
    return {
        "has_mmn": int(has_mmn),
        "gaussian_offset": wave.mean() - has_mmn * amplitude[best] * bumps[:, best].mean(),
        "gaussian_amplitude": amplitude[best] if has_mmn else 0.0,
        "gaussian_latency": round(latency_s[best], 6) if has_mmn else np.nan,
        "gaussian_sd": sd_s[best] if has_mmn else np.nan,
    }


def gaussian(
    times_s: FloatArray, offset: float, amplitude: float, latency_s: Any, sd_s: Any
) -> FloatArray:
    return offset + amplitude * np.exp(-0.5 * ((times_s - latency_s) / sd_s) ** 2)


def reason_to_exclude(epoched: Epoched, measures: pd.DataFrame) -> str | None:
    """By the criteria that the settings name."""
    settings = epoched.settings.fit
    rows = measures[measures.standards == settings.standards]
    standards = "standards" if settings.standards == "all" else "standards before a deviant"
    for row in rows.itertuples():
        if min(row.n_standards, row.n_deviants) < settings.min_epochs:
            return (
                f"The contrast {row.contrast} has {row.n_deviants} deviants and {row.n_standards} "
                f"{standards}, and fit.min_epochs asks for {settings.min_epochs} of each."
            )
    if settings.require_mmn and not ("has_mmn" in rows and rows.has_mmn.any()):
        start_ms, end_ms = (1e3 * edge for edge in settings.mmn_peak_s)
        return (
            f"The Gaussian check found no negativity that peaks from {start_ms:g} to {end_ms:g} ms."
        )
    return None


def channel_mean(epoched: Epoched, trials: BoolArray) -> FloatArray:
    """(n_times, n_channels), each channel over the trials on which it was good."""
    counts = epoched.good[trials].sum(axis=0)
    total = np.tensordot(trials.astype(np.float32), epoched.samples, 1)
    return total / np.where(counts, counts, np.nan)

"""Standard and deviant averages on DCM's time grid, from trials or from other averages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.signal import butter, sosfiltfilt

from rtmmn.arrays import BoolArray, FloatArray, IntArray
from rtmmn.config.dcm import DcmSettings
from rtmmn.errors import InputError, did_you_mean, listing

BAD_CHANNEL_SHARE = 0.2
_AFTER_ROBUST_HZ = 40


@dataclass(frozen=True, kw_only=True)
class Averages:
    """Good EEG channels only, in any common reference."""

    data_uv: FloatArray  # (2, times, channels): standard, deviant
    times_s: FloatArray
    channels: tuple[str, ...]
    positions_m: FloatArray  # (channels, 3), as measured; NaN where there is none
    n_trials: FloatArray  # (2,)
    notes: tuple[str, ...] = ()
    # (sources, channels, 3), where an earlier fit had the participant's own forward model
    lead_field: FloatArray | None = None

    def noting(self, *notes: str) -> "Averages":
        return replace(self, notes=(*self.notes, *notes))

    def of_channels(self, keep: BoolArray, why: str) -> "Averages":
        if keep.all():
            return self
        names = np.array(self.channels)
        return replace(
            self,
            data_uv=self.data_uv[..., keep],
            channels=tuple(names[keep].tolist()),
            positions_m=self.positions_m[keep],
            notes=(*self.notes, f"Left out {why}: {listing(names[~keep])}."),
            lead_field=None if self.lead_field is None else self.lead_field[:, keep],
        )


@dataclass(frozen=True, kw_only=True)
class Trials:
    """The kept trials of one contrast, in the order heard."""

    data_uv: FloatArray  # (trials, times, channels)
    deviant: BoolArray
    times_s: FloatArray
    channels: tuple[str, ...]
    positions_m: FloatArray
    notes: tuple[str, ...] = ()


def chosen_contrast(contrasts: Sequence[str], settings: DcmSettings) -> str:
    wanted = settings.contrast
    if not wanted and len(contrasts) > 1:
        raise InputError(
            f"DCM fits one contrast, and there are {listing(contrasts)}. "
            "Choose with --set dcm.contrast=NAME."
        )
    if wanted and wanted not in contrasts:
        raise InputError(f"There is no contrast {wanted!r}. {did_you_mean(wanted, contrasts)}")
    return wanted or contrasts[0]


def _low_pass(data: FloatArray, cutoff_hz: float, rate_hz: float) -> FloatArray:
    if cutoff_hz >= 0.49 * rate_hz:
        return data
    sections = butter(5, cutoff_hz, fs=rate_hz, output="sos")
    return sosfiltfilt(sections, data, axis=-2, padlen=data.shape[-2] - 1)


def resample(
    data: FloatArray, times_s: FloatArray, settings: DcmSettings
) -> tuple[FloatArray, FloatArray]:
    """Crop (..., times, channels) to the window, at whole multiples of the sampling interval."""
    rate_hz = settings.rate_hz
    start_s, end_s = max(settings.window_s[0], times_s[0]), min(settings.window_s[1], times_s[-1])
    grid_s = np.arange(np.ceil(start_s * rate_hz - 1e-3), end_s * rate_hz + 1e-3) / rate_hz
    if len(grid_s) < 16:
        raise InputError(
            f"The data span {times_s[0]:g} to {times_s[-1]:g} s, which leaves too little of "
            f"dcm.window_s = {list(settings.window_s)}. Use longer epochs."
        )
    own_hz = (len(times_s) - 1) / (times_s[-1] - times_s[0])
    # Filtering and interpolating are linear, so one small matrix does both for every trial.
    operator: FloatArray = np.eye(len(times_s))
    if own_hz > 1.01 * rate_hz:
        operator = _low_pass(operator, 0.4 * rate_hz, own_hz)
    return CubicSpline(times_s, operator)(grid_s) @ data, grid_s


def robust_mean(trials: FloatArray) -> FloatArray:
    """Tukey's bisquare estimate over the first axis, which ignores values beyond 4.7 SD."""
    centre = np.median(trials, axis=0)
    limit = 4.685 * 1.4826 * np.median(np.abs(trials - centre), axis=0) + 1e-12
    for _ in range(8):
        weights = np.maximum(0, 1 - ((trials - centre) / limit) ** 2) ** 2
        centre = np.sum(weights * trials, axis=0) / weights.sum(axis=0)
    return centre


def reject_by_amplitude(trials: Trials, limit_uv: float) -> Trials:
    """Set aside channels that exceed the limit in over 20% of trials, then trials that still do."""
    data, good = trials.data_uv, np.ones(len(trials.channels), bool)
    while True:
        referenced = data - data[..., good].mean(axis=2, keepdims=True)
        peaks = np.abs(referenced).max(axis=1) * good
        failing = np.mean(peaks > limit_uv, axis=0) > BAD_CHANNEL_SHARE
        if not failing.any():
            break
        # One at a time, since a wild channel spreads into the others through their average.
        good[np.argmax(failing * peaks.mean(axis=0))] = False
    kept, names = peaks.max(axis=1) <= limit_uv, np.array(trials.channels)
    note = (
        f"Beyond ±{limit_uv:g} µV: {np.sum(~kept)} of {len(kept)} trials, after setting aside "
        f"the channels that failed in over 20% of trials ({listing(names[~good])})."
    )
    return replace(
        trials,
        data_uv=data[kept][..., good],
        deviant=trials.deviant[kept],
        channels=tuple(names[good].tolist()),
        positions_m=trials.positions_m[good],
        notes=(*trials.notes, note),
    )


def partition(deviant: BoolArray, name: str) -> tuple[IntArray, IntArray]:
    """The trials that stand for standards and for deviants. All halves have the same counts.

    The null partition has the odd standards, and even standards in the place of deviants.
    """
    standards, deviants = np.flatnonzero(~deviant), np.flatnonzero(deviant)
    if name == "all":
        return standards, deviants
    odd, even = (
        (standards[: len(standards) // 2 * 2][i::2], deviants[: len(deviants) // 2 * 2][i::2])
        for i in (0, 1)
    )
    if name == "null":
        count = min(len(even[0]), len(even[1]))
        # Spread over the run, as deviants are, so that slow change cancels.
        return odd[0], even[0][
            ((np.arange(count) + 0.5) * len(even[0]) / max(count, 1)).astype(int)
        ]
    return odd if name == "odd" else even


def average_trials(
    trials: Trials, settings: DcmSettings, partitions: Sequence[str]
) -> list[Averages]:
    if settings.reject_absolute_uv and trials.data_uv.size:
        trials = reject_by_amplitude(trials, settings.reject_absolute_uv)
    data, times_s = resample(trials.data_uv, trials.times_s, settings)
    averages = []
    for name in partitions:
        sides = partition(trials.deviant, name)
        if min(map(len, sides)) < 2:
            raise InputError(
                f"{len(sides[0])} standards and {len(sides[1])} deviants are left to average "
                f"(partition {name!r}). Check the marker codes and the rejection limits."
            )
        if settings.robust_average:
            referenced = data - data.mean(axis=2, keepdims=True)
            means = np.array([robust_mean(referenced[side]) for side in sides])
            # The weights change from sample to sample, which adds high frequencies.
            means = _low_pass(means, _AFTER_ROBUST_HZ, settings.rate_hz)
        else:
            means = np.array([data[side].mean(axis=0) for side in sides])
        averages.append(
            Averages(
                data_uv=means,
                times_s=times_s,
                channels=trials.channels,
                positions_m=trials.positions_m,
                n_trials=np.array([len(side) for side in sides], float),
                notes=trials.notes,
            )
        )
    return averages


def pooled(parts: Sequence[Averages], *, by_trials: bool) -> Averages:
    """The mean of runs (`by_trials`) or of participants; each channel over those that have it."""
    if len(parts) == 1:
        return parts[0]
    if len({round(1 / np.diff(part.times_s).mean()) for part in parts}) > 1:
        raise InputError("The averages were fitted at different rates. Use one dcm.rate_hz.")
    names = {name.casefold(): name for part in parts for name in part.channels}
    rows = [[list(names).index(name.casefold()) for name in part.channels] for part in parts]
    common = set(rows[0]).intersection(*rows)
    if not common:
        raise InputError("The averages have no channel in common. Give them the same names.")
    start_s, end_s = max(p.times_s[0] for p in parts), min(p.times_s[-1] for p in parts)
    inside = [(p.times_s > start_s - 1e-6) & (p.times_s < end_s + 1e-6) for p in parts]

    total, weight = np.zeros((2, inside[0].sum(), len(names))), np.zeros((2, 1, len(names)))
    positions_m = np.full((len(names), 3), np.nan)
    for part, own, samples in reversed(list(zip(parts, rows, inside, strict=True))):
        data = part.data_uv[:, samples]
        reference = data[..., np.isin(own, list(common))].mean(axis=2, keepdims=True)
        share = part.n_trials[:, None, None] if by_trials else 1.0
        total[..., own] += share * (data - reference)
        weight[..., own] += share
        positions_m[own] = part.positions_m
    return Averages(
        data_uv=total / weight,
        times_s=parts[0].times_s[inside[0]],
        channels=tuple(names.values()),
        positions_m=positions_m,
        n_trials=np.sum([part.n_trials for part in parts], axis=0),
        notes=tuple(dict.fromkeys(n for part in parts for n in part.notes)) if by_trials else (),
    )

"""Small recordings whose every response is known."""

import mne
import numpy as np

CHANNELS = ["Fz", "Cz", "Pz", "M1", "M2"]
TOPOGRAPHY = np.array([1, 0.8, 0.3, -0.2, -0.2])
CODES = {"standard": "1", "deviant": "2"}
FEW = {**CODES, "models": ["null", "DD", "SSA_10", "TP_6"]}
UNFILTERED = {"filter.highpass_hz": 0, "filter.lowpass_hz": 0, "filter.notch_hz": []}


def oddball(n=200, seed=0):
    return (np.random.default_rng(seed).random(n) < 0.25).astype(int)


def bump(times_s, latency_s, sd_s=0.025):
    return np.exp(-0.5 * ((times_s - latency_s) / sd_s) ** 2)


def record(
    sequence,
    responses=None,
    *,
    interval_s=0.8,
    jitter_s=0.0,
    noise_uv=3.0,
    rate_hz=100,
    channels=CHANNELS,
    topography=TOPOGRAPHY,
    kind="eeg",
    names=("1", "2"),
    seed=0,
):
    """`responses` maps a latency to each trial's amplitude; by default deviants get −4 µV."""
    rng = np.random.default_rng(seed)
    steps_s = interval_s + jitter_s * rng.random(len(sequence))
    onsets = np.round((2 + np.cumsum(steps_s)) * rate_hz).astype(int)
    data = noise_uv * rng.standard_normal((len(channels), onsets[-1] + 3 * rate_hz))
    for latency_s, gains in (responses or {0.15: -4.0 * sequence}).items():
        wave = np.outer(topography, bump(np.arange(rate_hz) / rate_hz, latency_s))
        for onset, gain in zip(onsets, gains, strict=True):
            data[:, onset : onset + rate_hz] += gain * wave
    info = mne.create_info(channels, rate_hz, kind)
    raw = mne.io.RawArray(data * {"eeg": 1e-6, "mag": 1e-15}[kind], info, verbose="error")
    return raw.set_annotations(mne.Annotations(onsets / rate_hz, 0, np.array(names)[sequence]))


def saved(raw, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    raw.save(path, fmt="double", verbose="error")
    return path


def events_of(raw):
    return mne.events_from_annotations(raw, {"1": 1, "2": 2}, verbose="error")[0]


def cut(raw, events=None, **options):
    options = {"tmin": -0.1, "tmax": 0.6, "baseline": (None, -0.005), "preload": True, **options}
    return mne.Epochs(raw, events_of(raw) if events is None else events, verbose="error", **options)

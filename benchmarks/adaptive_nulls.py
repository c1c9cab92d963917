"""False verdicts when the stimuli are chosen from the very EEG that the detector sees.

The detector's own amplitude exists only after a verdict, so the design is given a fixed window's.
"""

import math
from collections.abc import Iterator
from dataclasses import fields

import numpy as np
from scipy.signal import butter, sosfilt

from benchmarks.adaptive_participants import classic
from benchmarks.figure import Figure
from benchmarks.verdict_runs import share
from rtmmn.arrays import FloatArray, IntArray
from rtmmn.config.settings import Settings
from rtmmn.design.adaptive import AdaptiveDesign
from rtmmn.eeg.labels import mirror_channels
from rtmmn.evidence.detector import THRESHOLD, Detector
from rtmmn.evidence.trials import Trials
from rtmmn.sources.simulator import Traits, simulate

N_RUNS, N_TRIALS = 1200, 600
CHANNELS = ("Fz", "FCz", "Cz", "Pz", "F3", "F4", "C3", "C4")
MIRROR = mirror_channels(CHANNELS)
RATE_HZ = 100  # so that each sample is one of the detector's windows
OFFSETS = np.arange(-10, 60)
WINDOW, ROI = slice(20, 35), [0, 1, 2]  # 100 to 250 ms, on the midline
SETTINGS = Settings()


def null_epochs(seed: int) -> FloatArray:
    """(n_trials, n_windows, n_channels) of EEG that does not depend on the stimuli."""
    traits = Traits(
        channels=CHANNELS, rate_hz=RATE_HZ, effect=0, drift=True, heavy_tails=True, seed=seed
    )
    samples, onsets = simulate(np.zeros(N_TRIALS, int), traits)
    band_hz = SETTINGS.filter.highpass_hz, SETTINGS.filter.lowpass_hz
    band = butter(2, band_hz, "bandpass", fs=RATE_HZ, output="sos")
    epochs = sosfilt(band, samples - samples[0], axis=0)[onsets[:, None] + OFFSETS]
    return epochs - epochs[:, OFFSETS < 0].mean(axis=1, keepdims=True)


def fires(epochs: FloatArray, stimuli: AdaptiveDesign | IntArray) -> bool:
    """Whether the verdict, checked after every trial, ever passes its threshold."""
    times_s, good = (OFFSETS + 0.5) / RATE_HZ, np.ones(len(CHANNELS), bool)
    detector = Detector(times_s, MIRROR, 1, 2, ROI, SETTINGS.verdict.parameters())
    adaptive = isinstance(stimuli, AdaptiveDesign)
    sequence = np.zeros(len(epochs), int) if adaptive else stimuli
    for index, epoch in enumerate(epochs):
        if adaptive:
            sequence[index] = stimuli.choose()
        amplitude = math.nan
        if np.ptp(epoch, axis=0).max() < SETTINGS.epochs.reject_uv:
            trials = Trials.of(sequence[: index + 1])
            last = Trials(**{part.name: getattr(trials, part.name)[-1:] for part in fields(Trials)})
            detector.update(epoch, good, [int(sequence[index])], last)
            amplitude = epoch[WINDOW, ROI].mean()
        if detector.log_bayes_factor >= math.log(THRESHOLD):
            return True
        if adaptive:
            stimuli.observe(index + 1, amplitude)
    return False


def run() -> Iterator[Figure]:
    ours, peer = [], []
    for seed in range(N_RUNS):
        epochs = null_epochs(seed)
        ours.append(fires(epochs, AdaptiveDesign(seed=seed)))
        peer.append(fires(epochs, classic(N_TRIALS, np.random.default_rng(seed))))
    measure, met = f"False verdicts in adaptive runs of {N_TRIALS} trials", sum(ours) <= N_RUNS / 20
    yield Figure(measure, share(ours), f"classic: {share(peer)}", "at most 5%", met)

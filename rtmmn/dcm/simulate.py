"""Simulated participants, for checking what a network and a study can recover."""

from collections.abc import Mapping
from functools import cache

import mne
import numpy as np
from scipy.signal import butter, lfilter, sosfiltfilt

from rtmmn.arrays import FloatArray
from rtmmn.dcm.head import sphere_lead_field
from rtmmn.dcm.masses import NeuralMass
from rtmmn.eeg.positions import template_positions

RATE_HZ = 200
TIMES_S = np.arange(-20, 81) / RATE_HZ


@cache
def cap() -> tuple[list[str], FloatArray]:
    """The names and template positions of a 64-channel cap."""
    names = mne.channels.make_standard_montage("biosemi64").ch_names
    return names, template_positions(names)


def evoked_responses(
    mass: NeuralMass,
    effects: Mapping[str, float],
    rng: np.random.Generator,
    *,
    peak_uv: float = 4,
) -> FloatArray:
    """One participant's noiseless standard and deviant: (2, times, channels) in µV.

    Parameters vary around their prior means, plus `effects` by family, with a quarter of their
    prior SD. Dipoles point roughly upwards and outwards. A source beyond the input's gives about
    half as much signal, as far as a moment 8 times as large allows.
    """
    network = mass.network
    sizes = np.array([effects.get(family, 0) for family in network.families])
    sd = np.sqrt(mass.prior_variance[mass.free]) / 4
    theta = sizes @ mass.family_members + sd * rng.standard_normal(len(sd))
    after_onset_s = TIMES_S + 1 / RATE_HZ - 0.06
    both = np.tile(mass.complete(theta), (2, 1))
    circuits = mass.circuits(both, np.array([[0.0], [1.0]]), after_onset_s)
    pyramidal = mass.states(circuits, 1 / RATE_HZ)[:, :, mass.observed[0]]

    outwards = network.mni_mm - [0, -20, 0]
    moments = [0, 0, 1] + 0.7 * outwards / np.linalg.norm(outwards, axis=1, keepdims=True)
    moments = moments + 0.3 * rng.standard_normal(moments.shape)
    strength = np.abs(pyramidal[0]).max(axis=0)
    moments *= np.clip(0.5 * strength.max() / strength, 1, 8)[:, None]
    lead_field = sphere_lead_field(network, *cap())
    scalp = pyramidal @ np.einsum("scx,sx->sc", lead_field, moments)
    scalp -= scalp.mean(axis=2, keepdims=True)
    return scalp * peak_uv / np.abs(scalp[0]).max()


def background(n_trials: int, rng: np.random.Generator, sd_uv: float = 6) -> FloatArray:
    """Trials (trials, times, channels) of EEG that is slow, band-limited and spatially smooth."""
    _, positions = cap()
    distances_m = np.linalg.norm(positions[:, None] - positions, axis=2)
    spatial = np.linalg.cholesky(np.exp(-distances_m / 0.08))
    white = rng.standard_normal((n_trials, len(TIMES_S) + 60, len(positions)))
    slow = lfilter([1], [1, -0.85], white, axis=1)
    noise = sosfiltfilt(butter(5, 40, fs=RATE_HZ, output="sos"), slow, axis=1)[:, 40:-20]
    return sd_uv / noise.std() * noise @ spatial.T


def participant_epochs(
    mass: NeuralMass,
    effects: Mapping[str, float],
    rng: np.random.Generator,
    n_trials: tuple[int, int] = (480, 120),
) -> mne.Epochs:
    """An oddball run as `mne.Epochs`, with the events `standard` and `deviant`."""
    responses = evoked_responses(mass, effects, rng)
    sequence = rng.permutation(np.repeat([0, 1], n_trials))
    trials_uv = responses[sequence] + background(len(sequence), rng)
    events = np.c_[RATE_HZ * np.arange(1, len(sequence) + 1), 0 * sequence, sequence + 1]
    return mne.EpochsArray(
        1e-6 * trials_uv.mT,
        mne.create_info(cap()[0], RATE_HZ, "eeg"),
        events,
        TIMES_S[0],
        {"standard": 1, "deviant": 2},
        verbose="error",
    )


def noisy_averages(
    responses_uv: FloatArray, n_trials: tuple[int, int], rng: np.random.Generator
) -> list[mne.Evoked]:
    """The responses with the noise that is left after averaging so many trials."""
    info = mne.create_info(cap()[0], RATE_HZ, "eeg")
    data_uv = responses_uv + background(2, rng) / np.sqrt(n_trials)[:, None, None]
    return [
        mne.EvokedArray(1e-6 * data.T, info, TIMES_S[0], name, count, verbose="error")
        for data, name, count in zip(data_uv, ["standard", "deviant"], n_trials, strict=True)
    ]


def grand_average(mass: NeuralMass, seed: int) -> list[mne.Evoked]:
    """Averages of 4,000 trials, with every family modulated."""
    rng, effects = np.random.default_rng(seed), dict.fromkeys(mass.network.families, 0.3)
    return noisy_averages(evoked_responses(mass, effects, rng), (4000, 4000), rng)

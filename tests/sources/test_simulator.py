from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

from rtmmn.errors import InputError
from rtmmn.models.base import Stimuli
from rtmmn.sources.simulated_head import CAPS
from rtmmn.sources.simulator import Participant, Traits, simulate

ODDBALL = (np.random.default_rng(3).random(400) < 0.2).astype(int)
FZ, FCZ, OZ, FP1 = (CAPS[32].index(name) for name in ("Fz", "FCz", "Oz", "Fp1"))


def timed(sequence, interval_s=0.5):
    return replace(Stimuli.of(sequence), onset_s=0.1013 + interval_s * np.arange(len(sequence)))


@given(st.lists(st.integers(0, 2500), min_size=1, max_size=8))
def test_samples_do_not_depend_on_chunks_or_on_when_stimuli_are_announced(sizes):
    traits = Traits(drift=True, heavy_tails=True, seed=4)
    stimuli = timed(ODDBALL[:250], 0.33)
    whole, chunked = Participant(traits), Participant(traits)
    whole.hear(stimuli)
    chunks, heard = [], 0
    for size in sizes:
        due = np.searchsorted(stimuli.onset_s, (chunked.n_read + size) / 250)
        chunked.hear(stimuli[heard:due])
        chunks.append(chunked.read(size))
        heard = due
    np.testing.assert_allclose(np.concatenate(chunks), whole.read(sum(sizes)), rtol=0, atol=1e-4)


def test_with_no_effect_the_sequence_leaves_no_trace():
    null = Traits(effect=0, drift=True)
    assert np.array_equal(simulate(ODDBALL, null)[0], simulate(1 - ODDBALL, null)[0])
    assert not np.array_equal(
        simulate(ODDBALL, null)[0], simulate(ODDBALL, replace(null, seed=1))[0]
    )


def test_early_response_follows_adaptation_and_late_response_follows_surprise():
    samples, onsets = simulate(ODDBALL, interval_s=0.7)
    evoked = (samples - simulate(ODDBALL, Traits(effect=0), interval_s=0.7)[0])[:, FCZ]
    responsiveness, counts, adaptation, surprise = np.ones(2), np.ones(2), [], []
    for item in ODDBALL:
        adaptation.append(responsiveness[item])
        surprise.append(-np.log(counts[item] / counts.sum()))
        responsiveness[item] *= np.exp(-1 / 10)
        responsiveness[1 - item] = 1 - (1 - responsiveness[1 - item]) * np.exp(-1 / 20)
        counts = counts * np.exp(-1 / 20) + (np.arange(2) == item)

    early, late = evoked[onsets + 35], evoked[onsets + 75]
    assert np.corrcoef(early, adaptation)[0, 1] < -0.9999
    assert np.corrcoef(late, surprise)[0, 1] > 0.9999
    assert 2 < late[ODDBALL == 1].mean() - late[ODDBALL == 0].mean() < 3


def test_an_unbounded_model_gives_a_bounded_response():
    samples, _ = simulate([0] * 200 + [1], Traits(late_model="BLpwpe_5", blinks_per_minute=0))
    assert np.abs(samples).max() < 100


@pytest.mark.parametrize("rate_hz", [128, 1000])
def test_noise_looks_like_eeg(rate_hz):
    samples = Participant(Traits(rate_hz=rate_hz, blinks_per_minute=0)).read(120 * rate_hz)
    hz, power = signal.welch(samples.T, rate_hz, nperseg=2 * rate_hz)
    assert 8 < samples.std() < 13
    assert 8 < hz[hz > 4][power[OZ, hz > 4].argmax()] < 12
    beside_alpha = ((hz > 1) & (hz < 6)) | ((hz > 16) & (hz < 30))
    assert -1.8 < np.polyfit(np.log(hz[beside_alpha]), np.log(power[FZ, beside_alpha]), 1)[0] < -0.8
    correlation = np.corrcoef(samples.T)
    assert correlation[FZ, FCZ] > 0.8 > correlation[FZ, OZ]


def test_blinks_drift_and_heavy_tails_each_leave_their_mark():
    def record(**traits):
        return Participant(Traits(**{"blinks_per_minute": 0, **traits})).read(60_000)

    calm, blinking = record(), record(blinks_per_minute=10)
    blinks, _ = signal.find_peaks(blinking[:, FP1], height=80, distance=100)
    assert 25 <= len(blinks) <= 55
    assert np.abs(blinking[blinks, OZ].mean()) < 20
    assert abs(stats.kurtosis(calm[:, FZ])) < 0.3
    assert stats.kurtosis(record(heavy_tails=True)[:, FZ]) > 2
    assert record(drift=True).std() > 3 * calm.std()


def test_given_channels_see_the_same_brain_as_a_whole_cap():
    def evoked(channels):
        with_effect, without = (Traits(channels=channels, effect=effect) for effect in (1, 0))
        return simulate([0, 0, 1], with_effect)[0] - simulate([0, 0, 1], without)[0]

    np.testing.assert_allclose(evoked(["oz", "Fz"]), evoked(64)[:, [OZ, FZ]], atol=1e-4)


@pytest.mark.parametrize(
    ("traits", "named"),
    [
        (Traits(channels=19), "19"),
        (Traits(channels=["Fz", "EXG1"]), "EXG1"),
        (Traits(late_model="TP"), "one model"),
    ],
)
def test_impossible_participants_are_refused(traits, named):
    with pytest.raises(InputError, match=named):
        Participant(traits)

"""From trials to averages: rejection, partitions, robust means, resampling and pooling."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtmmn.config.dcm import DcmSettings
from rtmmn.dcm.averages import (
    Averages,
    Trials,
    partition,
    pooled,
    reject_by_amplitude,
    resample,
    robust_mean,
)


@given(st.integers(0, 10**6), st.integers(40, 400))
def test_partitions_are_independent_and_matched(seed, count):
    deviant = np.random.default_rng(seed).permutation(count) < count // 5
    odd, even, null = (partition(deviant, name) for name in ("odd", "even", "null"))
    assert list(map(len, odd)) == list(map(len, even)) == list(map(len, null))
    assert not set(np.r_[odd]) & set(np.r_[even])
    assert deviant[odd[1]].all()
    assert not deviant[np.r_[null]].any()
    assert np.array_equal(null[0], odd[0])
    assert len(set(null[1]) & set(even[0])) == len(null[1])


def test_the_robust_mean_ignores_outliers_and_is_otherwise_the_mean():
    trials = np.random.default_rng(0).normal(2, 1, (400, 30))
    assert robust_mean(trials) == pytest.approx(trials.mean(axis=0), abs=0.04)
    spoiled = np.r_[trials, np.full((40, 30), 60)]
    assert robust_mean(spoiled) == pytest.approx(trials.mean(axis=0), abs=0.04)


def test_a_channel_with_over_a_fifth_of_bad_trials_goes_and_costs_no_trial():
    data = np.random.default_rng(0).normal(0, 5, (100, 20, 10))
    data[:21, 5, 0] = 5000  # enough to spread past the limit through the average reference
    data[50:70, 5, 1] = -150
    names = tuple("abcdefghij")
    trials = Trials(
        data_uv=data,
        deviant=np.arange(100) % 5 == 0,
        times_s=np.arange(20.0),
        channels=names,
        positions_m=np.zeros((10, 3)),
    )
    kept = reject_by_amplitude(trials, 100)
    assert kept.channels == names[1:]
    assert np.array_equal(kept.data_uv, np.delete(data, np.s_[50:70], axis=0)[..., 1:])


@pytest.mark.parametrize("rate_hz", [128, 200, 512, 2048])
def test_resampling_keeps_latency_and_does_not_alias(rate_hz):
    def wave(t):
        return np.exp(-0.5 * ((t - 0.17) / 0.02) ** 2)[:, None]

    times_s = np.arange(round(-0.1 * rate_hz), round(0.6 * rate_hz)) / rate_hz
    hum = np.sin(2 * np.pi * 190 * times_s)[:, None] * (rate_hz > 400)
    data, grid_s = resample(wave(times_s) + hum, times_s, DcmSettings())
    assert grid_s == pytest.approx(np.linspace(0, 0.4, 81))
    assert data == pytest.approx(wave(grid_s), abs=0.002)


def test_pooling_undoes_references_and_keeps_channels_that_some_lack():
    truth = np.random.default_rng(0).normal(size=(2, 20, 4))

    def part(columns, names, scale, trials):
        return Averages(
            data_uv=scale * (truth[..., columns] - truth[..., columns[:1]]),
            times_s=np.arange(20) / 200,
            channels=names,
            positions_m=np.zeros((len(names), 3)),
            n_trials=np.array([trials, trials]),
        )

    both = [part([0, 1, 2, 3], tuple("abcd"), 1, 30), part([2, 1, 0], tuple("CBA"), 2, 10)]
    expected = truth - truth[..., :3].mean(axis=2, keepdims=True)
    assert pooled(both, by_trials=True).data_uv == pytest.approx(expected * [1.25, 1.25, 1.25, 1])
    assert pooled(both, by_trials=False).data_uv == pytest.approx(expected * [1.5, 1.5, 1.5, 1])

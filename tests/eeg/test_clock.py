import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtmmn.eeg.clock import SampleClock
from rtmmn.eeg.offsets import ClockOffsets

RATE = 250


def follow(stamps, block=1000, rate=RATE):
    """The smoothed times, and the samples at which a gap was found."""
    clock = SampleClock(rate)
    released = [
        t for at in range(0, len(stamps), block) for t in clock.push(stamps[at : at + block])
    ]
    released += clock.push(stamps[:0], last=True)
    starts = np.cumsum([0] + [len(timed.times) for timed in released])
    gaps = [int(at) for at, timed in zip(starts, released, strict=False) if timed.gap_s is not None]
    return np.concatenate([timed.times for timed in released]), gaps[1:]


def true_times(seconds=40, rate=RATE):
    return 900 + np.arange(seconds * RATE) / rate


@given(
    st.lists(st.tuples(st.integers(100, 7000), st.integers(1, 300)), max_size=5),
    st.sampled_from([249.5, 250, 250.3]),
)
def test_on_clean_stamps_every_dropout_is_found_and_no_time_moves(holes, rate):
    keep = np.ones(40 * RATE, bool)
    for first, length in holes:
        keep[first : first + length] = False
    stamps = true_times(rate=rate)[keep]
    times, gaps = follow(stamps)
    assert gaps == (np.flatnonzero(np.diff(np.flatnonzero(keep)) > 1) + 1).tolist()
    np.testing.assert_allclose(times, stamps, rtol=0, atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("rate", [250, 250.3])
def test_jittered_chunks_are_smoothed_and_are_no_gaps(seed, rate):
    true = true_times(rate=rate)
    jitter = np.random.default_rng(seed).uniform(-0.008, 0.008, len(true) // 25)
    times, gaps = follow(true + np.repeat(jitter, 25))
    assert gaps == []
    assert np.abs(times - true)[10 * RATE :].mean() < 0.002


@pytest.mark.parametrize("seed", range(5))
def test_a_dropout_is_found_among_jitter_and_not_smoothed_over(seed):
    true = np.delete(true_times(), np.s_[5000:5025])
    jitter = np.random.default_rng(seed).exponential(0.003, len(true) // 25)
    times, gaps = follow(true + np.repeat(jitter, 25))
    assert len(gaps) == 1
    assert abs(gaps[0] - 5000) <= 25
    assert np.abs(times - true - 0.003)[5025:].max() < 0.004


@pytest.mark.parametrize("stall_s", [0.05, 0.6, 3])
def test_a_stall_that_is_made_up_for_is_no_gap(stall_s):
    true = true_times()
    stamps = np.where((true > 920) & (true < 920 + stall_s), 920 + stall_s, true)
    times, gaps = follow(stamps)
    assert gaps == []
    assert np.abs(times - true).max() < 0.002


def test_samples_stamped_as_their_packet_arrives_get_their_own_times():
    true = true_times()
    times, gaps = follow(np.repeat(true[19::20], 20))
    assert gaps == []
    assert np.abs(times - true)[5 * RATE :].max() < 0.004


def test_a_clock_that_is_set_back_starts_a_segment():
    stamps = true_times() - 800 * (np.arange(40 * RATE) >= 4000)
    times, gaps = follow(stamps)
    assert gaps == [4000]
    np.testing.assert_allclose(times, stamps, atol=1e-6)


@given(seed=st.integers(0, 1000), block=st.integers(7, 3000))
def test_block_size_changes_nothing(seed, block):
    rng = np.random.default_rng(seed)
    stamps = true_times(20) + np.repeat(0.002 * rng.standard_t(2, 20 * RATE // 10), 10)
    stamps[rng.integers(5000) :] += rng.exponential(0.03)
    times, gaps = follow(stamps, block)
    whole = follow(stamps, len(stamps))
    assert gaps == whole[1]
    np.testing.assert_array_equal(times, whole[0])


def test_real_bluetooth_stamps_have_no_gaps(data_dir):
    for path in sorted(data_dir.glob("muse-auditory-oddball/*/*/*.csv")):
        stamps = np.loadtxt(path, delimiter=",", skiprows=1, usecols=0)
        index = np.arange(len(stamps))
        times, gaps = follow(stamps, rate=256)
        assert gaps == []
        assert np.abs(times - np.polyval(np.polyfit(index, stamps, 1), index)).max() < 0.008


def test_offsets_follow_drift_ignore_an_outlier_and_forget_a_restart():
    offsets = ClockOffsets()
    for t in np.arange(0, 60, 5.0):
        offsets.add(t, 40 + 1e-4 * t + 0.05 * (t == 50))
    assert offsets.at(58.0) == pytest.approx(40.0058, abs=1e-6)
    assert offsets.at(1.7e9) == pytest.approx(40, abs=0.01)
    offsets.add(3.0, 900.0)
    assert offsets.at(4.0) == 900


@pytest.mark.parametrize(
    ("at_s", "stall_s", "drain"),
    [
        (0, 0.75, 200),
        (0, 5, 200),
        (1, 1, 200),
        (2.5, 1, 2),
        (15, 0.5, 1.1),
        (15, 2, 2),
        (15, 15, 50),
    ],
)
def test_a_backlog_misplaces_nothing_wherever_and_however_slowly_it_drains(at_s, stall_s, drain):
    true = true_times()
    since = true - 900 - at_s
    stamps = np.where(since >= 0, np.maximum(true, 900 + at_s + stall_s + since / drain), true)
    times, gaps = follow(stamps, block=77)
    assert gaps == []
    assert np.abs(times - true).max() < 0.002

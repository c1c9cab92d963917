import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.kalman import CLASSES, counts
from rtmmn.config.load import load_settings
from rtmmn.errors import InputError
from rtmmn.evidence.fit import fit_amplitudes
from rtmmn.models.base import Stimuli, World
from rtmmn.models.catalogue import choose_models
from rtmmn.models.kalman.filter import Track
from rtmmn.models.kalman.learner import KalmanTrackers


def prepare(onsets=None, *, item=None, settings=None, **features):
    n = len(next(x for x in (onsets, item, *features.values()) if x is not None))
    parameters = load_settings(overrides={"kalman": settings or {}}).kalman.parameters()
    world = World(feature_names=tuple(features), kalman=parameters)
    return KalmanTrackers.start(choose_models("Kalman"), world), Stimuli(
        item=np.zeros(n, int) if item is None else np.array(item),
        deviant=np.zeros(n, bool),
        onset_s=np.full(n, np.nan) if onsets is None else np.array(onsets, float),
        features=np.array([*features.values()], float).reshape(-1, n).T,
    )


def readings(*args, **kwargs):
    trackers, stimuli = prepare(*args, **kwargs)
    return [reading for reading, _ in trackers.follow(stimuli)]


def fired(*args, **kwargs):
    return {i: r.source for i, r in enumerate(readings(*args, **kwargs)) if r.mismatch}


def every(interval_s, sequence):
    return interval_s * np.arange(len(sequence))


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def test_the_step_agrees_with_a_textbook_filter(rng):
    noise = 7.3  # not 1, where a missing factor would hide
    f, h, q = np.array([[1, 1], [0, 1]]), np.array([[1, 0]]), noise * np.diag([0.3, 0.02])
    x, p = np.array([700, 2.0]), noise * np.array([[3, 0.4], [0.4, 0.5]])
    track = Track(700, 2, 3, 0.4, 0.5)
    for measured in 700 + rng.normal(2, 5, 60).cumsum():
        gain = p @ h.T @ np.linalg.inv(h @ p @ h.T + noise)
        x, p = x + gain @ (measured - h @ x), (np.eye(2) - gain @ h) @ p
        x, p = f @ x, f @ p @ f.T + q
        track = track.after(measured, (0.3, 0.02))
        assert track == pytest.approx([*x, *p[np.triu_indices(2)] / noise], rel=1e-10)


@pytest.mark.parametrize(("standard", "deviant"), [(1, 2), (700, 750), (0, -1e-4), (0.1, 0.17)])
def test_simple_fires_on_the_first_deviant_and_again_once_it_is_forgotten(standard, deviant):
    tones = np.where([0] * 11 + [1, 1] + [0] * 18 + [1] + [0] * 8 + [1, 0], deviant, standard)
    assert fired(every(0.35, tones), pitch=tones) == {11: "pitch:value", 31: "pitch:value"}


def test_with_no_features_identity_is_the_feature():
    found = fired(item=[0] * 8 + [2, 0, 1, 2] + [0] * 20 + [2])
    assert found == dict.fromkeys([8, 10, 32], "identity:value")


@pytest.mark.parametrize("timed", [True, False])
def test_pattern_fires_timing_trackers_only(timed):
    tones = [841, 1189] * 6 + [1189, 841] * 6 + [841, 1189] * 3
    onsets = every(0.35, tones) if timed else None
    assert fired(onsets, pitch=tones) == {12: "pitch:timing", 24: "pitch:timing"}


def test_a_pattern_learns_that_repeats_replace_a_tone():
    tones = np.tile([1, 2], 40)
    tones[[20, 40, 60]] = 2
    assert list(fired(pitch=tones)) == [20, 21, 40, 60]


def test_a_stream_keeps_its_own_beat_within_an_uneven_rhythm():
    onsets = np.tile([0.6, 0.2], 40).cumsum()
    onsets[60] -= 0.15
    assert fired(onsets, pitch=[1, 2] * 40) == {60: "pitch:timing"}


def test_hypercomplex_fires_the_joint_tracker_only(rng):
    high = np.r_[1, 1, 1, 0, 0, 0, rng.integers(2, size=60)] > 0
    loud = high.copy()
    high[[12, 50]], loud[[12, 50]] = [True, False], [False, True]
    found = fired(every(0.5, high), pitch=np.where(high, 932, 739), level=np.where(loud, 80, 60))
    assert found == {12: "joint:value", 50: "joint:value"}


@pytest.mark.parametrize("n_pitches", [6, 10, 10_000])
def test_complex_fires_on_duration_while_pitch_stays_silent(rng, n_pitches):
    duration = np.full(200, 100)
    duration[[30, 31, 90, 150]] = 170
    pitch = rng.choice(np.linspace(700, 1600, n_pitches), 200)
    found = fired(every(0.5, pitch), pitch=pitch, duration=duration)
    assert found == dict.fromkeys([30, 90, 150], "duration:value,joint:value")


@pytest.mark.parametrize("kind", ["change", "direction"])
@pytest.mark.parametrize("gaps", [True, False])
def test_abstract_fires_the_derived_feature(rng, kind, gaps):
    first, step = rng.uniform(500, 1500, 50), np.full(50, 80)
    step[[15, 40]] = -80
    pitch = np.column_stack([first, first + step]).ravel()
    onsets = np.tile([0.6, 0.15], 50).cumsum() if gaps else every(0.5, pitch)
    settings = {kind: "Pitch", "group_size": None if gaps else 2}
    assert fired(onsets, pitch=pitch) == {}
    found = fired(onsets, pitch=pitch, settings=settings)
    assert found == dict.fromkeys([31, 81], f"pitch_{kind}:value")


def test_a_derived_feature_needs_its_source():
    with pytest.raises(InputError, match="Did you mean 'pitch'"):
        prepare(pitch=[1], settings={"direction": "ptich"})


@pytest.mark.parametrize("beat_holds", [True, False])
def test_timing_fires_on_early_late_and_omitted_tones(rng, beat_holds):
    shift = np.zeros(80)
    shift[[20, 40]] = -0.1, 0.1
    onsets = every(0.35, shift) + (shift if beat_holds else shift.cumsum())
    onsets = np.delete(onsets + rng.normal(0, 0.003, 80), 60)
    assert fired(onsets) == dict.fromkeys([20, 40, 60], "rhythm:timing")


def test_an_omission_is_reported_once_its_time_has_passed():
    start, stimuli = prepare([*np.arange(20) * 0.5, 10.5])
    trackers = start.hear(stimuli[:20])[1]
    assert trackers.omission(10.02) is None
    omission = trackers.omission(10.1)
    assert omission.expected_s == pytest.approx(10)
    assert trackers.omission(500) == omission
    after = trackers.hear(stimuli[20:])[1]
    assert after.reading.omission == omission
    assert after.omission(10.9) is None


@pytest.mark.parametrize("standards", [[1], [1, 2]])
def test_a_value_mismatch_fills_the_slot(standards):
    tones = np.resize(standards, 60)
    tones[[20, 26]] = 9
    found = readings(every(0.35, tones), pitch=tones)
    assert [i for i, reading in enumerate(found) if reading.mismatch] == [20]
    assert not any(reading.omission for reading in found)


def test_random_intervals_and_pauses_are_silent(rng):
    intervals = rng.uniform(0.5, 0.7, 1000)
    intervals[2::100] = 30
    assert fired(intervals.cumsum()) == {}


def test_a_new_tempo_or_a_lost_standard_is_soon_accepted(rng):
    assert list(fired(np.repeat([0.35, 0.8], 50).cumsum())) == [50, 51, 52]
    assert max(fired(pitch=np.r_[[700] * 50, rng.uniform(500, 1500, 100)])) < 58


def test_tones_in_regular_groups_are_soon_accepted():
    assert max(fired(np.tile([0.7, 0.2, 0.2, 0.2], 50).cumsum())) < 20


def test_tolerance_shrinks_on_regular_input_and_grows_on_variable_input(rng):
    found = readings(pitch=rng.normal(700, np.repeat([20, 1, 20], 150)))
    wide, narrow, wide_again = (found[i].features[0].predictions()[0] for i in (149, 299, 449))
    assert narrow.tolerance < min(wide.tolerance, wide_again.tolerance) / 8


@pytest.mark.parametrize("place", range(5))
def test_a_deviant_in_the_buffer_does_not_blunt_the_trackers(rng, place):
    pitch, intervals = rng.normal(700, 2, 60), np.full(60, 0.35)
    pitch[[place, 30]] += 50
    intervals[[place, 45]] = 0.25
    assert fired(intervals.cumsum(), pitch=pitch) == {30: "pitch:value", 45: "rhythm:timing"}


def test_missing_values_are_passed_over_and_a_sound_without_any_is_known_by_identity():
    pitch, level, item = np.full(60, 700.0), np.full(60, 70.0), np.zeros(60, int)
    onsets = every(0.5, pitch)
    pitch[[2, 10, 20, 40]], level[[15, 20, 40]], onsets[[3, 25]] = np.nan, np.nan, np.nan
    pitch[30], item[40] = 750, 1
    found = fired(onsets, item=item, pitch=pitch, level=level, absent=np.full(60, np.nan))
    assert found == {30: "pitch:value,joint:value", 40: "identity:value"}


def test_surprise_grows_with_deviance_and_with_absence():
    by_size = [readings(pitch=[700] * 9 + [hz])[-1].surprise for hz in (700, 701, 750, 1400)]
    by_absence = [readings(item=[0] * 9 + [1] + [0] * n + [1])[-1].surprise for n in (1, 9, 30)]
    assert 0 == by_size[0] < 1 < by_size[1] < by_size[2] < by_size[3] < 2
    assert 0 < by_absence[0] < by_absence[1] < 1 < by_absence[2]


def test_the_family_wins_on_its_own_responses(rng):
    sequence = (rng.random(1500) < 0.1).astype(int)
    surprise = np.array([reading.surprise for reading in readings(item=sequence)])
    fit = fit_amplitudes(surprise + rng.normal(0, 0.3, 1500), sequence)
    assert fit.family_probabilities()["Kalman"] > 0.99


@pytest.mark.parametrize("name", CLASSES)
def test_random_sequences_meet_the_targets(name):
    hits, deviants, alarms, regular = counts(CLASSES[name], range(500, 515))
    assert hits >= 0.95 * deviants
    assert alarms <= 0.02 * regular


ODD = st.one_of(st.sampled_from([0, 1, 2, np.nan]), st.floats())


@given(rows=st.lists(st.tuples(ODD, ODD, ODD), min_size=12, max_size=70))
def test_any_input_gives_finite_values_and_the_same_ones_live(rows):
    onsets, a, b = np.transpose(rows)
    trackers, stimuli = prepare(onsets, a=a, b=b, settings={"change": "a"})
    whole = trackers.hear(stimuli)[0]
    assert ((whole >= 0) & (whole <= 2)).all()
    assert (whole[:, 0] == (whole[:, 1] > 1)).all()
    for i, expected in enumerate(whole):
        trackers.hear(stimuli[:3])  # trying other stimuli must leave no trace
        row, trackers = trackers.hear(stimuli[i : i + 1])
        assert row[0].tolist() == expected.tolist()


@given(seed=st.integers(0, 999), scale=st.sampled_from([2.0**-20, 2.0**12]))
def test_units_do_not_matter(seed, scale):
    case = CLASSES["complex"](np.random.default_rng(seed))
    features = {name: values[:80] for name, values in case.features.items()}
    scaled = {name: values * scale for name, values in features.items()}
    assert fired(case.onset_s[:80], **features) == fired(case.onset_s[:80] * 1024, **scaled)


def test_state_stays_small_and_alert_over_100000_identical_stimuli():
    pitch = np.r_[np.full(100_000, 700.0), 750]
    start, stimuli = prepare(1.7e9 + every(0.35, pitch), pitch=pitch)
    values, trackers = start.hear(stimuli)
    assert np.flatnonzero(values[:, 0]).tolist() == [100_000]
    assert np.isfinite(values).all()
    assert len(pickle.dumps(trackers)) < 10_000

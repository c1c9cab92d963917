import gc
import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rtmmn
from rtmmn.log import Action, Channel, Opened, Samples, Tick
from rtmmn.models.adaptation import Adaptation
from rtmmn.models.kalman.readings import Omission
from rtmmn.monitor.engine import Monitor
from rtmmn.monitor.reports import Heard
from tests.lab import (
    CODES,
    LABELS,
    RATE,
    START_S,
    UNFILTERED,
    Lab,
    Part,
    Watched,
    eeg_stream,
    texts,
)


def with_ticks(events):
    for event in events:
        yield event
        if isinstance(event, Samples) and event.slot == "eeg":
            yield Tick(event.stamps[-1])


def test_epochs_and_averages_match_plain_indexing():
    lab = Lab()
    run = Watched(lab.log(), UNFILTERED, roi="Fz,Cz", reference="M1,M2")
    expected = lab.epochs() - lab.epochs()[..., 4:].mean(axis=-1, keepdims=True)
    np.testing.assert_allclose(run.epochs, expected, atol=1e-4)
    assert [trial.onset_s for trial in run.trials] == pytest.approx(lab.onsets / RATE)

    roi, wave = expected[..., :2].mean(axis=-1), run.monitor.snapshot().contrasts[0].wave
    deviants, standards = roi[lab.deviant], roi[~lab.deviant]
    difference = deviants.mean(axis=0) - standards.mean(axis=0)
    error = np.sqrt(sum(x.var(axis=0, ddof=1) / len(x) for x in (deviants, standards)))
    pooled = sum(x.var(axis=0) * len(x) for x in (deviants, standards)) / (len(roi) - 2)
    np.testing.assert_allclose(wave.mean, difference, atol=1e-4)
    np.testing.assert_allclose(wave.standard_error, error, atol=1e-4)
    np.testing.assert_allclose(wave.snr, difference**2 / pooled, atol=1e-3)


@pytest.mark.parametrize("score", ["scale-free", "published", "bic"])
def test_evidence_equals_the_offline_fit_with_flagged_trials_still_heard(score):
    lab = Lab(1, 120)
    lab.eeg.values[lab.onsets[[7, 70]] + 50, 0] = 900
    run = Watched(
        lab.log(), {**UNFILTERED, "evidence.score": score, "evidence.models": "all"}, roi="Fz"
    )
    assert np.flatnonzero(run.status == "artefact").tolist() == [7, 70]
    assert run.trials[7].artefact_channel == "Fz"

    # Ten milliseconds are 2.5 samples, so cut each sample into four.
    quarters = np.repeat(lab.epochs()[..., 0], 4, axis=1)[:, 2:-2]
    windows = quarters.reshape(120, 70, 10).mean(axis=-1)
    names = ["mmn27", "observers"]
    offline = rtmmn.fit_amplitudes(windows, lab.deviant, names, score, include=run.status == "ok")
    online = run.monitor.snapshot().cumulative.log_evidence[: len(offline.models)]
    np.testing.assert_allclose(online, offline.log_evidence, atol=1e-3)


@settings(max_examples=8)
@given(seed=st.integers(0, 100), block=st.integers(3, 2000))
def test_results_do_not_depend_on_block_size(seed, block):
    lab, rng = Lab(seed, 40), np.random.default_rng(seed)
    lab.eeg.stamps = lab.eeg.times + rng.exponential(0.001, len(lab.eeg.times))
    lab.eeg.values[3000:3010, 1] = np.nan
    lab.eeg.values[4000:, 2] *= 50
    lab.eeg = lab.eeg.without(2000, 2100)
    usual, other = Watched(lab.log(25)), Watched(lab.log(block))
    assert {"ok", "dropout", "missing_samples", "artefact"} == set(usual.status)
    assert other.status.tolist() == usual.status.tolist()
    np.testing.assert_allclose(
        other.monitor.snapshot().cumulative.log_evidence,
        usual.monitor.snapshot().cumulative.log_evidence,
        atol=1e-9,
    )
    assert other.trials[-1].log_bayes_factor == pytest.approx(usual.trials[-1].log_bayes_factor)


def test_a_response_is_declared_and_none_without_one():
    found, null = (Watched(Lab(2, 150, effect).log()) for effect in (-6, 0))
    at = found.monitor.snapshot().detected_at_trial
    assert [trial.detected for trial in found.trials] == [t >= at for t in range(1, 151)]
    assert f"since trial {at}" in found.said
    assert null.monitor.snapshot().detected_at_trial is None


def test_an_eye_channel_never_counts_as_a_response():
    lab = Lab(3, 150, effect_uv=0)
    for onset in lab.onsets[lab.deviant]:
        lab.eeg.values[onset + 30 : onset + 60, 5] += 40
    lab.eeg.stream = eeg_stream(["Fz", "Cz", "Pz", "F3", "M1", "VEOG"])
    assert Watched(lab.log(), roi="Fz,VEOG").monitor.snapshot().detected_at_trial is None


@pytest.mark.parametrize("lag_s", [-5, 0, 8, 25])
def test_markers_may_come_early_or_late(lag_s):
    lab = Lab(n_trials=90)
    run = Watched(with_ticks(lab.log(marker_lag_s=lag_s)), UNFILTERED)
    np.testing.assert_allclose(run.epochs, lab.epochs(), atol=1e-4)


def test_a_marker_older_than_the_history_is_flagged_not_snapped():
    run = Watched(Lab(n_trials=100).log(marker_lag_s=40))
    assert (run.status[0], run.status[-1]) == ("marker_too_late", "ok")


def test_markers_outside_the_eeg_are_flagged_and_hold_up_nothing():
    lab = Lab(n_trials=90)
    lab.markers.stamps = lab.markers.times.copy()
    lab.markers.stamps[[0, 10, 20, 89]] += [-50, 5000, np.nan, 1.8]
    run = Watched(lab.log(), UNFILTERED)
    assert np.flatnonzero(run.status != "ok").tolist() == [0, 10, 20, 89]
    np.testing.assert_allclose(run.epochs[11], lab.epochs()[11], atol=1e-4)


def test_trials_are_flagged_in_time_while_the_eeg_is_away():
    lab, reports = Lab(), []
    lab.eeg = lab.eeg.without(2000, len(lab.data))
    monitor = Monitor(rtmmn.load_settings(**CODES), reports.append)
    for event in [Tick(START_S), *lab.log(), Tick(START_S + 60)]:
        monitor.feed(event)
    assert monitor.analysis.n_trials == 60
    assert monitor.analysis.flagged["outside_eeg"] == lab.touching(2000, 10**9).sum()


def test_a_stimulus_delay_moves_the_epochs():
    lab = Lab()
    lab.markers.times = lab.markers.times - 0.048
    run = Watched(lab.log(), {**UNFILTERED, "markers.delay_s": 0.048})
    np.testing.assert_allclose(run.epochs, lab.epochs(), atol=1e-4)


@pytest.mark.parametrize(("gain", "fault"), [(0, "flat"), (60, "noisy"), (np.nan, "noisy")])
@pytest.mark.parametrize("reference", ["none", "average"])
def test_a_faulty_channel_is_named_and_costs_no_trial(gain, fault, reference):
    lab = Lab()
    lab.eeg.values[:, 1] *= gain
    run = Watched(lab.log(), UNFILTERED, reference=reference)
    assert f"Channel Cz is {fault} and is set aside" in run.said
    assert set(run.status) == {"ok"}
    assert {trial.bad_channels for trial in run.trials} == {("Cz",)}
    others = np.delete(lab.epochs(), 1, axis=-1)
    expected = others[..., 0] - others.mean(axis=-1) * (reference == "average")
    np.testing.assert_allclose(np.array(run.epochs)[..., 0], expected, atol=1e-4)


def test_a_channel_that_recovers_comes_back():
    lab = Lab(n_trials=120)
    lab.eeg.values[1500:3000, 3] *= 60
    run = Watched(lab.log(), UNFILTERED)
    assert (run.trials[15].bad_channels, run.trials[-1].bad_channels) == (("F3",), ())
    assert "F3 is fine again" in run.said


def test_the_amplifiers_own_reference_may_be_half_of_the_new_one():
    lab = Lab()
    lab.eeg.values[:, 4] = 0
    run = Watched(lab.log(), UNFILTERED, reference="M1,M2")
    expected = lab.epochs()[..., 0] - lab.epochs()[..., 5] / 2
    np.testing.assert_allclose(np.array(run.epochs)[..., 0], expected, atol=1e-4)


def test_an_amplifier_that_repeats_one_value_gives_no_trials():
    lab = Lab()
    lab.eeg.values[4000:] = lab.eeg.values[4000]
    run = Watched(lab.log())
    assert set(run.status[lab.onsets > 4500]) == {"flat"}


def test_the_operator_marks_a_channel_from_then_on():
    events = Lab().log()
    events.insert(len(events) // 2, Action("bad", "Pz"))
    run = Watched(events)
    assert (run.trials[0].bad_channels, run.trials[-1].bad_channels) == ((), ("Pz",))


def test_a_stream_that_returns_changed_is_not_analysed_until_it_is_restored():
    lab, events = Lab(n_trials=100), Lab(n_trials=100).log()
    third = len(events) // 3
    events.insert(2 * third, Opened("eeg", lab.eeg.stream))
    events.insert(third, Opened("eeg", replace(lab.eeg.stream, rate_hz=500)))
    run = Watched(events, UNFILTERED)
    assert "500 Hz instead of 250 Hz" in run.said
    assert set(run.status[40:60]) == {"dropout"}
    np.testing.assert_allclose(run.epochs[75:], lab.epochs()[75:], atol=1e-4)


def test_missing_and_unmatched_markers_are_reported_within_seconds():
    lab = Lab()
    lab.markers.values = texts(["R  1"] * 60)
    first_seconds = [
        e for e in lab.log() if not isinstance(e, Samples) or e.stamps[0] < START_S + 7
    ]
    said = Watched(with_ticks(first_seconds)).said
    assert "No markers have arrived" in said
    assert "Seen: 'R  1'" in said


def test_markers_on_another_clock_are_reported_at_once():
    lab = Lab(n_trials=3)
    lab.markers.stamps = lab.markers.times + 1.7e9
    assert "different clocks" in Watched(with_ticks(lab.log())).said


def test_stamps_that_drift_from_their_arrival_are_reported():
    events = []
    for event in with_ticks(Lab(n_trials=120).log()):
        events.append(Tick(event.now_s * 1.002) if isinstance(event, Tick) else event)
    assert "ppm" in Watched(events).said
    assert "ppm" not in Watched(with_ticks(Lab(n_trials=120).log())).said


def test_an_omission_is_reported_before_the_next_tone():
    lab = Lab()
    lab.markers = replace(lab.markers, times=START_S + 4 + 0.5 * np.arange(60)).without(40, 41)
    order = Watched(with_ticks(lab.log()), models="Kalman").of(Heard | Omission)
    assert order[40].expected_s == pytest.approx(START_S + 24, abs=0.02)
    assert order[41].trial == 41


def test_features_come_from_json_and_from_columns():
    lab = Lab()
    hz = 700 + 50 * lab.deviant
    lab.markers.values = texts(json.dumps({"id": 1 + int(f > 700), "hz": int(f)}) for f in hz)
    from_json = Watched(lab.log(), {"markers.field": "id", "markers.features": "hz"})
    columns = replace(
        lab.markers.stream, n_channels=2, format="double64", channels=(Channel("hz"), Channel("id"))
    )
    lab.markers = Part(columns, lab.markers.times, np.column_stack([hz, 1.0 + lab.deviant]))
    from_columns = Watched(lab.log(), {"markers.channel": "id", "markers.features": "hz"})
    for run in (from_json, from_columns):
        assert [trial.stimulus.features for trial in run.trials] == [(f,) for f in hz]
        assert [trial.stimulus.role == "deviant" for trial in run.trials] == lab.deviant.tolist()


def test_a_sampled_trigger_stream_counts_a_held_code_once():
    lab = Lab()
    line = np.zeros((len(lab.data), 1), "i4")
    for shift in range(5):
        line[lab.onsets + shift, 0] = 1 + lab.deviant
    stream = replace(lab.markers.stream, format="int32", rate_hz=RATE)
    lab.markers = Part(stream, lab.eeg.times, line)
    np.testing.assert_allclose(Watched(lab.log(), UNFILTERED).epochs, lab.epochs(), atol=1e-4)


def test_each_deviant_code_has_its_own_wave_and_verdict():
    lab = Lab(4, 200)
    codes = np.where(lab.deviant, 2, np.where(np.arange(200) % 6 == 0, 3, 1))
    lab.markers.values = texts(codes)
    real, sham = Watched(lab.log(), deviant=["2", "3"]).monitor.snapshot().contrasts
    assert (real.wave.deviant.n, sham.wave.deviant.n) == ((codes == 2).sum(), (codes == 3).sum())
    assert real.wave.standard.n == sham.wave.standard.n == (codes == 1).sum()
    assert (real.detected_at_trial is not None, sham.detected_at_trial) == (True, None)


def test_a_block_marker_can_reset_the_models_and_exclude_its_trials():
    lab = Lab()
    codes = (1 + lab.deviant).astype(object)
    codes[0], codes[20] = "practice", "main"
    lab.markers.values = texts(codes)
    blocks = {"practice": {"scored": False}, "main": {"reset": True}}
    run = Watched(lab.log(), {"paradigm.blocks": blocks})
    expected = rtmmn.predict(lab.deviant[21:], ["SSA_10"])["SSA_10"]
    assert [trial.values[2] for trial in run.trials[19:]] == pytest.approx(list(expected))
    assert run.monitor.snapshot().cumulative.n_trials == 39


def test_a_failing_model_is_reported_and_spoils_no_other(monkeypatch):
    intact = Watched(Lab().log()).monitor.snapshot()
    monkeypatch.setattr(Adaptation, "hear", lambda *_: 1 / 0)
    run = Watched(Lab().log())
    assert "A model failed" in run.said
    assert run.trials[-1].families["SSA"] == 0
    found = run.monitor.snapshot().cumulative.log_evidence
    np.testing.assert_allclose(found[:2], intact.cumulative.log_evidence[:2])


def test_a_flood_of_stimuli_is_refused():
    lab = Lab()
    lab.markers = Part(lab.markers.stream, START_S + np.arange(3000) / 1000, texts([1] * 3000))
    with pytest.raises(rtmmn.InputError, match="100 stimuli a second"):
        Watched(lab.log())


def test_memory_stays_flat():
    lab = Lab(n_trials=100)
    monitor = Monitor(rtmmn.load_settings(None, {"evidence.rolling_trials": 50}, **CODES), id)
    events, sizes = lab.log(250), []
    tracemalloc.start()
    for lap in range(7):
        for event in events[2 * bool(lap) :]:
            if isinstance(event, Samples):
                event = replace(event, stamps=event.stamps + lap * len(lab.data) / RATE)
            monitor.feed(event)
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert monitor.analysis.n_trials == 700
    assert sizes[-1] - sizes[3] < 300 * 500  # a kept trial would take 3,000 bytes


@pytest.mark.parametrize("label", ["TRG", "E7"])
def test_trigger_pulses_among_the_eeg_are_no_response(label):
    lab = Lab(5, 150, effect_uv=0)
    pulses = np.zeros(len(lab.data), "f4")
    for shift in range(10):
        pulses[lab.onsets + shift] = 1 + lab.deviant
    values = np.column_stack([lab.data, pulses])
    lab.eeg = Part(eeg_stream([*LABELS, label]), lab.eeg.times, values)
    assert Watched(lab.log()).monitor.snapshot().detected_at_trial is None
    assert len(Watched(lab.log(), {"markers.trigger_channel": label}).trials) == 150


def test_samples_that_a_driver_filled_in_are_flagged():
    lab = Lab()
    lab.eeg.values[4000:4100] = 0
    flagged = Watched(lab.log()).status == "flat"
    assert flagged[lab.touching(4015, 4085)].all()
    assert not flagged[~lab.touching(4000, 4100)].any()


def test_a_simulation_without_noise_is_not_taken_for_a_frozen_amplifier():
    lab = Lab()
    lab.eeg.values[:] = 0
    for shift in range(20, 50):
        lab.eeg.values[lab.onsets + shift] = 5
    assert set(Watched(lab.log()).status) == {"ok"}


def test_the_amplifiers_own_reference_can_be_the_roi():
    lab = Lab()
    lab.eeg.values[:, 1] = 0
    run = Watched(lab.log(), UNFILTERED, roi="Cz", reference="M1")
    np.testing.assert_allclose(np.array(run.epochs)[..., 1], -lab.epochs()[..., 4], atol=1e-4)


def test_one_mistyped_code_among_several_is_pointed_out():
    lab = Lab()
    lab.markers.values = texts(np.where(np.arange(60) % 7 == 0, 3, 1 + lab.deviant))
    assert "matched '33'. Unmatched: '3'" in Watched(lab.log(), deviant=["2", "33"]).said


def test_blinks_flag_their_trials_and_set_no_channel_aside():
    lab = Lab()
    lab.eeg.stream = eeg_stream(["Fz", "Cz", "Pz", "Fp1", "M1", "M2"])
    blinks = np.cumsum(np.random.default_rng(0).integers(200, 600, 17))
    for at in blinks:
        lab.eeg.values[at : at + 75, 3] += 250 * np.hanning(75)
    run = Watched(lab.log())
    assert {trial.bad_channels for trial in run.trials} == {()}
    assert set(run.status[np.any([lab.touching(at + 40, at) for at in blinks], axis=0)]) == {
        "artefact"
    }

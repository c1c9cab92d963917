import mne
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rtmmn
from rtmmn.errors import InputError
from rtmmn.offline.loading.inputs import load_epochs
from tests.offline.fit.made import CODES, FEW, UNFILTERED, cut, events_of, oddball, record, saved

SEQUENCE = oddball(80)
DROPPED = [0, 7, 8, 30, 55]
RAW = record(SEQUENCE)
EVENTS = events_of(RAW)


def unannotated(events=EVENTS, **options):
    """As from a trigger channel."""
    return cut(RAW.copy().set_annotations(None), events, **options)


def assert_whole(epoched, dropped=DROPPED):
    assert epoched.trials.deviant.tolist() == SEQUENCE.tolist()
    assert np.flatnonzero(epoched.status != "ok").tolist() == sorted(dropped)
    kept = epoched.status == "ok"
    expected = 1e6 * cut(RAW).get_data()[kept].swapaxes(1, 2)
    np.testing.assert_allclose(epoched.samples[kept], expected, atol=1e-4)


def test_epochs_give_the_evidence_of_the_recording_that_they_came_from(tmp_path):
    raw = RAW.copy()
    for trial in DROPPED:
        raw.annotations.append(RAW.annotations.onset[trial] + 0.2, 0.1, "BAD")
    cut(raw).save(tmp_path / "a-epo.fif")
    ours = rtmmn.fit(tmp_path / "a-epo.fif", **FEW)
    theirs = rtmmn.fit(saved(raw, tmp_path / "a_raw.fif"), overrides=UNFILTERED, **FEW)
    assert ours.summary["n_flagged"] == len(DROPPED)
    pd.testing.assert_frame_equal(ours.evidence, theirs.evidence, atol=1e-4, rtol=1e-3)


@given(st.sets(st.integers(0, 79), max_size=15), st.booleans())
def test_annotations_bring_back_whatever_was_dropped_or_indexed_away(dropped, by_index):
    kept = np.random.default_rng(0).permutation(sorted({*range(80)} - dropped))
    epochs = cut(RAW)[kept] if by_index else cut(RAW).drop(sorted(dropped))
    assert_whole(load_epochs(epochs, **CODES), dropped)


def test_annotations_work_after_cropping_resampling_and_renumbering(tmp_path):
    raw = record(SEQUENCE, rate_hz=500, names=("low", "high")).crop(1.234)
    raw.annotations.append(raw.annotations.onset[3], 0, "a note")
    events, _ = mne.events_from_annotations(raw, {"low": 2, "high": 1})
    epochs = cut(raw, events, event_id={"often": 2, "seldom": 1}).drop(DROPPED).resample(125)
    epochs.save(tmp_path / "a-epo.fif")
    epoched = load_epochs(tmp_path / "a-epo.fif", standard="often", deviant="seldom")
    assert epoched.trials.deviant.tolist() == SEQUENCE.tolist()
    assert np.diff(epoched.onset_s) == pytest.approx(0.8, abs=1e-4)  # FIF is single precision


def test_names_win_over_the_numbers_that_mne_invented():
    epochs = cut(RAW, np.column_stack([EVENTS[:, :2], 3 - EVENTS[:, 2]]), event_id={"1": 2, "2": 1})
    assert_whole(load_epochs(epochs.drop(DROPPED), **CODES))


@pytest.mark.parametrize(
    "lose",
    [
        lambda: unannotated().drop(DROPPED),
        lambda: unannotated()[np.delete(np.arange(80), [7, 30])],
        lambda: unannotated()[15:],
        lambda: mne.concatenate_epochs([unannotated()["1"], unannotated()["2"]]),
    ],
)
def test_lost_codes_are_never_guessed(lose):
    with pytest.raises(InputError, match=r"codes were lost.*--events"):
        load_epochs(lose(), **CODES)


@pytest.mark.parametrize("form", ["array", "eve", "tsv", "raw", "shifted"])
def test_the_original_events_bring_them_back(tmp_path, form):
    events = {"array": EVENTS, "shifted": EVENTS + np.array([3, 0, 0])}.get(form)
    if form == "eve":
        mne.write_events(events := tmp_path / "a-eve.fif", EVENTS)
    elif form == "tsv":
        table = pd.DataFrame(
            {"Onset": EVENTS[:, 0] / 100, "trial_type": "tone", "Value": EVENTS[:, 2]}
        )
        table.to_csv(events := tmp_path / "events.tsv", sep=";", index=False)
    elif form == "raw":
        events = saved(RAW, tmp_path / "a_raw.fif")
    assert_whole(load_epochs(unannotated().drop(DROPPED), events=events, **CODES))


def test_eeglab_epochs_hide_their_rejections_and_are_refused(tmp_path):
    unannotated().drop(DROPPED).export(tmp_path / "a.set")
    with pytest.raises(InputError, match="which epochs were rejected"):
        load_epochs(mne.read_epochs_eeglab(tmp_path / "a.set", verbose="error"), **CODES)


def test_events_of_another_run_are_refused():
    with pytest.raises(InputError, match="do not match"):
        load_epochs(unannotated().drop(DROPPED), events=events_of(record(oddball(80, 1))), **CODES)


def test_a_guess_happens_only_on_request_and_is_reported():
    epochs = unannotated().drop(DROPPED)
    guessed = load_epochs(epochs, overrides={"fit.lost_stimuli": "standard"}, **CODES)
    skipped = load_epochs(epochs, overrides={"fit.lost_stimuli": "skip"}, **CODES)
    assert guessed.trials.deviant.tolist() == (SEQUENCE * ~np.isin(range(80), DROPPED)).tolist()
    assert skipped.trials.deviant.tolist() == np.delete(SEQUENCE, DROPPED).tolist()
    for epoched in (guessed, skipped):
        assert any("lacks 5 epochs" in notice.text for notice in epoched.notices)


def test_button_presses_that_were_never_epoched_are_no_loss():
    presses = EVENTS[SEQUENCE == 1] + np.array([40, 0, 97])
    events = np.vstack([[[10, 0, 255]], EVENTS, presses])
    epochs = unannotated(events[events[:, 0].argsort()], event_id=[1, 2])
    assert_whole(load_epochs(epochs, **CODES), [])


def test_events_removed_before_epoching_show_in_the_intervals():
    epoched = load_epochs(unannotated(np.delete(EVENTS, DROPPED, axis=0)), **CODES)
    assert any("would fit another stimulus" in notice.text for notice in epoched.notices)


def test_lazy_epochs_are_left_as_they_were_and_short_ones_shorten_the_analysis():
    epochs = cut(RAW, preload=False, tmin=-0.05, tmax=0.3, reject={"eeg": 18e-6})
    epochs.info["bads"] = ["Cz"]
    result = rtmmn.fit(epochs, **FEW)
    assert not epochs.preload
    assert result.summary["n_flagged"] == 80 - len(epochs.drop_bad()) > 0
    assert (result.erp.time.min(), result.erp.time.max()) == pytest.approx((-0.05, 0.3))
    assert result.differences[0].info["bads"] == ["Cz"]
    assert set(result.trials.bad_channels) == {"Cz"}


def test_a_stimulus_delay_moves_the_time_axis():
    result = rtmmn.fit(cut(RAW, tmax=0.7), overrides={"markers.delay_s": 0.03}, **FEW)
    assert result.measures.gaussian_latency[0] == pytest.approx(0.12, abs=0.006)


def test_each_set_of_epochs_is_a_run():
    second = cut(RAW).reorder_channels(RAW.ch_names[::-1])
    epoched = load_epochs([cut(RAW), second], **CODES)
    assert [i for i, stimulus in enumerate(epoched.stimuli) if stimulus.fresh] == [0, 80]
    np.testing.assert_array_equal(epoched.samples[:80], epoched.samples[80:])


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        (lambda: cut(RAW), {"standard": "a", "deviant": "b"}, "Its events are '1 = 1', '2 = 2'"),
        (lambda: cut(RAW), {**CODES, "overrides": {"fit.overlap": True}}, "continuous recording"),
        (lambda: [cut(RAW)] * 2, CODES, "twice"),
        (lambda: cut(RAW)[[1, 1, 2]], CODES, "twice"),
        (lambda: cut(RAW).apply_function(lambda x: x * 1e-6), CODES, "far too small"),
        (lambda: RAW, CODES, "not a RawArray"),
        (lambda: cut(RAW), {**CODES, "events": np.zeros(3)}, "n_events, 3"),
    ],
)
def test_bad_input_is_explained(inputs, options, message):
    with pytest.raises(InputError, match=message):
        load_epochs(inputs(), **options)


def test_conditions_given_as_separate_runs_are_refused():
    epochs = cut(record(oddball(60)))
    with pytest.raises(rtmmn.InputError, match="No run holds both"):
        rtmmn.fit([epochs["1"], epochs["2"]], **FEW)


def test_projectors_are_applied_to_objects_as_they_are_to_files():
    epochs = cut(record(oddball(60))).set_eeg_reference("average", projection=True)
    result = rtmmn.fit(epochs, **FEW)
    assert np.abs(result.epoched.samples.sum(axis=2)).max() < 1e-4
    assert not epochs.info["projs"][0]["active"]


def test_a_copy_of_a_run_is_pointed_out():
    first, second = (cut(record(oddball(40), seed=seed)) for seed in (0, 1))
    notices = rtmmn.fit([first, second, first.copy()], **FEW).epoched.notices
    (text,) = [notice.text for notice in notices if notice.topic == "copies"]
    assert text.startswith("Run 3 repeats the data of run 1")

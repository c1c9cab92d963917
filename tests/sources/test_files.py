import json

import mne
import numpy as np
import pytest

import rtmmn
from tests.lab import CODES, LABELS, RATE, UNFILTERED, Lab


def replayed(paths, overrides=(), **shortcuts):
    epochs = []
    options = {**CODES, **shortcuts, "overrides": {**UNFILTERED, **dict(overrides)}}
    result = rtmmn.replay(paths, on_epoch=epochs.append, models="SSA_10", **options)
    return result, [epoch.samples for epoch in epochs]


def as_raw(lab, kind="eeg", scale=1e-6, *, annotated=True, first_samp=0):
    trigger = np.zeros(len(lab.data))
    trigger[lab.onsets] = (1 + lab.deviant) * (not annotated)
    info = mne.create_info([*LABELS, "STI 014"], RATE, [kind] * len(LABELS) + ["stim"])
    data = np.vstack([lab.data.T.astype(float) * scale, trigger])
    raw = mne.io.RawArray(data, info, first_samp=first_samp, verbose="error")
    if annotated:
        raw.drop_channels("STI 014")
        onsets_s = (lab.onsets + 0.1) / RATE  # the BrainVision exporter rounds down
        raw.set_annotations(mne.Annotations(onsets_s, 0, (1 + lab.deviant).astype(str)))
    return raw


@pytest.mark.parametrize("name", ["run.vhdr", "run.edf", "run.bdf", "run.set"])
def test_exported_formats_give_the_same_epochs(tmp_path, name):
    lab = Lab()
    raw = as_raw(lab).crop(0, len(lab.data) // RATE, include_tmax=False)
    raw.export(tmp_path / name, verbose="error")
    np.testing.assert_allclose(replayed(tmp_path / name)[1], lab.epochs(), atol=2e-3)


@pytest.mark.parametrize("annotated", [True, False])
@pytest.mark.parametrize(("kind", "scale"), [("eeg", 1e-6), ("mag", 1e-15), ("grad", 1e-13)])
def test_fif_with_a_late_first_sample(tmp_path, kind, scale, annotated):
    lab = Lab()
    as_raw(lab, kind, scale, annotated=annotated, first_samp=777).save(tmp_path / "a_raw.fif")
    result, epochs = replayed(tmp_path / "a_raw.fif")
    np.testing.assert_allclose(epochs, lab.epochs(), atol=1e-4)
    assert result.summary["unit"] == {"eeg": "µV", "mag": "fT", "grad": "fT/cm"}[kind]


def test_bad_spans_breaks_and_bad_channels_in_a_file_count(tmp_path):
    lab = Lab()
    raw = as_raw(lab)
    raw.annotations.append([10, 20], [0.5, 0], ["BAD_cough", "boundary"])
    raw.info["bads"] = ["Pz"]
    raw.save(tmp_path / "a_raw.fif")
    trials = replayed(tmp_path / "a_raw.fif")[0].trials
    assert (trials.status == "missing_samples").tolist() == lab.touching(2500, 2625).tolist()
    assert (trials.status == "dropout").tolist() == lab.touching(5000, 5000, margin=38).tolist()
    assert set(trials.bad_channels.dropna()) == {"Pz"}


def test_bids_events_and_channel_tables_overrule_the_file(tmp_path):
    lab = Lab()
    as_raw(lab).set_annotations(None).save(tmp_path / "sub-01_task-mmn_eeg.fif")
    rows = [
        f"{onset / RATE}\t0\ttone\t{1 + deviant}"
        for onset, deviant in zip(lab.onsets, lab.deviant, strict=True)
    ]
    events = ["onset\tduration\ttrial_type\tvalue", "n/a\t0\tnote\tn/a", *rows[::-1]]
    (tmp_path / "sub-01_task-mmn_events.tsv").write_text("\n".join(events))
    (tmp_path / "sub-01_task-mmn_channels.tsv").write_text(
        "name\ttype\tstatus\nF3\tEEG\tbad\nM2\tEOG\tgood\n"
    )
    result, epochs = replayed(tmp_path / "sub-01_task-mmn_eeg.fif")
    assert (result.summary["channels"], result.trials.bad_channels[0]) == (list(LABELS[:5]), "F3")
    np.testing.assert_allclose(np.array(epochs)[..., :3], lab.epochs()[..., :3], atol=1e-4)


def test_bids_columns_that_disagree_are_not_guessed_between(tmp_path):
    as_raw(Lab()).save(tmp_path / "sub-01_eeg.fif")
    (tmp_path / "sub-01_events.tsv").write_text("onset\ttrial_type\tvalue\n5\t1\t2\n6\t2\t1\n")
    with pytest.raises(rtmmn.InputError, match="both `value` and `trial_type`"):
        replayed(tmp_path / "sub-01_eeg.fif")
    trials = replayed(tmp_path / "sub-01_eeg.fif", {"markers.channel": "trial_type"})[0].trials
    assert trials.condition.tolist() == ["standard", "deviant"]


def write_csv(path, lab, marker_column="Marker0"):
    codes = np.zeros(len(lab.data))
    codes[lab.onsets] = 1 + lab.deviant
    stamps = lab.eeg.times + np.random.default_rng(0).exponential(0.003, len(codes))
    header = ",".join(["timestamps", *LABELS, marker_column])
    np.savetxt(
        path, np.column_stack([stamps, lab.data, codes]), "%.4f", ",", header=header, comments=""
    )
    return path


@pytest.mark.parametrize("column", ["Marker", "Marker0", "stim"])
def test_csv_markers_stay_on_their_rows_however_the_stamps_jitter(tmp_path, column):
    lab = Lab()
    result, epochs = replayed(write_csv(tmp_path / "run.csv", lab, column))
    np.testing.assert_allclose(epochs, lab.epochs(), atol=1e-3)
    assert result.summary["rate_hz"] == RATE


def test_several_files_are_runs_with_fresh_models_and_pooled_evidence(tmp_path):
    first, second = Lab(1), Lab(2)
    as_raw(second).reorder_channels(LABELS[::-1]).save(tmp_path / "b_raw.fif")
    result, epochs = replayed([first.write(tmp_path / "a.xdf"), tmp_path / "b_raw.fif"])
    np.testing.assert_allclose(epochs, np.concatenate([first.epochs(), second.epochs()]), atol=1e-4)
    assert result.trials.run.tolist() == [1] * 60 + [2] * 60
    assert result.trials.SSA_10[60] == 1
    assert result.trials.onset[60] == pytest.approx((second.onsets[0] + 0.1) / RATE, abs=1e-5)
    assert result.snapshot.cumulative.n_trials == 120


def test_runs_that_differ_or_repeat_are_refused(tmp_path):
    path = Lab().write(tmp_path / "a.xdf")
    as_raw(Lab()).drop_channels("Pz").save(tmp_path / "b_raw.fif")
    with pytest.raises(rtmmn.InputError, match="missing: 'Pz'"):
        replayed([path, tmp_path / "b_raw.fif"])
    with pytest.raises(rtmmn.InputError, match="twice"):
        replayed([path, path])


@pytest.mark.parametrize(
    "name", ["a.xdf", "a.csv", "a.edf", "a_raw.fif", "a.vhdr", "a.set", "a.doc"]
)
@pytest.mark.parametrize("content", [b"", b"\xff\x00 not a recording" * 40])
def test_a_file_of_something_else_gets_a_message(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(rtmmn.InputError, match=name):
        replayed(tmp_path / name)


def test_the_five_formats_and_their_source_agree(data_dir):
    converted = data_dir / "muse-converted"
    source = data_dir / "muse-visual-oddball/subject1/session1/data_2017-02-04-15_45_13.csv"
    names = [".xdf", ".vhdr", ".edf", ".set", "_raw.fif"]
    paths = [source, *(converted / f"visual_first-run{name}" for name in names)]
    first, *others = (rtmmn.replay(path, roi="TP9,TP10", models="DD", **CODES) for path in paths)
    assert first.summary["n_trials"] == 197
    for other in others:
        assert other.trials.status.tolist() == first.trials.status.tolist()
        np.testing.assert_allclose(other.erp.difference, first.erp.difference, atol=0.01)


def test_the_real_visual_response_is_found(data_dir):
    path = data_dir / "muse-converted/visual_all-runs.xdf"
    result = rtmmn.replay(path, roi="TP9,TP10", models="DD", **CODES)
    pooled = json.loads((data_dir / "expected.json").read_text())["pooled"]
    expected = pooled["muse-visual-oddball/subject1/session1"]["difference_uV"]
    erp = result.erp[result.erp.time.between(0.3, 0.38)]
    assert result.summary["detected_at_trial"] is not None
    assert erp.difference.mean() == pytest.approx(expected, abs=0.7)


@pytest.mark.parametrize("delay_s", [0, 0.124])
def test_the_photodiode_flash_lies_where_it_was_measured(data_dir, delay_s):
    (path,) = data_dir.glob("xdf-photodiode/*.xdf")
    overrides = {"epochs.reject_uv": np.inf, "epochs.tmin_s": -0.2, "markers.delay_s": delay_s}
    result, epochs = replayed(
        path, overrides, standard="standard", deviant="oddball", roi="Unknown1"
    )
    flashes = np.abs(np.array(epochs)[..., 0])
    edges = (flashes > flashes.max(axis=1, keepdims=True) / 2).argmax(axis=1)
    assert np.median(result.snapshot.times_s[edges]) == pytest.approx(0.124 - delay_s, abs=0.005)


def test_one_runs_bad_channels_are_not_the_next_ones(tmp_path):
    for name in ("Fz", "Cz"):
        raw = as_raw(Lab(n_trials=9))
        raw.info["bads"] = [name]
        raw.save(tmp_path / f"{name}_raw.fif")
    trials = replayed([tmp_path / "Fz_raw.fif", tmp_path / "Cz_raw.fif"])[0].trials
    assert trials.bad_channels.tolist() == ["Fz"] * 9 + ["Cz"] * 9

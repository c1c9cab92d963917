import json

import mne
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rtmmn
from rtmmn.config.signal import FilterSettings
from rtmmn.errors import InputError
from rtmmn.offline.loading.inputs import load_epochs
from rtmmn.offline.loading.to_mne import as_epochs
from rtmmn.offline.loading.zero_phase import filter_in_place
from tests.offline.fit.made import CODES, FEW, UNFILTERED, bump, cut, oddball, record, saved

BAND = FilterSettings(highpass_hz=1, lowpass_hz=30)


def filtered(data, starts=(0,), band=BAND, rate_hz=100):
    data = data.copy()
    filter_in_place(data, np.array(starts), band, rate_hz, 10)
    return data


def test_epochs_equal_those_that_mne_filters_and_cuts(tmp_path):
    raw = record(oddball())
    path = saved(raw, tmp_path / "a_raw.fif")
    ours = load_epochs(path, overrides={"filter.highpass_hz": 1}, reference="M1,M2", **CODES)
    theirs = cut(raw.filter(1, 30).set_eeg_reference(["M1", "M2"]))
    np.testing.assert_allclose(as_epochs(ours).get_data(), theirs.get_data(), atol=1e-9)


def test_the_filter_keeps_latency_and_removes_offsets_and_mains():
    times_s = np.arange(20_000) / 500
    wave = 10 * bump(times_s, 20)
    dirty = wave + 250_000 + 500 * np.sin(2 * np.pi * 50 * times_s)
    clean = filtered(dirty[:, None], band=FilterSettings(lowpass_hz=100), rate_hz=500)[:, 0]
    assert clean[9000:11_000] == pytest.approx(wave[9000:11_000], abs=1.5)
    assert np.average(times_s[9950:10_051], weights=clean[9950:10_051]) == pytest.approx(
        20, abs=1e-3
    )


def test_mains_at_the_edge_of_a_run_does_not_distort_its_first_trial():
    mains = 100 * np.cos(2 * np.pi * 50 * np.arange(5000) / 500 + 0.5)[:, None]
    theirs = mne.filter.filter_data(mains.T, 500, 1, 30).T
    assert np.abs(filtered(mains, rate_hz=500)[50:400]).max() < np.abs(theirs[50:400]).max() / 10


@given(st.integers(50, 900), st.integers(1, 40), st.booleans())
def test_nothing_crosses_a_break_or_a_missing_sample(at, length, missing):
    data = np.random.default_rng(at).normal(size=(1000, 2))
    if missing:
        data[at : at + length, 0] = np.nan
    other, starts = data.copy(), (0,) if missing else (0, at)
    other[at:, 0] += 5000
    one, two = filtered(data, starts), filtered(other, starts)
    np.testing.assert_allclose(one, two, atol=1e-4)
    assert (np.isnan(one) == np.isnan(data)).all()
    if missing:
        np.testing.assert_allclose(one[:, 1], filtered(data[:, 1:])[:, 0], atol=1e-5)


def test_a_bad_span_flags_its_trials_and_they_still_advance_the_models(tmp_path):
    sequence = oddball()
    raw = record(sequence)
    raw.annotations.append(raw.annotations.onset[50] + 0.2, 0.2, "BAD_cough")
    result = rtmmn.fit(saved(raw, tmp_path / "a_raw.fif"), **FEW)
    assert result.trials.trial[result.trials.status != "ok"].tolist() == [51]
    assert result.trials.TP_6.tolist() == pytest.approx(
        rtmmn.predict(sequence, ["TP_6"]).TP_6.tolist()
    )


def test_a_replays_folder_brings_its_recordings_and_settings(tmp_path):
    paths = [saved(record(oddball(60, k), seed=k), tmp_path / f"{k}_raw.fif") for k in (1, 2)]
    replayed = rtmmn.replay(paths, roi="Pz", out=tmp_path / "replay", **FEW)
    result = rtmmn.fit(tmp_path / "replay")
    same = ["trial", "onset", "condition", "run", "block", "SSA_10"]
    assert result.summary["roi"] == ["Pz"]
    assert replayed.summary.keys() - result.summary.keys() <= {"errors", "streams"}
    for name in same:
        assert result.trials[name].tolist() == pytest.approx(replayed.trials[name].tolist())
    paths[1].unlink()
    with pytest.raises(InputError, match=r"2_raw\.fif, which is not there"):
        rtmmn.fit(tmp_path / "replay")


def test_no_usable_trial_is_an_error_that_counts_the_reasons(tmp_path):
    path = saved(record(oddball(40)), tmp_path / "a_raw.fif")
    with pytest.raises(InputError, match=r"Only 0 of .* 40 artefact"):
        load_epochs(path, overrides={"epochs.reject_uv": 1}, **CODES)


def test_exported_epochs_hold_no_zeros_for_a_channel_that_was_set_aside(tmp_path):
    raw = record(oddball(400))
    raw._data[2, 5000:5400] = 0
    ours = load_epochs(saved(raw, tmp_path / "a_raw.fif"), **CODES)
    epochs = as_epochs(ours)
    assert 0 < len(ours.stimuli) - len(epochs) == (~ours.good[:, 2]).sum()
    assert epochs.get_data("eeg").any(axis=2).all()
    assert (epochs.metadata.trial - 1).tolist() == epochs.selection.tolist()


@pytest.mark.parametrize(("jitter_s", "rate_hz"), [(0, 100), (0.25, 100), (0.25, 500)])
def test_regression_removes_the_neighbours_responses(tmp_path, jitter_s, rate_hz):
    sequence = oddball(200)
    responses = {0.1: np.full(200, -3.0), 0.45: 10.0 * sequence}
    raw = record(
        sequence, responses, interval_s=0.3, jitter_s=jitter_s, noise_uv=0.3, rate_hz=rate_hz
    )
    path, options = saved(raw, tmp_path / "a_raw.fif"), {**CODES, "roi": "Fz"}
    after_deviant = np.append(False, sequence[:-1] == 1)

    def spoiled_uv(epoched):
        roi, standard = epoched.roi(epoched.samples), sequence == 0
        return np.abs(
            roi[standard & after_deviant].mean(0) - roi[standard & ~after_deviant].mean(0)
        ).max()

    plain = load_epochs(path, overrides=UNFILTERED, **options)
    corrected = load_epochs(path, overrides={**UNFILTERED, "fit.overlap": True}, **options)
    assert spoiled_uv(plain) > 1.5
    assert spoiled_uv(corrected) < 0.35
    roi, times_s = corrected.roi(corrected.samples), corrected.grid.times_s
    standard, deviant = (roi[sequence == kind].mean(axis=0) for kind in (0, 1))
    assert deviant - standard == pytest.approx(10 * bump(times_s, 0.45), abs=0.35)
    assert ("was left in" in corrected.notices[-1].text) == (not jitter_s)
    if jitter_s:
        assert standard == pytest.approx(-3 * bump(times_s, 0.1), abs=0.3)


def test_overlap_is_not_mistaken_for_learning_once_it_is_removed(tmp_path):
    sequence = oddball(500)
    path = saved(record(sequence, {0.65: 8.0 * sequence}, interval_s=0.25), tmp_path / "a_raw.fif")

    def best_early(**more):
        overrides = {"evidence.score": "bic", "fit.windows.early": [0.13, 0.17], **more}
        result = rtmmn.fit(path, overrides=overrides, models=["AF_2", "IF_2"], **CODES)
        return result.window_evidence.log_bayes_factor.max()

    assert best_early() > 5
    assert best_early(**{"fit.overlap": True}) < 0


def test_a_wholly_regular_sequence_cannot_be_deconvolved(tmp_path):
    path = saved(record(np.arange(100) % 2, interval_s=0.25), tmp_path / "a_raw.fif")
    with pytest.raises(InputError, match="too regular"):
        load_epochs(path, overrides={"fit.overlap": True}, **CODES)


@pytest.mark.parametrize(
    "session",
    [
        "muse-auditory-oddball/subject1/session1",
        "muse-visual-oddball/subject1/session1",
        "muse-visual-oddball/subject3/session1",
    ],
)
def test_muse_effects_agree_with_an_independent_analysis(data_dir, session):
    expected = json.loads((data_dir / "expected.json").read_text())
    wanted = expected["pooled"][session]
    overrides = {
        "filter.highpass_hz": 1,
        "epochs.tmax_s": 0.8,
        "epochs.reject_uv": 100,
        "eeg.set_aside": False,
        "evidence.amplitude_window_s": expected["methods"][wanted["method"]]["window_s"],
    }
    runs = sorted((data_dir / session).iterdir())
    found = rtmmn.fit(runs, config="muse", overrides=overrides, models="DD").measures.iloc[0]
    # That analysis pads each run as MNE does, which distorts its first trial or two.
    assert found.n_standards == pytest.approx(wanted["n_standard"], abs=1)
    assert found.n_deviants == wanted["n_deviant"]
    assert found.amplitude == pytest.approx(wanted["difference_uV"], abs=found.amplitude_sme / 3)
    assert found.amplitude_sme == pytest.approx(wanted["difference_uV"] / wanted["t"], rel=0.03)


def test_measured_positions_are_kept_and_others_come_from_the_template(tmp_path):
    raw = record(oddball(40))
    template = as_epochs(load_epochs(saved(raw, tmp_path / "a_raw.fif"), **CODES))
    places = dict(zip(raw.ch_names, np.random.default_rng(0).normal(0, 0.05, (5, 3)), strict=True))
    raw.set_montage(mne.channels.make_dig_montage(places, coord_frame="head"))
    measured = as_epochs(load_epochs(saved(raw, tmp_path / "b_raw.fif"), **CODES))
    fz, _, pz, left, right = (channel["loc"][:3] for channel in template.info["chs"])
    assert fz[1] > pz[1]
    assert left[0] < 0 < right[0]
    assert measured.info["chs"][2]["loc"][:3] == pytest.approx(places["Pz"], abs=1e-7)

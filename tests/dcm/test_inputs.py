"""Averages are those that were asked for, whatever holds them."""

import mne
import numpy as np
import pytest

import rtmmn
from rtmmn.config.load import as_tables, load_settings
from rtmmn.dcm.inputs import read_averages
from rtmmn.dcm.network import load_network
from rtmmn.dcm.roster import find_participants
from rtmmn.errors import InputError
from rtmmn.output.folder import write_summary

CHANNELS = ["Fz", "Cz", "Pz"]
WAVE_UV = np.outer([1, 2, 3], np.sin(np.linspace(0, np.pi, 81)))


def evoked(comment, gain=1, channels=CHANNELS):
    info = mne.create_info(channels, 200, "eeg")
    return mne.EvokedArray(gain * WAVE_UV * 1e-6, info, comment=comment, verbose="error")


def epochs(codes):
    """Each trial's response is as large as its code."""
    events = np.c_[100 * np.arange(len(codes)), np.zeros(len(codes), int), codes]
    noise_uv = np.random.default_rng(0).normal(0, 0.01, (len(codes), *WAVE_UV.shape))
    data = (np.multiply.outer(codes, WAVE_UV) + noise_uv) * 1e-6
    return mne.EpochsArray(data, mne.create_info(CHANNELS, 200, "eeg"), events, verbose="error")


def gains(sources, overrides=(), **codes):
    (averages,) = read_averages(sources, load_settings(None, overrides, **codes))
    return averages.data_uv[:, 40, 0], " ".join(averages.notes)


def stored_fit(folder, *, own_forward=False):
    folder.mkdir()
    settings = as_tables(load_settings(overrides={"dcm.contrast": "2"}))
    write_summary(folder, {"settings": settings, "own_forward": own_forward})
    np.savez(
        folder / "fit.npz",
        averages_uv=[WAVE_UV.T, 2 * WAVE_UV.T],
        times_s=np.arange(81) / 200,
        channels=CHANNELS,
        positions_m=np.eye(3),
        n_trials=[80, 20],
        lead_field=np.ones((5, 3, 3)),
        mni_mm=load_network("mmn").mni_mm,
    )
    return folder


def test_stored_averages_never_pass_for_another_contrast_or_average(tmp_path):
    folder = stored_fit(tmp_path / "a")
    assert gains([folder], {"dcm.contrast": "2"}) == (pytest.approx([1, 2]), "")
    assert "dcm.robust_average" in gains([folder], {"dcm.robust_average": True})[1]
    assert gains([folder], ['dcm.contrast=""']) == (pytest.approx([1, 2]), "")
    with pytest.raises(InputError, match="contrast '2' only"):
        gains([folder], {"dcm.contrast": "3"})


def test_sessions_do_not_swap_their_own_forward_models_for_a_sphere(tmp_path):
    folders = [stored_fit(tmp_path / name, own_forward=True) for name in "ab"]
    with pytest.raises(InputError, match="--forward"):
        gains(folders)


def test_settings_for_single_trials_are_said_to_be_idle_on_averages():
    pair = [evoked("standard"), evoked("deviant")]
    assert "dcm.reject_absolute_uv" in gains(pair, {"dcm.reject_absolute_uv": 100})[1]


def test_an_eye_channel_typed_as_eeg_is_left_out():
    pair = [evoked(name, channels=["Fz", "Cz", "VEOG"]) for name in ("standard", "deviant")]
    assert read_averages(pair, load_settings())[0].channels == ("Fz", "Cz")


def test_the_averages_that_fit_writes_are_chosen_by_contrast():
    sizes = {"2/standard": 1, "2/deviant": 2, "3/standard": 1, "3/deviant": 3}
    four = [evoked(*each) for each in sizes.items()]
    assert gains(four[:2], standard="1", deviant="2")[0] == pytest.approx([1, 2])
    assert gains(four, {"dcm.contrast": "3"})[0] == pytest.approx([1, 3])
    assert gains(four, standard="@2", deviant="3/deviant")[0] == pytest.approx([2, 3])
    with pytest.raises(InputError, match="one contrast"):
        gains(four)


def test_a_fit_of_epochs_in_memory_gives_its_averages(tmp_path):
    rtmmn.fit(epochs([1, 1, 1, 2] * 5), standard="1", deviant="2", models="DD", out=tmp_path)
    found, notes = gains([tmp_path])
    assert found == pytest.approx([1, 2], abs=0.02)
    assert "averages-ave.fif" in notes


def test_lost_epochs_matter_only_where_history_decides_the_roles():
    trains = epochs([1, 1, 1, 2, 2, 2] * 4).drop([3, 9], verbose="error")
    assert gains([trains], standard="1", deviant="2") == (pytest.approx([1, 2], abs=0.02), "")
    with pytest.raises(InputError, match="lacks 2 epochs"):
        gains([trains], {"paradigm.roving": ["1", "2"]})


def test_a_cohorts_failed_and_unfinished_participants_are_mentioned(tmp_path):
    write_summary(tmp_path, {"failed": {"sub-02": "It is cut short."}})
    stored_fit(tmp_path / "sub-01")
    (tmp_path / "sub-03").mkdir()
    (tmp_path / "sub-03" / "trials.tsv").touch()
    (tmp_path / "sub-03" / "recording.xdf").touch()
    (tmp_path / "sub-04-ave.fif").touch()
    roster = find_participants(tmp_path)
    assert list(roster.sources) == ["sub-01"]
    assert all(f"sub-0{number}" in " ".join(roster.notes) for number in (2, 3, 4))

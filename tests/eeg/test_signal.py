import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rtmmn
from rtmmn.config.signal import EpochSettings, FilterSettings
from rtmmn.eeg.channels import lay_out
from rtmmn.eeg.codes import CodeBook
from rtmmn.eeg.epochs import EpochGrid
from rtmmn.eeg.filters import CausalFilter
from rtmmn.eeg.markers import TriggerReader
from rtmmn.history import History
from tests.lab import eeg_stream


def filtered(signal, rate=500):
    causal = CausalFilter(FilterSettings(), rate, signal.shape[1])
    causal.restart(signal)
    return causal(signal)


def test_the_default_filter_keeps_an_mmn_and_removes_offset_and_mains():
    t = np.arange(3000)[:, None] / 500
    mmn = -4 * np.exp(-0.5 * ((t - 5) / 0.025) ** 2)
    found = filtered(mmn + 180_000 + 100 * np.cos(2 * np.pi * np.array([50, 60]) * t))[1000:]
    assert found.min(axis=0) == pytest.approx(-4, rel=0.05)
    assert found.max() < 0.3
    assert (found.argmin(axis=0) - 1500).max() <= 5


def test_a_nan_does_not_ruin_the_filter():
    signal = np.random.default_rng(0).normal(0, 1, (3000, 2))
    broken = signal.copy()
    broken[:40, 0] = broken[1000, 0] = np.nan
    found = filtered(broken)
    assert np.isnan(found).sum() == 41
    np.testing.assert_array_equal(found[:, 1], filtered(signal)[:, 1])
    np.testing.assert_allclose(
        np.diff(found[2000:, 0]), np.diff(filtered(signal)[2000:, 0]), atol=0.01
    )


@pytest.mark.parametrize("rate", [64, 128, 250, 256, 1000, 2048])
def test_windows_average_a_ramp_to_their_centres(rate):
    grid = EpochGrid(EpochSettings(), rate)
    assert grid.window_times_s[[0, -1]].tolist() == [-0.095, 0.595]
    assert grid.windows(grid.times_s) == pytest.approx(grid.window_times_s, abs=0.5 / rate)


@given(st.lists(st.integers(1, 10), min_size=1, max_size=30))
def test_history_keeps_the_latest_rows(sizes):
    history = History(10)
    for size in sizes:
        history.append(np.arange(history.stop, history.stop + size))
    kept = history.between(history.start, history.stop)
    assert kept.tolist() == list(range(sum(sizes)))[-10:]


@pytest.mark.parametrize("marker", ["1", "1.0", " 01 ", "S  1", "s1", "Stimulus/S  1", "1\0"])
def test_spellings_of_one_code_match(marker):
    assert CodeBook(["S  1"]).find(marker) == CodeBook(["1"]).find(marker) == "1"


@pytest.mark.parametrize(
    "marker", ["R  1", "Response/R  1", "Response/1", "11", "1.5", "-1", "S 1 x"]
)
def test_other_codes_do_not(marker):
    assert CodeBook(["1"]).find(marker) is None


def test_only_a_star_is_a_pattern_and_an_exact_code_wins():
    book = CodeBook(["odd*", "oddity", "a[1]?*"])
    found = [book.find(text) for text in ("Oddball_x", "oddity", "a1x", "a[1]?z")]
    assert found == ["odd*", "oddity", None, "a[1]?*"]


@given(st.lists(st.integers(0, 3), min_size=1, max_size=40), st.integers(1, 9))
def test_a_trigger_channel_gives_each_change_once(codes, block):
    channel, reader = np.array(codes) + 0x900000 - 2.0**24, TriggerReader(0xFFFF)
    found = [
        (at + sample, code)
        for at in range(0, len(codes), block)
        for sample, code in zip(*reader.read(channel[at : at + block]), strict=True)
    ]
    assert found == [(i, c) for i, c in enumerate(codes) if i and c and c != codes[i - 1]]


def layout(labels, overrides=(), unit="uV", **shortcuts):
    return lay_out(eeg_stream(labels, unit), rtmmn.load_settings(None, overrides, **shortcuts))


def test_labels_are_cleaned_and_other_sensors_left_out():
    found = layout(["FP1", "fz", "EEG FCz-Ref", "Cz..", "VEOG", "Right AUX", "Status", "EXG1"])
    assert found.names == ("Fp1", "Fz", "FCz", "Cz")
    assert found.roi.tolist() == [1, 2, 3]
    assert "Fz, FCz, Cz (fronto-central)" in found.notices[0].text


def test_without_fronto_central_channels_the_roi_is_all_of_them():
    found = layout(["TP9", "AF7", "AF8", "TP10", "Right AUX"])
    assert found.roi.tolist() == [0, 1, 2, 3]
    assert "all channels" in found.notices[0].text


def test_an_external_electrode_can_be_the_reference_without_counting_as_scalp():
    found = layout(["A1", "A2", "EXG1", "EXG2"], reference="exg1")
    assert (found.names, found.scalp.tolist()) == (("A1", "A2", "EXG1"), [True, True, False])


@pytest.mark.parametrize(
    ("unit", "scale"), [("V", 1e6), ("millivolts", 1e3), ("µV", 1), ("0.1 uV", 0.1), ("", 1)]
)
def test_declared_units_are_converted(unit, scale):
    assert layout(["Fz"], unit=unit).scale == pytest.approx([scale])


def test_a_duplicate_label_matters_only_where_it_is_needed():
    assert layout(["Fz", "O1", "O1"]).names == ("Fz", "O1", "O1 #2")
    with pytest.raises(rtmmn.InputError, match="more than one channel called 'Fz'"):
        layout(["Fz", "Fz", "O1"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"roi": "FZc"}, "Did you mean 'FCz'"),
        ({"unit": "counts"}, "raw counts"),
        ({"overrides": {"eeg.labels": ["a"]}}, "has 2 channels"),
        ({"overrides": {"eeg.unit": "furlongs"}}, "furlongs"),
        ({"reference": "average"}, "always zero"),
    ],
)
def test_wrong_channel_settings_are_explained(arguments, cause):
    with pytest.raises(rtmmn.InputError, match=cause):
        layout(["Fz", "FCz"], **arguments)


@pytest.mark.parametrize("change", [{"rate_hz": 1e6}, {"rate_hz": 10}, {"n_channels": 5000}])
def test_streams_beyond_the_limits_are_refused(change):
    with pytest.raises(rtmmn.InputError, match="limits"):
        lay_out(eeg_stream(**change), rtmmn.load_settings())


def test_unreferenced_biosemi_data_are_pointed_out():
    stream = eeg_stream(name="BioSemi")
    assert "unreferenced" in lay_out(stream, rtmmn.load_settings()).notices[-1].text
    assert len(lay_out(stream, rtmmn.load_settings(reference="M1")).notices) == 1


def test_the_default_roi_leaves_out_the_reference_and_takes_exg_if_that_is_all():
    assert layout(["Fz", "Cz", "Pz"], reference="Cz").roi.tolist() == [0]
    assert layout(["ExG 1", "ExG 2", "ACC x"]).names == ("ExG 1", "ExG 2")

import struct
from dataclasses import replace

import numpy as np
import pytest
import pyxdf
from hypothesis import given, settings
from hypothesis import strategies as st

import rtmmn
from rtmmn.log import Action, Channel, ClockOffset, NewRun, Notice, Opened, Samples, Tick
from rtmmn.sources import xdf, xdf_format
from rtmmn.sources.files import read_files
from rtmmn.sources.recording import RecordingEncoder, stored_settings
from tests.lab import CODES, LABELS, RATE, START_S, UNFILTERED, Lab, Part, eeg_stream, texts

QUICK = {**UNFILTERED, "evidence.models": "DD"}


def replayed(path, overrides=(), **shortcuts):
    epochs = []
    options = {**CODES, **shortcuts, "overrides": {**QUICK, **dict(overrides)}}
    result = rtmmn.replay(path, on_epoch=epochs.append, **options)
    return result, [epoch.samples for epoch in epochs]


def probes(lab, offset):
    return tuple((t, float(offset(t))) for t in lab.eeg.times[2 * RATE :: 5 * RATE])


def volts(lab):
    lab.eeg = Part(eeg_stream(unit="volts"), lab.eeg.times, lab.data * 1e-6)


def remote_markers(lab):
    def offset(t):
        return 40_000 + 8e-5 * (t - START_S)

    lab.eeg.offsets = probes(lab, lambda t: 0)
    stream, times = replace(lab.markers.stream, host="other"), lab.markers.times
    lab.markers = Part(
        stream, times, lab.markers.values, times - offset(times), probes(lab, offset)
    )


def true_rate(lab):
    lab.eeg.times = START_S + np.arange(len(lab.data)) / 249.4
    lab.markers.times = lab.eeg.times[lab.onsets]


def brainvision_codes(lab):
    lab.markers.values = texts(f"Stimulus/S{code:3}" for code in 1 + lab.deviant)


def numeric_codes_with_a_rate(lab):
    stream = replace(lab.markers.stream, format="float32", rate_hz=1000)
    lab.markers = Part(stream, lab.markers.times, 1.0 + lab.deviant[:, None])


def status_channel(lab):
    status = np.full(len(lab.data), -(2.0**22))
    for onset, deviant in zip(lab.onsets, lab.deviant, strict=True):
        status[onset : onset + 40] += 1 + deviant
    values = np.column_stack([status, lab.data])
    lab.eeg, lab.markers = Part(eeg_stream(["Trig1", *LABELS]), lab.eeg.times, values), None


@pytest.mark.parametrize("interleaved", [True, False])
@pytest.mark.parametrize(
    "quirk",
    [
        volts,
        remote_markers,
        true_rate,
        brainvision_codes,
        numeric_codes_with_a_rate,
        status_channel,
    ],
)
def test_a_quirk_gives_the_clean_result(tmp_path, quirk, interleaved):
    lab = Lab(n_trials=80)
    quirk(lab)
    result, epochs = replayed(lab.write(tmp_path / "run.xdf", interleaved=interleaved))
    np.testing.assert_allclose(epochs, lab.epochs(), atol=1e-4)
    assert (result.trials.condition == "deviant").tolist() == lab.deviant.tolist()
    assert all(notice["level"] == "info" for notice in result.summary["notices"])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("length", [2, 150, 9 * RATE])
@pytest.mark.parametrize("fault", ["dropout", "restart", "new stream", "nan"])
def test_a_hole_flags_its_trials_and_no_others(tmp_path, fault, length, seed):
    lab, others = Lab(seed), []
    first = 2000 + 333 * seed
    stop = first + length
    if fault == "nan":
        lab.eeg.values[first:stop] = np.nan
    elif fault == "new stream":
        others, lab.eeg = [lab.eeg.without(first, 10**6)], lab.eeg.without(0, stop)
    else:
        if fault == "restart":
            times = lab.eeg.times

            def offset(t):
                return np.where(t < times[first], -5000.0, START_S - 30)

            lab.eeg = replace(lab.eeg, stamps=times - offset(times), offsets=probes(lab, offset))
        lab.eeg = lab.eeg.without(first, stop)

    result, epochs = replayed(lab.write(tmp_path / "run.xdf", *others))
    flagged = (result.trials.status != "ok").to_numpy()
    assert flagged[lab.touching(first, stop)].all()
    assert not flagged[~lab.touching(first, stop, margin=RATE // 4)].any()
    for trial in np.flatnonzero(~flagged):
        np.testing.assert_allclose(epochs[trial], lab.epochs()[trial], atol=1e-4)


def unix_time(lab):
    lab.eeg.stamps = lab.eeg.times + 1.7e9
    return "different clocks", {"eeg.time_offset_s": -1.7e9}


def marker_milliseconds(lab):
    lab.markers.stamps = 1000 * lab.markers.times
    return "milliseconds", None


def eeg_milliseconds(lab):
    lab.eeg.stamps = 1000 * lab.eeg.times
    return "milliseconds", None


def half_the_declared_rate(lab):
    lab.eeg.stream = eeg_stream(rate_hz=500)
    return "declares 500 Hz", None


def millivolts_called_microvolts(lab):
    lab.eeg.values = lab.data * 1e-3
    return "too small for its declared unit", {"eeg.unit": "mV"}


def microvolts_called_volts(lab):
    lab.eeg.stream = eeg_stream(unit="V")
    return "too large", {"eeg.unit": "uV"}


def too_few_labels(lab):
    lab.eeg.stream = eeg_stream(LABELS[1:], n_channels=len(LABELS))
    return "5 channel labels", {"eeg.labels": LABELS}


def several_columns(lab):
    channels = (Channel("time"), Channel("code"))
    stream = replace(lab.markers.stream, n_channels=2, format="double64", channels=channels)
    values = np.column_stack([lab.markers.times, 1 + lab.deviant])
    lab.markers = Part(stream, lab.markers.times, values)
    return "markers.channel", {"markers.channel": 2}


def other_codes(lab):
    lab.markers.values = texts(np.where(lab.deviant, "odd", "std"))
    return "Seen: 'std', 'odd'", {"paradigm.standard": "std", "paradigm.deviant": "odd"}


@pytest.mark.parametrize(
    "quirk",
    [
        *(unix_time, marker_milliseconds, eeg_milliseconds, half_the_declared_rate, other_codes),
        *(millivolts_called_microvolts, microvolts_called_volts, too_few_labels, several_columns),
    ],
)
def test_a_fault_gives_a_message_and_no_result_until_it_is_fixed(tmp_path, quirk):
    lab = Lab()
    cause, fix = quirk(lab)
    path = lab.write(tmp_path / "run.xdf")
    with pytest.raises(rtmmn.InputError, match=cause):
        replayed(path, roi="Fz", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
    if fix:
        codes = dict.fromkeys(CODES) if quirk is other_codes else {}
        np.testing.assert_allclose(replayed(path, fix, **codes)[1], lab.epochs(), atol=1e-3)


def test_two_marker_streams_are_never_guessed_between(tmp_path):
    lab = Lab()
    twin = Part(
        replace(lab.markers.stream, host="next-door"), lab.markers.times + 0.2, lab.markers.values
    )
    empty = Part(lab.markers.stream, np.empty(0), texts([]))
    unrelated = Part(replace(twin.stream, name="Keys"), twin.times, texts(["space"] * 60))
    path = lab.write(tmp_path / "run.xdf", twin, empty, unrelated)
    with pytest.raises(rtmmn.InputError, match="next-door"):
        replayed(path)
    np.testing.assert_allclose(replayed(path, {"markers.host": "lab"})[1], lab.epochs(), atol=1e-4)
    notices = replayed(path, {"markers.host": "next-door"})[0].summary["notices"]
    assert any("no clock offsets" in notice["text"] for notice in notices)


def recording_bytes(events, overrides=QUICK):
    encoder = RecordingEncoder(rtmmn.load_settings(None, overrides, **CODES), START_S)
    return encoder.start() + b"".join([*encoder.encode(events), *encoder.finish()])


@pytest.fixture(scope="module")
def whole_files(tmp_path_factory):
    lab, folder = Lab(n_trials=12), tmp_path_factory.mktemp("cuts")
    lab.markers.values = texts(128 + lab.deviant)  # a cut must not turn 128 into 1
    foreign = lab.write(folder / "foreign.xdf").read_bytes()
    return lab, folder / "cut.xdf", [foreign, recording_bytes(lab.log())]


@settings(max_examples=150)
@given(share=st.floats(0, 1), own=st.booleans())
def test_a_file_cut_at_any_byte_gives_no_wrong_value(whole_files, share, own):
    lab, path, contents = whole_files
    content = contents[own][: int(share**2 * (len(contents[own]) - 1))]
    path.write_bytes(content)
    try:
        events = list(read_files([path], rtmmn.load_settings(standard="128", deviant="129")))
    except rtmmn.InputError:
        assert len(content) < 40_000  # before the first marker
        return
    for slot, part in [("eeg", lab.eeg), ("markers", lab.markers)]:
        blocks = [e for e in events if isinstance(e, Samples) and e.slot == slot]
        stamps = [stamp for block in blocks for stamp in block.stamps]
        assert stamps == part.times[: len(stamps)].tolist()
        assert [row for b in blocks for row in b.values.tolist()] == part.values[
            : len(stamps)
        ].tolist()
    assert any(isinstance(e, Notice) and "incomplete" in e.text for e in events)


def test_reading_resumes_after_damage(tmp_path):
    lab = Lab()
    content = bytearray(lab.write(tmp_path / "run.xdf").read_bytes())
    at = content.index(xdf_format.BOUNDARY_BYTES, len(content) // 2) + 16
    content[at : at + 3000] = bytes(3000)
    (tmp_path / "run.xdf").write_bytes(content)
    result, epochs = replayed(tmp_path / "run.xdf")
    assert "incomplete" in result.summary["notices"][0]["text"]
    np.testing.assert_allclose(epochs[-10:], lab.epochs()[-10:], atol=1e-4)


def test_a_chunk_beyond_the_limit_is_refused(tmp_path):
    with (tmp_path / "big.xdf").open("wb") as file:
        file.write(b"XDF:\x04" + struct.pack("<I", 2**31))
        file.truncate(2**31 + 100)
    with pytest.raises(rtmmn.InputError, match="limit"):
        replayed(tmp_path / "big.xdf")


@given(st.lists(st.booleans(), min_size=1, max_size=8))
def test_stamps_that_are_left_out_follow_from_the_rate(stamped):
    decoder = xdf_format.SampleDecoder(eeg_stream(["Fz"], format="int16", rate_hz=10))
    decoder.last_s = 4.9
    rows = [
        (struct.pack("<Bd", 8, 5 + i / 10) if given else b"\0") + struct.pack("<h", i)
        for i, given in enumerate(stamped)
    ]
    stamps, values = decoder.decode(bytes([1, len(rows)]) + b"".join(rows))
    assert stamps == pytest.approx(5 + np.arange(len(rows)) / 10)
    assert values[:, 0].tolist() == list(range(len(rows)))


def test_the_reader_agrees_with_pyxdf_on_real_files(data_dir):
    for path in sorted(data_dir.glob("xdf-*/*.xdf")):
        theirs = pyxdf.load_xdf(path, synchronize_clocks=False, dejitter_timestamps=False)[0]
        entries = xdf.survey(path)[0]
        for entry, expected in zip(entries, theirs, strict=True):
            assert entry.n_samples == len(expected["time_stamps"])
            if entry.n_samples:
                parts = entry.markers or list(xdf.blocks(path, entry, entries, []))
                stamps = np.concatenate([part.stamps for part in parts])
                values = np.concatenate([part.values for part in parts])
                np.testing.assert_allclose(stamps, expected["time_stamps"], rtol=0, atol=1e-6)
                if values.dtype == object:
                    values = [[text.decode() for text in row] for row in values]
                np.testing.assert_array_equal(values, expected["time_series"])


def test_restarted_clocks_are_joined_as_pyxdf_joins_them(data_dir):
    path = data_dir / "xdf-reference" / "clock_resets.xdf"
    markers, eeg = pyxdf.load_xdf(path, dejitter_timestamps=False)[0]
    result, _ = replayed(path, {"eeg.unit": 20}, standard="*", deviant="Test")
    expected = markers["time_stamps"] - eeg["time_stamps"][0]
    np.testing.assert_allclose(result.trials.onset, expected, atol=0.02)
    assert result.summary["n_flagged"] < 15


def test_a_recording_gives_back_its_log_and_opens_in_pyxdf(tmp_path):
    lab = Lab(n_trials=5)
    lab.eeg.offsets = lab.markers.offsets = ((START_S, 0.0),)
    others = [Tick(START_S + 20), Action("note", "sneezed <&>\n"), Notice("error", "a", "b")]
    (tmp_path / "recording.xdf").write_bytes(recording_bytes([*lab.log(), *others]))

    events = list(read_files([tmp_path / "recording.xdf"], rtmmn.load_settings()))
    assert [type(event) for event in events[:4]] == [NewRun, Opened, Opened, ClockOffset]
    assert events[-3:] == others
    assert stored_settings(tmp_path / "recording.xdf")["filter"]["highpass_hz"] == 0
    _, eeg, markers = pyxdf.load_xdf(tmp_path / "recording.xdf", dejitter_timestamps=False)[0]
    np.testing.assert_array_equal(eeg["time_series"], lab.data)
    np.testing.assert_allclose(markers["time_stamps"], lab.markers.times)


def test_an_unrelated_marker_stream_does_not_hide_the_trigger_channel(tmp_path):
    lab = Lab()
    keys = Part(lab.markers.stream, lab.markers.times, texts(["space"] * 60))
    status_channel(lab)
    path = lab.write(tmp_path / "run.xdf", keys)
    np.testing.assert_allclose(replayed(path)[1], lab.epochs(), atol=1e-4)
    with pytest.raises(rtmmn.InputError, match="Seen: 'space'"):
        replayed(path, standard="7", deviant="8")


def test_recordings_made_with_different_delays_are_not_pooled_under_one(tmp_path):
    paths = [tmp_path / "a.xdf", tmp_path / "b.xdf"]
    for path, delay_s in zip(paths, (0, 0.1), strict=True):
        path.write_bytes(recording_bytes(Lab(n_trials=9).log(), {"markers.delay_s": delay_s}))
    with pytest.raises(rtmmn.InputError, match=r"another markers\.delay_s"):
        rtmmn.replay(paths)
    assert rtmmn.replay(paths, overrides={"markers.delay_s": 0}).summary["n_trials"] == 18

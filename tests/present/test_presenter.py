import json
import sys
import threading
import time
import uuid
from types import SimpleNamespace

import numpy as np
import pylsl
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from rtmmn.config.load import load_settings
from rtmmn.config.present import PresentSettings
from rtmmn.design.sequences import generate
from rtmmn.errors import InputError
from rtmmn.output.folder import read_table
from rtmmn.present.outputs import Mixer, SoundCard
from rtmmn.present.presenter import Presenter
from rtmmn.present.sounds import Sound, sounds_of
from rtmmn_apps.cli import main

PRESENT = PresentSettings()
RATE_HZ = 48_000


def level_db(wave):
    """Against a full-scale sine, away from the ramps."""
    return 10 * np.log10(2 * np.mean(np.square(wave[480:-480])))


def quick(preset, **present):
    present = {"stream": f"test-{uuid.uuid4().hex}", "interval_s": 0.1, "seed": 3, **present}
    return load_settings(preset, {"present": present})


@pytest.fixture(autouse=True)
def _short_lead_in(monkeypatch):
    monkeypatch.setattr("rtmmn.present.presenter.LEAD_IN_S", 0.2)


def test_a_tone_has_its_pitch_level_and_length_and_no_click():
    wave = Sound(frequency=750, intensity=64, duration=0.2).waveform(RATE_HZ, PRESENT)
    spectrum = np.abs(np.fft.rfft(wave[:, 0], RATE_HZ))
    assert wave.shape == (9600, 2)
    assert spectrum.argmax() == 750
    assert level_db(wave) == pytest.approx(-36, abs=0.05)
    assert spectrum[1750:].max() < 1e-4 * spectrum.max()  # 1e-3 without ramps


def test_location_noise_and_gap_keep_the_level():
    right = Sound(location=1).waveform(RATE_HZ, PRESENT)
    noise = Sound(noise=1).waveform(RATE_HZ, PRESENT)
    assert np.abs(right[:, 0]).max() < 1e-9
    assert [level_db(right), level_db(noise)] == pytest.approx([-30, -30], abs=0.2)
    assert abs(np.corrcoef(noise[1:, 0], noise[:-1, 0])[0, 1]) < 0.05
    gapped = Sound(gap=0.007).waveform(RATE_HZ, PRESENT)
    assert np.flatnonzero(gapped[:, 0] == 0).tolist() == list(range(2400 - 168, 2400 + 168))


@pytest.mark.parametrize(
    "preset", ["oddball", "multi-feature", "three-stimulus", "roving", "markov", "three-tone"]
)
def test_each_code_of_a_preset_has_a_sound_of_its_own(preset):
    settings = load_settings(preset)
    markers = [event.marker for event in generate(settings, seed=0) if not event.starts_block]
    assert len(set(sounds_of(settings, markers).values())) == len(set(markers)) > 1


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"duration": 100}, "duration of '2' is 100"),
        ({"intensity": 101}, "would clip"),
        ({"intensity": 1e9}, "would clip"),
        ({"pitch": 500}, "cannot play the feature 'pitch'"),
        ({"frequency": 1000}, "would sound the same"),
    ],
)
def test_a_sound_that_would_not_be_as_meant_is_refused(features, message):
    with pytest.raises(InputError, match=message):
        sounds_of(load_settings("oddball", {"paradigm.features.2": features}), ["1", "2"])


@given(st.lists(st.integers(1, 300), min_size=1, max_size=6))
def test_the_mixer_starts_sounds_on_their_frame_whatever_the_buffer_sizes(sizes):
    mixer, wave = Mixer(1000), np.arange(1.0, 201).reshape(100, 2)
    mixer.requests.put((wave, 130))
    mixer.requests.put((wave, 200))
    buffers = []
    while mixer.n_frames < 400:
        buffers.append(np.ones((sizes[len(buffers) % len(sizes)], 2)))
        times = SimpleNamespace(outputBufferDacTime=50 + mixer.n_frames / 1000, currentTime=49)
        mixer(buffers[-1], len(buffers[-1]), times, SimpleNamespace(output_underflow=False))
    expected = np.zeros((mixer.n_frames, 2))
    expected[130:230] += wave
    expected[200:300] += wave
    assert np.array_equal(np.concatenate(buffers), expected)
    assert [*mixer.onsets.get(), *mixer.onsets.get()] == pytest.approx([130, 50.13, 200, 50.2])


class Card:
    """Stands in for PortAudio: a clock far from LSL's, and 80 ms from callback to converter."""

    reports_time = True

    def __init__(self, rate_hz, callback, **_):
        self.rate_hz, self.callback, self.buffers, self.active = rate_hz, callback, [], True
        self.zero = pylsl.local_clock()
        self.thread = threading.Thread(target=self.run, daemon=True)
        self.start = self.thread.start
        Card.last = self

    @property
    def time(self):
        return pylsl.local_clock() + 5000

    def run(self):
        while self.active:
            due = self.zero + len(self.buffers) * 480 / self.rate_hz
            time.sleep(max(0, due - pylsl.local_clock()))
            out, dac = np.empty((480, 2), np.float32), self.reports_time * (due + 5000.08)
            times = SimpleNamespace(outputBufferDacTime=dac, currentTime=due + 5000)
            self.callback(out, 480, times, SimpleNamespace(output_underflow=False))
            self.buffers.append(out)

    def close(self):
        self.active = False
        self.thread.join()

    stop = close


@pytest.fixture
def card(monkeypatch):
    device = {"name": "card", "default_samplerate": RATE_HZ}
    module = SimpleNamespace(
        OutputStream=Card, query_devices=lambda *_: device, PortAudioError=RuntimeError
    )
    monkeypatch.setitem(sys.modules, "sounddevice", module)
    return Card


def test_markers_are_stamped_with_the_time_their_tone_leaves_the_card(card):
    settings = quick("oddball", trials=8, interval_s=0.13, opening_standards=0)
    with Presenter(settings) as presenter:
        _, _, markers, stamps, *_ = zip(*presenter.play(), strict=True)
    audio = np.concatenate(card.last.buffers)[:, 0]
    sounding = np.flatnonzero(audio)
    starts = sounding[np.append(True, np.diff(sounding) > 100)]
    assert stamps == pytest.approx(card.last.zero + 0.08 + starts / RATE_HZ, abs=5e-4)
    pitches = [10 * np.abs(np.fft.rfft(audio[at : at + 4800])).argmax() for at in starts]
    assert pitches == [{"1": 1000, "2": 1100}[marker] for marker in markers]
    assert len(set(pitches)) == 2


def test_a_card_that_gives_no_output_time_or_is_unplugged_is_reported(card, monkeypatch):
    output = SoundCard({"1": Sound()}, PRESENT)
    card.last.close()
    with pytest.raises(InputError, match="stopped"):
        output.play("1", 0)
    monkeypatch.setattr(card, "reports_time", False)
    with pytest.raises(InputError, match="does not report when"):
        SoundCard({"1": Sound()}, PRESENT)


def test_after_a_stall_no_interval_is_cut_short():
    with Presenter(quick("oddball", trials=6), silent=True) as presenter:
        stamps = []
        for trial, _, _, stamp, *_ in presenter.play():
            stamps.append(stamp)
            time.sleep(0.35 * (trial == 2))
    assert np.diff(stamps)[1] > 0.3
    assert np.diff(stamps).min() > 0.097
    assert presenter.n_late >= 1


def test_the_recorded_seed_exports_the_sequence_that_was_played(tmp_path, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    common = ["present", "--config", "flip-flop", "--trials", "16"]
    for setting in (
        "interval_s=0.05",
        "pause_s=0",
        "opening_standards=0",
        f"stream=t{uuid.uuid4()}",
    ):
        common += ["--set", f"present.{setting}"]
    played = CliRunner().invoke(main, [*common, "--silent", "--no-wait", "--out", tmp_path / "run"])
    assert played.exit_code == 0, played.output
    summary = json.loads((tmp_path / "run" / "summary.json").read_text())
    assert (summary["n_trials"], summary["n_unreceived"], summary["ended"]) == (16, 20, "complete")

    again = [
        *common,
        "--seed",
        summary["settings"]["present"]["seed"],
        "--export",
        tmp_path / "a.tsv",
    ]
    assert CliRunner().invoke(main, again).exit_code == 0
    table, log = read_table(tmp_path / "a.tsv"), read_table(tmp_path / "run" / "stimuli.tsv")
    assert table.marker.tolist() == log.marker.tolist()
    tones = table.dropna()
    assert tones.frequency.tolist() == [{"low": 1000, "high": 1100}[m] for m in tones.marker]
    assert tones.block.tolist() == np.repeat([1, 2, 3, 4], 4).tolist()
    assert "nothing is overwritten" in CliRunner().invoke(main, again).stderr

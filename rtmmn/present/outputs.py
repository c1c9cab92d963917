"""Where sounds go: a sound card, or nowhere. Each output keeps time by a clock of its own."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Protocol

import numpy as np
import pylsl

from rtmmn.arrays import FloatArray
from rtmmn.config.present import PresentSettings
from rtmmn.errors import InputError
from rtmmn.present.sounds import Sound

STALLED_S = 3.0


class Onset(NamedTuple):
    at_s: float  # on the output's clock; later than asked if the request came too late
    stamp: float  # on LSL's clock


class Output(Protocol):
    description: str

    @property
    def n_underflows(self) -> int:
        """How often the sound card ran out of samples, which is heard as a click."""

    def now_s(self) -> float:
        """The earliest time at which a sound can still start."""

    def play(self, marker: str | None, at_s: float) -> Onset:
        """Start a marker's sound, or for None a silence. Returns once its onset is certain."""

    def close(self) -> None:
        """Let the last sound end."""


class Silence:
    """Keeps time and plays nothing. Like a sound card, it commits each onset a little ahead."""

    AHEAD_S = 0.02
    description = "silent"
    n_underflows = 0

    def now_s(self) -> float:
        return float(pylsl.local_clock()) + self.AHEAD_S

    def play(self, marker: str | None, at_s: float) -> Onset:
        time.sleep(max(0.0, at_s - self.now_s()))
        at_s = max(at_s, pylsl.local_clock())
        return Onset(at_s, at_s)

    def close(self) -> None:
        pass


@dataclass
class _Voice:
    wave: FloatArray  # what is still to be played
    first_frame: int
    begun: bool = False


class Mixer:
    """The audio callback. It counts frames, so intervals are exact to the sample."""

    def __init__(self, rate_hz: float) -> None:
        self.rate_hz = rate_hz
        self.n_frames = self.n_underflows = 0
        self.requests: SimpleQueue[tuple[FloatArray, int]] = SimpleQueue()
        self.onsets: SimpleQueue[tuple[int, float]] = SimpleQueue()  # frame, converter's time
        self.lead_s = 0.0  # from the last callback to its sound
        self.voices: list[_Voice] = []

    def __call__(self, out: FloatArray, n_frames: int, times: Any, status: Any) -> None:
        out.fill(0)
        self.n_underflows += bool(status.output_underflow)
        self.lead_s = times.outputBufferDacTime - times.currentTime
        while not self.requests.empty():
            self.voices.append(_Voice(*self.requests.get()))
        for voice in self.voices:
            offset = max(0, voice.first_frame - self.n_frames)
            if offset >= n_frames:
                continue
            if not voice.begun:
                voice.begun = True
                dac_s = times.outputBufferDacTime + offset / self.rate_hz
                self.onsets.put((self.n_frames + offset, dac_s))
            part, voice.wave = voice.wave[: n_frames - offset], voice.wave[n_frames - offset :]
            out[offset : offset + len(part)] += part
        self.voices = [voice for voice in self.voices if len(voice.wave) or not voice.begun]
        self.n_frames += n_frames


class SoundCard:
    """One stream that stays open; stamps say when each first sample reaches the converter."""

    def __init__(self, sounds: Mapping[str, Sound], present: PresentSettings) -> None:
        try:
            import sounddevice
        except (ImportError, OSError) as error:
            raise InputError(
                f"Sound is not available ({error}). Install rtmmn[audio], and on Debian or Ubuntu "
                "libportaudio2; or use --silent."
            ) from None
        try:
            device = sounddevice.query_devices(present.device, "output")
            self._mixer = Mixer(device["default_samplerate"])
            self._stream = sounddevice.OutputStream(
                self._mixer.rate_hz, device=present.device, channels=2, callback=self._mixer
            )
            self._stream.start()
        except (ValueError, sounddevice.PortAudioError) as error:
            raise InputError(
                f"The audio output did not open: {error}. Set present.device to one that "
                "`python -m sounddevice` lists, or use --silent."
            ) from None
        rate_hz = self._mixer.rate_hz
        self.description = f"{device['name']}, {rate_hz:g} Hz"
        self._waves: dict[str | None, FloatArray] = {None: np.empty((0, 2), np.float32)}
        self._waves |= {
            marker: sound.waveform(rate_hz, present) for marker, sound in sounds.items()
        }
        try:
            self._check(max(sound.frequency for sound in sounds.values()))
        except InputError:
            self._stream.close()
            raise

    @property
    def n_underflows(self) -> int:
        return self._mixer.n_underflows

    def now_s(self) -> float:
        if not self._stream.active:
            raise self._stalled()
        return self._mixer.n_frames / self._mixer.rate_hz

    def play(self, marker: str | None, at_s: float) -> Onset:
        self._mixer.requests.put((self._waves[marker], round(at_s * self._mixer.rate_hz)))
        try:
            frame, dac_s = self._mixer.onsets.get(timeout=max(0, at_s - self.now_s()) + STALLED_S)
        except Empty:
            raise self._stalled() from None
        return Onset(frame / self._mixer.rate_hz, dac_s + self._lsl_minus_stream_s())

    def close(self) -> None:
        if self._mixer.voices:
            time.sleep(max(map(len, self._waves.values())) / self._mixer.rate_hz)
        self._stream.stop()
        self._stream.close()

    def _lsl_minus_stream_s(self) -> float:
        """Read the two clocks a few times, and trust the least interrupted reading."""
        readings = [(pylsl.local_clock(), self._stream.time, pylsl.local_clock()) for _ in range(3)]
        before, stream_s, after = min(readings, key=lambda reading: reading[2] - reading[0])
        return float((before + after) / 2 - stream_s)

    def _check(self, highest_hz: float) -> None:
        if highest_hz >= self._mixer.rate_hz / 2:
            raise InputError(
                f"{self.description} cannot play {highest_hz:g} Hz. Choose another present.device."
            )
        # Some drivers give no output time, and a marker stamped without it would be early.
        stamp = self.play(None, self.now_s() + 0.5).stamp
        if not (0 < self._mixer.lead_s < 2 and abs(stamp - pylsl.local_clock()) < 2):
            raise InputError(
                f"{self.description} does not report when sound leaves it, so markers cannot be "
                "stamped. Set present.device to another that `python -m sounddevice` lists."
            )

    def _stalled(self) -> InputError:
        return InputError(f"The audio output {self.description} stopped. Check its connection.")

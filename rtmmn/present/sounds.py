"""From a code's features to its waveform."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np

from rtmmn.arrays import FloatArray
from rtmmn.config.present import PresentSettings
from rtmmn.config.settings import Settings
from rtmmn.eeg.codes import canonical
from rtmmn.eeg.paradigm import Paradigm
from rtmmn.errors import InputError, listing

PITCH_STEP = 1.1  # between the sounds of a paradigm that lists no features
GAP_RAMP_S = 0.001
HIGHEST_HZ = 20_000


@dataclass(frozen=True)
class Sound:
    """The features that can be heard, under their names in `paradigm.features`."""

    frequency: float = 1000  # Hz
    intensity: float = 70  # dB
    duration: float = 0.1  # s, ramps included
    location: float = 0  # from −1, left, to 1, right
    gap: float = 0  # s of silence in the middle
    noise: float = 0  # the share of the power that is white noise

    def waveform(self, rate_hz: float, present: PresentSettings) -> FloatArray:
        """Stereo samples (n, 2), with raised-cosine ramps."""
        times_s = (np.arange(round(self.duration * rate_hz)) + 0.5) / rate_hz
        # Uniform noise is bounded, and at this size has the power of a unit sine.
        noise = np.sqrt(1.5) * np.random.default_rng(0).uniform(-1, 1, len(times_s))
        tone = np.sin(2 * np.pi * self.frequency * times_s)
        wave = np.sqrt(1 - self.noise) * tone + np.sqrt(self.noise) * noise
        wave *= _ramp(np.minimum(times_s, self.duration - times_s) / present.ramp_s)
        if self.gap:
            wave *= _ramp((np.abs(times_s - self.duration / 2) - self.gap / 2) / GAP_RAMP_S)
        # Panning keeps the summed power of the two ears.
        angle = (self.location + 1) * np.pi / 4
        ears = np.sqrt(2) * np.array([np.cos(angle), np.sin(angle)])
        gain = 10 ** ((self.intensity - present.full_scale_db) / 20)
        return np.outer(gain * wave, ears).astype(np.float32)


def _ramp(share: FloatArray) -> FloatArray:
    return np.sin(np.pi / 2 * np.clip(share, 0, 1)) ** 2


def sounds_of(settings: Settings, markers: list[str]) -> dict[str, Sound]:
    """Each marker's sound. It is refused if it is not what the monitor will take it to be."""
    paradigm, audible = Paradigm(settings), [field.name for field in fields(Sound)]
    sounds: dict[str, Sound] = {}
    items: dict[str, int] = {}
    for marker in dict.fromkeys(markers):
        stimulus = paradigm.read(marker)
        assert stimulus is not None
        features = {
            canonical(name): value
            for name, value in zip(paradigm.world.feature_names, stimulus.features, strict=True)
            if not np.isnan(value)
        }
        if unknown := features.keys() - audible:
            raise InputError(
                f"The presenter cannot play the feature {listing(sorted(unknown))}; it knows "
                f"{listing(audible)}. Rename it, or use --export and play the table yourself."
            )
        if not settings.paradigm.features:
            features = {"frequency": round(Sound.frequency * PITCH_STEP**stimulus.item)}
        sounds[marker], items[marker] = Sound(**features), stimulus.item
        _check(marker, sounds[marker], settings.present)
    _check_identity(sounds, items)
    return sounds


def _check(marker: str, sound: Sound, present: PresentSettings) -> None:
    ranges = {
        "frequency": (20, HIGHEST_HZ, " Hz"),
        "duration": (2 * present.ramp_s, present.interval_s, " s (two ramps, to one interval)"),
        "location": (-1, 1, ""),
        "gap": (0, sound.duration / 2, " s"),
        "noise": (0, 1, ""),
    }
    for name, (low, high, unit) in ranges.items():
        if not low <= getattr(sound, name) <= high:
            raise InputError(
                f"The {name} of {marker!r} is {getattr(sound, name):g}. In paradigm.features, "
                f"give it from {low:g} to {high:g}{unit}."
            )
    if sound.intensity > present.full_scale_db + 20 or _peak(sound, present) > 1:
        raise InputError(
            f"At {sound.intensity:g} dB, {marker!r} would clip. Lower its intensity, or turn the "
            "amplifier up and measure present.full_scale_db again."
        )


def _peak(sound: Sound, present: PresentSettings) -> float:
    return float(np.abs(sound.waveform(2.4 * HIGHEST_HZ, present)).max())


def _check_identity(sounds: Mapping[str, Sound], items: Mapping[str, int]) -> None:
    for one, sound in sounds.items():
        for other in sounds:
            if (sound == sounds[other]) != (items[one] == items[other]):
                how = "the same" if sound == sounds[other] else "different, though listed as one"
                raise InputError(
                    f"The codes {one!r} and {other!r} would sound {how}. "
                    "Correct paradigm.features, or paradigm.same_sound."
                )

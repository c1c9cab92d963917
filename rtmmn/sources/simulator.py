"""A simulated participant, whose EEG responds to stimuli as they are played."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from rtmmn.arrays import FloatArray, IntArray
from rtmmn.errors import InputError
from rtmmn.models.bank import Bank
from rtmmn.models.base import Stimuli, World
from rtmmn.models.catalogue import choose_models
from rtmmn.sources.simulated_head import Head, cap, draw_head

# Each wave is a sum of Gaussian peaks: amplitude in µV, latency in s, SD in s.
OBLIGATORY = ((1.2, 0.055, 0.012), (-3.0, 0.100, 0.018), (2.5, 0.180, 0.030))  # P1, N1, P2
EARLY = ((-2.5, 0.160, 0.030),)  # the mismatch negativity
LATE = ((2.5, 0.290, 0.045),)  # the P3a
RESPONSE_S = 0.6
# Some models are unbounded. A brain saturates, here at this many times a usual deviant.
MOST_GAIN = 5.0

BACKGROUND_UV, ALPHA_UV, ELECTRODE_UV, AMPLIFIER_UV, BLINK_UV, DRIFT_UV = 9, 7, 1.5, 1.5, 170, 40
BLINK_S = 0.4
BRAIN_TOP_HZ = 60
HOP_S = 8  # noise is made in frames of twice this length, which overlap by half


@dataclass(frozen=True, kw_only=True)
class Traits:
    """Who is simulated. The defaults are an ordinary adult in a quiet lab."""

    channels: int | Sequence[str] = 32  # 32, 64, or names of the 10-05 system
    rate_hz: float = 250
    # Scales all that depends on the sequence. At 1, a deviant of a 20% oddball adds the waves
    # EARLY and LATE; at 0, every stimulus evokes the same response.
    effect: float = 1
    early_model: str = "SSA_10"
    late_model: str = "BLsurp_20"
    blinks_per_minute: float = 6
    drift: bool = False  # electrode potentials, and the size of the obligatory response
    heavy_tails: bool = False  # restless spells on all channels, and bursts on single ones
    seed: int = 0


class Participant:
    """Makes EEG on a clock of its own, on which sample k lies at k / rate_hz seconds.

    The samples depend on the seed and the stimuli, not on the sizes in which they are read.
    """

    def __init__(self, traits: Traits | None = None, world: World | None = None) -> None:
        self.traits = traits = traits or Traits()
        if not traits.rate_hz >= 50:
            raise InputError(f"The simulator needs 50 Hz or more, not {traits.rate_hz:g} Hz.")
        self.channel_names = cap(traits.channels)
        self.n_read = 0
        rng = np.random.default_rng(traits.seed)
        self._head = draw_head(self.channel_names, rng)
        self._latency_s = rng.uniform(-0.01, 0.01)
        self._drift_phase = rng.uniform(0, 2 * np.pi)
        self._noise = _noise(traits, self._head, rng)
        self._unread = np.empty((0, len(self.channel_names)), np.float32)

        chosen = [choose_models(name) for name in (traits.early_model, traits.late_model)]
        if any(len(models) > 1 for models in chosen):
            raise InputError("Each response follows one model, such as 'SSA_10', not a family.")
        models = [models[0] for models in chosen]
        self._naive = self._bank = Bank.start(models, world)
        self._floor, self._scale = _calibrate(Bank.start(models))
        self._onsets_s, self._gains = np.empty(0), np.empty((0, 3))

    def hear(self, stimuli: Stimuli, *, fresh: bool = False) -> FloatArray:
        """Play stimuli, whose `onset_s` is on this clock; `fresh` first forgets earlier ones.

        Returns the gains (n_stimuli, 3) of the obligatory, early and late waves. What part of
        a response lies in samples that were read already is lost.
        """
        if not np.isfinite(stimuli.onset_s).all():
            raise InputError("The simulated participant needs the onset of every stimulus.")
        values, self._bank = (self._naive if fresh else self._bank).hear(stimuli)
        scaled = np.clip((values - self._floor) * self._scale, -MOST_GAIN, MOST_GAIN)
        waning = np.sin(2 * np.pi * stimuli.onset_s / 400 + self._drift_phase)
        gains = np.column_stack([1 + 0.5 * self.traits.drift * waning, self.traits.effect * scaled])
        self._onsets_s = np.concatenate([self._onsets_s, stimuli.onset_s])
        self._gains = np.concatenate([self._gains, gains])
        return gains

    def read(self, n_samples: int) -> FloatArray:
        """The next samples (n_samples, n_channels), as float32 µV against linked mastoids."""
        samples = np.empty((n_samples, len(self.channel_names)), np.float32)
        done = 0
        while done < n_samples:
            if not len(self._unread):
                self._unread = next(self._noise)
            part, self._unread = np.split(self._unread, [n_samples - done])
            samples[done : done + len(part)] = part + self._evoked(len(part))
            done += len(part)
            self.n_read += len(part)
        return samples

    def _evoked(self, n_samples: int) -> FloatArray:
        rate_hz = self.traits.rate_hz
        times_s = (self.n_read + np.arange(n_samples)) / rate_hz
        lasting = self._onsets_s + RESPONSE_S >= times_s[0]
        self._onsets_s, self._gains = self._onsets_s[lasting], self._gains[lasting]
        begun = self._onsets_s <= times_s[-1]
        since_s = times_s - self._onsets_s[begun, None]
        stimulus, sample = np.nonzero((since_s >= 0) & (since_s < RESPONSE_S))
        lag_s = since_s[stimulus, sample] - self._latency_s
        courses = np.zeros((n_samples, 3))
        for source, peaks in enumerate((OBLIGATORY, EARLY, LATE)):
            wave = sum(uv * np.exp(-0.5 * ((lag_s - at_s) / sd_s) ** 2) for uv, at_s, sd_s in peaks)
            np.add.at(courses[:, source], sample, wave * self._gains[begun, source][stimulus])
        return courses @ self._head.responses


def simulate(
    sequence: Sequence[int] | IntArray, traits: Traits | None = None, *, interval_s: float = 0.5
) -> tuple[FloatArray, IntArray]:
    """A whole run in which 0 is the standard and any other number a deviant.

    Returns the samples (n_samples, n_channels) and each stimulus's sample. Two seconds of EEG
    lie before the first stimulus and after the last.
    """
    plain = Stimuli.of(sequence)
    participant = Participant(traits, World(n_items=int(plain.item.max(initial=1)) + 1))
    rate_hz = participant.traits.rate_hz
    onsets = np.round((2 + interval_s * np.arange(len(plain))) * rate_hz).astype(np.intp)
    participant.hear(
        Stimuli(
            item=plain.item,
            deviant=plain.deviant,
            onset_s=onsets / rate_hz,
            features=plain.features,
        )
    )
    return participant.read(int(onsets.max(initial=0) + 2 * rate_hz)), onsets


def _calibrate(bank: Bank) -> tuple[FloatArray, FloatArray]:
    """The offset and scale that give a 20% oddball's usual standard 0 and its usual deviant 1."""
    deviant = np.random.default_rng(0).random(1000) < 0.2
    values, _ = bank.hear(Stimuli.of(deviant.astype(int)))
    floor = np.median(values[~deviant], axis=0)
    step = np.median(values[deviant], axis=0) - floor
    return floor, np.divide(1, step, out=np.zeros_like(step), where=step != 0)


def _noise(traits: Traits, head: Head, rng: np.random.Generator) -> Iterator[FloatArray]:
    """Endless EEG without responses, HOP_S at a time."""
    hop, n_channels = round(HOP_S * traits.rate_hz), len(head.blink)
    spectra, patterns = _sources(fft.rfftfreq(2 * hop, 1 / traits.rate_hz), head, rng)
    # The squares of two overlapping sine windows sum to 1, so the variance is steady.
    window = np.sin(np.pi * (np.arange(2 * hop) + 0.5) / (2 * hop)).astype(np.float32)[:, None]
    lid = np.sin(np.pi * np.linspace(0, 1, round(BLINK_S * traits.rate_hz)) ** 0.7) ** 4
    blink = BLINK_UV * np.outer(lid, head.blink)
    drift_hz = np.array([0.003, 0.008, 0.021])
    drift_uv = DRIFT_UV * rng.standard_normal((2 * len(drift_hz), n_channels)) / np.sqrt(3)

    tail, first = None, 0
    while True:
        real, imaginary = (
            spectra * rng.standard_normal((2, *spectra.shape), np.float32)
        ) @ patterns
        frame = window * fft.irfft(real + 1j * imaginary, 2 * hop, axis=0, norm="forward")
        if traits.heavy_tails:
            frame *= _restlessness(2 * hop, 1, rng)
        for start in rng.integers(hop, size=rng.poisson(traits.blinks_per_minute * HOP_S / 60)):
            frame[start : start + len(blink)] += rng.lognormal(0, 0.25) * blink
        if tail is not None:
            white = AMPLIFIER_UV * rng.standard_normal((hop, n_channels), np.float32)
            if traits.heavy_tails:
                white *= _restlessness(hop, n_channels, rng) ** 2
            samples = tail + frame[:hop] + white
            if traits.drift:
                phase = 2 * np.pi * np.outer((first + np.arange(hop)) / traits.rate_hz, drift_hz)
                samples += np.hstack([np.sin(phase), np.cos(phase)]) @ drift_uv
            yield samples
            first += hop
        tail = frame[hop:]


def _sources(all_hz: FloatArray, head: Head, rng: np.random.Generator) -> tuple[FloatArray, ...]:
    """Amplitude spectra (n_frequencies, n_sources) and patterns (n_sources, n_channels).

    Every source has a spectrum of its own. So, as in real EEG, the covariance is not one over
    time multiplied by one over channels, which would flatter a detector that assumes so.
    """
    hz = all_hz[all_hz < BRAIN_TOP_HZ, None]
    n_channels = len(head.blink)
    slopes = rng.uniform(0.9, 1.7, len(head.background) + n_channels)
    pink = (1 + (hz / 0.4) ** 2) ** (-slopes / 2) * (1 - (hz / BRAIN_TOP_HZ) ** 4)
    peaks_hz = rng.uniform(9, 11) + rng.normal(0, 0.4, len(head.alpha))
    power = np.hstack([pink, 1 / (1 + ((hz - peaks_hz) / 0.7) ** 2) ** 2])
    power[0] = 0
    electrodes = np.diag(ELECTRODE_UV * rng.lognormal(0, 0.3, n_channels))
    patterns = np.vstack([BACKGROUND_UV * head.background, electrodes, ALPHA_UV * head.alpha])
    # A bin whose real and imaginary parts have SD a adds 4a² to the variance.
    return np.sqrt(power / (4 * power.sum(axis=0))).astype(np.float32), patterns.astype(np.float32)


def _restlessness(n_samples: int, n_columns: int, rng: np.random.Generator) -> FloatArray:
    """A gain that changes a few times in HOP_S, and turns Gaussian noise into Student's t₃."""
    n_knots = 2 * HOP_S
    knots = np.sqrt(3 / rng.chisquare(3, (n_knots + 1, n_columns)))
    index, share = np.divmod(np.arange(n_samples) * n_knots / n_samples, 1)
    before, after = knots[index.astype(int)], knots[index.astype(int) + 1]
    return (before + share[:, None] * (after - before)).astype(np.float32)

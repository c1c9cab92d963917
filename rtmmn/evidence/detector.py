"""The verdict: whether deviants and standards evoke different responses."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rtmmn.arrays import BoolArray, FloatArray
from rtmmn.errors import InputError
from rtmmn.evidence.contrast import ContrastEvidence, Level, Seen
from rtmmn.evidence.noise import Cosines, Noise
from rtmmn.evidence.roi import RoiMoments
from rtmmn.evidence.templates import Hypotheses
from rtmmn.evidence.trials import Trials

THRESHOLD = 20
Polarity = Literal["either", "negative", "positive"]
SIGNS = {"either": 0, "negative": -1, "positive": 1}

STEP_S = 0.01  # narrower windows are merged into about this width
# The noise is learned from the latest trials: first after a few, then at growing intervals.
NOISE_TRIALS, FIRST_FIT, LONGEST_WAIT = 200, 4, 40


@dataclass(frozen=True, kw_only=True)
class Search:
    """Where to look for a response."""

    window_s: tuple[float, float] | None = None
    roi_only: bool = False
    polarity: Polarity = "either"


@dataclass(frozen=True, kw_only=True)
class Location:
    """When and where the response is, given that there is one."""

    peak_s: float
    start_s: float  # from here to `end_s` it has over half of its peak amplitude
    end_s: float
    channel: int  # where the difference is largest relative to the noise
    time_weights: FloatArray  # (n_windows,): the response's energy, summing to 1
    difference_uv: FloatArray  # (n_channels,): deviant minus standard from start to end, or NaN


class Detector:
    """Bayes factors for a deviance response, which may be checked after every trial.

    `times_s` holds the centres of evenly spaced windows, those before the stimulus included.
    `mirror` has an entry for each channel: its partner across the midline, or itself.
    """

    def __init__(
        self,
        times_s: FloatArray,
        mirror: Sequence[int],
        n_contrasts: int,
        n_kinds: int,
        roi: Sequence[int],
        parameters: Search,
    ) -> None:
        self._given_times_s = times_s
        width_s = float(times_s[1] - times_s[0]) if len(times_s) > 1 else STEP_S
        self._merged = max(int(STEP_S / width_s + 1e-6), 1)
        self.times_s, self.step_s = self._merge(times_s), width_s * self._merged
        start_s, end_s = parameters.window_s or (0, math.inf)
        self.searched = (self.times_s > start_s) & (self.times_s <= end_s)
        if not self.searched.any():
            raise InputError(
                f"verdict.window_s, {start_s:g} to {end_s:g} s, holds none of the epoch's windows, "
                f"which are {self.step_s:g} s apart and end at {times_s[-1]:g} s. Widen or move it."
            )
        # What lies outside a narrowed search is not even used to cancel noise, since a response
        # there would then count.
        kept = self.searched | (self.times_s < 0)
        self._cosines = Cosines.over(self.times_s, kept, self.step_s)
        sign = SIGNS[parameters.polarity]
        self._hypotheses = Hypotheses(self._cosines, self.times_s, self.searched, sign)
        self._mirror, n_channels = np.array(mirror), len(mirror)
        self._roi = np.isin(np.arange(n_channels), roi)
        self._allowed = self._roi | (not parameters.roi_only)

        shape = len(self._cosines.hz), n_channels
        self.contrasts = [ContrastEvidence(*shape, n_kinds) for _ in range(n_contrasts)]
        self.roi_moments = [RoiMoments(len(self.times_s)) for _ in range(n_contrasts)]
        self.contrast_log_bayes_factors = np.zeros(n_contrasts)
        self.log_bayes_factor = 0.0

        self._averages = [(Level(n_channels), Level(n_channels)) for _ in range(n_contrasts)]
        self._evoked = Level(n_channels)
        self._recent: deque[tuple[FloatArray, BoolArray]] = deque(maxlen=NOISE_TRIALS)
        self._noise: Noise | None = None
        self._n_trials, self._next_fit = 0, FIRST_FIT
        self._unlearned: tuple[Seen, Sequence[int], FloatArray] | None = None
        self._first_found: ContrastEvidence | None = None

    def update(
        self, windows: FloatArray, good: BoolArray, sides: Sequence[int], trial: Trials
    ) -> float:
        """Take an included trial (n_windows, n_channels), with its side in each contrast.

        Returns its amplitude in noise SDs, larger for deviants, or NaN until a response is found.
        """
        self.prepare()
        windows, good = self._merge(windows), good & self._allowed
        spectrum = self._cosines.waves @ windows * good
        # A channel that has just been set aside would spoil every component.
        noise = self._noise if self._noise and good[self._noise.used].all() else None
        weight, amplitude = 1.0, math.nan
        if noise:
            residual = noise.whiten(spectrum - self._evoked.mean)
            bursts = self._cosines.bursts(residual)
            spectrum = spectrum - noise.unwhiten(bursts)
            weight = noise.weight((residual - bursts) / math.sqrt(1 + 1 / self._evoked.weight))
            template = self._first_found and self._first_found.template
            if template and template.known_size:
                # Trials over twice as loud as usual are scaled down to that.
                scale = math.sqrt(min(2 * weight, 1) / template.known_size)
                amplitude = scale * float(np.vdot(template.mean, residual))

        seen = Seen(
            spectrum=spectrum,
            good=good,
            weight=weight,
            block=int(trial.block[0]),
            previous_kind=int(trial.previous_kind[0]),
        )
        for contrast, side in zip(self.contrasts, sides, strict=True):
            if side >= 0:
                contrast.score(seen, side, noise)
        each = np.array([contrast.log_bayes_factor for contrast in self.contrasts])
        self.contrast_log_bayes_factors = each
        self.log_bayes_factor = float(np.logaddexp.reduce(each) - math.log(len(each)))
        if self._first_found is None and self.log_bayes_factor >= math.log(THRESHOLD):
            self._first_found = self.contrasts[each.argmax()]

        self._unlearned = seen, tuple(sides), windows * good
        return amplitude

    def prepare(self) -> None:
        """Learn from the last trial, which can wait until its result has been published."""
        if self._unlearned is None:
            return
        (seen, sides, windows), self._unlearned = self._unlearned, None
        self._n_trials += 1
        self._evoked.add(seen.spectrum, seen.good, 0, seen.weight)
        changed = bool(self._recent) and (seen.good != self._recent[-1][1]).any()
        self._recent.append((seen.spectrum.astype(np.float32), seen.good))
        refit = self._n_trials >= self._next_fit or (changed and self._n_trials > FIRST_FIT)
        if refit:
            self._fit_noise(soon=changed)
        roi = self._roi & seen.good
        for index, (contrast, side) in enumerate(zip(self.contrasts, sides, strict=True)):
            if side >= 0:
                contrast.learn(seen, side)
                self._averages[index][side].add(windows, seen.good, side, 1)
                self.roi_moments[index].add(windows @ (roi / max(roi.sum(), 1)), side)
            if self._noise and (refit or contrast.has_news):
                contrast.refit(self._noise, self._hypotheses)

    def location(self, contrast: int) -> Location | None:
        """None until both sides have been seen."""
        self.prepare()
        evidence, noise = self.contrasts[contrast], self._noise
        if not (noise and evidence.template and evidence.template.known_size):
            return None
        energy = (self._in_time(evidence.template.mean * noise.colour[:, None]) ** 2).sum(axis=1)
        energy *= self.searched
        peak = energy.argmax()
        stretch = np.cumsum(energy < energy[peak] / 4)
        inside = (stretch == stretch[peak]) & (energy >= energy[peak] / 4)
        standard, deviant = self._averages[contrast]
        difference = (deviant.mean - standard.mean)[inside].mean(axis=0)
        known = noise.used & (standard.channel_weights * deviant.channel_weights > 0)
        weights = np.interp(self._given_times_s, self.times_s, energy)
        return Location(
            peak_s=float(self.times_s[peak]),
            start_s=round(float(self.times_s[inside][0] - self.step_s / 2), 9),
            end_s=round(float(self.times_s[inside][-1] + self.step_s / 2), 9),
            channel=int(np.abs(known * difference / noise.channel_sd).argmax()),
            time_weights=weights / weights.sum(),
            difference_uv=np.where(known, difference, np.nan),
        )

    def _fit_noise(self, *, soon: bool) -> None:
        spectra, present = (np.array(column) for column in zip(*self._recent, strict=True))
        self._noise = Noise.fit(spectra, present, self._cosines)
        if self._noise:
            evoked = self._evoked
            self._hypotheses.adapt(self._noise, self._roi, self._mirror, evoked.mean, evoked.weight)
        wait = FIRST_FIT if soon else min(1 + self._n_trials // 5, LONGEST_WAIT)
        self._next_fit = self._n_trials + wait

    def _merge(self, windows: FloatArray) -> FloatArray:
        if self._merged == 1:
            return windows
        whole = windows[len(windows) % self._merged :]
        return whole.reshape(-1, self._merged, *windows.shape[1:]).mean(axis=1)

    def _in_time(self, spectrum: FloatArray) -> FloatArray:
        waves = self._cosines.waves.T @ spectrum
        before = self.times_s < 0
        return waves - waves[before].mean(axis=0) if before.any() else waves

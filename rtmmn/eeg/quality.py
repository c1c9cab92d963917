"""Which channels are flat or noisy, and whether the signal has a plausible size."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rtmmn.arrays import BoolArray, FloatArray, IntArray
from rtmmn.config.settings import Settings
from rtmmn.eeg.channels import Layout
from rtmmn.eeg.epochs import peak_to_peak, rejection_limit

# A channel is set aside after a few bad seconds in a row, or half of the recent ones. It comes
# back once it has been mostly fine. Channels near the eyes must stay to catch the blinks.
RECENT_S, IN_A_ROW_S, OUT_SHARE, OUT_SHARE_NEAR_EYES, BACK_SHARE = 20, 3, 0.5, 0.9, 0.2
# Peak to peak within one second, in µV. Scalp EEG lies far from all three.
FLAT, TOO_SMALL, TOO_LARGE = 0.05, 0.5, 5000.0

Size = Literal["plausible", "flat", "too small", "too large"]


@dataclass(frozen=True, kw_only=True)
class Quality:
    """The state of the channels after some whole second."""

    flat: BoolArray
    noisy: BoolArray  # missing values and steps count as noise
    swing: FloatArray  # peak to peak in the last second, filtered
    size: Size = "plausible"

    def good(self, layout: Layout, marked_bad: BoolArray) -> BoolArray:
        """The channels to use. Without any ROI or reference every trial would be lost, so
        where all of either are noisy they stay, and the artefact check decides trial by trial.
        A flat ROI stays if there is a reference: it may be the amplifier's own, which is zero.
        """
        possible = ~(marked_bad | self.flat)
        good = possible & ~self.noisy
        for needed in (layout.roi, layout.reference):
            if not good[needed].any():
                good[needed] = possible[needed]
        if len(layout.reference) and not good[layout.roi].any():
            good[layout.roi] = ~marked_bad[layout.roi]
        return good


class QualityWatch:
    """Judges each second of signal, and remembers its findings for as long as markers may lag."""

    def __init__(self, layout: Layout, settings: Settings, remember_s: float) -> None:
        self._layout = layout
        self._limit = rejection_limit(layout, settings.epochs)
        self._set_aside = settings.eeg.set_aside
        self._check_size = settings.eeg.unit is None and layout.kind == "eeg"
        self._per_second = round(layout.rate_hz)
        self._stride = max(1, self._per_second // 125)
        self._blocks: list[tuple[FloatArray, FloatArray]] = []
        self._n_waiting = self._n_seconds = 0
        self._faults: deque[BoolArray] = deque(maxlen=RECENT_S)  # each (flat or noisy, channel)
        self._in_a_row: IntArray = np.zeros((2, len(layout.names)), int)
        near_eyes = [name.startswith(("Fp", "AF")) for name in layout.names]
        self._out_share = np.where(near_eyes, OUT_SHARE_NEAR_EYES, OUT_SHARE)
        self._levels: deque[float] = deque(maxlen=10)
        self._out = none = np.zeros((2, len(layout.names)), bool)
        start = Quality(flat=none[0], noisy=none[1], swing=np.full(len(layout.names), np.nan))
        self._found = deque([start], maxlen=round(remember_s) + 2)

    @property
    def latest(self) -> Quality:
        return self._found[-1]

    def at(self, sample: int) -> Quality:
        """What was known when this sample was taken, however far the signal has got since."""
        back = self._n_seconds - sample // self._per_second
        return self._found[max(0, len(self._found) - 1 - back)]

    def add(self, raw: FloatArray, filtered: FloatArray) -> Iterator[Quality]:
        """Take (n_samples, n_channels) and yield a finding for each second completed."""
        while len(raw):
            n = min(len(raw), self._per_second - self._n_waiting)
            rows = slice(-self._n_waiting % self._stride, n, self._stride)
            self._blocks.append((raw[rows], filtered[rows]))
            raw, filtered, self._n_waiting = raw[n:], filtered[n:], self._n_waiting + n
            if self._n_waiting == self._per_second:
                second = [np.concatenate(part) for part in zip(*self._blocks, strict=True)]
                self._blocks, self._n_waiting, self._n_seconds = [], 0, self._n_seconds + 1
                with np.errstate(invalid="ignore", over="ignore"):
                    self._found.append(self._judge(*second))
                yield self.latest

    def _judge(self, raw: FloatArray, filtered: FloatArray) -> Quality:
        raw_swing = peak_to_peak(raw)
        present = np.isfinite(raw_swing)
        if len(self._layout.reference) and present.sum() > 2:
            # Referencing will remove what all channels share; a median lets no bad one in.
            ranked = np.sort(filtered[:, present], axis=1)
            filtered = filtered - ranked[:, ranked.shape[1] // 2, None]
        swing = peak_to_peak(filtered)

        moving = np.sort(swing[present & (raw_swing > 0)])
        self._levels.append(float(moving[len(moving) * 3 // 4]) if len(moving) else 0.0)
        flat = (raw_swing < FLAT) & (self._levels[-1] > TOO_SMALL)
        # A channel that moves in steps while others move all the time carries triggers.
        still = (raw[1:] == raw[:-1]).mean(axis=0)
        stepping = (still > 0.8) & (still.min() < 0.2)
        noisy = (~(swing <= self._limit) | stepping) & ~flat & self._set_aside
        # What hits most channels at once is the participant or the amplifier, not an electrode.
        if noisy.sum() <= (~flat).sum() / 2:
            # A blink fills at most half of a second, so only the slower rule can see it.
            throughout = noisy
            if noisy.any():
                halves = np.minimum(*map(peak_to_peak, np.array_split(filtered, 2)))
                throughout = noisy & (stepping | ~(halves <= self._limit / 2))
            self._update(np.array([flat, noisy]), np.array([flat, throughout]))
        return Quality(
            flat=self._out[0], noisy=self._out[1], swing=swing, size=self._size(bool(present.any()))
        )

    def _update(self, faulty: BoolArray, throughout: BoolArray) -> None:
        """Both are (flat or noisy, n_channels), for the last second."""
        self._faults.append(faulty)
        self._in_a_row = (self._in_a_row + 1) * throughout
        recent = np.array(self._faults)
        share = recent.mean(axis=0)
        out = (self._in_a_row >= IN_A_ROW_S) | (share >= self._out_share) & (len(recent) >= 8)
        # Three bad seconds in a row are a small share, so coming back also takes good ones.
        back = (share < BACK_SHARE) & ~recent[-2 * IN_A_ROW_S :].any(axis=0)
        self._out = (self._out & ~back) | out

    def _size(self, present: bool) -> Size:
        if present and len(self._levels) > 1 and self._levels[-1] == self._levels[-2] == 0:
            return "flat"
        if self._check_size and 0 < max(self._levels) < TOO_SMALL:
            return "too small"
        if self._check_size and min(self._levels) > max(TOO_LARGE, self._limit):
            return "too large"
        return "plausible"

"""Filtered history, channel quality, and the epochs cut from them."""

import math
from collections.abc import Iterator

import numpy as np

from rtmmn.arrays import BoolArray, FloatArray
from rtmmn.config.settings import Settings
from rtmmn.eeg.channels import Layout
from rtmmn.eeg.epochs import Cleaned, EpochGrid, clean_epoch
from rtmmn.eeg.filters import CausalFilter
from rtmmn.eeg.quality import Quality, QualityWatch
from rtmmn.eeg.timeline import HISTORY_S
from rtmmn.history import History
from rtmmn.log import Notice
from rtmmn.monitor.intake import Block

SIZE_PROBLEMS = {
    "flat": "Every channel is flat. Check the amplifier and its cables.",
    "too small": "The signal is far too small for its declared unit. If it is in volts or "
    "millivolts, say so with --set eeg.unit=V or mV.",
    "too large": "The signal is far too large for scalp EEG. Check the electrodes and the "
    "reference, or else its unit (eeg.unit).",
}
FROZEN_S = 0.05  # of samples that repeat on every channel, as some drivers fill in lost ones


class Epocher:
    def __init__(self, settings: Settings, layout: Layout, grid: EpochGrid, length: int) -> None:
        self._settings, self._layout, self._grid = settings, layout, grid
        self._filter = CausalFilter(settings.filter, layout.rate_hz, len(layout.names))
        self._history = History(length, (len(layout.names),), np.float32)
        self._frozen = History(length, (), bool)
        self._last_row: FloatArray = np.full((1, len(layout.names)), np.nan)
        self._last_repeat = -1
        self._noisy_from = math.inf  # the sample by which the signal proved to have noise
        self.watch = QualityWatch(layout, settings, HISTORY_S + 7)
        self.marked_bad: BoolArray = layout.bad
        self._reported = self.watch.latest

    def filter(self, block: Block) -> FloatArray:
        if block.starts_segment:
            self._filter.restart(block.values)
        filtered = self._filter(block.values)
        with np.errstate(over="ignore"):
            self._history.append(filtered)
        self._note_repeats(block.values)
        return filtered

    def _note_repeats(self, values: FloatArray) -> None:
        frozen = values[:, 0] == np.concatenate([self._last_row[:, 0], values[:-1, 0]])
        if frozen.any():  # one channel that moves settles it, and usually does
            frozen = (values == np.concatenate([self._last_row, values[:-1]])).all(axis=1)
        self._last_row = values[-1:]
        if self._noisy_from == math.inf:
            # A simulation without noise repeats its samples too, but never goes a second without.
            repeats = np.flatnonzero(frozen) + self._frozen.stop
            edges = np.concatenate(
                [[self._last_repeat], repeats, [self._frozen.stop + len(frozen)]]
            )
            long = np.flatnonzero(np.diff(edges) > self._layout.rate_hz)
            self._noisy_from = edges[long[0]] + self._layout.rate_hz if len(long) else math.inf
            self._last_repeat = edges[-2]
        self._frozen.append(frozen)

    def judge(self, block: Block, filtered: FloatArray) -> Iterator[Notice]:
        for quality in self.watch.add(block.values, filtered):
            yield from self._changes(self._reported, quality)
            self._reported = quality

    def start_run(self) -> None:
        """One file's bad channels are not the next one's."""
        self.marked_bad = self._layout.bad

    def mark(self, name: str, *, bad: bool) -> bool:
        """Mark a channel; False if there is none of that name."""
        named = np.array(self._layout.names) == name
        self.marked_bad = np.where(named, bad, self.marked_bad)
        return bool(named.any())

    def state(self, sample: int) -> tuple[str, BoolArray, BoolArray]:
        """For the stimulus at this sample: its status so far, and the good and flat channels."""
        stop = sample + self._grid.n_after + 1
        quality = self.watch.at(stop)
        good = quality.good(self._layout, self.marked_bad)
        frozen = self._frozen.between(sample - self._grid.n_before, stop)
        is_frozen = np.count_nonzero(frozen) > FROZEN_S * self._layout.rate_hz
        status = "implausible_unit" if quality.size == "too small" else "ok"
        if is_frozen and (stop >= self._noisy_from or quality.size == "flat"):
            status = "flat"
        return status, good, quality.flat & ~self.marked_bad

    def cut(self, sample: int) -> Cleaned:
        grid, (status, good, flat) = self._grid, self.state(sample)
        samples = self._history.between(sample - grid.n_before, sample + grid.n_after + 1)
        if status != "ok":
            return Cleaned(status, samples.copy(), good)
        with np.errstate(invalid="ignore", over="ignore"):
            return clean_epoch(samples, good, self._layout, grid, self._settings.epochs, flat=flat)

    def _changes(self, before: Quality, now: Quality) -> Iterator[Notice]:
        if now.size != before.size:
            problem = SIZE_PROBLEMS.get(now.size)
            text = problem or "The signal's size is plausible now."
            yield Notice("error" if problem else "info", "size", text)
        for index in np.flatnonzero((now.flat | now.noisy) != (before.flat | before.noisy)):
            name = self._layout.names[index]
            if now.flat[index] or now.noisy[index]:
                fault = "flat" if now.flat[index] else "noisy"
                used = now.good(self._layout, self.marked_bad)[index] or (
                    fault == "flat"
                    and not self._layout.average_reference
                    and index in self._layout.reference
                )
                fate = "but is needed as ROI or reference" if used else "and is set aside"
                yield Notice("warning", f"channel {name}", f"Channel {name} is {fault} {fate}.")
            else:
                yield Notice("info", f"channel {name}", f"Channel {name} is fine again.")

"""Whole runs in memory, read with the live monitor's clock and marker code."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rtmmn.arrays import BoolArray, FloatArray, IntArray
from rtmmn.config.settings import Settings
from rtmmn.eeg.channels import Layout
from rtmmn.eeg.epochs import EpochGrid
from rtmmn.eeg.paradigm import Paradigm, Stimulus
from rtmmn.errors import InputError
from rtmmn.log import Action, Event, Notice
from rtmmn.monitor.epocher import SIZE_PROBLEMS, Epocher
from rtmmn.monitor.intake import Block, Intake, Placed, Taken
from rtmmn.sources.files import read_files


@dataclass(frozen=True, kw_only=True)
class Run:
    """One file. The arrays from `stimuli` on have one entry per stimulus."""

    name: str
    layout: Layout
    grid: EpochGrid
    paradigm: Paradigm
    data: FloatArray  # (n_samples, n_channels) in µV: unfiltered, unreferenced, NaN if missing
    segment_starts: IntArray  # filter each segment on its own
    notices: list[Notice]
    stimuli: list[Stimulus]
    onset_s: FloatArray
    sample: IntArray  # the row of `data`; −1 where there is no whole epoch
    status: list[str]  # "ok", or why not; artefacts are for the caller to find
    good: BoolArray  # (n_stimuli, n_channels): in use at that time, as in the live monitor
    flat: BoolArray  # (n_stimuli, n_channels): for `clean_epoch`


def read_runs(paths: Iterable[Path], settings: Settings) -> Iterator[Run]:
    """Read one participant's files, one at a time."""
    reader = _RunReader(settings)
    files = list(paths)
    for path in files:
        yield reader.read(path.name, read_files([path], settings), last=path is files[-1])


class _RunReader:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._intake = settings, Intake(settings)
        self._epocher: Epocher | None = None

    def read(self, name: str, events: Iterable[Event], *, last: bool) -> Run:
        self._blocks: list[Block] = []
        self._placed: list[tuple[Placed, str, BoolArray, BoolArray]] = []
        self._notices: list[Notice] = []
        intake = self._intake
        if self._epocher:
            self._epocher.start_run()
        for event in events:
            if isinstance(event, Notice):
                self._notices.append(event)
            elif isinstance(event, Action):
                self._act(event)
            else:
                self._take(intake.feed(event))
        self._take(intake.finish())
        self._take(intake.markers.unheard_codes() if last else ())
        status = [status for _, status, _, _ in self._placed]
        if status.count("implausible_unit") > status.count("ok"):
            raise InputError(f"{name}: {SIZE_PROBLEMS['too small']}")
        if problem := intake.problem(whole=False):
            raise InputError(problem)
        assert intake.layout is not None

        starts = np.cumsum([0] + [len(block.times) for block in self._blocks[:-1]])
        samples = [placed.place.sample for placed, *_ in self._placed]
        first = intake.timeline.first_sample
        return Run(
            name=name,
            layout=intake.layout,
            grid=intake.grid,
            paradigm=intake.paradigm,
            segment_starts=starts[[block.starts_segment for block in self._blocks]],
            data=self._drain(),
            notices=self._notices,
            stimuli=[placed.stimulus for placed, *_ in self._placed],
            onset_s=np.array([placed.onset_s for placed, *_ in self._placed]),
            sample=np.array([-1 if sample is None else sample - first for sample in samples]),
            status=status,
            good=np.array([good for _, _, good, _ in self._placed]),
            flat=np.array([flat for *_, flat in self._placed]),
        )

    def _drain(self) -> FloatArray:
        """Join the blocks, freeing each as it is copied."""
        stop = sum(len(block.times) for block in self._blocks)
        data = np.empty((stop, self._blocks[0].values.shape[1]))
        while self._blocks:
            values = self._blocks.pop().values
            data[stop - len(values) : stop], stop = values, stop - len(values)
        return data

    def _act(self, action: Action) -> None:
        if self._epocher and action.kind != "note":
            self._epocher.mark(action.text, bad=action.kind == "bad")

    def _take(self, items: Iterable[Taken]) -> None:
        intake = self._intake
        for item in items:
            if isinstance(item, Layout):
                self._epocher = Epocher(self._settings, item, intake.grid, intake.timeline.length)
            elif isinstance(item, Notice):
                self._notices.append(item)
            elif isinstance(item, Block) and self._epocher:
                self._blocks.append(item)
                self._notices += self._epocher.judge(item, self._epocher.filter(item))
            elif isinstance(item, Placed):
                none = np.zeros(len(intake.layout.names) if intake.layout else 0, bool)
                state = item.place.status, none, none
                if self._epocher and item.place.sample is not None:
                    state = self._epocher.state(item.place.sample)
                self._placed.append((item, *state))

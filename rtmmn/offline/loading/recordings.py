"""Epochs from continuous recordings."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from rtmmn.config.settings import Settings
from rtmmn.eeg.epochs import clean_epoch
from rtmmn.monitor.runs import Run, read_runs
from rtmmn.offline.loading.epoched import Epoched
from rtmmn.offline.loading.zero_phase import filter_in_place
from rtmmn.sources.files import TABLE_SUFFIXES, is_xdf
from rtmmn.sources.mne_files import open_raw


def cut_recordings(paths: Sequence[Path], settings: Settings) -> Iterator[tuple[Epoched, Run]]:
    """Each file's epochs, and the run that they were cut from, whose data are now filtered."""
    has_info = not is_xdf(paths[0]) and paths[0].suffix.lower() not in TABLE_SUFFIXES
    for number, run in enumerate(read_runs(paths, settings)):
        layout, grid = run.layout, run.grid
        where = f"{run.name}: " if len(paths) > 1 else ""
        epoched = Epoched.blank(
            run.stimuli,
            layout,
            grid,
            settings=settings,
            paradigm=run.paradigm,
            notices=[
                n if n in layout.notices else replace(n, text=where + n.text) for n in run.notices
            ],
            source_info=open_raw(paths[0]).info if has_info and not number else None,
            ready_made=False,
            onset_s=run.onset_s,
            status=np.array(run.status, dtype=object),
            good=run.good,
        )
        with np.errstate(invalid="ignore", over="ignore"):
            filter_in_place(
                run.data, run.segment_starts, settings.filter, layout.rate_hz, len(grid.times_s)
            )
            for trial in np.flatnonzero(epoched.status == "ok").tolist():
                at, good, flat = run.sample[trial], run.good[trial], run.flat[trial]
                samples = run.data[at - grid.n_before : at + grid.n_after + 1]
                epoched.put(
                    trial, clean_epoch(samples, good, layout, grid, settings.epochs, flat=flat)
                )
        yield epoched, run

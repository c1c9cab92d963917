"""Epochs that the user cut and cleaned with MNE."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import mne
import numpy as np

from rtmmn.arrays import IntArray
from rtmmn.config.load import load_settings
from rtmmn.config.settings import Settings
from rtmmn.config.signal import FilterSettings
from rtmmn.eeg.channels import Layout, lay_out
from rtmmn.eeg.epochs import EpochGrid, clean_epoch
from rtmmn.eeg.paradigm import Paradigm
from rtmmn.eeg.quality import TOO_SMALL
from rtmmn.errors import InputError
from rtmmn.log import Notice
from rtmmn.monitor.epocher import SIZE_PROBLEMS
from rtmmn.offline.loading.epoched import Epoched
from rtmmn.offline.loading.history import Events, read_history
from rtmmn.sources.mne_files import describe

SUFFIXES = ("epo.fif", "epo.fif.gz")
UNFILTERED = FilterSettings(highpass_hz=0, lowpass_hz=0, notch_hz=())


def take_epochs(
    inputs: Sequence[Any], events: Sequence[Events | None], settings: Settings
) -> Iterator[Epoched]:
    """Each `mne.Epochs`, or file of them, is a run. They are not filtered again."""
    if settings.fit.overlap:
        raise InputError("fit.overlap needs the continuous recording. Give that, or switch it off.")
    paradigm, first = Paradigm(settings), None
    for number, (given, listed) in enumerate(zip(inputs, events, strict=True), 1):
        name = given.name if isinstance(given, Path) else f"Run {number}"
        epochs = _loaded(given, name)
        notices: list[Notice] = []
        blank = mne.io.RawArray(np.zeros((len(epochs.ch_names), 1)), epochs.info, verbose="error")
        stream, bad = describe(Path(name), blank)
        layout = lay_out(stream, settings)
        if first is None:
            first, settings = layout, _applicable(settings, epochs, name, notices)
        else:
            paradigm.start_run()
            try:
                layout = layout.continuing(first)
            except InputError as error:
                raise InputError(f"{name} does not match the first run. {error}") from None
        grid = EpochGrid(settings.epochs, layout.rate_hz)
        rows = _zero(epochs, settings) + np.arange(-grid.n_before, grid.n_after + 1)
        if rows[0] < 0 or rows[-1] >= len(epochs.times):
            raise InputError(f"{name} has shorter epochs than the first run. Crop them alike.")

        history = read_history(epochs, listed, settings, name)
        onset_s = history.onset_s + settings.markers.delay_s
        read = list(map(paradigm.read, history.markers, onset_s.tolist()))
        heard = [i for i, stimulus in enumerate(read) if stimulus]
        marked = layout.bad | np.isin(np.array(epochs.ch_names)[layout.columns], bad)
        epoched = Epoched.blank(
            [stimulus for stimulus in read if stimulus],
            layout,
            grid,
            settings=settings,
            paradigm=paradigm,
            notices=[*layout.notices, *notices, *history.notices],
            source_info=epochs.info,
            ready_made=True,
            onset_s=onset_s[heard],
            status=np.full(len(heard), "dropped", dtype=object),
            good=np.tile(~marked, (len(heard), 1)),
        )
        _fill(epoched, epochs, history.epoch[heard], rows, layout)
        swing = np.ptp(epoched.samples[np.flatnonzero(epoched.status == "ok")[:100]], axis=1).max(
            initial=0
        )
        if layout.kind == "eeg" and settings.eeg.unit is None and 0 < swing < TOO_SMALL:
            raise InputError(f"{name}: {SIZE_PROBLEMS['too small']}")
        yield epoched


def _loaded(given: Any, name: str) -> Any:
    with mne.use_log_level("error"):
        if not isinstance(given, Path):
            # Loading drops bad epochs, which must not change the caller's object.
            epochs = given if given.preload else given.copy().load_data()
            if not all(projector["active"] for projector in epochs.info["projs"]):
                epochs = epochs.copy().apply_proj()  # as reading their file would
        else:
            try:
                epochs = mne.read_epochs(given)
            except Exception as error:  # MNE's reader raises anything on a damaged file
                raise InputError(f"{given} cannot be read as MNE epochs: {error}") from None
    if not len(epochs):
        raise InputError(f"{name} has no epoch left. Loosen the rejection that dropped them.")
    return epochs


def _zero(epochs: Any, settings: Settings) -> int:
    """The sample nearest to the stimulus."""
    return round((settings.markers.delay_s - epochs.tmin) * epochs.info["sfreq"])


def _applicable(settings: Settings, epochs: Any, name: str, notices: list[Notice]) -> Settings:
    """The settings without filters, and with no more of the epoch than there is."""
    rate_hz, zero, wanted = epochs.info["sfreq"], _zero(epochs, settings), settings.epochs
    start_s, end_s = -zero / rate_hz, (len(epochs.times) - 1 - zero) / rate_hz
    if start_s > 0 or end_s < 0.05:
        raise InputError(
            f"The epochs of {name} must cover 0 to 0.05 s from the stimulus, at least."
        )
    span = {"tmin_s": max(wanted.tmin_s, start_s), "tmax_s": min(wanted.tmax_s, end_s)}
    if span["tmin_s"] - wanted.tmin_s + wanted.tmax_s - span["tmax_s"] > 1 / rate_hz:
        text = "The epochs cover only {tmin_s:.3f} to {tmax_s:.3f} s.".format(**span)
        notices.append(Notice("warning", "span", text))
    asked = settings.filter not in (FilterSettings(), UNFILTERED)
    text = "Ready-made epochs are not filtered again, so the filter settings were not applied."
    notices.append(Notice("warning" if asked else "info", "filter", text))
    return load_settings(settings, {"epochs": span, "filter": UNFILTERED.model_dump()})


def _fill(epoched: Epoched, epochs: Any, index: IntArray, rows: IntArray, layout: Layout) -> None:
    data = epochs.get_data(copy=False)
    with np.errstate(invalid="ignore", over="ignore"):
        for trial in np.flatnonzero(index >= 0).tolist():
            samples = data[index[trial], layout.columns, rows[0] : rows[-1] + 1].T * layout.scale
            flat = epoched.good[trial] & (samples == samples[0]).all(axis=0)
            epoched.good[trial] &= ~flat
            good, settings = epoched.good[trial], epoched.settings.epochs
            epoched.put(
                trial, clean_epoch(samples, good, layout, epoched.grid, settings, flat=flat)
            )

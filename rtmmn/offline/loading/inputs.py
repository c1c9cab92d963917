"""Whatever the user gives as one participant."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import mne
import numpy as np

from rtmmn.config.load import Config, load_settings
from rtmmn.config.settings import Settings
from rtmmn.errors import InputError, listing
from rtmmn.log import Notice
from rtmmn.monitor.runs import Run
from rtmmn.offline.loading import ready_made
from rtmmn.offline.loading.dataset import is_dataset
from rtmmn.offline.loading.epoched import Epoched
from rtmmn.offline.loading.history import Events
from rtmmn.offline.loading.overlap import remove_overlap
from rtmmn.offline.loading.recordings import cut_recordings
from rtmmn.output.folder import read_summary
from rtmmn.sources.files import RECORDING_NAME, recording_paths, settings_for

FEWEST_TRIALS = 2  # of each role


@dataclass(frozen=True)
class Inputs:
    """One participant's runs, in order."""

    runs: tuple[Any, ...]  # paths, or `mne.Epochs`
    events: tuple[Events | None, ...]  # for each run
    stored: dict[str, Any]  # the summary that came with the first, or just its `settings`

    @classmethod
    def of(cls, given: Any, events: Any = None) -> Self:
        """Check the inputs before any is read. A results folder stands for what it came from."""
        runs, stored = [], []
        stored_events: list[Any] = []
        for item in listed(given):
            if isinstance(item, mne.BaseEpochs):
                runs.append(item)
            elif not isinstance(item, str | PathLike):
                kind = type(item).__name__
                raise InputError(f"Give paths or mne.Epochs, not a {kind}. Save a Raw to fit it.")
            elif (Path(item) / "summary.json").is_file():
                stored.append(read_summary(Path(item)))
                runs += (behind := _behind(Path(item), stored[-1]))
                stored_events += stored[-1].get("events") or [None] * len(behind)
            elif is_dataset(Path(item)):
                raise InputError(
                    f"{item} is a BIDS data set. Name one participant's recordings in it, or fit "
                    "them all with `rtmmn fit` or `rtmmn.fit_cohort`."
                )
            else:
                runs.append(Path(item))
        if len(people := {summary.get("participant") for summary in stored} - {None}) > 1:
            raise InputError(
                f"These folders are of {listing(sorted(map(str, people)))}, and a fit is of one "
                "participant. `rtmmn group` compares several."
            )
        if not runs or all(isinstance(run, Path) for run in runs):
            runs = recording_paths(runs)
        elif len(set(map(id, runs))) < len(runs):
            raise InputError(
                "The same epochs are given twice, which would count their trials twice."
            )
        if len({_is_epochs(run) for run in runs}) > 1:
            raise InputError("Give either recordings or epochs, not both.")

        lists = [] if events is None else listed(events)
        if lists and not (_is_epochs(runs[0]) and len(lists) == len(runs)):
            raise InputError(
                "Events go with MNE epochs only. Give one list for each set of epochs."
            )
        lists = lists or (stored_events if len(stored_events) == len(runs) else [None] * len(runs))
        return cls(tuple(runs), tuple(lists), stored[0] if stored else {})

    def settings(
        self, config: Config, overrides: Mapping[str, Any] | Iterable[str], **shortcuts: Any
    ) -> Settings:
        return self.settings_by(
            lambda base: load_settings(config, overrides, base=base, **shortcuts)
        )

    def settings_by(self, load: Callable[[dict[str, Any] | None], Settings]) -> Settings:
        """`load` applies the caller's choices to the settings stored with the inputs."""
        if self.stored.get("command") in ("replay", "fit"):
            return load(self.stored["settings"])
        return settings_for([run for run in self.runs if isinstance(run, Path)], load)

    @property
    def has_settings(self) -> bool:
        return bool(self.settings(None, ()).model_fields_set)

    def described(self) -> dict[str, Any]:
        """For `summary.json`."""
        names = {"inputs": self.runs, "events": self.events if self.ready_made else ()}
        return {key: list(map(_name, items)) for key, items in names.items()}

    @property
    def ready_made(self) -> bool:
        return _is_epochs(self.runs[0])

    def read(
        self, settings: Settings, after_run: Callable[[int], object] = int
    ) -> tuple[Epoched, list[Run]]:
        """The epochs, and the filtered runs if the overlap is to be removed."""
        parts, runs = [], []
        if self.ready_made:
            parts = list(ready_made.take_epochs(self.runs, self.events, settings))
        else:
            for part, run in cut_recordings(self.runs, settings):
                parts.append(part)
                if settings.fit.overlap:
                    runs.append(replace(run, data=run.data.astype(np.float32)))
                del run  # before the next is read
                after_run(len(parts))
        epoched = Epoched.join(parts)
        _check_enough(epoched)
        epoched.notices.extend(_copies(parts))
        return epoched, runs


def load_epochs(
    inputs: Any,
    *,
    config: Config = None,
    overrides: Mapping[str, Any] | Iterable[str] = (),
    events: Any = None,
    **shortcuts: Any,
) -> Epoched:
    """One participant's epochs, as `rtmmn.fit` analyses them. It takes the same parameters."""
    given = Inputs.of(inputs, events)
    epoched, runs = given.read(given.settings(config, overrides, **shortcuts))
    if runs:
        remove_overlap(epoched, runs)
    return epoched


def listed(given: Any) -> list[Any]:
    single = isinstance(given, str | PathLike | np.ndarray | mne.BaseEpochs)
    return list(given) if isinstance(given, Iterable) and not single else [given]


def _is_epochs(run: Any) -> bool:
    return not isinstance(run, Path) or run.name.lower().endswith(ready_made.SUFFIXES)


def _name(item: Any) -> str | None:
    if isinstance(item, str | PathLike):
        return str(Path(item).resolve())
    return item if item is None else f"<{type(item).__name__} in memory>"


def _behind(folder: Path, summary: dict[str, Any]) -> list[Path]:
    if (folder / RECORDING_NAME).is_file():
        return [folder / RECORDING_NAME]
    if not (folder / "trials.tsv").is_file() or not summary.get("inputs"):
        raise InputError(
            f"{folder} does not hold one participant's results. Name a folder that does."
        )
    paths = list(map(Path, summary["inputs"]))
    for path in paths:
        if not path.exists():
            raise InputError(
                f"{folder} came from {path}, which is not there. Give the data itself."
            )
    return paths


def _copies(runs: list[Epoched]) -> Iterator[Notice]:
    """A run saved under two names would double the evidence."""
    seen: dict[bytes, int] = {}
    for number, run in enumerate(runs, 1):
        sample = run.samples[np.flatnonzero(run.status == "ok")[:10]]
        if sample.size and (first := seen.setdefault(sample.tobytes(), number)) != number:
            text = f"Run {number} repeats the data of run {first}, so its trials count twice."
            yield Notice("warning", "copies", f"{text} Leave one out.")


def _check_enough(epoched: Epoched) -> None:
    trials, counts = epoched.trials, Counter(epoched.status.tolist())
    for role, played in [("standard", trials.standard), ("deviant", trials.deviant)]:
        if not played.any():
            raise InputError(
                f"No {role} was found. Check --{role}; `rtmmn streams FILE` lists codes."
            )
        if (n := (played & trials.include).sum()) < FEWEST_TRIALS:
            states = ", ".join(f"{count} {status}" for status, count in counts.most_common())
            raise InputError(
                f"Only {n} of {played.sum()} {role}s can be used (all trials: {states}). Check the "
                "unit and the reference, set noisy channels aside with eeg.bad, or raise "
                "epochs.reject_uv."
            )

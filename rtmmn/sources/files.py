"""Any supported file as the one ordered log."""

from collections.abc import Callable, Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

from rtmmn.config.settings import Settings
from rtmmn.errors import InputError
from rtmmn.log import Event, NewRun
from rtmmn.sources.recording import read_recording, stored_settings
from rtmmn.sources.xdf import read_xdf

RECORDING_NAME = "recording.xdf"
STREAM_CHOICE = ("stream", "host", "source_id")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")

Paths = str | PathLike[str] | Iterable[str | PathLike[str]]


def recording_paths(paths: Paths) -> list[Path]:
    """Check the inputs before any is read. A live run's folder stands for its recording."""
    given = [Path(paths)] if isinstance(paths, str | PathLike) else list(map(Path, paths))
    found = [p / RECORDING_NAME if (p / RECORDING_NAME).is_file() else p for p in given]
    if not found:
        raise InputError("No recording was given.")
    for index, path in enumerate(found):
        if not path.exists():
            raise InputError(f"There is no file {path}.")
        if path.is_dir() and path.suffix.lower() not in (".ds", ".mff"):
            raise InputError(f"{path} is a folder. Name one participant's recordings in it.")
        if any(path.samefile(earlier) for earlier in found[:index]):
            raise InputError(f"{path} is given twice, which would count its trials twice.")
    return found


def is_xdf(path: Path) -> bool:
    return path.suffix.lower() == ".xdf"


def settings_for(paths: list[Path], load: Callable[[dict[str, Any] | None], Settings]) -> Settings:
    """Apply `load` to the settings that live runs stored in their recordings, which must agree."""
    stored = {path: base for path in paths if is_xdf(path) and (base := stored_settings(path))}
    first, *others = [load(base) for base in stored.values()] or [load(None)]
    for path, other in zip(list(stored)[1:], others, strict=True):
        for section in ("eeg", "markers", "paradigm"):
            for key, value in getattr(other, section):
                if value != getattr(getattr(first, section), key) and key not in STREAM_CHOICE:
                    raise InputError(
                        f"{path} was recorded with another {section}.{key} than the first run. "
                        "Set one value for all with --set, or analyse the runs apart."
                    )
    return first


def read_files(paths: Iterable[Path], settings: Settings) -> Iterator[Event]:
    """Consecutive runs of one participant."""
    for path in paths:
        yield NewRun(path.name)
        if is_xdf(path):
            is_ours = stored_settings(path) is not None
            yield from read_recording(path) if is_ours else read_xdf(path, settings)
        elif path.suffix.lower() in TABLE_SUFFIXES:
            from rtmmn.sources.muse_csv import read_csv

            yield from read_csv(path, settings)
        else:
            from rtmmn.sources.mne_files import read_mne

            yield from read_mne(path, settings)

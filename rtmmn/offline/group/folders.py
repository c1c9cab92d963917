"""Finding results folders, and reading what a group analysis needs from each."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from rtmmn.arrays import BoolArray, FloatArray
from rtmmn.config.load import load_settings
from rtmmn.config.settings import Settings
from rtmmn.errors import InputError
from rtmmn.models.base import Model
from rtmmn.output.folder import read_summary, read_table
from rtmmn.sources.tables import find_column, read_user_table, require_column

Paths = str | PathLike[str] | Iterable[str | PathLike[str]]

TIME_DECIMALS = 5  # latencies that agree to 10 µs are the same
MEASURES = ("log_bayes_factor", "r_squared", "r_squared_max", "unreliable")


@dataclass(frozen=True, kw_only=True)
class Results:
    """One folder: a participant, or one session of a participant."""

    folder: Path
    participant: str
    session: str
    named_by_user: bool = False
    summary: dict[str, Any]
    settings: Settings
    models: dict[str, Model]
    evidence: dict[str, pd.DataFrame]  # for each of MEASURES that is there: models × latencies

    @classmethod
    def read(cls, folder: Path) -> Self:
        summary = read_summary(folder)
        table = checked_table(folder / "evidence.tsv", ["model", "family"], ["time", MEASURES[0]])
        try:
            settings = load_settings(base=summary.get("settings"))
        except InputError as error:
            raise InputError(f"{folder / 'summary.json'} has unusable settings. {error}") from None
        families = table.drop_duplicates("model")
        return cls(
            folder=folder,
            participant=str(summary.get("participant") or ""),
            session=str(summary.get("session") or ""),
            summary=summary,
            settings=settings,
            models={n: _model(n, f) for n, f in zip(families.model, families.family, strict=True)},
            evidence=spread(table, "time", folder / "evidence.tsv"),
        )

    @property
    def log_bayes_factor(self) -> pd.DataFrame:
        return self.evidence["log_bayes_factor"]

    def table(
        self, name: str, text: Sequence[str], numbers: Sequence[str] = ()
    ) -> pd.DataFrame | None:
        """One of the folder's other tables, if it is there."""
        path = self.folder / name
        return checked_table(path, text, numbers) if path.is_file() else None

    @cached_property
    def trials(self) -> pd.DataFrame | None:
        return self.table("trials.tsv", ["condition", "status"])

    @cached_property
    def erp(self) -> pd.DataFrame | None:
        numbers = ["time", "standard", "deviant", "difference", "standard_error"]
        return self.table("erp.tsv", ["contrast"], numbers)

    @property
    def included(self) -> BoolArray:
        """Which rows of trials.tsv entered the evidence."""
        table = self.trials
        if table is None:
            return np.zeros(0, bool)
        scored = table.get("scored", 1) == 1
        return ((table.status == "ok") & (table.condition != "context") & scored).to_numpy()

    def response(self, times_s: FloatArray) -> FloatArray:
        """(3, n_times): deviants minus standards, its standard error, and the single-trial SD."""
        roles = [] if self.trials is None else self.trials.condition[self.included].tolist()
        counts = roles.count("standard"), roles.count("deviant")
        error_per_sd = math.hypot(*(n**-0.5 if n else math.nan for n in counts))
        snr, erp = self.table("snr.tsv", [], ["time", "amplitude", "noise_sd"]), self.erp
        if snr is not None and len(snr):
            at, columns = snr.time, [snr.amplitude, snr.noise_sd * error_per_sd, snr.noise_sd]
        elif erp is not None and len(erp):
            # Several contrasts are pooled by their precision, and taken as independent.
            weight = erp.standard_error.where(erp.standard_error > 0) ** -2
            sums = pd.DataFrame({"weight": weight, "weighted": weight * erp.difference})
            sums = sums.groupby(erp.time).sum(min_count=1)
            error = sums.weight**-0.5
            noise_sd = error / error_per_sd
            if "snr" in erp:
                noise_sd = (erp.difference**2 / erp.snr).groupby(erp.time).mean() ** 0.5
            at, columns = sums.index, [sums.weighted / sums.weight, error, noise_sd]
        else:
            return np.full((3, len(times_s)), np.nan)
        return np.array([np.interp(times_s, at, values) for values in columns])


def checked_table(path: Path, text: Sequence[str], numbers: Sequence[str]) -> pd.DataFrame:
    """A table of ours, with these columns as text and those as numbers."""
    try:
        table = read_table(path)
        for name in [*text, *numbers]:  # converting the whole table would copy every model's column
            table[name] = table[name].astype(str if name in text else float)
        return table
    except (ValueError, KeyError):
        raise InputError(
            f"{path} is damaged: it needs the tab-separated columns {', '.join([*text, *numbers])}."
            " Fit that participant again, or leave the folder out."
        ) from None


def spread(table: pd.DataFrame, key: str, path: Path) -> dict[str, pd.DataFrame]:
    """Each measure with a row per model and a column per value of `key`, in the table's order."""
    row, models = pd.factorize(table.model)
    column, keys = pd.factorize(table[key].round(TIME_DECIMALS) if key == "time" else table[key])
    filled = np.zeros((len(models), len(keys)), bool)
    filled[row, column] = True
    if len(table) != filled.size or not filled.all() or (np.minimum(row, column) < 0).any():
        raise InputError(
            f"{path} does not have one row for each model and {key}; it may be cut short. "
            "Fit that participant again, or leave the folder out."
        )
    order = np.lexsort([column, row])
    return {
        name: pd.DataFrame(table[name].to_numpy(float)[order].reshape(filled.shape), models, keys)
        for name in MEASURES
        if name in table
    }


def as_paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | PathLike) else list(map(Path, paths))


def read_folders(paths: Paths, participants: Path | None = None) -> tuple[list[Results], list[str]]:
    """The results in and below these folders, and a line on each that was passed over."""
    notes: list[str] = []
    folders = [folder for path in as_paths(paths) for folder in _find(path, notes)]
    names = _read_names(participants) if participants else {}
    for folder in folders:
        if names and folder.resolve() not in names:
            raise InputError(f"{participants} does not list {folder}. Add it, or leave it out.")
    results = [Results.read(folder) for folder in folders or names]
    if not results:
        raise InputError("Name the results folders, or a folder that holds them.")
    for number, (one, label) in enumerate(zip(results, _labels(results), strict=True)):
        participant, session = names.get(
            one.folder.resolve(), (one.participant or label, one.session)
        )
        results[number] = replace(
            one, participant=participant, session=session, named_by_user=bool(names)
        )
    return sorted(results, key=lambda one: (one.participant, one.session)), notes


def _find(path: Path, notes: list[str]) -> list[Path]:
    if not path.is_dir():
        raise InputError(f"{path} is not a folder. Name folders that fit, replay or live wrote.")
    if _is_participant(path):
        return [path]
    found: list[Path] = []
    unvisited, seen = [path], set()
    while unvisited:
        folder = unvisited.pop(0)
        if folder.resolve() in seen:  # links may lead in a circle
            continue
        seen.add(folder.resolve())
        if _is_participant(folder):
            found.append(folder)
            continue
        notes += who_is_missing(folder)
        unvisited += sorted(child for child in folder.glob("[!.]*") if child.is_dir())
    if not found:
        raise InputError(
            f"{path} holds no participant's results, which have a summary.json and an "
            "evidence.tsv. Run `rtmmn fit` or `rtmmn replay` on the recordings first."
        )
    return found


def who_is_missing(folder: Path) -> list[str]:
    """For a folder that is no participant's results: who should have been found in it."""
    if (folder / "summary.json").is_file():
        failed = read_summary(folder).get("failed") or {}
        return [f"{label} could not be fitted: {why}" for label, why in failed.items()]
    if any((folder / name).exists() for name in ("evidence.tsv", "recording.xdf")):
        return [f"{folder} is unfinished, with no summary.json, and was left out."]
    return []


def _is_participant(folder: Path) -> bool:
    return (folder / "summary.json").is_file() and (folder / "evidence.tsv").is_file()


def _labels(results: list[Results]) -> list[str]:
    """The ends of the folders' paths, as short as tells them apart."""
    parts = [one.folder.resolve().parts for one in results]
    depth = 1
    while len({path[-depth:] for path in parts}) < len(set(parts)):
        depth += 1
    return ["/".join(path[-depth:]) for path in parts]


def _read_names(path: Path) -> dict[Path, tuple[str, str]]:
    """For each folder in a user's table, its participant and condition."""
    table = read_user_table(path, expect=["folder", "participant"])
    folders, labels = (table[require_column(table, n, path)] for n in ("folder", "participant"))
    if table.empty:
        raise InputError(f"{path} has a header and no rows. Give one row for each folder.")
    column = find_column(table, "condition") or find_column(table, "session")
    names: dict[Path, tuple[str, str]] = {}
    # `P01` and `p01` are one person, spelled as on their first line.
    spelling: dict[str, str] = {}
    for line in table.index:
        folder = (path.parent / Path(folders[line].replace("\\", "/")).expanduser()).resolve()
        where = f"Line {line} of {path}"
        if not (folders[line] and labels[line]):
            raise InputError(f"{where} needs both a folder and a participant.")
        if not _is_participant(folder):
            raise InputError(
                f"{where} names {folder}, which is not a participant's results folder. "
                "Paths count from the table's own folder."
            )
        if folder in names:
            raise InputError(f"{where} names {folder} a second time. List each folder once.")
        typed = labels[line], table[column][line] if column else ""
        participant, condition = (spelling.setdefault(name.casefold(), name) for name in typed)
        names[folder] = participant, condition
    return names


def _model(name: str, family: str) -> Model:
    family = name if family == "control" else family  # the cohort's settings decide on pooling
    try:
        return Model(name, family, float(name.removeprefix(f"{family}_")))
    except ValueError:
        return Model(name, family)

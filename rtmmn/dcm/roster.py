"""Who is in a group, and their covariates."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import mne
import numpy as np

from rtmmn.arrays import FloatArray
from rtmmn.dcm.inputs import as_sources, is_dcm_fit
from rtmmn.errors import InputError, listing
from rtmmn.offline.group.folders import who_is_missing
from rtmmn.output.folder import read_summary
from rtmmn.sources.tables import find_column, numbers, read_user_table, require_column

_BIDS_LABEL = re.compile(r"(?<![A-Za-z0-9])sub-[A-Za-z0-9]+")
_ID_COLUMNS = ["participant_id", "participant", "subject", "id"]


class Roster(NamedTuple):
    sources: dict[str, list[Any]]  # by participant
    notes: list[str]

    @property
    def all_sources(self) -> list[Any]:
        return [source for sources in self.sources.values() for source in sources]


def find_participants(inputs: Any) -> Roster:
    """Inputs that carry the same BIDS label, such as `sub-01`, are one participant's runs."""
    if isinstance(inputs, Mapping):
        return Roster({str(name): as_sources(own) for name, own in inputs.items()}, [])
    found: list[Any] = []
    notes: list[str] = []
    for source in as_sources(inputs):
        found += (
            _inside(source, notes) if isinstance(source, Path) and source.is_dir() else [source]
        )
    if any(isinstance(source, mne.Evoked) for source in found):
        raise InputError("Give each participant's averages as a list of their own.")
    paths = [source for source in found if isinstance(source, Path)]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("An input is given twice. Give each participant once.")

    sources: dict[str, list[Any]] = {}
    stems = [_stem(path) for path in paths]
    for number, source in enumerate(found, 1):
        if not isinstance(source, Path):
            sources[str(number)] = as_sources(source)
        elif re.search(r"grand[-_ ]?(av|mean)", source.name, re.I):
            notes.append(f"{source.name} is left out: by its name it is not a participant.")
        elif source.is_dir() and (reason := read_summary(source).get("excluded")):
            notes.append(f"{source.name} is left out, as its fit decided: {reason}")
        else:
            own = _stem(source) if stems.count(_stem(source)) == 1 else str(source)
            sources.setdefault(_bids_label(source) or own, []).append(source)
    if several := [name for name, own in sources.items() if isinstance(own[0], Path) and own[1:]]:
        notes.append(f"The runs or sessions of each of {listing(several)} are averaged.")
    return Roster(sources, notes)


def _inside(folder: Path, notes: list[str]) -> list[Path]:
    """A participant's folder itself, or the participants in a cohort's folder."""
    if _is_participant(folder):
        return [folder]
    inside = [path for path in sorted(folder.iterdir()) if not path.name.startswith(".")]
    folders = list(filter(_is_participant, inside))
    files = [path for path in inside if re.search(r"[-_](ave|epo)\.fif(\.gz)?$", path.name)]
    if not folders and not files:
        raise InputError(f"{folder} holds no results folders, -ave.fif or -epo.fif files.")
    notes += [
        note for path in [folder, *inside] if path not in folders for note in who_is_missing(path)
    ]
    if folders and files:
        passed_over = listing(path.name for path in files)
        notes.append(f"The results folders in {folder} are used, and not {passed_over}.")
    return folders or files


def _is_participant(path: Path) -> bool:
    has_results = is_dcm_fit(path) or (path / "trials.tsv").is_file()
    return has_results and (path / "summary.json").is_file()


def _stem(path: Path) -> str:
    return (
        re.sub(r"([-_](ave|epo|raw))?(\.fif(\.gz)?|\.\w+)$", "", path.name)
        if path.is_file()
        else path.resolve().name
    )


def _bids_label(path: Path) -> str | None:
    stored = read_summary(path).get("participant") if path.is_dir() else None
    labels = _BIDS_LABEL.findall("/".join(path.parts[-3:]))
    return stored or (labels[-1] if labels else None)


def _key(label: str) -> str:
    """Spreadsheets turn `sub-01` into `01` or `1`."""
    return label.strip().casefold().removeprefix("sub-").lstrip("0")


def design_matrix(
    participants: Sequence[str], path: Path | None, columns: Sequence[str] = ()
) -> tuple[list[str], FloatArray]:
    """A column of ones and the centred covariates, with their names."""
    names, values = ["mean"], [np.ones(len(participants))]
    if path is None:
        if columns:
            raise InputError("Covariates were named without their table. Add --covariates FILE.")
        return names, values[0][:, None]
    table = read_user_table(path, expect=[*_ID_COLUMNS, *columns])
    known = (find_column(table, name) for name in _ID_COLUMNS)
    identifier = next(filter(None, known), None) or require_column(table, _ID_COLUMNS[0], path)
    keys = [_key(label) for label in table[identifier]]
    if wrong := [name for name in participants if keys.count(_key(name)) != 1]:
        raise InputError(f"{path} needs exactly one row for each of {listing(wrong)}.")
    table = table.iloc[[keys.index(_key(name)) for name in participants]]
    chosen = [require_column(table, name, path) for name in columns]
    for column in chosen or [name for name in table.columns if name != identifier]:
        cells = table[column].str.casefold()
        levels = sorted(set(cells))
        missing = cells.isin(["", "n/a", "na", "nan"]).to_numpy()
        if missing.any():
            raise InputError(
                f"{path} has no {column} for {listing(np.array(participants)[missing])}. "
                "Fill it in, or choose other columns with --covariate."
            )
        is_text = not any(re.fullmatch(r"[-+−\d.,e]*\d", level) for level in levels)
        if is_text and len(levels) != 2:
            raise InputError(
                f"{column!r} in {path} holds {listing(levels)}, and a covariate is a number or one "
                "of two names. Recode it, or choose other columns with --covariate."
            )
        if is_text and len(levels) == 2:
            names.append(f"{column}: {levels[1]} vs {levels[0]}")
            value = (cells == levels[1]).to_numpy(float)
        else:
            names.append(column)
            value = numbers(table, column, path)
        values.append(value - value.mean())
    design = np.array(values).T
    scaled = design / np.maximum(np.abs(design).max(axis=0), 1e-12)
    if not np.isfinite(design).all() or np.linalg.matrix_rank(scaled, 1e-3) < len(names):
        raise InputError(
            f"Of the covariates {listing(names[1:])}, one is constant, incomplete or follows "
            "from the others. Choose columns with --covariate."
        )
    if len(names) > len(participants) - 2:
        raise InputError(f"{len(participants)} participants are too few for {listing(names[1:])}.")
    return names, design

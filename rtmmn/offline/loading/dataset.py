"""The participants, sessions and runs of a BIDS data set."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rtmmn.errors import InputError, listing

FOLDERS = ("sub-*/eeg", "sub-*/meg", "sub-*/ses-*/eeg", "sub-*/ses-*/meg")
# The file that stands for a recording; a derivative's epochs count too.
_RECORDING = re.compile(
    r"(sub-.+)_(?:(?:eeg|meg)\.(?:vhdr|edf|bdf|set|fif|ds|con|sqd|xdf)|epo\.fif)", re.I
)
NOT_A_TASK = ("noise",)  # MEG's empty room
CALIBRATIONS = ("crosstalk", "calibration")


@dataclass(frozen=True)
class Session:
    participant: str  # such as sub-01
    session: str | None
    runs: tuple[Path, ...]
    problem: str | None  # why it cannot be fitted

    @property
    def label(self) -> str:
        return f"{self.participant}_{self.session}" if self.session else self.participant

    def files(self) -> list[Path]:
        """The runs and what lies beside them under the same entities."""
        stems = tuple(re.sub(r"(_split-\d+)?_[^_]+$", "_", run.name) for run in self.runs)
        beside = (path for folder in {run.parent for run in self.runs} for path in folder.iterdir())
        return sorted(path for path in beside if path.name.startswith(stems) and path.is_file())


def is_dataset(path: Path) -> bool:
    if (path / "summary.json").exists():
        return False
    return (path / "dataset_description.json").is_file() or any(any(path.glob(f)) for f in FOLDERS)


def find_sessions(root: Path, wanted: Mapping[str, Sequence[str]]) -> list[Session]:
    """`wanted` gives the values that an entity such as `task`, `sub` or `run` may have."""
    paths = sorted(path for folder in FOLDERS for path in root.glob(f"{folder}/*"))
    found = {
        path: entities
        for path in paths
        if (entities := _entities(path))
        and _same(entities.get("split", "1")) == "1"  # MNE reads on from the first
        and entities.get("task") not in NOT_A_TASK
        and entities.get("acq") not in CALIBRATIONS
    }
    if not found:
        raise InputError(
            f"{root} holds no recording where BIDS puts one, such as "
            "sub-01/eeg/sub-01_task-mmn_eeg.vhdr."
        )
    for key, values in wanted.items():
        entity = {"subject": "sub", "session": "ses"}.get(key.lower(), key.lower())
        present = sorted({entities[entity] for entities in found.values() if entity in entities})
        chosen = {_same(value.removeprefix(f"{entity}-")) for value in values}
        if missing := chosen - set(map(_same, present)):
            raise InputError(
                f"{root} has no recording whose {entity} is {listing(sorted(missing))}. "
                f"There are: {listing(present)}."
            )
        found = {path: e for path, e in found.items() if _same(e.get(entity, "")) in chosen}
    if len(tasks := sorted({e.get("task", "") for e in found.values()})) > 1:
        raise InputError(f"{root} has the tasks {listing(tasks)}. Choose one with --task.")

    grouped: dict[tuple[str, str], list[Path]] = {}
    for path, entities in found.items():
        grouped.setdefault((entities["sub"], entities.get("ses", "")), []).append(path)
    return [_session(*key, {path: found[path] for path in own}) for key, own in grouped.items()]


def _entities(path: Path) -> dict[str, str]:
    match = _RECORDING.fullmatch(path.name)
    parts = (part.partition("-") for part in match[1].split("_")) if match else ()
    return {key.lower(): value for key, _, value in parts}


def _same(value: str) -> str:
    """`01` is `1`, and letter case does not count."""
    return str(int(value)) if value.isdecimal() else value.casefold()


def _session(subject: str, session: str, runs: dict[Path, dict[str, str]]) -> Session:
    numbers = {path: _same(entities.get("run", "")) for path, entities in runs.items()}
    problem = None
    if len(set(numbers.values())) < len(runs):
        problem = (
            f"{listing(path.name for path in runs)} are not all different runs, so some may be "
            "copies. Choose among them with fit.bids, as in --set fit.bids.acq=NAME."
        )
    in_order = sorted(runs, key=lambda path: numbers[path].zfill(20))
    return Session(
        f"sub-{subject}", f"ses-{session}" if session else None, tuple(in_order), problem
    )

"""Fitting every participant of a BIDS data set, in parallel and resumably."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from rtmmn import __version__
from rtmmn.config.load import Config, as_tables, as_toml, load_settings
from rtmmn.config.settings import Settings
from rtmmn.eeg.paradigm import Paradigm
from rtmmn.errors import InputError, listing
from rtmmn.offline.loading.dataset import Session, find_sessions
from rtmmn.offline.loading.inputs import Inputs
from rtmmn.offline.parallel import Progress, run_each
from rtmmn.offline.participant import analyse
from rtmmn.offline.presentation.files import save
from rtmmn.output.folder import new_folder, plain, read_summary, write_summary, write_table
from rtmmn.output.report import Report

KIND = "fit cohort"
UNFINISHED = ".unfinished"
PENDING = "The cohort's fit has not finished. Run the same command again."
HASHED_BYTES = 2**20  # from each end of a file


@dataclass(frozen=True)
class CohortResult:
    folder: Path
    participants: pd.DataFrame  # as participants.tsv
    failed: dict[str, str]  # for each label, why
    resumed: list[str]  # the labels that an earlier run had finished


@dataclass(frozen=True)
class _Job:
    session: Session
    settings: Settings
    cohort: Path


def fit_cohort(
    root: str | PathLike[str],
    *,
    out: str | PathLike[str] | None = None,
    config: Config = None,
    overrides: Mapping[str, Any] | Iterable[str] = (),
    n_jobs: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
    **shortcuts: Any,
) -> CohortResult:
    """Write one results folder for each participant and session of a BIDS data set.

    A participant who cannot be fitted is listed in `failed`, and the others go on.

    Parameters
    ----------
    out : a new folder, or that of an earlier call with the same settings, which is then resumed.
    config, overrides, shortcuts : as for `load_settings`.
    n_jobs : local processes, by default one per core.
    cluster : the address of a dask scheduler whose workers see the same files.
    progress : is told how many participants are done, and of how many.
    """
    settings = load_settings(config, overrides, **shortcuts)
    Paradigm(settings)  # what is wrong with it would be wrong for everyone
    source = Path(root).resolve()
    sessions = find_sessions(source, settings.fit.bids)
    folder = Path(out).resolve() if out else None
    if folder is not None and (folder / "summary.json").is_file():
        _check_same(folder, settings, sessions)
    else:
        folder = new_folder(folder, "fit").resolve()

    resumed = [one.label for one in sessions if _is_done(folder, one)]
    jobs = [_Job(one, settings, folder) for one in sessions if one.label not in resumed]
    failed = {job.session.label: PENDING for job in jobs}
    summary = {
        "command": KIND,
        "failed": failed,
        "inputs": [source],
        "settings": as_tables(settings),
    }
    write_summary(folder, summary)
    shutil.rmtree(folder / UNFINISHED, ignore_errors=True)
    (folder / UNFINISHED).mkdir(exist_ok=True)
    announce = progress or (lambda done, total: None)
    announce(0, len(jobs))
    for done, outcome in enumerate(run_each(_fit_one, jobs, n_jobs=n_jobs, cluster=cluster), 1):
        label = jobs[outcome.index].session.label
        if outcome.error:
            failed[label] = outcome.error
        else:
            del failed[label]
        write_summary(folder, summary)
        announce(done, len(jobs))
    shutil.rmtree(folder / UNFINISHED, ignore_errors=True)

    table = pd.DataFrame([_row(folder, one, failed) for one in sessions], dtype=object)
    (folder / "participants.tsv").unlink(missing_ok=True)
    write_table(folder / "participants.tsv", table)
    _write_report(folder, source, settings, table, failed)
    return CohortResult(folder, table, failed, resumed)


def _fit_one(job: _Job) -> None:
    """A participant's folder appears in one step, so that it is either whole or absent."""
    session = job.session
    if session.problem:
        raise InputError(session.problem)
    fingerprint = _fingerprint(session)
    result = analyse(Inputs.of(session.runs), job.settings)
    names = {"participant": session.participant, "session": session.session}
    result = replace(result, summary={**result.summary, **names, "fingerprint": fingerprint})
    with tempfile.TemporaryDirectory(dir=job.cohort / UNFINISHED) as scratch:
        save(result, Path(scratch, session.label)).rename(job.cohort / session.label)


def _is_done(folder: Path, session: Session) -> bool:
    return (folder / session.label / "summary.json").is_file()


def _fingerprint(session: Session) -> str:
    """Of the names, sizes and both ends of the runs' files, their sidecars included."""
    digest = hashlib.sha256()
    for path in session.files():
        size = path.stat().st_size
        digest.update(f"{path.name} {size}".encode())
        with path.open("rb") as file:
            digest.update(file.read(HASHED_BYTES))
            file.seek(max(size - HASHED_BYTES, file.tell()))
            digest.update(file.read())
    return digest.hexdigest()


def _check_same(folder: Path, settings: Settings, sessions: list[Session]) -> None:
    """Results of different settings, software or data must never stand side by side."""
    earlier = read_summary(folder)
    if earlier.get("command") != KIND:
        raise InputError(
            f"{folder} holds other results, and nothing is overwritten. Choose another --out."
        )
    if not any(folder.glob("*/summary.json")):
        return  # nobody was fitted, so nothing can be mixed
    before, now = (_flat(tables) for tables in (earlier["settings"], plain(as_tables(settings))))
    changed = sorted(key for key in before | now if before.get(key) != now.get(key))
    if earlier["software_version"] != __version__:
        why = f"rtmmn {earlier['software_version']}"
    elif changed:
        why = "other settings: " + ", ".join(
            f"{key} was {before.get(key, 'not set')}" for key in changed[:6]
        )
    else:
        why = ""
    if why:
        raise InputError(
            f"{folder} was begun with {why}. Resume it as it was, or choose another --out."
        )
    prints = {one.label: _fingerprint(one) for one in sessions if _is_done(folder, one)}
    done = [path.parent for path in sorted(folder.glob("sub-*/summary.json"))]
    stale = [
        own.name for own in done if read_summary(own).get("fingerprint") != prints.get(own.name, "")
    ]
    if stale:
        raise InputError(
            f"The recordings of {listing(stale)} are not those that were fitted in {folder}. "
            "Move their results out of it, or choose another --out."
        )


def _flat(tables: Mapping[str, Any]) -> dict[str, str]:
    return {
        f"{section}.{key}": json.dumps(value, sort_keys=True, ensure_ascii=False)
        for section, table in tables.items()
        if isinstance(table, Mapping)
        for key, value in table.items()
    }


def _row(folder: Path, session: Session, failed: dict[str, str]) -> dict[str, Any]:
    summary = {} if session.label in failed else read_summary(folder / session.label)
    reason = failed.get(session.label) or summary.get("excluded")
    return {
        "participant": session.participant,
        "session": session.session,
        "status": "failed" if session.label in failed else "excluded" if reason else "ok",
        **{key: summary.get(key) for key in ("n_trials", "n_flagged", "detected_at_trial")},
        "reason": reason,
    }


def _write_report(
    folder: Path, root: Path, settings: Settings, table: pd.DataFrame, failed: dict[str, str]
) -> None:
    report = Report("rtmmn fit", root.name)
    report.section("Participants")
    report.facts(
        {name.capitalize(): (table.status == name).sum() for name in ("ok", "excluded", "failed")}
    )
    for label, why in failed.items():
        report.warning(f"{label} could not be fitted: {why}")
    report.table(table, "Each has a report in their own folder. `rtmmn group` compares them.")
    report.code(as_toml(settings), "All settings")
    report.write(folder / "report.html")

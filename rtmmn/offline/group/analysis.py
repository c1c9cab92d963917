"""The whole group analysis, from results folders to tables."""

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rtmmn.config.load import Config, as_tables
from rtmmn.errors import InputError, listing
from rtmmn.offline.group import waves
from rtmmn.offline.group.cohort import Cohort, Overrides
from rtmmn.offline.group.comparison import Evidence
from rtmmn.offline.group.conditions import condition_table
from rtmmn.offline.group.folders import Paths, spread
from rtmmn.offline.group.patterns import pattern_tables, rarity_table
from rtmmn.offline.group.reliability import LEAST_PPV, Reliability
from rtmmn.offline.group.statistics import goodness_of_fit, time_constant_trends
from rtmmn.offline.tidy import tidy
from rtmmn.output.folder import FORMAT_VERSION, new_folder, write_summary, write_table

WINDOWS = "window_evidence.tsv"


@dataclass(frozen=True, kw_only=True)
class GroupResult:
    cohort: Cohort
    latencies: Evidence
    windows: Evidence | None
    roi: list[waves.Wave]
    scalp: list[waves.Wave]
    tables: dict[str, pd.DataFrame]  # by their files' names; only those that have rows
    notes: list[str]  # what the reader must know

    @property
    def summary(self) -> dict[str, Any]:
        return {
            "command": "group",
            "n_participants": len(self.cohort.participants),
            "participants": self.cohort.labels,
            "inputs": [one.folder.resolve() for one in self.cohort.results],
            "left_out": {str(one.folder): why for one, why in self.cohort.left_out},
            "models": [model.name for model in self.cohort.models],
            "notes": self.notes,
            "settings": as_tables(self.cohort.settings),
        }

    def save(self, out: str | PathLike[str] | None = None) -> Path:
        """Write the tables, arrays and report into a new folder, and return it."""
        from rtmmn.offline.group.report import group_report

        folder = new_folder(None if out is None else Path(out), "group")
        for name, table in self.tables.items():
            write_table(folder / f"{name}.tsv", table)
        np.savez(
            folder / "log_bayes_factors.npz",
            format_version=FORMAT_VERSION,
            log_bayes_factor=self.cohort.log_bayes_factor,
            models=[model.name for model in self.cohort.models],
            participants=self.cohort.labels,
            times=self.cohort.times_s,
        )
        if self.scalp:
            import mne

            averages = [wave.average for wave in self.scalp]
            for number, average in enumerate(averages, 1):
                # Waves may differ in their channels, which one file does not allow.
                mne.write_evokeds(folder / f"grand-average-{number}-ave.fif", average)
        write_summary(folder, self.summary)
        group_report(self).write(folder / "report.html")
        return folder


def analyse_group(
    folders: Paths = (),
    *,
    config: Config = None,
    overrides: Overrides = (),
    participants: str | PathLike[str] | None = None,
    announce: Callable[[str], object] = lambda step: None,
) -> GroupResult:
    """Run every group analysis that the folders allow.

    Parameters
    ----------
    folders : results of `fit`, `replay` or `live`, or folders that hold such results.
    config, overrides : as for `load_settings`, on top of the settings stored in the folders.
    participants : a table with the columns folder, participant and, if wanted, condition.
    announce : is told each step as it begins.
    """
    announce("Reading the folders")
    cohort = Cohort.read(folders, config, overrides, Path(participants) if participants else None)
    settings, notes = cohort.settings.group, list(cohort.notes)

    announce("Comparing models")
    latencies = Evidence(
        log_bayes_factor=cohort.log_bayes_factor,
        compared=cohort.compared,
        points=pd.DataFrame({"time": cohort.times_s}),
        models=cohort.models,
        family_of=cohort.family_of,
        settings=settings,
    ).among(cohort.compared)
    windows = _windows(cohort, notes)
    tables = {"participants": _participant_table(cohort), "snr": _snr_table(cohort)}
    reliability = _reliability(cohort, notes)
    for prefix, evidence in [("", latencies), ("window_", windows)]:
        if evidence is None:
            continue
        tables[f"{prefix}families"] = evidence.family_table()
        tables[f"{prefix}models"] = evidence.model_table()
        tables[f"{prefix}time_constants"] = evidence.time_constant_table()
        tables[f"{prefix}winners"] = winners = evidence.winner_table()
        if reliability:
            announce("Simulating recovery")
            beside, tables[f"{prefix}confusion"] = reliability.rates(evidence)
            tables[f"{prefix}winners"] = winners = winners.join(beside)
            if settings.effects == "auto":
                # At low SNR the comparison is biased, and a large group can be sure and wrong.
                winners["conclusive"] &= ~(winners.ppv < LEAST_PPV)
    tables["snr_subsets"] = _subset_table(cohort, latencies)
    tables["goodness_of_fit"] = goodness_of_fit(cohort, latencies)
    tables["conditions"] = condition_table(cohort, notes)
    tables["patterns"], tables["pattern_fits"] = pattern_tables(cohort)
    tables["rarity"] = rarity_table(cohort)
    if windows:
        tables["window_trends"] = time_constant_trends(windows)
    notes += _cautions(cohort, tables)

    announce("Testing the difference waves")
    roi, scalp = waves.roi_waves(cohort), waves.channel_waves(cohort, notes)
    tables["grand_average"] = waves.erp_table(roi)
    tables["clusters"] = waves.cluster_table([*roi, *scalp])
    window_s = cohort.settings.evidence.amplitude_window_s
    tables["amplitudes"], tables["amplitude_tests"] = waves.window_tables(roi, window_s)
    return GroupResult(
        cohort=cohort,
        latencies=latencies,
        windows=windows,
        roi=roi,
        scalp=scalp,
        tables={name: table.reset_index(drop=True) for name, table in tables.items() if len(table)},
        notes=notes,
    )


def _reliability(cohort: Cohort, notes: list[str]) -> Reliability | None:
    try:
        return Reliability(cohort) if cohort.settings.group.recovery else None
    except InputError as error:
        notes.append(f"Recovery rates could not be simulated. {error}")
        return None


def _windows(cohort: Cohort, notes: list[str]) -> Evidence | None:
    """Evidence in the named windows, if every folder has the same ones."""
    numbers = ["start", "end", "log_bayes_factor"]
    tables = {
        one.folder: one.table(WINDOWS, ["window", "model"], numbers) for one in cohort.results
    }
    found = {folder: table for folder, table in tables.items() if table is not None}
    if not found:
        return None
    spans = [
        table[["window", "start", "end"]].drop_duplicates().sort_values("start", ignore_index=True)
        for table in found.values()
    ]
    if len(found) < len(tables) or not all(span.equals(spans[0]) for span in spans):
        notes.append("The folders do not all have the same named windows, so none was compared.")
        return None
    by_window = {
        folder: spread(table, "window", folder / WINDOWS)["log_bayes_factor"]
        for folder, table in found.items()
    }
    evidence = cohort.gather(
        lambda one: cohort.rows(by_window[one.folder], spans[0].window), np.sum
    )
    if not np.isfinite(evidence).all():
        notes.append("Some evidence is missing in the named windows, so none was compared.")
        return None
    return Evidence(
        log_bayes_factor=evidence,
        compared=np.ones(evidence.shape[1:], bool),
        points=spans[0],
        models=cohort.models,
        family_of=cohort.family_of,
        settings=cohort.settings.group,
    )


def _participant_table(cohort: Cohort) -> pd.DataFrame:
    listed = [(one, "ok") for one in cohort.results] + list(cohort.left_out)
    return pd.DataFrame(
        {
            "participant": one.participant,
            "session": one.session or None,
            "n_trials": one.summary.get("n_trials"),
            "n_flagged": one.summary.get("n_flagged"),
            "status": status,
            "folder": str(one.folder),
        }
        for one, status in listed
    )


def _snr_table(cohort: Cohort) -> pd.DataFrame:
    amplitude, error, noise_sd = cohort.response
    return tidy(
        {"participant": cohort.labels},
        {"time": cohort.times_s},
        amplitude=amplitude,
        standard_error=error,
        noise_sd=noise_sd,
        snr=cohort.snr,
    )


def _subset_table(cohort: Cohort, latencies: Evidence) -> pd.DataFrame:
    snr, tables = cohort.snr[:, latencies.points.index], []
    for threshold in cohort.settings.group.snr_thresholds:
        subset = latencies.among(snr > threshold)
        if len(subset.points):
            table = subset.family_table()
            table.insert(0, "snr_above", threshold)
            leaders = subset.winner_table()[["time", "winner", "conclusive"]]
            tables.append(table.merge(leaders, on="time"))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def _cautions(cohort: Cohort, tables: dict[str, pd.DataFrame]) -> list[str]:
    notes, winners = [], tables["winners"]
    if all(model.family != "null" for model in cohort.models):
        points = tables.get("window_winners", winners)
        if n_empty := (points.log_bayes_factor < 0).sum():
            notes.append(
                f"The null is not among the candidates, and fits better than the leader in "
                f"{n_empty} of {len(points)} {'windows' if 'window' in points else 'latencies'}: "
                "those with a negative ln BF for a response."
            )
    if n_empty := len(cohort.times_s) - len(winners):
        polarity = cohort.settings.group.polarity
        notes.append(f"At {n_empty} latencies nobody has a {polarity} difference to compare.")
    if len(cohort.participants) == 1:
        notes.append("There is one participant, so nothing here speaks about a population.")
    marked = cohort.measure("unreliable", np.max)
    if marked is not None:
        shaky = {m.name for m, marks in zip(cohort.models, marked, strict=True) if marks.any()}
        if names := sorted(shaky & set(winners.best_model[winners.conclusive])):
            notes.append(
                f"In some participants one trial holds over half the variance of {listing(names)}, "
                "so a win by such a model may rest on a few trials."
            )
    return notes

"""The offline fit of one participant."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from rtmmn.arrays import FloatArray
from rtmmn.config.load import Config, as_tables
from rtmmn.config.settings import Settings
from rtmmn.errors import InputError
from rtmmn.evidence import families
from rtmmn.models.base import Model
from rtmmn.models.catalogue import choose_models
from rtmmn.offline.analyses import measures
from rtmmn.offline.analyses.patterns import Patterns
from rtmmn.offline.analyses.regression import Regressions, SingleTrials
from rtmmn.offline.analyses.time_constants import time_constant_tables
from rtmmn.offline.analyses.verdict import monitor_findings
from rtmmn.offline.loading.epoched import Epoched
from rtmmn.offline.loading.inputs import Inputs
from rtmmn.offline.loading.overlap import remove_overlap
from rtmmn.offline.loading.to_mne import as_evoked, as_info
from rtmmn.offline.presentation.files import save
from rtmmn.offline.result import FitResult
from rtmmn.offline.tidy import tidy
from rtmmn.output.folder import check_unused, versioned
from rtmmn.output.results import erp_table

Announce = Callable[[float, str], object]  # is told the share that is done, and what comes next


def fit(
    inputs: Any,
    *,
    config: Config = None,
    overrides: Mapping[str, Any] | Iterable[str] = (),
    events: Any = None,
    out: str | PathLike[str] | None = None,
    progress: Announce | None = None,
    **shortcuts: Any,
) -> FitResult:
    """Fit every model to one participant's trials, with zero-phase filtering.

    Parameters
    ----------
    inputs : one run or several in order: recordings, results folders, or `mne.Epochs` as
        objects or files. For a BIDS data set, see `rtmmn.fit_cohort`.
    config, overrides, shortcuts : as for `load_settings`, for instance `standard="1"`. A results
        folder or a recording made by rtmmn brings its own settings, which these overrule.
    events : for each set of epochs, the events that it was cut from: MNE's array, a file of
        events, or the recording. They tell the models what the dropped epochs were.
    out : a results folder to write; by default nothing is written.
    progress : called between steps. An exception from it ends the fit, with nothing written.
    """
    folder, announce = Path(out) if out else None, progress or _quietly
    check_unused(folder)
    given = Inputs.of(inputs, events)
    result = analyse(given, given.settings(config, overrides, **shortcuts), announce)
    if folder is None:
        return result
    announce(0.7, "Writing the results")
    return replace(result, folder=save(result, folder))


def _quietly(share: float, step: str) -> None:
    pass


def analyse(given: Inputs, settings: Settings, announce: Announce = _quietly) -> FitResult:
    announce(0, "Reading and filtering")
    n_runs = len(given.runs)
    epoched, runs = given.read(
        settings, lambda done: announce(0.3 * done / n_runs, "Reading and filtering")
    )
    _check_mixed(epoched)
    settings, models = epoched.settings, choose_models(settings.evidence.models)
    values = epoched.model_values(models)

    # The verdict may learn from earlier trials only, and the correction uses all of them.
    announce(0.3, "Testing for a response")
    found, course = monitor_findings(epoched, models, values)
    if runs:
        announce(0.45, "Removing overlap")
        remove_overlap(epoched, runs)
        runs.clear()

    announce(0.5, "Fitting the models")
    trials = SingleTrials(epoched)
    on_roi, on_channels = trials.regress(models, values)
    tables = {"trials": _trial_table(trials, models, values, course)}
    tables |= _evidence_tables(trials, models, values, on_roi)
    tables |= time_constant_tables(trials, models, on_roi.log_bayes_factor)

    announce(0.6, "Measuring the responses")
    roi, patterns = epoched.roi(epoched.samples), Patterns(epoched)
    contrasts, sequential = (
        measures.contrasts(epoched, settings.fit.standards),
        patterns.comparisons(),
    )
    for name, comparisons in [("erp", contrasts), ("sequence_erp", sequential)]:
        if comparisons:
            waves = [comparison.of(roi) for comparison in comparisons]
            table = erp_table([c.name for c in comparisons], epoched.grid.times_s, waves)
            tables[name] = pd.DataFrame(table)
    tables["measures"] = measures.measure_table(epoched, roi)
    tables["snr"] = measures.snr_table(trials)
    tables |= patterns.tables(models, values)
    averages, differences = _evokeds(epoched, contrasts, sequential)

    summary = {
        "command": "fit",
        "complete": True,
        **{key: given.stored.get(key) for key in ("participant", "session")},
        **found,
        "families_over_latencies": _over_latencies(trials, models, on_roi),
        "excluded": measures.reason_to_exclude(epoched, tables["measures"]),
        "notices": [asdict(notice) for notice in epoched.notices],
        **given.described(),
        "settings": as_tables(settings),
    }
    return FitResult(
        summary=versioned(summary),
        tables=tables,
        models=models,
        epoched=epoched,
        single_trials=trials,
        channels=on_channels,
        averages=averages,
        differences=differences,
    )


def _check_mixed(epoched: Epoched) -> None:
    trials = epoched.trials
    standards, deviants = (
        epoched.run[role & trials.include] for role in (trials.standard, trials.deviant)
    )
    if not np.isin(deviants, standards).any():
        raise InputError(
            "No run holds both standards and deviants, so the runs' own intercepts would absorb "
            "the response. Each input is a run: give its epochs together, not one per condition."
        )


def _over_latencies(
    trials: SingleTrials, models: Sequence[Model], roi: Regressions
) -> dict[str, float]:
    """Each family's probability, from Bayes factors averaged over latencies, not from the best."""
    after = roi.log_bayes_factor[:, trials.latencies][:, trials.times_s > 0]
    merge = trials.epoched.settings.evidence.merge_controls
    family_of = families.family_names(models, merge_controls=merge)
    averaged = logsumexp(np.nan_to_num(after), axis=1, b=1 / after.shape[1])
    if all(model.family != "null" for model in models):
        averaged, family_of = np.append(averaged, 0), [*family_of, "control" if merge else "null"]
    return {name: float(p) for name, p in families.probabilities(averaged, family_of).items()}


def _trial_table(
    trials: SingleTrials, models: Sequence[Model], values: FloatArray, course: dict[str, FloatArray]
) -> pd.DataFrame:
    epoched = trials.epoched
    stimuli, channels = epoched.stimuli, np.array(epoched.layout.names)
    return pd.DataFrame(
        {
            "trial": np.arange(len(stimuli)) + 1,
            "onset": epoched.onset_s.round(6),
            "marker": [stimulus.marker for stimulus in stimuli],
            "condition": [stimulus.role for stimulus in stimuli],
            "status": epoched.status,
            **{model.name: column for model, column in zip(models, values.T, strict=True)},
            "run": epoched.run,
            "block": epoched.trials.block,
            "scored": [int(stimulus.scored) for stimulus in stimuli],
            **course,
            "bad_channels": [",".join(channels[~good]) or None for good in epoched.good],
            "artefact_channel": epoched.culprit,
            "outlier_windows": trials.outlier[:, trials.latencies].sum(axis=1),
        }
    )


def _evidence_tables(
    trials: SingleTrials, models: Sequence[Model], values: FloatArray, roi: Regressions
) -> dict[str, pd.DataFrame]:
    settings, conditions = trials.epoched.settings, trials.epoched.conditions
    family_of = families.family_names(models, merge_controls=settings.evidence.merge_controls)
    rows = {"model": [model.name for model in models], "family": family_of}
    parts: list[tuple[str, slice, Any]] = [("", trials.latencies, {"time": trials.times_s})]
    if named := settings.fit.windows:
        starts, ends = zip(*named.values(), strict=True)
        parts.append(
            ("window_", trials.named, {"window": list(named), "start": starts, "end": ends})
        )

    tables = {}
    for prefix, windows, columns in parts:
        own = roi[:, windows]
        tables[f"{prefix}evidence"] = tidy(rows, columns, **own.columns())
        found = families.probabilities(own.log_bayes_factor, family_of)
        tables[f"{prefix}families"] = tidy(
            {"family": list(found)}, columns, probability=np.array(list(found.values()))
        )
    if len(conditions) > 1:
        windows = parts[-1][1]
        each = [trials.evidence(models, values, among)[:, windows] for among in conditions.values()]
        tables["block_evidence"] = tidy(
            {"block": list(conditions)},
            rows,
            trials.windows[["time"]][windows],
            log_bayes_factor=np.array(each),
        )
    return tables


def _evokeds(
    epoched: Epoched, contrasts: list[measures.Comparison], sequential: list[measures.Comparison]
) -> tuple[list[Any], list[Any]]:
    info, averages, differences = as_info(epoched), [], []
    for number, one in enumerate([*contrasts, *sequential]):
        if all(one.counts):
            means = [measures.channel_mean(epoched, side) for side in (one.first, one.second)]
            nave = 1 / sum(1 / n for n in one.counts)
            differences.append(as_evoked(epoched, info, means[1] - means[0], one.name, nave))
            sides = zip(("standard", "deviant"), means, one.counts, strict=True)
            for role, mean, n in sides if number < len(contrasts) else ():
                averages.append(as_evoked(epoched, info, mean, f"{one.name}/{role}", n))
    return averages, differences

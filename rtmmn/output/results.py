"""The tables and the summary of a monitored run."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from rtmmn.arrays import FloatArray
from rtmmn.eeg.channels import Layout
from rtmmn.evidence import families
from rtmmn.evidence.averages import Difference
from rtmmn.evidence.fit import Fit
from rtmmn.monitor.reports import ContrastState, Snapshot, Trial
from rtmmn.output import wording

Table = dict[str, Any]

LEADING = ("trial", "onset", "marker", "condition", "status")
TRAILING = (
    *("kalman_source", "run", "block", "scored", "amplitude", "log_bayes_factor"),
    *("bad_channels", "artefact_channel"),
)


def trial_columns(models: Sequence[str]) -> list[str]:
    return [*LEADING, *models, *TRAILING]


def trial_cells(trial: Trial) -> tuple[list[Any], list[Any]]:
    """The cells before and after the models' values."""
    stimulus = trial.stimulus
    # Stamps in Unix time carry no more than this.
    leading = [trial.trial, round(trial.onset_s, 6), stimulus.marker, stimulus.role, trial.status]
    return leading, [
        trial.kalman_source,
        trial.run,
        stimulus.block,
        int(stimulus.scored),
        trial.amplitude,
        trial.log_bayes_factor,
        ",".join(trial.bad_channels) or None,
        trial.artefact_channel,
    ]


def erp_table(names: Sequence[str], times_s: FloatArray, waves: Sequence[Difference]) -> Table:
    def column(values: Sequence[FloatArray]) -> FloatArray:
        return np.concatenate([np.broadcast_to(value, times_s.shape) for value in values])

    return {
        "contrast": np.repeat(names, len(times_s)),
        "time": np.tile(times_s, len(names)),
        "standard": column([wave.standard.mean for wave in waves]),
        "deviant": column([wave.deviant.mean for wave in waves]),
        "difference": column([wave.mean for wave in waves]),
        "standard_error": column([wave.standard_error for wave in waves]),
        "snr": column([wave.snr for wave in waves]),
    }


def evidence_table(fit: Fit, times_s: FloatArray, *, merge_controls: bool = False) -> Table:
    """For a fit whose signals are the windows at `times_s`."""
    family_of = families.family_names(fit.members, merge_controls=merge_controls)
    return {
        "model": np.repeat(fit.models, len(times_s)),
        "family": np.repeat(family_of, len(times_s)),
        "time": np.tile(times_s, len(fit.members)),
        "log_bayes_factor": fit.log_bayes_factor.ravel(),
        "r_squared": fit.r_squared.ravel(),
        "unreliable": np.repeat(fit.unreliable.astype(int), len(times_s)),
    }


def family_table(fit: Fit, times_s: FloatArray, *, merge_controls: bool = False) -> Table:
    probability = fit.family_probabilities(merge_controls=merge_controls)
    constants = families.time_constant_posteriors(fit.log_evidence, fit.members)

    def column(name: str) -> FloatArray:
        none = np.full(len(times_s), np.nan)
        return np.concatenate(
            [getattr(constants[f], name) if f in constants else none for f in probability]
        )

    return {
        "family": np.repeat(list(probability), len(times_s)),
        "time": np.tile(times_s, len(probability)),
        "probability": np.concatenate(list(probability.values())),
        "time_constant_median": column("median"),
        "p_infinite": column("p_infinite"),
    }


def run_tables(snapshot: Snapshot, *, merge_controls: bool) -> dict[str, Table]:
    names = [contrast.name for contrast in snapshot.contrasts]
    fit, times_s = snapshot.cumulative, snapshot.window_times_s
    evidence = evidence_table(fit, times_s, merge_controls=merge_controls)
    evidence["rolling_log_bayes_factor"] = snapshot.rolling.log_bayes_factor.ravel()
    return {
        "erp": erp_table(names, snapshot.times_s, [c.wave for c in snapshot.contrasts]),
        "evidence": evidence,
        "families": family_table(fit, times_s, merge_controls=merge_controls),
    }


def findings(snapshot: Snapshot, layout: Layout | None, *, merge_controls: bool) -> dict[str, Any]:
    """The part of `summary.json` that the statistics give."""
    fit = snapshot.amplitude_cumulative
    found = fit.family_probabilities(merge_controls=merge_controls)
    probabilities = {name: float(p[0]) for name, p in found.items()}
    channels = layout.names if layout else ()
    return {
        "n_trials": snapshot.n_trials,
        "n_flagged": snapshot.n_flagged,
        "flagged": snapshot.flagged,
        "detected_at_trial": snapshot.detected_at_trial,
        "log_bayes_factor": snapshot.log_bayes_factor,
        "verdict": wording.verdict(snapshot.detected_at_trial, snapshot.log_bayes_factor),
        "contrasts": {c.name: _contrast(c, channels) for c in snapshot.contrasts},
        "families": probabilities,
        "best_family": wording.best_family(probabilities),
        "unreliable_models": np.array(fit.models)[snapshot.cumulative.unreliable],
        "stop": snapshot.stop,
        "stopped_at_trial": snapshot.stopped_at_trial,
        "channels": channels,
        "roi": [channels[i] for i in layout.roi] if layout else [],
        "rate_hz": layout.rate_hz if layout else None,
        "unit": layout.unit if layout else None,
    }


def _contrast(contrast: ContrastState, channels: Sequence[str]) -> dict[str, Any]:
    at = contrast.location
    where = at and {
        "peak_s": at.peak_s,
        "start_s": at.start_s,
        "end_s": at.end_s,
        "channel": channels[at.channel],
        "difference": at.difference_uv[at.channel],
    }
    return {
        "n_standards": int(contrast.wave.standard.n),
        "n_deviants": int(contrast.wave.deviant.n),
        "log_bayes_factor": contrast.log_bayes_factor,
        "detected_at_trial": contrast.detected_at_trial,
        "location": where,
        "outlook": asdict(contrast.outlook),
    }

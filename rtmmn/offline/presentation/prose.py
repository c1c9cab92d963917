"""A fit in words: its headlines, and a methods paragraph filled in from the settings."""

import math

import numpy as np
import pandas as pd

from rtmmn.eeg.epochs import rejection_limit
from rtmmn.evidence.detector import THRESHOLD
from rtmmn.offline.analyses.patterns import LONGEST, tree_window_s
from rtmmn.offline.analyses.time_constants import SEARCHED
from rtmmn.offline.loading.epoched import Epoched
from rtmmn.offline.result import FitResult
from rtmmn.output import wording
from rtmmn.output.run_report import SCORES


def span(start_s: float, end_s: float) -> str:
    return f"{1e3 * start_s:.0f} to {1e3 * end_s:.0f} ms".replace("-", "−")


def chosen_measures(result: FitResult) -> pd.DataFrame:
    """The rows of the standards that the settings choose, for contrasts with enough trials."""
    rows = result.measures[result.measures.standards == result.epoched.settings.fit.standards]
    return rows[(rows.n_standards > 1) & (rows.n_deviants > 1)]


def headlines(result: FitResult) -> list[str]:
    summary, unit = result.summary, result.epoched.layout.unit
    lines = [f"{summary['verdict']}."]
    for row in chosen_measures(result).itertuples():
        contrast, where = summary["contrasts"][row.contrast], ""
        if contrast["detected_at_trial"] and (at := contrast["location"]):
            where = f"; it stands out most at {at['channel']}, {span(at['start_s'], at['end_s'])}"
        lines.append(
            f"Contrast {row.contrast}: {row.amplitude:+.2f} ± {row.amplitude_sme:.2f} {unit} on "
            f"the ROI from {span(row.start, row.end)}{where}."
        )
    best = wording.best_family(summary["families_over_latencies"])
    lines.append(f"Best family on the ROI, over all latencies. {best}.")
    if summary["excluded"]:
        lines.append(f"Excluded from group analyses. {summary['excluded']}")
    return lines


def methods(result: FitResult) -> list[str]:
    """Three paragraphs."""
    return [" ".join(filter(None, part(result))) for part in (_signal, _models, _averages)]


def _filtering(epoched: Epoched) -> str:
    band, nyquist_hz = epoched.settings.filter, epoched.layout.rate_hz / 2
    if epoched.ready_made:
        return "were given as ready-made epochs and not filtered again"
    edges = {"high-pass": [band.highpass_hz], "low-pass": [band.lowpass_hz], "notch": band.notch_hz}
    used = [
        f"{name} {hz:g} Hz"
        for name, all_hz in edges.items()
        for hz in all_hz
        if 0 < hz < nyquist_hz
    ]
    if not used:
        return "were not filtered"
    return (
        f"were filtered with zero phase (Hamming-windowed sinc; {', '.join(used)}), each unbroken "
        "stretch on its own"
    )


def _signal(result: FitResult) -> list[str]:
    epoched, summary = result.epoched, result.summary
    layout, settings, names = epoched.layout, epoched.settings, epoched.layout.names
    reference = (
        "the average" if layout.average_reference else ", ".join(names[i] for i in layout.reference)
    )
    aside = ", ".join(np.array(names)[(~epoched.good[epoched.trials.include]).any(axis=0)])
    limit, delay_s = rejection_limit(layout, settings.epochs), settings.markers.delay_s
    too_large = f"above {limit:g} {layout.unit} peak to peak, " if math.isfinite(limit) else ""
    return [
        f"Data were analysed with rtmmn {summary['software_version']}.",
        f"The {len(names)} channels, sampled at {layout.rate_hz:g} Hz, {_filtering(epoched)}.",
        f"They were referred to {reference}." if reference else "Their reference was kept.",
        f"Bad, flat or noisy channels ({aside}) were set aside while they were so." * bool(aside),
        f"Stimuli were taken to follow their markers by {1e3 * delay_s:g} ms." * bool(delay_s),
        f"Epochs ran from {span(settings.epochs.tmin_s, settings.epochs.tmax_s)}"
        + ", less their mean before the stimulus"
        * bool(settings.epochs.baseline and epoched.grid.n_before)
        + ".",
        f"Those that were {too_large}incomplete or dropped beforehand were flagged "
        f"({summary['n_flagged']} of {summary['n_trials']}).",
        "The responses to neighbouring stimuli were estimated by regression on the continuous "
        "signal, with a waveform for each kind of stimulus, and subtracted from each epoch."
        * settings.fit.overlap,
        *(notice.text for notice in epoched.notices if notice.topic == "overlap"),
        f"The region of interest (ROI) was {', '.join(summary['roi'])}."
        if len(layout.roi) < len(names)
        else "The region of interest (ROI) was all channels.",
    ]


def _models(result: FitResult) -> list[str]:
    settings, trials = result.epoched.settings, result.single_trials
    families = ", ".join(dict.fromkeys(model.family for model in result.models))
    named = ", ".join(span(*edges) for edges in settings.fit.windows.values())
    lost = [notice.text for notice in result.epoched.notices if notice.topic == "lost"]
    return [
        f"{len(result.models)} models ({families}) heard every stimulus, flagged ones included"
        + (", and started afresh with each run." if settings.paradigm.reset_each_run else "."),
        *lost,
        f"Single-trial amplitudes in {1e3 * settings.epochs.window_s:g} ms windows"
        + f", and from {named}," * bool(named)
        + " were regressed on each model's values, on each channel"
        + (
            ", and the log evidence was averaged over the ROI."
            if trials.pools_evidence
            else " and on the ROI's mean."
        ),
        f"In each window, trials more than {settings.fit.outlier_sd:g} SD from the ROI's mean were "
        "left out." * math.isfinite(settings.fit.outlier_sd),
        f"Models were scored by {SCORES[settings.evidence.score]}.",
        "Families had equal prior probability.",
        "Time constants were estimated by averaging over each family's models, and by maximising "
        f"the evidence between {SEARCHED[0]} and {SEARCHED[1]} trials."
        * ("time_constants" in result.tables),
    ]


def _averages(result: FitResult) -> list[str]:
    fit, first = result.epoched.settings.fit, result.measures.iloc[0]
    standards = (
        "all standards" if fit.standards == "all" else "the standards that preceded a deviant"
    )
    folds = (
        "odd and even trials"
        if fit.fold_trials == 1
        else f"alternate stretches of {fit.fold_trials} trials"
    )
    return [
        f"A response was declared when a sequential Bayes factor reached {THRESHOLD:g}.",
        f"Deviants were compared with {standards}.",
        f"Amplitude and latency were measured on the ROI from {span(first.start, first.end)}, each "
        "with its standardised measurement error.",
        f"At least {fit.min_epochs} epochs were required on each side." * bool(fit.min_epochs),
        "An MMN was required: a Gaussian fitted to the difference, with its peak from "
        f"{span(*fit.mmn_peak_s)}, had to keep a negative amplitude." * fit.require_mmn,
        f"Responses to patterns of up to {LONGEST} stimuli were read from "
        f"{span(*tree_window_s(result.epoched))} through the participant's topography of violated "
        f"minus continued streaks, cross-validated between {folds}."
        * ("patterns" in result.tables),
    ]

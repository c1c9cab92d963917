"""`report.html` of a live run or a replay."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rtmmn.config.load import as_toml
from rtmmn.config.settings import Settings
from rtmmn.eeg.channels import Layout
from rtmmn.eeg.epochs import rejection_limit
from rtmmn.evidence.detector import THRESHOLD
from rtmmn.evidence.families import family_names
from rtmmn.evidence.trials import TRIALS_PER_INTERCEPT
from rtmmn.monitor.reports import Snapshot
from rtmmn.output import figures, wording
from rtmmn.output.report import Report

SCORES = {
    "scale-free": "a scale-free Bayes factor, with an intercept per block and per "
    f"{TRIALS_PER_INTERCEPT} trials and the previous stimulus as nuisance terms",
    "published": "the free energy under the priors of Poublan-Couzardot et al.",
    "bic": "the Bayesian information criterion, with an intercept per block",
}


def write_run_report(
    folder: Path,
    settings: Settings,
    snapshot: Snapshot,
    layout: Layout | None,
    summary: dict[str, Any],
    log_bayes_factors: Sequence[float],
) -> None:
    names = ", ".join(Path(path).name for path in summary["inputs"])
    report = Report(f"rtmmn {summary['command']}", f"{folder.resolve().name}: {names}")
    report.section("Verdict")
    for error in summary["errors"]:
        report.warning(error)
    if not summary["complete"]:
        report.warning("These results cover only part of the input. A replay of it gives the rest.")
    report.text(f"{summary['verdict']}.")
    if stop := summary["stop"]:
        rule = stop.replace("_", " ")
        report.text(f"The stopping rule “{rule}” was met at trial {summary['stopped_at_trial']}.")
    report.facts(
        {
            "Trials": snapshot.n_trials,
            "Flagged": snapshot.n_flagged,
            "Verdict at trial": snapshot.detected_at_trial or "none",
            "Bayes factor": wording.bayes_factor(snapshot.log_bayes_factor),
        }
    )
    if layout and snapshot.cumulative.n_trials:
        caption = "Evidence for a response. Crossing the line is valid however often one looks."
        report.figure(figures.course_figure(log_bayes_factors, THRESHOLD), caption)
        _responses(report, snapshot, layout, summary)
        _models(report, snapshot, summary, merge_controls=settings.evidence.merge_controls)

    report.section("Recording")
    if snapshot.flagged:
        counts = {"Status": list(snapshot.flagged), "Trials": list(snapshot.flagged.values())}
        report.table(counts, "Flagged trials.")
    notices = {key.capitalize(): [n[key] for n in summary["notices"]] for key in ("level", "text")}
    report.table(notices, "Notices.")
    report.section("Methods")
    if layout:
        report.text(_methods(settings, layout, summary))
    report.code(as_toml(settings), "All settings")
    report.write(folder / "report.html")


def _responses(report: Report, snapshot: Snapshot, layout: Layout, summary: dict[str, Any]) -> None:
    report.section("Responses")
    for contrast in snapshot.contrasts:
        report.heading(f"Contrast {contrast.name}")
        own = wording.verdict(contrast.detected_at_trial, contrast.log_bayes_factor)
        if len(snapshot.contrasts) > 1 or own != summary["verdict"]:
            report.text(f"{own}.")
        at = contrast.location if contrast.detected_at_trial else None
        if at:
            report.text(
                f"The difference stands out most at {layout.names[at.channel]}, from "
                f"{1e3 * at.start_s:.0f} to {1e3 * at.end_s:.0f} ms "
                f"({at.difference_uv[at.channel]:+.1f} {layout.unit})."
            )
        elif contrast.outlook.text:
            report.text(contrast.outlook.text)
        span_s = (at.start_s, at.end_s) if at else None
        report.figure(
            figures.waves_figure(snapshot.times_s, contrast.wave, layout.unit, span_s),
            f"Mean of {', '.join(summary['roi'])}, ± one standard error.",
        )


def _models(
    report: Report, snapshot: Snapshot, summary: dict[str, Any], *, merge_controls: bool
) -> None:
    fit = snapshot.cumulative
    report.section("Models")
    if snapshot.amplitude_cumulative.n_trials:
        report.text(f"Best family, on one amplitude per trial. {summary['best_family']}.")
    if unreliable := summary["unreliable_models"]:
        report.warning(wording.unreliable(unreliable))
    family_of = np.array(family_names(fit.members, merge_controls=merge_controls))
    probability = fit.family_probabilities(merge_controls=merge_controls)
    best = {name: np.fmax.reduce(fit.log_bayes_factor[family_of == name]) for name in probability}
    report.figure(
        figures.families_figure(snapshot.window_times_s, probability, best),
        "Families by latency, on the ROI, and the best model of each. In a classic oddball their "
        "predictions are much alike, so one participant rarely tells them apart.",
    )


def _methods(settings: Settings, layout: Layout, summary: dict[str, Any]) -> str:
    band, epochs = settings.filter, settings.epochs
    edges = [
        f"{name} {hz:g} Hz"
        for name, hz in [("high-pass", band.highpass_hz), ("low-pass", band.lowpass_hz)]
        + [("notch", mains_hz) for mains_hz in band.notch_hz]
        if 0 < hz < layout.rate_hz / 2
    ]
    filtered = f"filtered causally (second order; {', '.join(edges)})" if edges else "not filtered"
    named = ", ".join(layout.names[i] for i in layout.reference)
    reference = "the average" if layout.average_reference else named or "the recording's reference"
    baseline = ", with the mean before the stimulus subtracted" if epochs.baseline else ""
    delay_ms = 1e3 * settings.markers.delay_s
    timing = f"follow their markers by {delay_ms:g} ms" if delay_ms else "begin at their markers"
    return (
        f"{len(layout.names)} channels at {layout.rate_hz:g} Hz were analysed with rtmmn "
        f"{summary['software_version']}. They were {filtered} and referred to {reference}. "
        f"The region of interest was {', '.join(summary['roi'])}. Stimuli were taken to {timing}. "
        f"Epochs ran from {1e3 * epochs.tmin_s:g} to {1e3 * epochs.tmax_s:g} ms{baseline}. Those "
        f"above {rejection_limit(layout, epochs):g} {layout.unit} peak to peak, or with missing "
        f"samples, were flagged ({summary['n_flagged']} of {summary['n_trials']}); they advanced "
        f"the models and were left out of the likelihood. Models were scored in "
        f"{1e3 * epochs.window_s:g} ms windows by {SCORES[settings.evidence.score]}. A response "
        f"was declared when a sequential Bayes factor reached {THRESHOLD:g}."
    )

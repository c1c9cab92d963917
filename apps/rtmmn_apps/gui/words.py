"""The run's state in a few words."""

import math
import re
from collections import Counter
from typing import NamedTuple

from rtmmn.evidence.families import in_words, leader
from rtmmn.monitor.reports import ContrastState
from rtmmn.output import wording
from rtmmn_apps.gui.state import Run

STOP_REASONS = {
    "response": "a response",
    "family": "a decisive family",
    "measurement_error": "the target error",
    "trial_limit": "the trial limit",
}
MANY_FLAGGED = 0.25
URGENCY = {"eeg stream": 1, "gap": -1}  # gaps can come every second, and would hide all else


class Saying(NamedTuple):
    headline: str
    detail: str = ""
    tone: str = "plain"


def phase(run: Run) -> Saying:
    minutes, seconds = divmod(int(run.health.eeg_s) if run.health else 0, 60)
    clock = f"{minutes}:{seconds:02}"
    if run.ended:
        return Saying("Finished", clock, "error" if run.errors else "info")
    if run.stopping:
        return Saying("Saving", clock, "info")
    if not run.setup.is_live:
        return Saying("Paused" if run.paused else "Replaying", clock, "info")
    if run.layout is None:
        return Saying("Waiting", "", "warning")
    if run.has_problem("eeg stream"):
        return Saying("No signal", clock, "error")
    return Saying("Recording", clock, "good")


def verdict(run: Run) -> Saying:
    snapshot = run.snapshot
    if run.has_problem("analysis"):
        return Saying("The analysis has stopped", "What is shown is out of date.", "error")
    if snapshot is None:
        if run.ended:
            return Saying("No trials", "No stimulus was analysed.")
        if run.layout is None:
            where = "Start the amplifier's stream." if run.setup.is_live else "Opening the file."
            return Saying("Waiting for the EEG", where)
        if not run.heard:
            return Saying("Signal check", "No stimulus yet. Check that every channel is good.")
        return Saying("Inconclusive", "No trial is complete yet.")
    said = wording.verdict(snapshot.detected_at_trial, snapshot.log_bayes_factor)
    headline, detail = _split(said, r"[:,] | (?=\()")
    best = max(snapshot.contrasts, key=lambda contrast: contrast.log_bayes_factor)
    if snapshot.detected_at_trial is None:
        if (n_more := best.outlook.trials_to_verdict) and not run.ended:
            detail += f" Roughly {n_more:,} more trials, if there is a response."
        return Saying(headline, detail)
    if len(snapshot.contrasts) > 1:
        n_found = sum(bool(contrast.detected_at_trial) for contrast in snapshot.contrasts)
        detail += f" Found in {n_found} of {len(snapshot.contrasts)} contrasts."
    elif best.location and run.layout:
        channel = run.layout.names[best.location.channel]
        detail += f" Clearest at {channel}, {1e3 * best.location.peak_s:.0f} ms."
    return Saying(headline, detail, "good")


def found_span_s(run: Run, contrast: ContrastState) -> tuple[float, float] | None:
    """None before a verdict, when the likeliest time is only where the noise is largest."""
    at, half_s = contrast.location, run.setup.settings.epochs.window_s / 2
    return (at.start_s - half_s, at.end_s + half_s) if at and contrast.detected_at_trial else None


def place(run: Run, contrast: ContrastState) -> str:
    at, span_s = contrast.location, found_span_s(run, contrast)
    if not (at and span_s and run.layout):
        return ""
    size = at.difference_uv[at.channel]
    return (
        f"Clearest at {run.layout.names[at.channel]}, {1e3 * at.peak_s:.0f} ms "
        f"({1e3 * span_s[0]:.0f} to {1e3 * span_s[1]:.0f} ms)"
        + ("." if math.isnan(size) else f": {size:+.1f} {run.unit}.".replace("-", "−"))
    )


def why_no_families(run: Run) -> str:
    if run.setup.settings.evidence.amplitude_window_s or not run.snapshot:
        return "No trials yet."
    return "Models are compared here once a response has been found."


def family(run: Run) -> Saying:
    if not (run.snapshot and run.trials and run.snapshot.amplitude_cumulative.n_trials):
        return Saying("–", why_no_families(run))
    families = run.trials[-1].families
    name, log_bayes_factor = leader(families)
    headline, detail = _split(wording.best_family(families), ": ")
    if in_words(log_bayes_factor) == "inconclusive":
        return Saying(headline, detail)
    meaning = wording.FAMILY_MEANINGS.get(name)
    return Saying(name, f"{_sentence(meaning)} {detail}" if meaning else detail)


def trials(run: Run) -> Saying:
    snapshot = run.snapshot
    if snapshot is None:
        return Saying("0", f"{run.health.n_markers if run.health else 0:,} markers so far.")
    detail = f"{snapshot.n_flagged:,} flagged ({snapshot.n_flagged / snapshot.n_trials:.0%})."
    recent = list(run.trials)[-20:]
    n_lately = sum(trial.status != "ok" for trial in recent)
    worrying = len(recent) >= 10 and n_lately > MANY_FLAGGED * len(recent) and not run.ended
    if worrying:
        detail += f" {n_lately} of the last {len(recent)}"
        culprits = Counter(trial.artefact_channel for trial in recent if trial.artefact_channel)
        detail += "".join(f", {n} by {name}" for name, n in culprits.most_common(1)) + "."
    elif run.n_omissions:
        detail += f" {run.n_omissions:,} omitted."
    return Saying(f"{snapshot.n_trials:,}", detail, "warning" if worrying else "plain")


def signal(run: Run) -> Saying:
    health, layout = run.health, run.layout
    if not (health and health.quality and layout):
        return Saying("–", "No EEG yet.")
    if run.has_problem("eeg stream") and not run.ended:
        return Saying("No signal", "The EEG is not arriving.", "error")
    if health.quality.size != "plausible":
        return Saying(health.quality.size.capitalize(), "This is not what EEG looks like.", "error")
    states = run.channel_states()
    out = [f"{n} {state}" for n, state in zip(layout.names, states, strict=True) if state != "good"]
    gaps = [f"{health.n_gaps} gap{'s' * (health.n_gaps > 1)}"] * bool(health.n_gaps)
    detail = ", ".join([*gaps, *out] or [f"{layout.rate_hz:g} Hz", "no gaps"]) + "."
    tone = "warning" if {"noisy", "flat"} & set(states) else "plain"
    return Saying(f"{len(states) - len(out)} of {len(states)} good", detail, tone)


def loop(run: Run) -> Saying | None:
    """The advice and the stopping state; None where the run has neither."""
    settings, snapshot = run.setup.settings, run.snapshot
    if snapshot and snapshot.stop:
        detail = f"Reached {STOP_REASONS[snapshot.stop]} at trial {snapshot.stopped_at_trial}."
        return Saying("Stop", detail, "good")
    stop = settings.stop
    in_force = (stop.response, stop.family, stop.error_uv, stop.max_trials)
    rules = [text for text, on in zip(STOP_REASONS.values(), in_force, strict=True) if on]
    if not (rules or settings.design.advise):
        return None
    detail = f"Stops at {' or '.join(rules)}." if rules else "No stopping rule."
    detail = detail.replace("the trial limit", f"trial {stop.max_trials}")
    if run.ended:
        return Saying("Ended", "No stopping rule was met." if rules else detail)
    if not run.heard:
        return Saying("–", detail)
    advice = run.heard[-1].advice
    return Saying("Next: " + " ".join("SD"[s] for s in advice) if advice else "Go on", detail)


def banner(run: Run) -> Saying | None:
    """What needs the operator's attention."""
    if run.errors:
        return Saying(" ".join(run.errors), f"What was saved is in {run.folder}", "error")
    if run.ended:
        return Saying(
            "The run has ended.", f"The results are in {run.folder}" * bool(run.folder), "info"
        )
    problems = [p for p in run.health.problems if p not in run.dismissed] if run.health else []
    if not problems:
        return None
    worst = max(reversed(problems), key=lambda p: (p.level == "error", URGENCY.get(p.topic, 0)))
    more = f"({len(problems) - 1} more under Messages)" if len(problems) > 1 else ""
    return Saying(worst.text, more, worst.level)


def _split(sentence: str, at: str) -> tuple[str, str]:
    headline, detail = re.split(at, sentence, maxsplit=1)
    return headline, _sentence(detail.strip("()") if detail.startswith("(") else detail)


def _sentence(text: str) -> str:
    return (text if text.startswith("null") else text[0].upper() + text[1:]) + "."

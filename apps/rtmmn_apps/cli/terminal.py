"""The run in the terminal: notices as they come, a summary that updates, and the result."""

import re
import time
from functools import partial

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from rtmmn.log import Notice
from rtmmn.monitor.reports import Report
from rtmmn.output import wording
from rtmmn.session.consumers import Consumer, Deferred
from rtmmn.session.core import Session

STYLES = {"info": "", "warning": "yellow", "error": "bold red"}
REDRAW_S, LOG_EVERY_S = 0.5, 10.0
REPEAT_S = 2.0  # between two notices on a topic that can flood


def literal(text: object, style: str = "") -> Text:
    """Users' text, with neither markup nor terminal control codes."""
    return Text(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "�", str(text)), style)


class Terminal(Consumer):
    name = "terminal"

    def __init__(self) -> None:
        self._console = Console(stderr=True, soft_wrap=True)
        self._later = Deferred()
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._drawn_s = time.monotonic()
        self._gap_said_s = -REPEAT_S
        self._announced = False

    def report(self, report: Report) -> None:
        if not isinstance(report, Notice):
            return
        if report.topic == "gap":
            if time.monotonic() - self._gap_said_s < REPEAT_S:
                return
            self._gap_said_s = time.monotonic()
        prefix = "" if report.level == "info" else f"{report.level.capitalize()}: "
        self._print(literal(prefix + report.text, STYLES[report.level]))

    def refresh(self, session: Session) -> None:
        if session.is_live and not self._announced:
            self._announced = True
            self._print(literal(f"Recording to {session.folder}. Ctrl-C ends the run."))
        interactive = self._console.is_terminal
        if time.monotonic() - self._drawn_s < (REDRAW_S if interactive else LOG_EVERY_S):
            return
        self._drawn_s, rows = time.monotonic(), _status(session)
        if interactive:
            self._later.submit(partial(self._draw, rows))
        else:
            self._print(literal(". ".join(list(rows.values())[:3]) + "."))

    def close(self, session: Session) -> None:
        try:
            self._later.close()
        finally:
            self._live.stop()
        if session.result is None:
            return
        summary = session.result.summary
        rows = _status(session)
        for name, contrast in summary["contrasts"].items():
            at, found = contrast["location"], contrast["detected_at_trial"]
            line = f"{contrast['n_deviants']} deviants, {contrast['n_standards']} standards"
            if at and found:
                line += (
                    f"; differs since trial {found}, most clearly at {at['channel']}, "
                    f"{1e3 * at['peak_s']:.0f} ms"
                )
            elif contrast["outlook"]["text"]:
                line += f". {contrast['outlook']['text']}"
            rows[f"Contrast {name}"] = line
        rows["Results"] = str(session.folder)
        if session.folder and (report := session.folder / "report.html").exists():
            rows["Report"] = str(report)
        out = Console(soft_wrap=True)
        width = min(max(map(len, rows)), 24)
        for label, text in rows.items():
            out.print(literal(f"{label:{width}}  ", "bold") + literal(text, "not bold"))

    def _print(self, text: Text) -> None:
        self._later.submit(partial(self._console.print, text))

    def _draw(self, rows: dict[str, str]) -> None:
        table = Table.grid(padding=(0, 2))
        for label, text in rows.items():
            table.add_row(Text(label, "bold"), literal(text))
        self._live.start()
        self._live.update(table, refresh=True)


def _status(session: Session) -> dict[str, str]:
    analysis, health = session.monitor.analysis, session.monitor.health()
    minutes, seconds = divmod(int(health.eeg_s), 60)
    n_runs = len(session.inputs)
    run = f" in run {session.monitor.intake.n_runs} of {n_runs}" if n_runs > 1 else ""
    intake = session.monitor.intake
    if (
        (eeg := intake.streams.get("eeg"))
        and eeg.n_samples
        and intake.layout
        and not session.result
    ):
        n_read = intake.timeline.n_samples - intake.timeline.first_sample
        run += f" ({min(n_read / eeg.n_samples, 1):.0%})"
    gaps = f", {health.n_gaps} gaps ({health.missing_s:.1f} s)" if health.n_gaps else ""
    reasons = ", ".join(f"{n} {status}" for status, n in analysis.flagged.most_common())
    flagged = f"{analysis.flagged.total()} flagged" + (f" ({reasons})" if reasons else "")
    rows = {
        "Time": f"{minutes}:{seconds:02} of EEG{run}{gaps}",
        "Trials": f"{analysis.n_trials} trials, {flagged}",
        "Verdict": wording.verdict(analysis.detected_at_trial, analysis.log_bayes_factor),
        "Best family": wording.best_family(analysis.families),
    }
    if not (analysis.detected_at_trial or session.settings.evidence.amplitude_window_s):
        rows["Best family"] = "Models are compared once a response has been found"
    if analysis.stop:
        rows["Stop"] = f"{analysis.stop.replace('_', ' ')}, at trial {analysis.stopped_at_trial}"
    return rows

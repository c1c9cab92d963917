"""`report.html` of one participant's fit."""

from pathlib import Path

from rtmmn.offline.result import FitResult
from rtmmn.output.report import Report


def write_report(result: FitResult, path: Path) -> None:
    report = Report("rtmmn fit")
    report.text(f"{result.summary['verdict']}.")
    report.table(result.measures)
    report.write(path)

"""A fit in words."""

from rtmmn.offline.result import FitResult


def headlines(result: FitResult) -> list[str]:
    summary, unit = result.summary, result.epoched.layout.unit
    lines = [f"{summary['n_trials']} trials, {summary['n_flagged']} flagged. {summary['verdict']}."]
    measures = result.measures[result.measures.standards == result.epoched.settings.fit.standards]
    lines += [
        f"Contrast {row.contrast}, {1e3 * row.start:g} to {1e3 * row.end:g} ms on the ROI: "
        f"{row.amplitude:+.2f} ± {row.amplitude_sme:.2f} {unit}."
        for row in measures[measures[["n_standards", "n_deviants"]].min(axis=1) > 1].itertuples()
    ]
    lines.append(f"Families, on each trial's one amplitude: {summary['best_family']}.")
    if summary["excluded"]:
        lines.append(f"Excluded from group analyses. {summary['excluded']}")
    return lines

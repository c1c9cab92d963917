"""`report.html` of one participant's fit."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rtmmn.config.load import as_toml
from rtmmn.evidence.families import BANDS
from rtmmn.offline.analyses import measures
from rtmmn.offline.analyses.patterns import tree_window_s
from rtmmn.offline.loading.to_mne import as_info, per_si_unit
from rtmmn.offline.presentation import figures, prose
from rtmmn.offline.result import FitResult
from rtmmn.output import style, wording
from rtmmn.output.figures import families_figure, waves_figure
from rtmmn.output.report import Report, shown

MOST_CONTRASTS = 12
MOST_MAPS = 4
MOST_TREES = 3  # predicted ones, beside the observed
GRAVE = ("copies", "lost", "intervals", "overlap", "filter")  # warnings that head the report
STRONG = np.log(BANDS[1][0])


def write_report(result: FitResult, path: Path) -> None:
    summary, info = result.summary, as_info(result.epoched)
    who = " ".join(filter(None, ["rtmmn fit", summary["participant"], summary["session"]]))
    report = Report(who, ", ".join(Path(name).name for name in summary["inputs"]))
    _overview(report, result)
    _responses(report, result, info)
    if result.evidence.log_bayes_factor[result.evidence.model != "null"].notna().any():
        _models(report, result)
        _time_constants(report, result)
        _channels(report, result, info)
    _sequence(report, result)

    report.section("Recording")
    if flagged := summary["flagged"]:
        report.table({"Status": list(flagged), "Trials": list(flagged.values())}, "Flagged trials.")
    notices = summary["notices"]
    report.table(
        {key.capitalize(): [n[key] for n in notices] for key in ("level", "text")}, "Notices."
    )
    report.section("Methods")
    for paragraph in prose.methods(result):
        report.text(paragraph)
    report.code(as_toml(result.epoched.settings), "All settings")
    report.write(path)


def _overview(report: Report, result: FitResult) -> None:
    summary = result.summary
    report.section("Summary")
    for notice in result.epoched.notices:
        if notice.level == "error" or (notice.level == "warning" and notice.topic in GRAVE):
            report.warning(notice.text)
    report.facts(
        {
            "Trials": summary["n_trials"],
            "Flagged": summary["n_flagged"],
            "Verdict at trial": summary["detected_at_trial"] or "none",
            "Bayes factor": wording.bayes_factor(summary["log_bayes_factor"]),
        }
    )
    for line in prose.headlines(result):
        (report.warning if line.startswith("Excluded") else report.text)(line)


def _responses(report: Report, result: FitResult, info: Any) -> None:
    epoched, rows = result.epoched, prose.chosen_measures(result)
    times_s, unit, roi = epoched.grid.times_s, epoched.layout.unit, epoched.roi(epoched.samples)
    contrasts = {c.name: c for c in measures.contrasts(epoched, epoched.settings.fit.standards)}
    evokeds = {evoked.comment: evoked for evoked in result.differences}
    report.section("Responses")
    for row in rows.head(MOST_CONTRASTS).itertuples():
        report.heading(f"Contrast {row.contrast}")
        found = result.summary["contrasts"][row.contrast]
        at = found["location"] if found["detected_at_trial"] else None
        spans = [(row.start, row.end), *([(at["start_s"], at["end_s"])] if at else [])]
        figure = waves_figure(
            times_s, contrasts[row.contrast].of(roi), unit, spans[-1] if at else None
        )
        caption = "The ROI's averages, ± one standard error."
        if row.has_mmn:
            shape = (
                row.gaussian_offset,
                row.gaussian_amplitude,
                row.gaussian_latency,
                row.gaussian_sd,
            )
            curve = measures.gaussian(times_s, *shape)
            figure.axes[1].plot(1e3 * times_s, curve, color=style.INK, lw=0.8, ls="--")
            caption += " Dashed: the Gaussian of the MMN check."
        report.figure(figure, caption)
        wave = evokeds[row.contrast].data.T * per_si_unit(epoched)
        wave[:, np.isin(info.ch_names, evokeds[row.contrast].info["bads"])] = np.nan
        slack_s = 0.51 / epoched.layout.rate_hz
        maps = {
            prose.span(a, b): wave[(times_s > a - slack_s) & (times_s < b + slack_s)].mean(axis=0)
            for a, b in spans
        }
        report.figure(
            figures.channel_map(times_s, wave, info, maps, f"Difference ({unit})", signed=True),
            "Deviant minus standard on every channel.",
        )
    table = result.measures.dropna(subset="amplitude") if "amplitude" in result.measures else rows
    if len(table):

        def with_error(name: str, scale: float, digits: int) -> list[str]:
            pairs = zip(scale * table[name], scale * table[f"{name}_sme"], strict=True)
            texts = [f"{value:.{digits}f} ± {error:.{digits}f}" for value, error in pairs]
            return [text.replace(" ", "\N{NO-BREAK SPACE}").replace("-", "−") for text in texts]

        window = prose.span(table.start.iloc[0], table.end.iloc[0])
        report.table(
            {
                "Contrast": table.contrast,
                "Standards": table.standards.str.replace("_", " "),
                "n": table.n_standards,
                "Deviants": table.n_deviants,
                f"Mean ({unit})": with_error("amplitude", 1, 2),
                "p": table.p,
                "Peak (ms)": with_error("peak_latency", 1e3, 0),
                "Half area (ms)": with_error("half_area_latency", 1e3, 0),
                "SNR": table.snr,
                "Gaussian check": np.where(table.has_mmn, "passed", "failed"),
            },
            f"The ROI's difference from {window} (evidence.amplitude_window_s), ± the standardised "
            "measurement error. The p value holds only for a window chosen beforehand.",
        )


def _best(evidence: pd.DataFrame) -> pd.Series:
    """The row of the highest Bayes factor after the stimulus."""
    rows = evidence[(evidence.model != "null") & (evidence.time > 0)]
    return rows.loc[rows.log_bayes_factor.fillna(-np.inf).idxmax()]


def _models(report: Report, result: FitResult) -> None:
    evidence, times_s = result.evidence, result.single_trials.times_s
    report.section("Models")
    if unreliable := evidence.model[evidence.unreliable > 0].unique().tolist():
        report.warning(wording.unreliable(unreliable))
    report.figure(
        figures.bayes_factors(
            evidence, {model.name: model.time_constant for model in result.models}
        ),
        "Every model against the null, on the ROI. The dashed line is a Bayes factor of 100.",
    )
    best = evidence.groupby(["family", "time"], sort=False).log_bayes_factor.max()
    by_family = {
        name: rows.probability.to_numpy()
        for name, rows in result.families.groupby("family", sort=False)
    }
    report.figure(
        families_figure(times_s, by_family, {name: best[name].to_numpy() for name in by_family}),
        "Families by latency, and the best model of each. In a classic oddball their predictions "
        "are much alike, so one participant rarely tells them apart.",
    )
    for name, rows in result.tables.get("window_families", pd.DataFrame({"window": []})).groupby(
        "window", sort=False
    ):
        words = wording.best_family(dict(zip(rows.family, rows.probability, strict=True)))
        report.text(f"Window {name}, {prose.span(rows.start.iloc[0], rows.end.iloc[0])}: {words}.")
    peak = _best(evidence)
    report.figure(
        figures.goodness_of_fit(
            evidence[evidence.model == peak.model], result.snr, result.epoched.layout.unit
        ),
        f"{peak.model} has the highest Bayes factor, at {1e3 * peak.time:.0f} ms, where R² ÷ R²max "
        f"is {shown(peak.r_squared_ratio)}. The band is the slope's 95% interval, which does not "
        "allow for this choice of model. R²max is what the model would explain if it had "
        "generated the observed difference.",
    )


def _time_constants(report: Report, result: FitResult) -> None:
    if "time_constants" not in result.tables:
        return
    estimates, posteriors = result.time_constants, result.time_constant_posteriors
    latencies = estimates[estimates.window.isna()]
    report.section("Time constants")
    report.figure(
        figures.time_constants(
            posteriors[posteriors.window.isna()],
            latencies[latencies.optimum_log_bayes_factor > STRONG],
        ),
        "The posterior within each family. Dots mark the continuous optimum where its Bayes factor "
        "against the null is above 10; elsewhere there is little to have a time constant.",
    )
    peak = _best(result.evidence)
    named = estimates[estimates.window.notna()]
    rows = named if len(named) else latencies[latencies.time == peak.time]
    bounds = zip(rows.optimum_low, rows.optimum_high, strict=True)
    report.table(
        {
            "Window": rows.window.fillna(f"{1e3 * peak.time:.0f} ms"),
            "Family": rows.family,
            "Mean": rows["mean"],
            "Median": rows["median"],
            "P(∞)": rows.p_infinite,
            "Optimum": rows.optimum,
            "95% interval": [f"{shown(a)} to {shown(b)}" if a == a else None for a, b in bounds],
        },
        "In trials. A grid that includes ∞ has no mean.",
    )


def _channels(report: Report, result: FitResult, info: Any) -> None:
    trials = result.single_trials
    best = 100 * np.fmax.reduce(result.channels.r_squared, axis=0)
    named = trials.windows[trials.named].head(MOST_MAPS)
    if len(named):
        maps = {name: best[index] for index, name in named.window.items()}
    else:
        peak_s = _best(result.evidence).time
        maps = {f"{1e3 * peak_s:.0f} ms": best[np.abs(trials.times_s - peak_s).argmin()]}
    report.section("Channels")
    report.figure(
        figures.channel_map(
            trials.times_s, best[trials.latencies], info, maps, "R² (%)", signed=False
        ),
        "The most variance that any model explains, on each channel. Before the stimulus it shows "
        "what the best of so many reaches by chance or through overlap.",
    )


def _sequence(report: Report, result: FitResult) -> None:
    unit, rarity = result.epoched.layout.unit, result.rarity
    report.section("Sequence effects")
    if "sequence_erp" in result.tables:
        waves = result.sequence_erp
        waves = waves[waves.contrast.isin(waves.contrast.unique()[:MOST_CONTRASTS])]
        report.figure(figures.differences(waves, unit), "On the ROI, ± one standard error.")
    if "patterns" not in result.tables:
        report.text("There are too few violated and continued streaks for a tree of patterns.")
        return
    window = prose.span(*tree_window_s(result.epoched))
    report.table(
        rarity.fillna({"rare": "neither"}).rename(
            columns=lambda name: name.replace("_", " ").capitalize()
        ),
        f"Rare against frequent events, from {window} through the cross-validated filter, in "
        f"{unit}. The share is that of deviants, or of alternations.",
    )
    fits = result.pattern_fits.dropna().sort_values("r", ascending=False)
    fits = fits.drop_duplicates("family").head(MOST_TREES)
    items = rarity[rarity.statistic == "items"].set_index("condition").rare
    for condition, rows in list(result.patterns.groupby("condition", sort=False))[:MOST_CONTRASTS]:
        pool = pd.isna(items[condition])
        letters = "X and Y stand for either sound" if pool else "A is the deviant"
        report.figure(
            figures.trees(rows, fits.model.tolist(), unit, pool=pool),
            f"Patterns in the condition “{condition}”, from {window}. {letters}, and the last "
            "letter evoked the response. Beside them stands the best model of each leading "
            "family, in its own unit.",
        )
    report.table(
        {"Model": fits.model, "r": fits.r},
        "Correlation with the longest patterns of all conditions.",
    )

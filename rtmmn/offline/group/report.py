"""The report of a group analysis."""

import numpy as np
import pandas as pd

from rtmmn.config.load import as_toml
from rtmmn.offline.group import figures, reliability, waves
from rtmmn.offline.group.analysis import GroupResult
from rtmmn.offline.group.wording import EFFECTS, WINNERS_EXPLAINED, methods, span_ms, winner_rows
from rtmmn.offline.presentation.figures import trees
from rtmmn.output.report import Report

PALE = "Pale bars are inconclusive."
MAPS = (
    " It is pale outside clusters with p < 0.05. A map averages one cluster's span on a scale of "
    "its own, and dots its channels."
)
MOST_WAVES, MOST_TREES = 12, 3


def group_report(result: GroupResult) -> Report:
    cohort, tables = result.cohort, result.tables
    settings, step_s = cohort.settings.group, cohort.settings.epochs.window_s
    report = Report("Group analysis", f"Latencies {span_ms(*cohort.times_s[[0, -1]])} ms")
    report.facts(
        {
            "Participants": len(cohort.participants),
            "Models": f"{len(cohort.models)} in {len(result.latencies.families)} families",
            "Score": cohort.settings.evidence.score,
            "Winners by": EFFECTS[settings.effects],
        }
    )
    for note in result.notes:
        report.warning(note)

    report.section("Winners")
    report.table(winner_rows(tables["winners"], step_s), WINNERS_EXPLAINED[settings.effects])
    report.figure(
        figures.probabilities(result.latencies, tables["winners"].conclusive, step_s),
        "Families by latency. Fixed effects assume one model for everyone; random effects estimate "
        f"how common each family is. {PALE}",
    )
    if "confusion" in tables:
        report.figure(
            figures.by_latency(
                tables["winners"],
                {"tpr": "found when true (TPR)", "ppv": "true when found (PPV)"},
                "Recovery rate",
                0.8,
            ),
            f"Recovery of each latency's leading family, in {reliability.GROUPS} simulated groups "
            "with these participants' sequences and signal strengths. Where the null leads there "
            "is no signal to simulate.",
        )
    _windows(report, result)
    _evidence(report, result)
    _checks(report, result)
    _waves(report, result)
    _patterns(report, result)

    report.section("Participants")
    listed = tables["participants"].dropna(axis=1, how="all")
    report.table(listed, "The folders that were read.", folded=len(listed) > 12)
    report.section("Methods")
    report.text(methods(result))
    report.code(as_toml(cohort.settings), "Every setting")
    return report


def _windows(report: Report, result: GroupResult) -> None:
    if result.windows is None:
        return
    report.section("Time windows")
    winners = result.tables["window_winners"]
    report.table(winner_rows(winners), "The winner in each named window.")
    report.figure(
        figures.windows(result.windows),
        "Above, the families' expected frequencies. Below, the leading family's time constant: the "
        "mean of the participants' posteriors, ± one standard error.",
    )
    if "window_time_constants" not in result.tables:
        return
    constants = result.tables["window_time_constants"].merge(winners[["window", "winner"]])
    wanted = (constants.family == constants.winner) | (constants.family == "observers")
    columns = ["window", "family", "participants_mode", "median", "low", "high", "p_infinite"]
    report.table(
        constants.loc[wanted, columns],
        "Time constants in trials: the peak of the participants' mean posterior, then the "
        "fixed-effects median, 95% interval and P(∞). “observers” pools IF, AF and TP.",
    )
    if "window_trends" in result.tables:
        report.table(
            result.tables["window_trends"],
            "The linear trend over windows in each participant's time constant, counted in ranks "
            "on the grid. A negative one means that later responses look less far back.",
            folded=True,
        )


def _evidence(report: Report, result: GroupResult) -> None:
    tables, winners = result.tables, result.tables["winners"]
    report.section("Evidence")
    report.figure(
        figures.bayes_factors(result.cohort, result.latencies),
        "Left, evidence against the null, summed over participants: each family's best member, and "
        "the range of the others. Right, each participant's evidence where the group's is highest, "
        "against their SNR (squared difference ÷ single-trial variance).",
    )
    if "time_constants" in tables:
        leading = winners[winners.conclusive].rename(columns={"winner": "family"})
        constants = tables["time_constants"].merge(leading[["time", "family"]])
        if len(constants):
            report.section("Time constants")
            report.figure(
                figures.time_constants(constants),
                "Each conclusive winner's time constant, averaged over its members under fixed "
                "effects, with a 95% interval. Where the grid includes ∞, the dot is the median.",
            )
    if "goodness_of_fit" in tables:
        report.section("Goodness of fit")
        report.figure(
            figures.goodness_of_fit(tables["goodness_of_fit"]),
            "Single-trial variance explained by each latency's best model, in its family's colour. "
            "R²max, from the offline fit, is what the model would explain if it were true; the "
            "ratio is a geometric mean with a 95% interval.",
        )


def _checks(report: Report, result: GroupResult) -> None:
    tables, settings = result.tables, result.cohort.settings
    report.section("Population")
    report.figure(
        figures.by_latency(
            tables["winners"], {"log_bayes_factor_fixed_against_random": ""}, "ln Bayes factor", 0
        ),
        "One family for everyone (above 0) against a mixed population (below 0). Below 0, do not "
        "rely on the fixed effects.",
    )
    if "snr_subsets" in tables:
        fixed = settings.group.effects != "random"
        measure = "fixed_probability" if fixed else "expected_frequency"
        report.figure(
            figures.subsets(tables["snr_subsets"], measure, settings.epochs.window_s),
            f"The comparison among those with a high SNR at each latency; dots count them. {PALE} "
            "Choosing by SNR favours every model over the null, even in pure noise, so read these "
            "only where the whole group shows a response.",
        )
    if "conditions" not in tables:
        return
    report.section("Conditions")
    for across, rows in tables["conditions"].groupby("across"):
        caption = (
            f"The probability that participants follow one family in all {across} "
            f"({rows.conditions.iloc[0]}), rather than different ones."
        )
        if len(rows) > 12:
            lines = {"protected_exceedance_same": ""}
            report.figure(figures.by_latency(rows, lines, "Protected exceedance", 0.5), caption)
        report.table(rows.drop(columns=["across", "conditions"]), caption, folded=len(rows) > 12)


def _waves(report: Report, result: GroupResult) -> None:
    if not (result.roi or result.scalp):
        return
    tables, unit = result.tables, result.cohort.unit
    report.section("Evoked responses")
    if len(result.cohort.participants) < waves.FEWEST_FOR_CLUSTERS:
        report.text(
            f"There are no cluster tests: with fewer than {waves.FEWEST_FOR_CLUSTERS} participants "
            "none can reach p < 0.05."
        )
    for wave in result.roi[:MOST_WAVES]:
        report.figure(
            figures.roi_wave(wave, unit),
            f"Contrast “{wave.name}” on the ROI: the mean of {len(wave.labels)} participants ± one "
            "standard error. Thin lines are participants."
            + " Grey marks clusters with p < 0.05."
            * bool(wave.clusters),
        )
    if "amplitude_tests" in tables:
        report.table(
            tables["amplitude_tests"],
            f"The mean ROI difference in {unit} within evidence.amplitude_window_s, with its 95% "
            "interval and a one-sample t test.",
        )
    for wave in result.scalp[:MOST_WAVES]:
        report.figure(
            figures.scalp_wave(wave, unit),
            f"Contrast “{wave.name}” on every channel." + MAPS * bool(wave.clusters),
        )
    if "clusters" in tables:
        report.table(
            _cluster_rows(tables["clusters"]),
            "Each test's largest cluster, and all with p < 0.05. A p value is corrected within its "
            "test. It says that the responses differ, not exactly when or where.",
        )


def _patterns(report: Report, result: GroupResult) -> None:
    if "patterns" not in result.tables:
        return
    report.section("Local patterns")
    if "rarity" in result.tables:
        report.table(
            result.tables["rarity"].rename(columns={"n_participants": "N"}),
            f"Differences in {result.cohort.unit} through each participant's cross-validated "
            "filter, with 95% intervals and one-sample t tests.",
        )
    fits = result.tables["pattern_fits"].dropna().sort_values("r", ascending=False)
    fits = fits.drop_duplicates("family").head(MOST_TREES)
    conditions = result.tables["patterns"].groupby("condition", sort=False)
    for condition, rows in list(conditions)[:MOST_WAVES]:
        heard = rows.set_index("pattern").n_trials.reindex(["A", "B"], fill_value=0)
        pool = heard.min() > 0.4 * heard.sum()
        letters = "X and Y stand for either sound" if pool else "A is the deviant"
        report.figure(
            trees(rows, fits.model.tolist(), result.cohort.unit, pool=pool),
            f"The mean of {rows.n_participants.max()} participants' trees in the condition "
            f"“{condition}”, beside those of the best matching families. {letters}, and the last "
            "letter evoked the response.",
        )
    report.table(fits, "Each of these models' correlation with the longest patterns.")


def _cluster_rows(clusters: pd.DataFrame) -> dict[str, object]:
    first = ~clusters.duplicated(["contrast", "over"])
    rows = clusters[first | (clusters.p < waves.SIGNIFICANT)]
    many = rows.channels.str.count(", ") + 1
    return {
        "Contrast": rows.contrast,
        "Span (ms)": list(map(span_ms, rows.start, rows.end)),
        "Channels": np.where(many > 6, many.astype(str) + " channels", rows.channels),
        "Mean difference": rows.mean_difference,
        "Summed t": rows.summed_t,
        "p": rows.p,
    }

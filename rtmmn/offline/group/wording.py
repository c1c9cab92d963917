"""A group's results in words, for the report and the terminal."""

import math
from typing import Any

import pandas as pd

from rtmmn.offline.group import reliability
from rtmmn.offline.group.analysis import GroupResult

_COLUMNS = (
    " “mixed” means that participants differ, by a Bayes factor of 3, and “null?” that the null "
    "leads, though not conclusively throughout. Figures are medians over each span. “ln BF, "
    "response” sets the best family of responses against the null. TPR is how often simulated "
    "groups like this one select the leader when it is true, and PPV how often it is true when "
    "selected. A winner with a low PPV may well be another family in disguise."
)
EFFECTS = {
    "auto": "fixed or random effects",
    "fixed": "fixed effects",
    "random": "random effects",
}
WINNERS_EXPLAINED = {
    "auto": "Where the evidence favours one family for everyone, a family wins with a "
    "fixed-effects probability (P) of 0.95 or more, if it still leads without any one participant. "
    "Elsewhere it needs a protected exceedance probability (PXP) of 0.95. Either way, a simulated "
    "positive predictive value (PPV) below 0.5 makes it inconclusive." + _COLUMNS,
    "fixed": "A family wins with a fixed-effects Bayes factor of 3 or more over the runner-up."
    + _COLUMNS,
    "random": "A family wins with a protected exceedance probability (PXP) of 0.95 or more."
    + _COLUMNS,
}


def span_ms(start_s: float, end_s: float) -> str:
    start, end = (f"{1e3 * edge + 0.0:.0f}".replace("-", "−") for edge in (start_s, end_s))
    return start if start == end else f"{start} to {end}"


def winner_rows(winners: pd.DataFrame, step_s: float = 0) -> pd.DataFrame:
    """A row for each named window, or for each run of latencies with the same outcome."""
    if "window" in winners:
        spans = [winners.iloc[[row]] for row in range(len(winners))]
    else:
        outcome = _outcomes(winners)
        changes = (outcome != outcome.shift()) | (winners.time.diff() > 1.5 * step_s)
        changes |= (winners.response_log_bayes_factor > 0).astype(int).diff().abs().eq(1) & (
            outcome == "inconclusive"
        )
        spans = [rows for _, rows in winners.groupby(changes.cumsum())]
    table = pd.DataFrame(map(_row, spans))
    if winners.n_participants.nunique() > 1:
        table.insert(1, "N", [round(rows.n_participants.median()) for rows in spans])
    return table


def _outcomes(winners: pd.DataFrame) -> pd.Series:
    """Between families that fit about equally well the lead keeps changing, so none is named."""
    mixed = winners.log_bayes_factor_fixed_against_random < -math.log(3)
    outcome = mixed.map({True: "mixed", False: "inconclusive"})
    quiet = (winners.winner == "null") & (winners.fixed_winner == "null")
    return winners.winner.where(winners.conclusive | quiet, outcome)


def _row(rows: pd.DataFrame) -> dict[str, Any]:
    outcome, led = _outcomes(rows).iloc[0], rows[rows.winner == rows.winner.mode()[0]]
    if "window" in rows:
        row = {"Window": rows.window.iloc[0], "ms": span_ms(rows.start.min(), rows.end.max())}
    else:
        row = {"Latency (ms)": span_ms(rows.time.min(), rows.time.max())}
    row |= {
        "Winner": outcome + "?" * (outcome == "null" and not rows.conclusive.all()),
        "Best model": led.best_model[led.log_bayes_factor.idxmax()],
        "ln BF, response": round(rows.response_log_bayes_factor.median(), 1),
        "ln BF, runner-up": round(led.log_bayes_factor_against_runner_up.median(), 1),
        "P": round(led.fixed_probability.median(), 2),
        "PXP": round(led.protected_exceedance.median(), 2),
    }
    if "tpr" in rows:
        rivals = led.confused_with.dropna().mode()
        row["TPR"], row["PPV"] = (round(led[rate].dropna().median(), 2) for rate in ("tpr", "ppv"))
        row["Confused with"] = rivals[0] if len(rivals) else ""
    return row


def methods(result: GroupResult) -> str:
    cohort, tables = result.cohort, result.tables
    settings, group = cohort.settings, cohort.settings.group
    sentences = [
        f"We compared {len(cohort.models)} models in {len(result.latencies.families)} families "
        f"({', '.join(result.latencies.families)}) over {len(cohort.participants)} participants, "
        f"in {1e3 * settings.epochs.window_s:g} ms windows centred from "
        f"{span_ms(*cohort.times_s[[0, -1]])} ms, using the {settings.evidence.score} score."
    ]
    if len(cohort.results) > len(cohort.participants):
        sentences.append("Log evidence was summed over each participant's sessions.")
    if group.polarity != "any":
        sentences.append(
            f"At each latency, only participants with a {group.polarity} difference between "
            "deviants and standards were included."
        )
    sentences.append(
        "For fixed effects, log evidence was summed over participants, with equal prior mass on "
        "each family. For random effects (Stephan et al. 2009), each participant's evidence was "
        "averaged over the members of each family, and the Dirichlet prior had a count of "
        f"{group.prior_count:g} per family. Exceedance probabilities were integrated numerically "
        "and protected by the Bayesian omnibus risk (Rigoux et al. 2014). "
        + WINNERS_EXPLAINED[group.effects].removesuffix(_COLUMNS)
        + " Latencies were compared separately, with no correction for their number."
    )
    if "conditions" in tables:
        sentences.append(
            "To compare conditions, every assignment of the leading families to conditions was "
            "treated as a model, and those with one family throughout were set against the rest."
        )
    if "confusion" in tables:
        sentences.append(
            "Recovery rates come from simulating each participant's own sequence under each "
            "family's best member, with white noise and at the strength that reproduces the "
            f"evidence observed for the winner ({reliability.REALISATIONS} realisations, "
            f"{reliability.GROUPS} bootstrapped groups, at most {reliability.MOST_MEMBERS} members "
            "per family)."
        )
    if "clusters" in tables:
        sentences.append(
            "Difference waves were tested against zero by cluster permutation in MNE-Python (Maris "
            f"and Oostenveld 2007; two-sided, cluster-forming p = {group.cluster_forming_p:g}, "
            f"summed t, up to {group.permutations} sign flips)."
        )
    return " ".join(sentences)

"""The monitor's findings in plain words, the same in the window, the terminal and the report."""

import math
from collections.abc import Mapping, Sequence

from rtmmn.evidence.detector import THRESHOLD
from rtmmn.evidence.families import in_words, leader

FAMILY_MEANINGS = {
    "null": "no response",
    "DD": "a fixed response to deviants",
    "control": "no learning",
    "SSA": "adaptation",
    "BLsurp": "Bayesian surprise",
    "BLpwpe": "precision-weighted prediction error",
    "BLmadj": "model adjustment",
    "IF": "item frequency",
    "AF": "alternation frequency",
    "TP": "transition probabilities",
    "Kalman": "Kalman trackers",
}


def bayes_factor(log_bayes_factor: float) -> str:
    decades = log_bayes_factor / math.log(10)
    if abs(decades) >= 4:
        return f"{10 ** (decades % 1):.1f}e{math.floor(decades)}"
    return f"{10**decades:,.0f}" if decades >= 1 else f"{10**decades:.2g}"


def verdict(detected_at_trial: int | None, log_bayes_factor: float) -> str:
    factor = bayes_factor(log_bayes_factor)
    if detected_at_trial is not None:
        fell = f"over {THRESHOLD:g} then, " if log_bayes_factor < math.log(THRESHOLD) else ""
        now = f"Bayes factor {fell}{factor} now"
        return f"Deviants and standards differ, since trial {detected_at_trial} ({now})"
    # The factor also falls while the detector's template is poor, so below 1 it rules out nothing.
    words = in_words(max(log_bayes_factor, 0))
    if words == "inconclusive":
        return f"Inconclusive (Bayes factor {factor})"
    return f"Inconclusive: {words} evidence, short of a verdict (Bayes factor {factor})"


def best_family(probabilities: Mapping[str, float]) -> str:
    if len(probabilities) > 1 and max(probabilities.values()) - min(probabilities.values()) < 1e-9:
        return "Inconclusive: nothing tells the families apart yet"
    name, log_bayes_factor = leader(probabilities)
    meaning = f" ({FAMILY_MEANINGS[name]})" if name in FAMILY_MEANINGS else ""
    words = in_words(log_bayes_factor)
    if words != "inconclusive":
        factor = bayes_factor(log_bayes_factor)
        return f"{name}{meaning}: {words}, Bayes factor {factor} over the next family"
    ranked = sorted(probabilities, key=probabilities.__getitem__, reverse=True)[:3]
    return "Inconclusive: " + ", ".join(f"{name} {probabilities[name]:.0%}" for name in ranked)


def unreliable(models: Sequence[str]) -> str:
    more = f" and {len(models) - 8} more" if len(models) > 8 else ""
    return (
        f"Do not rely on the evidence for {', '.join(models[:8])}{more}: a single trial holds over "
        "half of the variance of the model's values, and so decides its fit."
    )

"""When to stop a run, and what to expect from going on."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rtmmn.evidence.detector import THRESHOLD, Detector
from rtmmn.evidence.families import leader

Reason = Literal["response", "family", "measurement_error", "trial_limit"]

DECISIVE = 100  # the leading family's Bayes factor against the runner-up
BOUND_WINDOW_S = 0.1
BOUND_PRIOR_VARIANCE = 0.1  # makes the bound tightest at about 500 trials


@dataclass(frozen=True, kw_only=True)
class StopRules:
    response: bool = False
    family: bool = False
    error_uv: float | None = None
    error_window_s: tuple[float, float] = (0.125, 0.225)
    max_trials: int | None = None
    min_trials: int = 0


def stop_reason(
    rules: StopRules,
    detector: Detector,
    *,
    n_trials: int,
    detected: bool,
    families: Mapping[str, float],
) -> Reason | None:
    """The first rule that is met after `n_trials`, flagged ones included."""
    if n_trials >= rules.min_trials:
        if rules.response and detected:
            return "response"
        if rules.family and families and leader(families)[1] >= math.log(DECISIVE):
            return "family"
        if rules.error_uv is not None:
            errors = [_error_uv(rules, detector, index) for index in range(len(detector.contrasts))]
            if all(error is not None and error <= rules.error_uv for error in errors):
                return "measurement_error"
    if rules.max_trials is not None and n_trials >= rules.max_trials:
        return "trial_limit"
    return None


@dataclass(frozen=True, kw_only=True)
class Outlook:
    """One contrast's prospects. None stands for "not known yet"."""

    error_uv: float | None = None  # the standardised measurement error of the difference
    ruled_out_uv: float | None = None  # the ROI's difference is smaller than this, at 95%
    trials_to_verdict: int | None = None  # further trials, if there is a response
    trials_to_error: int | None = None  # further trials, to reach the target error
    text: str = ""


def outlook(rules: StopRules, detector: Detector, contrast: int, *, n_trials: int) -> Outlook:
    """What the run rules out so far, and how many more trials it needs, flagged ones included."""
    detector.prepare()
    error_uv = _error_uv(rules, detector, contrast)
    bound_uv, width_s = _bound_uv(detector, contrast)
    if bound_uv is None:
        return Outlook()
    to_verdict, to_error, sentences = _trials_to_verdict(detector, contrast, n_trials), None, []
    if to_verdict != 0:
        sentences.append(
            f"The ROI's difference is below {_rounded_up(bound_uv):g} µV in every "
            f"{1e3 * width_s:.0f} ms searched (95% confidence); a smaller response is possible."
        )
    if to_verdict:
        sentences.append(f"If there is one, expect a verdict in roughly {to_verdict} more trials.")
    if error_uv is not None and rules.error_uv is not None:
        to_error = max(math.ceil(n_trials * ((error_uv / rules.error_uv) ** 2 - 1)), 0)
        more = f"needs about {to_error} more trials" if to_error else "is reached"
        sentences.append(
            f"The measurement error is {error_uv:.2f} µV; the target of {rules.error_uv:g} {more}."
        )
    return Outlook(
        error_uv=error_uv,
        ruled_out_uv=bound_uv,
        trials_to_verdict=to_verdict,
        trials_to_error=to_error,
        text=" ".join(sentences),
    )


def _error_uv(rules: StopRules, detector: Detector, contrast: int) -> float | None:
    """The standard error of the difference in mean amplitude."""
    start_s, end_s = rules.error_window_s
    inside = (detector.times_s >= start_s) & (detector.times_s <= end_s)
    found = inside.any() and detector.roi_moments[contrast].difference(inside[None] / inside.sum())
    return float(found[1][0]) if found else None


def _bound_uv(detector: Detector, contrast: int) -> tuple[float | None, float]:
    """A bound on the ROI's mean difference in every stretch of the search, and their length.

    It is the largest limit of Robbins's normal-mixture confidence sequences, so it holds whenever
    one looks. Only the stretch with the largest true difference has to be covered, so the number
    of stretches needs no correction.
    """
    moments, searched = detector.roi_moments[contrast], np.flatnonzero(detector.searched)
    width = min(max(round(BOUND_WINDOW_S / detector.step_s), 1), len(searched))
    lags = np.arange(len(detector.times_s)) - searched[: len(searched) - width + 1, None]
    found = moments.difference(((lags >= 0) & (lags < width)) / width)
    if found is None:
        return None, width * detector.step_s
    information = BOUND_PRIOR_VARIANCE / (1 / moments.counts).sum()
    errors = math.sqrt((1 + 1 / information) * math.log(THRESHOLD**2 * (1 + information)))
    return float((np.abs(found[0]) + errors * found[1]).max()), width * detector.step_s


def _trials_to_verdict(detector: Detector, contrast: int, n_trials: int) -> int | None:
    evidence = detector.contrasts[contrast]
    missing = math.log(THRESHOLD) - evidence.log_bayes_factor
    if missing <= 0:
        return 0
    if not (evidence.template and evidence.template.known_size):
        return None
    # The template improves on the way, from what is known now towards the whole response.
    size = math.sqrt(evidence.template.known_size * evidence.template.size)
    gain = 0.5 * math.log1p(size * evidence.information / n_trials)
    return math.ceil(_rounded_up(missing / gain))


def _rounded_up(value: float) -> float:
    """To two significant digits."""
    digits = 1 - math.floor(math.log10(value)) if value else 0
    return round(math.ceil(value * 10**digits) / 10**digits, digits)

"""When to stop a run, and what to expect from going on."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from rtmmn.evidence.detector import Detector
from rtmmn.evidence.families import leader

Reason = Literal["response", "family", "measurement_error", "trial_limit"]
DECISIVE = 100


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
    if rules.max_trials is not None and n_trials >= rules.max_trials:
        return "trial_limit"
    return None


@dataclass(frozen=True, kw_only=True)
class Outlook:
    """One contrast's prospects. None stands for "not known yet"."""

    error_uv: float | None = None
    ruled_out_uv: float | None = None
    trials_to_verdict: int | None = None
    trials_to_error: int | None = None
    text: str = ""


def outlook(rules: StopRules, detector: Detector, contrast: int, *, n_trials: int) -> Outlook:
    """What the run rules out so far, and how many more trials it needs."""
    return Outlook()

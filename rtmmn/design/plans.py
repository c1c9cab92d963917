"""Candidate plans: the lengths of the next runs of standards, always within the limits.

Models differ most in how they follow the local deviant rate. So most plans swing between sparse
and dense stretches, and rest at the mean rate when they have used up the slack.
"""

import math
import random
from collections.abc import Sequence

import numpy as np

from rtmmn.arrays import IntArray
from rtmmn.design.limits import Limits, Tally
from rtmmn.evidence.trials import TRIALS_PER_INTERCEPT

N_PLANS = 16
Plan = tuple[int, ...]


def horizon(limits: Limits) -> int:
    """How many trials a plan covers: a whole swing, and ten deviants where that is affordable."""
    return int(np.clip(10 / limits.deviant_rate, 100, 400))


def candidates(limits: Limits, tally: Tally, previous: Plan, rng: random.Random) -> list[Plan]:
    """What is left of the previous plan, variations on it, and new plans.

    The best is carried into the next search, so a plan is refined many times before it is played.
    """
    openings = [previous, *(_varied(limits, previous, rng) for _ in range(N_PLANS - 1))]
    n_trials = horizon(limits)
    return list(dict.fromkeys(_completed(limits, tally, o, n_trials, rng) for o in openings))


def plain(limits: Limits, tally: Tally, rng: random.Random) -> Plan:
    """An ordinary random oddball."""
    plan: list[int] = []
    trial, n_trials = -tally.run, horizon(limits)
    while trial < n_trials:
        plan.append(limits.draw_run(tally, rng))
        tally, trial = limits.after_run(tally, plan[-1]), trial + plan[-1] + 1
    return tuple(plan)


def as_sequences(plans: Sequence[Plan], tally: Tally, n_trials: int) -> IntArray:
    """The next stimuli (n_plans, n_trials) under each plan."""
    sequences = np.zeros((len(plans), n_trials), dtype=np.intp)
    for row, plan in zip(sequences, plans, strict=True):
        deviants = np.cumsum(np.add(plan, 1)) - 1 - tally.run
        row[deviants[deviants < n_trials]] = 1
    return sequences


def _varied(limits: Limits, plan: Plan, rng: random.Random) -> Plan:
    kind = rng.random()
    if kind < 0.25 or not plan:
        return ()
    if kind < 0.5:
        return plan[: rng.randrange(len(plan))]
    # Dropping or adding runs moves the later swings against the intercepts' boundaries.
    at, count = rng.randrange(min(len(plan), 10)), rng.randint(1, 3)
    if kind < 0.75:
        return plan[:at] + plan[at + count :]
    return plan[:at] + (round(limits.mean_run),) * count + plan[at:]


def _completed(
    limits: Limits, tally: Tally, opening: Plan, n_trials: int, rng: random.Random
) -> Plan:
    """Follow `opening`, and then new swings, as closely as the limits allow."""
    plan: list[int] = []
    trial = -tally.run
    sparse, wish, turn = None, 0, -math.inf
    while trial < n_trials:
        if len(plan) < len(opening):
            wish = opening[len(plan)]
        elif trial >= turn:
            # The first swing mostly goes the way that has more room.
            ahead = tally.excess / limits.slack
            sparse = rng.random() < 0.5 + 0.45 * ahead if sparse is None else not sparse
            wish, duration = _swing(limits, sparse, rng)
            turn = trial + duration
        allowed = limits.run_lengths(tally)
        length = min(max(wish, allowed.start), allowed.stop - 1)
        plan.append(length)
        tally, trial = limits.after_run(tally, length), trial + length + 1
    return tuple(plan)


def _swing(limits: Limits, sparse: bool, rng: random.Random) -> tuple[int, float]:
    """A run length, and for how many trials to wish for it."""
    extreme = limits.max_standards if sparse else limits.min_standards
    # Trials to cross the slack. A swing longer than an intercept's stretch is absorbed by it.
    speed = abs(1 / (extreme + 1) - limits.deviant_rate)
    crossing = 2 * limits.slack / max(speed, 2 * limits.slack / TRIALS_PER_INTERCEPT)
    duration = crossing * (rng.uniform(0.8, 1.5) if rng.random() < 0.7 else rng.uniform(0, 0.8))
    return extreme if rng.random() < 0.9 else round(rng.uniform(limits.mean_run, extreme)), duration

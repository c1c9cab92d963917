"""Candidate plans: the lengths of the next runs of standards, always within the limits.

Models differ most in how they follow the local deviant rate. So most plans swing between sparse
and dense stretches, and rest at the mean rate when they have used up the slack.
"""

import math
import random
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from rtmmn.arrays import IntArray
from rtmmn.design.limits import Limits, Tally
from rtmmn.evidence.trials import TRIALS_PER_INTERCEPT

ROUND_NUMBER = 100  # of trials; experiments tend to end at a multiple of it
Plan = tuple[int, ...]


def checkpoints(limits: Limits, n_decided: int) -> tuple[int, int]:
    """After how many more trials a plan is judged: at the next round number, and at its end.

    It covers a whole swing, and ten deviants where that is affordable. The opening looks further.
    """
    near = ROUND_NUMBER - n_decided % ROUND_NUMBER if n_decided else 2 * ROUND_NUMBER
    return near, max(near + TRIALS_PER_INTERCEPT, int(np.clip(10 / limits.deviant_rate, 100, 400)))


def candidates(
    limits: Limits, tally: Tally, previous: Plan, n_plans: int, n_trials: int, rng: random.Random
) -> list[Plan]:
    """What is left of the previous plan, variations on it, and new plans.

    The best is carried into the next search, so a plan is refined many times before it is played.
    """
    openings = [previous, *(_varied(limits, previous, rng) for _ in range(n_plans - 1))]
    return list(dict.fromkeys(_completed(limits, tally, o, n_trials, rng) for o in openings))


def plain(limits: Limits, tally: Tally, n_trials: int, rng: random.Random) -> Plan:
    """An ordinary random oddball."""
    plan: list[int] = []
    trial = -tally.run
    while trial < n_trials:
        plan.append(limits.draw_run(tally, rng))
        tally, trial = limits.after_run(tally, plan[-1]), trial + plan[-1] + 1
    return tuple(plan)


def as_sequences(plans: Sequence[Plan], tally: Tally, n_trials: int) -> IntArray:
    """The next stimuli (n_plans, n_trials) under each plan."""
    sequences = np.zeros((len(plans), n_trials), dtype=np.intp)
    for row, plan in zip(sequences, plans, strict=True):
        deviants = np.cumsum(np.array(plan, np.intp) + 1) - 1 - tally.run
        row[deviants[deviants < n_trials]] = 1
    return sequences


def _varied(limits: Limits, plan: Plan, rng: random.Random) -> Plan:
    kind = rng.random()
    head = plan[: rng.randrange(len(plan))] if plan and rng.random() < 0.5 else ()
    if kind < 0.2:
        return head + _steady(limits, rng)
    if kind < 0.5 or not plan:
        return head
    if kind < 0.7:
        return _rearranged(limits, plan, rng)
    # Dropping or adding runs moves the later swings against the intercepts' boundaries.
    at, count = rng.randrange(min(len(plan), 10)), rng.randint(1, 3)
    if kind < 0.85:
        return plan[:at] + plan[at + count :]
    return plan[:at] + (round(limits.mean_run),) * count + plan[at:]


def _steady(limits: Limits, rng: random.Random) -> Plan:
    """Runs without slow swings: random ones, or one long run and the short ones that repay it."""
    if rng.random() < 0.4:
        return plain(limits, Tally(), 3 * TRIALS_PER_INTERCEPT, rng)
    mean, shortest, longest = limits.mean_run, limits.min_standards, limits.max_standards
    long = longest if rng.random() < 0.4 else round(rng.uniform(mean, longest))
    n_short = min(round((long - mean) / max(mean - shortest, 0.5)), TRIALS_PER_INTERCEPT)
    cycle = (long,) + (shortest,) * n_short
    return (cycle * TRIALS_PER_INTERCEPT)[rng.randrange(len(cycle)) :][:TRIALS_PER_INTERCEPT]


def _rearranged(limits: Limits, plan: Plan, rng: random.Random) -> Plan:
    """Change a few runs, early ones more often, and leave the later ones where they are."""
    first = min(rng.randrange(len(plan)), rng.randrange(len(plan)))
    part, kind = list(plan[first : first + rng.randint(2, 16)]), rng.randrange(4)
    if kind == 0:
        part.reverse()
    elif kind == 1:
        shift = rng.choice((-2, -1, 1, 2))
        part = part[shift:] + part[:shift]
    else:
        giver, taker = (0, -1) if kind == 2 else (-1, 0)
        moved = rng.randint(0, part[giver] - limits.min_standards)
        part[giver] -= moved
        part[taker] += moved
    return (*plan[:first], *part, *plan[first + len(part) :])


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
        length, tally = _nearest(limits, tally, wish)
        plan.append(length)
        trial += length + 1
    return tuple(plan)


@lru_cache(4096)
def _nearest(limits: Limits, tally: Tally, wish: int) -> tuple[int, Tally]:
    """The allowed length nearest to a wish, and the tally after it."""
    allowed = limits.run_lengths(tally)
    length = min(max(wish, allowed.start), allowed.stop - 1)
    return length, limits.after_run(tally, length)


def _swing(limits: Limits, sparse: bool, rng: random.Random) -> tuple[int, float]:
    """A run length, and for how many trials to wish for it."""
    extreme = limits.max_standards if sparse else limits.min_standards
    # Trials to cross the slack. A swing longer than an intercept's stretch is absorbed by it.
    speed = abs(1 / (extreme + 1) - limits.deviant_rate)
    crossing = 2 * limits.slack / max(speed, 2 * limits.slack / TRIALS_PER_INTERCEPT)
    duration = crossing * (rng.uniform(0.8, 1.5) if rng.random() < 0.8 else rng.uniform(0, 0.8))
    return extreme if rng.random() < 0.9 else round(rng.uniform(limits.mean_run, extreme)), duration

import random
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rtmmn.design.limits import Limits, Tally
from rtmmn.errors import InputError


def played(limits, pick, n_trials, tally):
    """Choose each run's length with `pick`, and count it stimulus by stimulus."""
    sequence = []
    while len(sequence) < n_trials:
        for stimulus in [0] * (pick(tally) - tally.run) + [1]:
            tally = limits.after(tally, stimulus)
            sequence.append(stimulus)
    return np.array(sequence)


def runs_of(sequence):
    return np.diff(np.flatnonzero(sequence), prepend=-1) - 1


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 8), st.integers(1, 40), st.floats(0, 1), st.integers(0, 99))
def test_no_choice_of_allowed_runs_can_break_the_limits(shortest, spread, place, seed):
    rate = 1 / (1 + max(shortest + place * spread, 0.1))
    limits, rng = Limits(rate, shortest, shortest + spread), random.Random(seed)
    ends = iter(np.repeat(rng.choices([0, -1], k=100), 20))
    sequence = played(limits, lambda tally: limits.run_lengths(tally)[next(ends)], 1500, Tally())

    assert shortest <= runs_of(sequence).min() <= runs_of(sequence).max() <= shortest + spread
    counts = np.convolve(sequence, np.ones(300), "valid")
    assert np.abs(counts - 300 * rate).max() <= max(2, 30 * rate) + 1e-6


def test_the_allowed_lengths_are_all_that_keep_the_count_within_the_slack():
    limits, rng, tally, sequence = Limits(), random.Random(1), Tally(), []
    for _ in range(80):
        fits = []
        for length in range(2, 17):
            longer = np.array([*sequence, *[0] * length, 1])
            if np.abs(np.cumsum(5 * longer - 1)).max() <= 14:  # in fifths of a deviant
                fits.append(length)
        assert list(limits.run_lengths(tally)) == fits
        length = rng.choice(fits)
        sequence += [0] * length + [1]
        tally = limits.after_run(tally, length)


@pytest.mark.parametrize("stray", [[0] * 200, [1] * 200])
def test_a_stretch_outside_the_limits_is_not_paid_back(stray):
    limits, rng, tally = Limits(), random.Random(0), Tally()
    for stimulus in stray:
        tally = limits.after(tally, stimulus)
    sequence = played(limits, lambda tally: limits.draw_run(tally, rng), 300, tally)
    assert sequence[0] != stray[0]
    assert sequence[:300].mean() == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize(
    ("given_limits", "cause"),
    [
        ((0.5, 2, 16), "needs runs of 1 standards"),
        ((0.05, 2, 16), "needs runs of 19 standards"),
        ((0.2, 9, 3), "exceeds max_standards"),
        ((20, 2, 16), "like 0.2"),
        ((0, 2, 16), "like 0.2"),
        ((float("nan"), 2, 16), "like 0.2"),
        ((0.2, -1, 16), "whole number"),
        ((0.2, 2.5, 16), "whole number"),
        ((0.2, 2, None), "whole number"),
    ],
)
def test_impossible_limits_are_refused_with_their_cause(given_limits, cause):
    with pytest.raises(InputError, match=cause):
        Limits(*given_limits)


def test_limits_need_no_numpy():
    script = "import sys, rtmmn.design.limits; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0

"""The benchmark's estimator against plain counts."""

import numpy as np
import pytest

from benchmarks.adaptive_judge import Judge
from benchmarks.adaptive_participants import Population, Run, classic, from_runs, winners

POPULATION = Population.of(["SSA_3", "SSA_40", "BLsurp_20", "BLpwpe_14", "BLmadj_7"], 1.0)


def share_right(sequence, rng):
    found = winners(POPULATION.responses(sequence, 2000, rng), sequence, "mmn27")
    return POPULATION.shares @ (found == POPULATION.families[:, None]).mean(axis=1)


def test_the_leads_add_up_to_the_difference_in_accuracy():
    rng, judge = np.random.default_rng(0), Judge(POPULATION)
    ours, rival = from_runs([14, *[2] * 12, 16, 16], 100), classic(100, rng)
    intended = [ours[: first + 50] for first in range(0, 100, 25)]
    amplitudes = POPULATION.responses(ours, 30, rng)
    leads = [
        np.mean([judge.leads(Run(ours, y, intended), rival, [100], rng)[0, 0] for y in each.T])
        for each in amplitudes.swapaxes(0, 1)
    ]
    counted = share_right(ours, rng) - share_right(rival, rng)
    assert counted > 0.1
    assert POPULATION.shares @ leads == pytest.approx(counted, abs=0.025)

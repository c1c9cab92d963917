import os

import pytest
from distributed import LocalCluster

from rtmmn.errors import InputError
from rtmmn.offline.parallel import CRASHED, run_each


@pytest.fixture
def job():
    """A local function, which is sent to the workers by value."""

    def invert(number):
        if number < 0:
            raise InputError("Too small.")
        if number == 13:
            os._exit(1)
        return 1 / number, os.getpid()

    return invert


def check(outcomes):
    by_index = sorted(outcomes, key=lambda outcome: outcome.index)
    assert [outcome.value and outcome.value[0] for outcome in by_index] == [0.5, None, None, 0.25]
    assert (by_index[1].error, by_index[1].trace) == ("Too small.", "")
    assert by_index[2].error.startswith("ZeroDivisionError")
    assert "in invert" in by_index[2].trace
    return by_index[0].value[1]


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_failing_items_are_reported_and_the_rest_finish(job, n_jobs):
    told = []
    outcomes = run_each(job, [2, -1, 0, 4], n_jobs=n_jobs, progress=lambda *n: told.append(n))

    assert (check(outcomes) == os.getpid()) == (n_jobs == 1)
    assert told == [(done, 4) for done in range(5)]


def test_an_item_that_kills_its_worker_costs_only_itself(job):
    errors = {outcome.index: outcome.error for outcome in run_each(job, [2, 13, 4], n_jobs=2)}
    assert errors == {0: None, 1: CRASHED, 2: None}


def test_a_dask_cluster_gives_the_same_outcomes(job):
    with LocalCluster(
        host="127.0.0.1",
        n_workers=2,
        threads_per_worker=1,
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as cluster:
        pid = check(run_each(job, [2, -1, 0, 4], cluster=cluster.scheduler_address))
        assert pid in {nanny.pid for nanny in cluster.workers.values()}

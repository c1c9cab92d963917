import pickle

import numpy as np
import pytest

import rtmmn
from benchmarks.adaptive_participants import Population, classic, from_runs, to_runs, winners
from rtmmn import AdaptiveDesign, InputError
from rtmmn.config.settings import Settings


def play(design, n_trials, respond):
    for trial in range(1, n_trials + 1):
        design.observe(trial, respond(trial, design.choose()))
    return design.sequence


def noisy(seed, gain=1.0, offset=0.0):
    noise = np.random.default_rng(seed).standard_normal(2000)
    return lambda trial, stimulus: gain * (stimulus + noise[trial]) + offset


def assert_within_limits(sequence, rate=0.2, shortest=2, longest=16):
    runs = to_runs(np.array([*sequence, 1]))
    assert runs[:-1].min() >= shortest
    assert runs.max() <= longest
    counts = np.convolve(sequence, np.ones(300), "valid")
    assert np.abs(counts - 300 * rate).max() <= max(2, 30 * rate)


@pytest.mark.parametrize(
    ("models", "limits"),
    [
        ("mmn27", (0.2, 2, 16)),
        ("mmn27", (0.1, 5, 12)),
        ("mmn27", (0.2, 4, 4)),
        ("mmn27", (1 / 3, 2, 30)),
        (["BLpwpe_0.1", "BLmadj_0.1", "SSA_3"], (0.005, 0, 900)),
        ("observers", (0.5, 0, 10)),
        (None, (0.15, 3, 20)),
        (["null", "DD"], (0.2, 2, 16)),
        (["DD", "TP_inf", "TP_1000"], (0.9, 0, 3)),
        ("DD", (0.2, 2, 16)),
        ("Kalman", (0.2, 2, 16)),
    ],
)
def test_the_limits_hold_for_any_models(models, limits):
    assert_within_limits(play(AdaptiveDesign(models, *limits), 450, noisy(0)), *limits)


@pytest.mark.parametrize(
    "respond",
    [
        lambda trial, stimulus: None,
        lambda trial, stimulus: 3,
        lambda trial, stimulus: stimulus,
        lambda trial, stimulus: [np.nan, np.inf, 1e300, -1e90, 1e-300][trial % 5],
    ],
)
def test_the_limits_hold_for_any_amplitudes(respond):
    assert_within_limits(play(AdaptiveDesign(), 350, respond))


def test_the_sequence_follows_the_seed_and_the_amplitudes_but_not_their_unit():
    sequence = play(AdaptiveDesign(seed=1), 400, noisy(0))
    assert play(AdaptiveDesign(seed=np.int64(1)), 400, noisy(0, -1e-6, 3e-4)) == sequence
    assert play(AdaptiveDesign(seed=2), 400, noisy(0)) != sequence
    assert play(AdaptiveDesign(seed=1), 400, noisy(1)) != sequence


def test_the_seed_and_the_log_reproduce_a_run_with_late_and_lost_amplitudes():
    rng, design = np.random.default_rng(4), AdaptiveDesign(seed=None)
    due = np.arange(400) + rng.integers(0, 70, 400)
    for index in range(400):
        design.choose()
        for earlier in np.flatnonzero(due == index):
            design.observe(earlier + 1, design.sequence[earlier] + rng.standard_normal())
            design.prepare()

    again = AdaptiveDesign(seed=design.seed)
    for played in range(1, 401):
        again.choose()
        for trial, amplitude, after_trial in design.log:
            if after_trial == played:
                again.observe(trial, amplitude)
    assert again.sequence == design.sequence


def test_advice_commits_nothing_and_comes_true():
    design, respond, advised = AdaptiveDesign(), noisy(0), []
    for trial in range(1, 201):
        advised.append(design.advice())
        design.hear(advised[-1][0])
        design.observe(trial, respond(trial, advised[-1][0]))
    sequence = play(AdaptiveDesign(), 200, respond)
    assert advised[:197] == [sequence[first : first + 4] for first in range(197)]


def test_the_outlook_extends_the_advice_and_changes_no_choice():
    design, respond = AdaptiveDesign(), noisy(0)
    for trial in range(1, 131):
        outlook = design.outlook()
        assert outlook[:4] == design.advice()
        assert len(outlook) >= 75
        runs = to_runs(np.array(design.sequence + outlook))
        assert runs.min() >= 2
        assert runs.max() <= 16
        design.observe(trial, respond(trial, design.choose()))
    assert design.sequence == play(AdaptiveDesign(), 130, respond)


def test_advice_keeps_the_run_limits_after_other_stimuli():
    rng, design = np.random.default_rng(5), AdaptiveDesign()
    stray = [0] * 30 + [1] * 5 + (rng.random(200) < 0.15).tolist()
    run = 0
    for stimulus in stray:
        design.hear(stimulus)
        run = ahead = 0 if stimulus else run + 1
        assert len(design.advice()) == 4
        for advised in design.advice():
            assert ahead >= 2 if advised else ahead < 16
            ahead = 0 if advised else ahead + 1
    design.choose()
    later = [design.choose() for _ in range(330)]
    assert_within_limits(later[later.index(1) + 1 :])


def test_a_pickled_design_carries_on_alike():
    design = AdaptiveDesign()
    play(design, 70, noisy(0))
    copy = pickle.loads(pickle.dumps(design))
    assert [copy.choose() for _ in range(80)] == [design.choose() for _ in range(80)]


def share_right(population, sequence, models="mmn27"):
    amplitudes = population.responses(sequence, 100, np.random.default_rng(0))
    right = winners(amplitudes, sequence, models) == population.families[:, None]
    return population.shares @ right.mean(axis=1)


def test_even_without_amplitudes_it_beats_four_times_as_many_classic_trials():
    population = Population.of(["SSA", "BLsurp", "BLpwpe", "BLmadj"], 1.0)
    design = AdaptiveDesign()
    ours = share_right(population, np.array([design.choose() for _ in range(600)]))
    assert ours > share_right(population, classic(2400, np.random.default_rng(1)))
    assert ours > share_right(population, from_runs([16, 2, 2, 2, 2, 2, 2], 600))


def test_a_time_constant_is_found_more_often_than_under_a_classic_oddball():
    population, rng = Population.of(["BLsurp"], 1.0), np.random.default_rng(6)

    def found(who, sequence):
        amplitudes = population.responses(sequence, 200, rng)[:, who]
        evidence = rtmmn.fit_amplitudes(amplitudes, sequence, "BLsurp").log_evidence
        return np.mean(evidence.argmax(axis=0) == who)

    gains = []
    for who in range(6):
        design = AdaptiveDesign("BLsurp", seed=who, target="time_constant")
        sequence = population.closed_loop(who, design, rng.standard_normal(400)).sequence
        gains.append(found(who, sequence) - found(who, classic(400, rng)))
    assert np.mean(gains) > 0.1


def test_settings_give_the_same_design_as_the_arguments():
    own = {"deviant_rate": 0.25, "min_standards": 1, "max_standards": 9, "seed": 7}
    tables = {"design": own | {"target": "time_constant"}, "evidence": {"models": "SSA,BLsurp"}}
    from_settings = AdaptiveDesign.from_settings(Settings(**tables))
    direct = AdaptiveDesign(["SSA", "BLsurp"], **own, target="time_constant")
    assert play(from_settings, 150, noisy(0)) == play(direct, 150, noisy(0))


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda design: design.observe(0, 1.0), "count from 1"),
        (lambda design: design.observe(2, 1.0), "no trial 2"),
        (lambda design: design.observe(1, [1.0, 2.0]), "one number"),
        (lambda design: design.hear(2), "1 for a deviant"),
        (lambda _: AdaptiveDesign(deviant_rate=0.5), "needs runs of 1"),
        (lambda _: AdaptiveDesign(seed=-1), "seed"),
        (lambda _: AdaptiveDesign(target="familly"), "Did you mean 'family'"),
        (lambda _: AdaptiveDesign(["DD", "SSA_10"], target="time_constant"), "different time"),
    ],
)
def test_a_mistake_is_named_and_harms_nothing(mistake, cause):
    design = AdaptiveDesign()
    design.choose()
    with pytest.raises(InputError, match=cause):
        mistake(design)
    assert (design.sequence, design.log) == ([0], [])

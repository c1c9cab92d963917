import csv
from collections import Counter
from itertools import groupby, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtmmn.config.load import load_settings
from rtmmn.design.sequences import adaptive_markers, generate, interpret
from rtmmn.eeg.paradigm import DEVIANT_SIDE, STANDARD_SIDE, Paradigm
from rtmmn.errors import InputError

PRESETS = [
    *("oddball", "multi-feature", "three-stimulus", "roving", "markov", "flip-flop"),
    *("many-standards", "erpcore-mmn", "three-tone", "muse"),
]


def play(preset, overrides=(), seed=1):
    settings = load_settings(preset, overrides)
    paradigm = Paradigm(settings)
    return paradigm, interpret(paradigm, generate(settings, seed=seed))


def side(paradigm, heard, contrast, which):
    return [s for s in heard if s.sides[paradigm.contrasts.index(contrast)] == which]


def markers(stimuli):
    return Counter(stimulus.marker for stimulus in stimuli)


@pytest.mark.parametrize("preset", PRESETS)
def test_each_preset_gives_a_seeded_sequence_that_fills_all_its_contrasts(preset):
    settings = load_settings(preset)
    events = generate(settings, seed=1)
    assert events == generate(settings, seed=1) != generate(settings, seed=2)
    assert (np.diff([event.onset_s for event in events]) > 0).all()
    paradigm, heard = play(preset)
    assert len(heard) == settings.present.trials == sum(not e.starts_block for e in events)
    assert all(stimulus.scored for stimulus in heard[1:])
    for contrast in paradigm.contrasts:
        assert len(side(paradigm, heard, contrast, DEVIANT_SIDE)) > 80
        assert len(side(paradigm, heard, contrast, STANDARD_SIDE)) > 80


@given(st.integers(0, 10**6), st.integers(0, 4), st.integers(10, 30), st.floats(0.1, 0.2))
def test_an_oddball_keeps_to_the_limits(seed, shortest, longest, rate):
    limits = {"deviant_rate": rate, "min_standards": shortest, "max_standards": longest}
    events = generate(load_settings("oddball", {"design": limits}), seed=seed)
    first, *runs, _ = map(len, "".join(event.marker for event in events).split("2"))
    assert 10 <= first <= longest
    assert shortest <= min(runs) <= max(runs) <= longest
    assert abs(len(runs) + 1 - 1000 * rate) <= 6


def test_multi_feature_alternates_standards_with_rounds_of_all_deviant_types():
    paradigm, heard = play("multi-feature")
    assert markers(heard[:15] + heard[16::2]) == {"standard": 915}
    deviants = [stimulus.marker for stimulus in heard[15::2]]
    assert all(set(deviants[i : i + 5]) == set(paradigm.contrasts) for i in range(0, 900, 5))
    assert all(before != after for before, after in pairwise(deviants))
    for name in paradigm.contrasts:
        chosen = side(paradigm, heard, name, DEVIANT_SIDE)
        assert markers(chosen) == {name: 180}
        differs = np.not_equal(chosen[0].features, heard[0].features)
        assert np.array(paradigm.world.feature_names)[differs].tolist() == [name]


def test_three_stimulus_types_are_level_and_do_not_predict_each_other():
    paradigm, heard = play("three-stimulus")
    deviants = [stimulus.marker for stimulus in heard if stimulus.role == "deviant"]
    assert paradigm.contrasts == ("target", "novel")
    assert abs(deviants.count("target") - deviants.count("novel")) <= 6
    assert 0.35 < np.mean([before == after for before, after in pairwise(deviants)]) < 0.6


@pytest.mark.parametrize("standard_from", [2, 4])
def test_a_roving_deviant_is_the_first_of_a_new_train(standard_from):
    _, heard = play("roving", {"paradigm.roving_standard_from": standard_from})
    trains = [[s.role for s in train] for _, train in groupby(heard, lambda s: s.marker)]
    assert {len(train) for train in trains[:-1]} == set(range(4, 12))
    assert trains[0][0] == "context"
    roles = ["deviant"] + ["context"] * (standard_from - 2) + ["standard"] * 11
    assert all(train == roles[: len(train)] for train in trains[1:])


def test_markov_blocks_have_the_articles_item_and_alternation_frequencies():
    published = {
        "frequency-biased": (1 / 3, 4 / 9),
        "repetition-biased": (1 / 2, 1 / 3),
        "alternation-biased": (1 / 2, 2 / 3),
        "stochastic": (1 / 2, 1 / 2),
    }
    settings = load_settings("markov")
    events = generate(settings, seed=0, n_trials=20_000)
    heard = interpret(Paradigm(settings), events)
    order = [event.marker for event in events if event.starts_block]
    assert sorted(order) == sorted(published)
    assert [i for i, stimulus in enumerate(heard) if stimulus.fresh] == [0, 5000, 10_000, 15_000]
    for block, name in enumerate(order, 1):
        a = np.array([stimulus.marker == "A" for stimulus in heard if stimulus.block == block])
        assert (a.mean(), np.diff(a).mean()) == pytest.approx(published[name], abs=0.025)
    assert len({generate(settings, seed=seed)[0].marker for seed in range(20)}) == 4


def test_flip_flop_compares_each_tone_with_itself():
    paradigm, heard = play("flip-flop")
    for tone, rare_in, common_in in (("high", {1, 4}, {2, 3}), ("low", {2, 3}, {1, 4})):
        for which, blocks in ((DEVIANT_SIDE, rare_in), (STANDARD_SIDE, common_in)):
            chosen = side(paradigm, heard, tone, which)
            assert set(markers(chosen)) == {tone}
            assert {stimulus.block for stimulus in chosen} == blocks


def test_the_many_standards_control_is_the_same_tone_and_just_as_rare():
    paradigm, heard = play("many-standards")
    control = [stimulus for stimulus in heard if stimulus.block in (2, 3)]
    assert list(markers(control).values()) == [100] * 8
    assert all(a.item != b.item for a, b in pairwise(control) if a.block == b.block)
    assert markers(side(paradigm, heard, "control", STANDARD_SIDE)) == {"5": 100}
    assert markers(side(paradigm, heard, "control", DEVIANT_SIDE)) == {
        "5": pytest.approx(100, 0.06)
    }
    usual = side(paradigm, heard, "oddball", STANDARD_SIDE)
    assert {(stimulus.marker, stimulus.block) for stimulus in usual} == {("4", 1), ("4", 4)}


def test_intervals_keep_to_their_jitter_and_blocks_to_their_pause():
    _, heard = play("flip-flop", {"present.jitter_s": 0.2, "present.trials": 403})
    assert list(Counter(stimulus.block for stimulus in heard).values()) == [101, 101, 101, 100]
    intervals_s = np.diff([stimulus.stamp_s for stimulus in heard])
    intervals_s -= [10 * (stimulus.position == 0) for stimulus in heard[1:]]
    assert (intervals_s.min(), intervals_s.max()) == pytest.approx((0.5, 0.7), abs=0.005)


@pytest.mark.parametrize(
    ("preset", "roles", "n_sounds"),
    [
        ("erpcore-mmn", {"standard": 4578, "deviant": 1167, "context": 90}, 2),
        ("three-tone", {"standard": 2091, "deviant": 894}, 3),
    ],
)
def test_presets_read_every_stimulus_of_the_public_event_tables(data_dir, preset, roles, n_sounds):
    settings = load_settings(preset)
    paradigm, heard = Paradigm(settings), []
    for path in data_dir.glob(f"bids-events-{preset}/sub-*/eeg/*_events.tsv"):
        rows = csv.DictReader(path.read_text().splitlines(), delimiter="\t")
        heard += filter(None, (paradigm.read(row[settings.markers.channel]) for row in rows))
    assert Counter(stimulus.role for stimulus in heard) == roles
    assert len({stimulus.item for stimulus in heard}) == n_sounds


@pytest.mark.parametrize(
    ("preset", "overrides", "message"),
    [
        ("oddball", {"present.rule": "roving"}, "at least 2 roving codes"),
        ("oddball", {"paradigm.standard": ["1", "3"]}, "exactly 1 standard"),
        ("oddball", {"design.deviant_rate": 0.5}, "min_standards"),
        ("flip-flop", {"present.order": ["high-rar"]}, "Did you mean 'high-rare'"),
        ("flip-flop", {"present.trials": 3}, "fewer trials"),
        ("many-standards", {"present.blocks.control.rule": "oddball"}, "block 'control' has 8"),
    ],
)
def test_a_sequence_that_cannot_be_made_is_refused(preset, overrides, message):
    with pytest.raises(InputError, match=message):
        generate(load_settings(preset, overrides))


def test_only_a_plain_oddball_can_be_adaptive():
    assert adaptive_markers(load_settings("erpcore-mmn")) == ("80", "70")
    for preset in ("three-stimulus", "roving", "markov", "flip-flop"):
        with pytest.raises(InputError, match="one standard and one deviant"):
            adaptive_markers(load_settings(preset))

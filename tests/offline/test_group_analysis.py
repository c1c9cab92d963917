import json

import mne
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import special, stats

import rtmmn
from rtmmn.offline.group.analysis import analyse_group
from rtmmn.output.folder import read_table, write_table
from rtmmn_apps.cli import main
from tests.lab import CODES, Lab
from tests.offline.group_folders import MODELS, TIMES_S, write_cohort, write_participant

QUICK = {"group.recovery": False, "group.permutations": 0}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    return folder, np.stack([fit.log_bayes_factor for fit in write_cohort(folder, 8)], axis=1)


@pytest.fixture(scope="module")
def tables(cohort):
    window = {"evidence.amplitude_window_s": [0.11, 0.13], "group.snr_thresholds": [2.2]}
    return analyse_group(cohort[0], overrides=window).tables


def test_the_command_names_each_latencys_family_and_writes_a_report(cohort, tmp_path):
    done = CliRunner().invoke(main, ["group", str(cohort[0]), "--out", str(tmp_path / "out")])

    assert done.exit_code == 0, done.output
    winners = read_table(tmp_path / "out" / "winners.tsv")
    assert winners.best_model.tolist() == ["null", "SSA_10", "BLmadj_20"]
    assert winners.conclusive.all()
    assert (winners[["tpr", "ppv"]][1:] > 0.9).all(axis=None)
    assert "BLmadj_20" in done.output
    assert json.loads((tmp_path / "out" / "summary.json").read_text())["n_participants"] == 8
    assert "over 8 participants" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    with np.load(tmp_path / "out" / "log_bayes_factors.npz") as saved:
        assert saved["log_bayes_factor"] == pytest.approx(cohort[1])


def test_fixed_effects_follow_the_articles_equations(cohort, tables):
    summed, share = cohort[1][..., 0].sum(axis=1), np.array([1, 1, *[1 / 3] * 6])
    posterior = special.softmax(summed + np.log(share))
    expected = np.add.reduceat(posterior, [0, 1, 2, 5])

    families = tables["families"][tables["families"].time == TIMES_S[0]]
    assert families.fixed_probability.to_numpy() == pytest.approx(expected)
    odds = expected / (1 - expected) * 3
    assert np.exp(families.log_bayes_factor_against_rest.to_numpy()) == pytest.approx(odds)
    constants = tables["time_constants"].set_index(["family", "time"])
    averaged = special.softmax(summed[2:5]) @ [3, 10, 50]
    assert constants["mean"]["SSA", TIMES_S[0]] == pytest.approx(averaged)


def test_random_effects_are_given_by_model_and_by_family(cohort, tables):
    evidence = cohort[1][..., 1]
    pooled = np.log(np.add.reduceat(np.exp(evidence), [0, 1, 2, 5]) / [[1], [1], [3], [3]])
    for name, expected in [("models", evidence), ("families", pooled)]:
        rows = tables[name][tables[name].time == TIMES_S[1]]
        group = rtmmn.compare_group(expected)
        assert rows.protected_exceedance.to_numpy() == pytest.approx(group.protected_exceedance)
    assert tables["winners"].omnibus_risk[1] == pytest.approx(group.omnibus_risk)


def test_an_snr_subset_sums_only_those_above_the_threshold(cohort, tables):
    snr = tables["snr"][tables["snr"].time == TIMES_S[1]]
    assert snr.noise_sd.mean() == pytest.approx(2, rel=0.1)
    above = (snr.snr > 2.2).to_numpy()
    assert 0 < above.sum() < 8

    subsets = tables["snr_subsets"].set_index(["time", "family"])
    assert subsets.log_bayes_factor[TIMES_S[1], "DD"] == pytest.approx(cohort[1][1, above, 1].sum())
    assert TIMES_S[0] not in subsets.index


def test_the_window_amplitude_is_tested_over_participants(cohort, tables):
    means = [read_table(path).difference[1:].mean() for path in sorted(cohort[0].glob("*/erp.tsv"))]
    assert tables["amplitudes"].difference.tolist() == pytest.approx(means)
    expected, test = stats.ttest_1samp(means, 0), tables["amplitude_tests"].iloc[0]
    assert [test.t, test.p] == pytest.approx([expected.statistic, expected.pvalue])
    assert [test.low, test.high] == pytest.approx(expected.confidence_interval())


def test_polarity_keeps_those_whose_difference_has_that_sign(cohort, tables):
    result = analyse_group(cohort[0], overrides=QUICK | {"group.polarity": "positive"})
    positive = (tables["snr"].amplitude > 0).sum()
    assert result.tables["winners"][["time", "n_participants"]].values.tolist() == [
        [0.105, positive]
    ]


@pytest.mark.parametrize("score", ["scale-free", "published", "bic"])
def test_a_cohort_with_no_effect_gives_the_null(tmp_path, score):
    write_cohort(tmp_path, 12, ["null"] * 3, noise_sd=8, overrides={"evidence.score": score})
    winners = analyse_group(tmp_path, overrides=QUICK).tables["winners"]
    assert winners.winner.tolist() == ["null"] * 3


def test_a_mixed_population_is_compared_by_random_effects(tmp_path):
    for i in range(8):
        write_participant(tmp_path / str(i), i, ["SSA_10", "BLmadj_20" if i % 2 else "DD", "DD"], 6)
    winners = analyse_group(tmp_path, overrides=QUICK).tables["winners"]
    assert winners.effects.tolist() == ["fixed", "random", "fixed"]
    assert winners.conclusive.tolist() == [True, False, True]


def test_one_participant_cannot_decide_for_a_group(tmp_path):
    write_cohort(tmp_path, 3, ["null"] * 3, n_trials=40)
    write_participant(tmp_path / "loud", 9, ["BLmadj_20"] * 3, 6)
    winners = analyse_group(tmp_path, overrides=QUICK).tables["winners"]
    assert winners.fixed_winner.tolist() == ["BLmadj"] * 3
    assert not winners.conclusive.any()


def test_recovery_rates_match_fresh_cohorts_at_the_same_snr(tmp_path):
    models, truth, n_fresh = ["SSA_10", "BLmadj_20"], ["SSA_10"] * 40, 40
    times_s = 0.005 + 0.01 * np.arange(n_fresh)
    write_cohort(tmp_path, 8, truth, -0.5, models=models, times_s=times_s, n_trials=200)
    wanted = {"group.effects": "fixed", "group.models": models, "group.permutations": 0}
    tables = analyse_group(tmp_path, overrides=wanted).tables

    # The latencies are independent draws of one truth, so they are the fresh cohorts.
    simulated = tables["confusion"].query("true == 'SSA' and selected == 'SSA'").rate.mean()
    observed = (tables["winners"].winner == "SSA").mean()
    assert 0.6 < simulated < 0.95
    assert observed == pytest.approx(simulated, abs=2.5 * np.sqrt(0.8 * 0.2 / n_fresh))


def test_sessions_add_their_evidence_and_are_compared_as_conditions(tmp_path):
    fits = {}
    for i in range(8):
        for session, last in [("rest", "SSA_10"), ("task", "BLmadj_20")]:
            fits[i, session] = write_participant(
                tmp_path / f"{i}" / session,
                len(fits),
                ["BLmadj_20", "BLmadj_20", last],
                6,
                participant=f"sub-{i}",
                session=session,
            )
    result = analyse_group(tmp_path, overrides={"group.permutations": 0})

    both = fits[3, "rest"].log_bayes_factor + fits[3, "task"].log_bayes_factor
    assert result.cohort.log_bayes_factor[:, 3] == pytest.approx(both)
    same = result.tables["conditions"].protected_exceedance_same
    assert same.round(1).tolist() == [1, 1, 0]


def test_named_windows_and_blocks_are_compared_where_fit_wrote_them(tmp_path):
    for i, fit in enumerate(write_cohort(tmp_path / "in", 6, ["SSA_50", "SSA_10", "SSA_3"], 8)):
        evidence = read_table(tmp_path / "in" / f"p{i:02}" / "evidence.tsv")
        named = evidence.assign(start=evidence.time, end=evidence.time + 0.1)
        named["window"] = np.tile(["z", "<b>", "1"], len(fit.models))
        write_table(tmp_path / "in" / f"p{i:02}" / "window_evidence.tsv", named)
        blocks = pd.concat([evidence.assign(block=name) for name in "ab"])
        write_table(tmp_path / "in" / f"p{i:02}" / "block_evidence.tsv", blocks)
    result = analyse_group(tmp_path / "in", overrides={"group.permutations": 0})

    constants = result.tables["window_time_constants"].query("family == 'SSA'")
    assert constants.window.tolist() == ["z", "<b>", "1"]
    assert constants.participants_mode.tolist() == [50, 10, 3]
    assert result.tables["window_trends"].ranks_per_window[0] == pytest.approx(-1, abs=0.1)
    assert (result.tables["window_winners"].tpr > 0.9).all()
    assert (result.tables["conditions"].exceedance_same > 0.99).all()
    assert "&lt;b&gt;" in (result.save(tmp_path / "out") / "report.html").read_text(
        encoding="utf-8"
    )


def test_clusters_are_mnes_and_survive_bad_flat_and_shuffled_channels(tmp_path):
    write_cohort(tmp_path / "in", 8, models=MODELS[:3])
    montage = mne.channels.make_standard_montage("biosemi32")
    info = mne.create_info(montage.ch_names, 100, "eeg")
    info.set_montage(montage)
    rng, front = np.random.default_rng(0), [montage.ch_names.index(n) for n in ("Fz", "FC1", "FC2")]
    microvolts = rng.normal(size=(8, 32, 30))
    microvolts[:, front, 12:18] -= 4
    microvolts[:, montage.ch_names.index("Oz")] = 0
    for i, own in enumerate(microvolts):
        evoked = mne.EvokedArray(own * 1e-6, info, comment="2", verbose="error")
        evoked.reorder_channels(
            rng.permutation(montage.ch_names).tolist() if i else montage.ch_names
        )
        if i == 1:
            evoked.info["bads"] = ["P7"]
            evoked.data[evoked.ch_names.index("P7")] = 1
        evoked.save(tmp_path / "in" / f"p{i:02}" / "differences-ave.fif", verbose="error")
    result = analyse_group(tmp_path / "in", overrides={"group.recovery": False})

    found = result.tables["clusters"].query("over == 'channels and times' and p < 0.05")
    assert len(found) == 1
    mask = result.scalp[0].significant
    assert mask[12:18, front].all()
    assert mask.sum() < 30
    t = stats.ttest_1samp(microvolts.swapaxes(1, 2)[:, mask], 0).statistic
    assert found.summed_t.item() == pytest.approx(t.sum(), rel=1e-5)
    assert found.p.item() == pytest.approx(2 / 2**8)  # no other choice of signs does as well
    saved = result.save(tmp_path / "out") / "grand-average-1-ave.fif"
    assert np.abs(mne.read_evokeds(saved, verbose="error")[0].data).max() < 6e-6


def test_meg_neighbours_come_from_the_helmets_template(tmp_path):
    write_cohort(tmp_path, 6, models=MODELS[:3], n_trials=60)
    template, names = mne.channels.read_ch_adjacency("neuromag306mag")
    layout = mne.channels.read_layout("Vectorview-mag")
    info = mne.create_info(layout.names[::-1], 100, "mag")
    for channel, place in zip(info["chs"], layout.pos[::-1], strict=True):
        channel["loc"][:3] = [*place[:2], 0.1]
    patch = [names[i].replace("MEG", "MEG ") for i in template.toarray()[40].nonzero()[0]]
    tesla = np.random.default_rng(1).normal(0, 1e-15, (6, 102, 4))
    tesla[:, [info.ch_names.index(name) for name in patch], 2] += 50e-15
    for folder, own in zip(sorted(tmp_path.iterdir()), tesla, strict=True):
        mne.EvokedArray(own, info, comment="2").save(folder / "differences-ave.fif")
    wave = analyse_group(tmp_path, overrides={"group.recovery": False}).scalp[0]

    assert set(np.array(wave.channels)[wave.significant[2]]) >= set(patch)
    assert wave.difference.max() == pytest.approx(52, abs=3)


def test_folders_from_fit_and_from_replay_are_both_understood(tmp_path):
    fits = []
    for seed in range(3):
        path = Lab(n_trials=150, seed=seed).write(tmp_path / f"{seed}.xdf")
        run = rtmmn.replay if seed == 2 else rtmmn.fit
        fits.append(run(path, models="mmn27", out=tmp_path / "in" / str(seed), **CODES))
    result = analyse_group(tmp_path / "in")

    summed = sum(
        read_table(path).set_index(["model", "time"]).log_bayes_factor
        for path in tmp_path.glob("in/*/evidence.tsv")
    )
    ours = result.tables["models"].set_index(["model", "time"]).log_bayes_factor
    assert ours["DD"].to_numpy() == pytest.approx(summed["DD"].loc[0:].to_numpy())
    assert result.tables["winners"].tpr.notna().any()
    assert len(result.scalp[0].labels) == 2
    trees = [fit.patterns.set_index("pattern").amplitude for fit in fits[:2]]
    tree = result.tables["patterns"].set_index("pattern").amplitude
    assert tree["BBA"] == pytest.approx((trees[0]["BBA"] + trees[1]["BBA"]) / 2)
    rare = np.mean([fit.rarity.difference for fit in fits[:2]], axis=0)
    assert result.tables["rarity"]["mean"].to_numpy() == pytest.approx(rare)
    assert ["causal filters" in note for note in result.notes].count(True) == 1
    assert "Local patterns" in (result.save(tmp_path / "out") / "report.html").read_text("utf-8")


def test_auxiliary_channels_stay_out_of_scalp_clusters(tmp_path):
    write_cohort(tmp_path, 6, models=MODELS[:3], n_trials=60)
    scalp = ["Fz", "FCz", "Cz", "C3", "C4", "Pz"]
    info = mne.create_info(["EXG1", *scalp], 100, ["misc"] + ["eeg"] * 6).set_montage("biosemi64")
    microvolts = np.random.default_rng(1).normal(0, 0.1, (6, 7, 3))
    microvolts[:, :3, 1] += 5
    for folder, own in zip(sorted(tmp_path.iterdir()), microvolts, strict=True):
        mne.EvokedArray(own * 1e-6, info, comment="2").save(folder / "differences-ave.fif")
    wave = analyse_group(tmp_path, overrides={"group.recovery": False}).scalp[0]

    assert wave.channels == scalp
    assert wave.difference.max() == pytest.approx(5, abs=0.5)
    assert wave.clusters[0][0][1, :2].all()  # neighbours are joined

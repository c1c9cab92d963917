import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

import rtmmn
from rtmmn.evidence.trials import Trials
from rtmmn.models.catalogue import choose_models
from rtmmn.offline.recovery import simulation
from rtmmn.offline.recovery.study import detection_power, recover
from rtmmn.output.folder import read_table
from rtmmn_apps.cli import main
from tests.offline.group_folders import oddball, write_cohort

NAMES = ["SSA_10", "BLsurp_20", "BLpwpe_20", "BLmadj_20"]
SMALL = {
    "recover.amplitudes_uv": [2],
    "recover.noise_sds_uv": [6],
    "recover.sample_sizes": [2, 4],
    "recover.trial_counts": [100],
    "recover.participants": 4,
}


@pytest.mark.parametrize("score", ["scale-free", "published", "bic"])
def test_mixing_sums_equals_fitting_the_simulated_trials(score):
    sequence = oddball(np.random.default_rng(1), 200)
    values, include = rtmmn.predict(sequence, NAMES).to_numpy(), np.arange(200) % 9 > 0
    design = simulation.Design(values, Trials.of(sequence, include=include))
    recording = simulation.Recording(
        design, choose_models(NAMES), score, 4, np.random.default_rng(2)
    )

    mixed = recording.log_bayes_factor(
        np.array([3, 0]), np.array([[9.0], [-2]]), np.array([4.0, 7])
    )

    half = np.random.default_rng(2).standard_normal((200, 2))
    data = -2 * values[:, :1] + 7 * np.hstack([half, -half])
    direct = rtmmn.fit_amplitudes(data, sequence, NAMES, score, include)
    assert mixed[:, 1] == pytest.approx(direct.log_bayes_factor, abs=1e-6)


@pytest.mark.parametrize("effects", ["fixed", "random"])
def test_bootstrapped_rates_match_groups_simulated_afresh(tmp_path, effects):
    rng = np.random.default_rng(3)
    sequence = oddball(rng, 200)
    (tmp_path / "tones.csv").write_text("code\n" + "\n".join(map(str, sequence)))
    wanted = SMALL | {"recover.effects": effects, "recover.groups": 4000}
    result = recover(tmp_path / "tones.csv", overrides=wanted, standard="0", deviant="1")

    values = rtmmn.predict(sequence, NAMES).to_numpy()
    signal = 2 * values / (values[sequence == 1].mean(axis=0) - values[sequence == 0].mean(axis=0))
    data = signal[:, None, :, None] + rng.normal(0, 6, (200, 4, 4, 1500))
    evidence = rtmmn.fit_amplitudes(data, sequence, NAMES).log_evidence
    standing = evidence.sum(axis=1) if effects == "fixed" else rtmmn.compare_group(evidence).alpha
    expected = (standing.argmax(axis=0)[..., None] == np.arange(4)).mean(axis=1)
    assert result.confusions["grid"].rates[0] == pytest.approx(expected, abs=0.06)


def test_the_articles_findings_come_back():
    wanted = SMALL | {
        "evidence.score": "published",
        "present.trials": 560,
        "recover.participants": 54,
        "recover.realisations": 40,
        "recover.amplitudes_uv": [0.1, 2, 12],
        "recover.noise_sds_uv": [10],
    }
    low, middle, high = recover(overrides=wanted).confusions["grid"].rates

    assert high == pytest.approx(np.eye(4), abs=0.01)
    errors = middle + middle.T - 2 * np.diag(middle.diagonal())
    assert np.unravel_index(errors.argmax(), (4, 4)) == (1, 2)
    assert min(simulation.distances(low)) > 1.5  # neither right nor random
    assert np.ptp(low, axis=0).max() < 0.15  # and much the same whatever is true


def test_summaries_of_a_confusion_matrix():
    confusion = np.array([[0.9, 0.1, 0], [0.6, 0.4, 0], [0.5, 0.5, 0]])
    assert simulation.true_positive_rate(confusion).tolist() == [0.9, 0.4, 0]
    expected = [0.45, 0.4, np.nan]
    assert simulation.positive_predictive_value(confusion) == pytest.approx(expected, nan_ok=True)
    assert simulation.distances(confusion) == pytest.approx((3.4, 37 / 15))


def test_power_to_find_a_difference_is_that_of_simulated_t_tests(tmp_path):
    assert detection_power(34, 0.5) == pytest.approx(0.808, abs=0.001)  # Cohen's textbook case
    assert detection_power(np.array([900]), 30).tolist() == [1]
    (tmp_path / "tones.csv").write_text("code\n" + "a\na\na\nb\n" * 10)
    power = recover(tmp_path / "tones.csv", overrides=SMALL, standard="a", deviant="b").power

    rng = np.random.default_rng(4)
    noise = rng.normal(0, 10, (5000, 4, 100))
    measured = (
        rng.normal(2.5, 1.25, (5000, 4)) + noise[..., :25].mean(-1) - noise[..., 25:].mean(-1)
    )
    expected = (stats.ttest_1samp(measured, 0, axis=1).pvalue < 0.05).mean()
    found = power.query("to_find == 'difference' and n_participants == 4").power.item()
    assert found == pytest.approx(expected, abs=0.025)


def test_the_command_recovers_by_latency_from_results_folders(tmp_path):
    write_cohort(tmp_path / "in", 6)
    typed = [f"--set={key}={value}" for key, value in SMALL.items()]
    folders = [str(tmp_path / "in"), "--out", str(tmp_path / "out")]
    done = CliRunner().invoke(main, ["recover", *folders, "--models", "DD,BLmadj_20", *typed])

    assert done.exit_code == 0, done.output
    by_latency = read_table(tmp_path / "out" / "latency_recovery.tsv").groupby("time")
    assert by_latency.amplitude.first().tolist() == pytest.approx([0, 3, 3], abs=0.3)
    assert by_latency.tpr.mean().tolist() == pytest.approx([0.5, 1, 1], abs=0.15)
    assert read_table(tmp_path / "out" / "participants_needed.tsv").BLmadj_20.tolist() == [2]
    assert "own amplitude and noise" in (tmp_path / "out" / "report.html").read_text("utf-8")


def test_a_design_with_no_rare_item_needs_amplitudes_as_sds():
    wanted = SMALL | {"recover.models": "IF_inf,AF_13,TP_6", "present.trials": 800}
    with pytest.raises(rtmmn.InputError, match="amplitude_is=sd"):
        recover(config="markov", overrides=wanted)
    result = recover(config="markov", overrides=wanted | {"recover.amplitude_is": "sd"})
    assert result.confusions["grid"].rates[0] == pytest.approx(np.eye(3), abs=0.01)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"recover.models": "all"}, "from 2 to 30 models"),
        ({"recover.sample_sizes": [2.5]}, "whole number"),
        ({"recover.noise_sds_uv": [0]}, "above 0"),
        ({"present.trials": 5}, "only 5 scored trials"),
    ],
)
def test_impossible_studies_are_refused(changes, message):
    with pytest.raises(rtmmn.InputError, match=message):
        recover(overrides=SMALL | changes)

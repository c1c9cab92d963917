import math

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import rtmmn
from rtmmn.config.load import load_settings
from rtmmn.design.predict import read_stimuli
from rtmmn.output.tracker_plot import draw_trackers
from rtmmn_apps.cli import main

SEQUENCE = [0] * 11 + [1, 1] + [0] * 20 + [1, 0]
CODES = ["--standard", "1", "--deviant", "2"]


@pytest.fixture
def events(tmp_path):
    table = pd.DataFrame({"onset": 0.35 * np.arange(35), "value": np.add(SEQUENCE, 1)})
    table["frequency"] = 650 + 50 * table["value"]
    table.to_csv(tmp_path / "events.csv", index=False)
    return tmp_path / "events.csv"


@pytest.fixture
def run(tmp_path):
    def run(table, *options):
        arguments = ["predict", table, *options, "--out", tmp_path / "out"]
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)

    return run


@pytest.fixture
def trials(run, tmp_path):
    def trials(*arguments):
        result = run(*arguments)
        assert result.exit_code == 0, result.output
        path = tmp_path / "out" / "trials.tsv"
        return pd.read_csv(path, sep="\t", dtype={"marker": str}), result.output

    return trials


def test_python_gives_one_column_per_model():
    found = rtmmn.predict([0, 0, 1], models=["SSA_10", "IF_inf"])
    assert list(found) == ["SSA_10", "IF_inf"]
    assert found["SSA_10"].tolist() == pytest.approx([1, math.exp(-0.1), 1])
    assert found["IF_inf"].tolist() == pytest.approx([1, math.log2(3 / 2), 2])
    assert rtmmn.predict([]).shape == (0, 194)


def test_python_takes_onsets_and_features():
    onsets, pitch = np.arange(30.0), np.full(30, 700)
    onsets[10], pitch[20] = 9.6, 750
    found = rtmmn.predict([0] * 30, "Kalman", onsets=onsets, features={"pitch": pitch})
    assert np.flatnonzero(found["kalman_mismatch"]).tolist() == [10, 20]
    with pytest.raises(rtmmn.InputError, match="30 trials"):
        rtmmn.predict([0] * 30, onsets=onsets[1:])


@pytest.mark.parametrize("options", [["--column", "Value"], ["--column", "2"], []])
def test_markers_give_pythons_values_in_one_file(trials, events, tmp_path, options):
    found, _ = trials(events, *CODES, *options)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["trials.tsv"]
    assert list(found)[:5] == ["trial", "onset", "marker", "condition", "status"]
    assert found.iloc[11, :5].tolist() == [12, pytest.approx(3.85), "2", "deviant", "ok"]
    expected = rtmmn.predict(SEQUENCE)
    np.testing.assert_allclose(found[list(expected)], expected, atol=1e-9)


@pytest.mark.parametrize("codes", [CODES, []])
def test_features_name_the_tracker(trials, events, codes):
    found, _ = trials(events, "--features", "frequency", *codes)
    assert found["kalman_source"].dropna().to_dict() == dict.fromkeys([11, 33], "frequency:value")
    assert np.flatnonzero(found["kalman_mismatch"]).tolist() == [11, 33]
    np.testing.assert_allclose(found["TP_6"], rtmmn.predict(SEQUENCE, "TP_6")["TP_6"])
    assert found["DD"].isna().all() == (not codes)


def test_random_features_leave_the_counting_models_without_values(trials, tmp_path):
    pitch = np.random.default_rng(0).uniform(500, 1500, 100)
    pd.DataFrame({"pitch": pitch}).to_csv(tmp_path / "t.csv", index=False)
    found, said = trials(tmp_path / "t.csv", "--features", "pitch")
    assert found[["onset", "marker", "SSA_10"]].isna().all(axis=None)
    assert found["kalman_surprise"].between(0, 1).sum() == 100
    assert "only the Kalman" in said


def test_other_rows_are_listed_and_block_markers_reset(trials, tmp_path):
    text = "Run 1\n\nMarker;Pitch\nS  1;700,5\nkey;left\n1;700,5\nnew;\n1;700,5\n2;750\n"
    (tmp_path / "t.csv").write_text(text)
    reset = ["--set", "paradigm.blocks.new.reset=true"]
    found, said = trials(tmp_path / "t.csv", *CODES, "--features", "pitch", *reset)
    assert found["marker"].tolist() == ["S  1", "1", "1", "2"]
    assert found["SSA_10"].tolist() == pytest.approx([1, math.exp(-0.1), 1, 1])
    assert "'key' × 1" in said


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "Give --column"),
        (["--column", "value"], "'1' × 32, '2' × 3"),
        (["--column", "valeu", *CODES], "Did you mean 'value'"),
        (["--standard", "1", "--deviant", "3"], "deviant code '3'"),
        (["--features", "frequncy"], "Did you mean 'frequency'"),
        ([*CODES, "--models", "SSB"], "no model"),
        ([*CODES, "--plot", "a.txt"], "endings"),
        ([*CODES, "--set", "kalman.change=pitch"], "no feature"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(run, events, tmp_path, options, message):
    result = run(events, *options)
    assert result.exit_code != 0
    assert message in result.stderr
    assert not (tmp_path / "out").exists()


def test_the_plot_is_written_and_never_overwritten(run, events, tmp_path):
    options = ["--features", "frequency", "--plot", tmp_path / "plot.svg"]
    assert run(events, *options).exit_code == 0
    assert "frequency" in (tmp_path / "plot.svg").read_text()
    (tmp_path / "out" / "trials.tsv").unlink()
    assert "nothing is overwritten" in run(events, *options).stderr


def test_the_plot_rings_the_mismatches(events):
    sequence = read_stimuli(events, load_settings(overrides={"markers.features": "frequency"}))
    axes = draw_trackers(list(sequence.readings())).axes
    assert [row.get_ylabel() for row in axes] == ["frequency", "interval (s)", "surprise"]
    rings = [line.get_xydata().tolist() for line in axes[0].lines if line.get_markersize() > 10]
    assert rings == [[[12, 750], [34, 750]], []]


@pytest.mark.parametrize(
    ("preset", "deviants", "others"),
    [("erpcore-mmn", "70", "1|4"), ("three-tone", "oddball.*|noise.*", "response|ignore")],
)
def test_real_event_tables(data_dir, preset, deviants, others):
    paths = sorted(data_dir.glob(f"bids-events-{preset}/sub-*/eeg/*_events.tsv"))
    assert paths
    for path in paths:
        rows = pd.read_csv(path, sep="\t", dtype={"value": str})
        rows = rows[~rows["value"].str.fullmatch(others)].reset_index()
        found = pd.DataFrame(read_stimuli(path, load_settings(preset)).trials("Kalman"))
        deviant = rows["value"].str.fullmatch(deviants)
        assert found["onset"].tolist() == pytest.approx(rows["onset"].tolist())
        assert (found["condition"] == "deviant").tolist() == deviant.tolist()
        assert found["kalman_mismatch"][deviant].sum() >= 3
        # The only standards that fire are late, mostly after a row marked "ignore".
        gap = rows["onset"].diff() > 1.15
        assert found["kalman_mismatch"][~deviant].tolist() == gap[~deviant].astype(int).tolist()


def test_features_without_names_are_refused():
    with pytest.raises(rtmmn.InputError, match="by name"):
        rtmmn.predict([0, 1, 0], features=[500, 550, 500])

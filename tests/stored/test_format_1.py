"""What version 0.1.0 stored of `Lab(n_trials=40, effect_uv=-12)` must open in every later one.

The archive holds a live run's folder, a fit of it and its settings, without the reports. Never
write it anew: a new format gets an archive of its own.
"""

import shutil
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import rtmmn
from rtmmn.config.load import as_toml, load_settings
from rtmmn.output.folder import read_summary, read_table
from rtmmn_apps.cli import main
from tests.lab import Lab


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format_1.zip"), tmp_path)
    return tmp_path


def run(*arguments):
    done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output


def test_a_recording_replays_to_the_stored_trials_and_averages(stored):
    run("replay", stored / "live", "--no-gui", "--out", stored / "again")
    for name in ("trials.tsv", "erp.tsv", "evidence.tsv"):
        # The verdict's method may improve between versions.
        then, now = (read_table(stored / folder / name) for folder in ("live", "again"))
        if name == "trials.tsv":
            then = then.drop(columns="log_bayes_factor")
        pd.testing.assert_frame_equal(now[list(then)], then, rtol=1e-4, atol=1e-4)
    deviant = rtmmn.replay(stored / "live").trials["condition"] == "deviant"
    np.testing.assert_array_equal(deviant, Lab(n_trials=40).deviant)


def test_results_folders_join_a_group(stored):
    run("group", stored / "live", stored / "fit", "--out", stored / "group")
    assert len(read_table(stored / "group" / "participants.tsv")) == 2
    assert [read_summary(stored / name)["n_trials"] for name in ("live", "fit")] == [40, 40]


def test_every_setting_keeps_its_value(stored):
    then = tomllib.loads((stored / "settings.toml").read_text())
    now = tomllib.loads(as_toml(load_settings(stored / "settings.toml")))
    for section, values in then.items():
        if isinstance(values, dict):
            assert {key: now[section][key] for key in values} == values

import json
import re
import signal
import subprocess
import sys
import tomllib
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import rtmmn
from rtmmn.config.load import PRESETS, as_toml
from rtmmn.output.folder import read_table, write_table
from rtmmn_apps.cli import COMMANDS, main
from tests.lab import CODES, Lab, eeg_stream, texts

CODE_OPTIONS = ["--standard", "1", "--deviant", "2", "--no-gui"]


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_help_imports_nothing_heavy():
    code = "import sys, rtmmn_apps.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert not {"numpy", "pydantic", "rich"} & set(loaded.split())


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name):
    assert invoke(name, "--help").output.startswith("Usage:")


def test_replay_writes_the_results_folder_and_never_overwrites_it(tmp_path):
    lab, out = Lab(n_trials=120), tmp_path / "out"
    arguments = ["replay", lab.write(tmp_path / "run.xdf"), *CODE_OPTIONS, "--out", out]
    done = invoke(*arguments)
    summary = json.loads((out / "summary.json").read_text())
    assert f"differ, since trial {summary['detected_at_trial']}" in done.stdout
    assert (summary["format_version"], summary["n_trials"], summary["n_flagged"]) == (1, 120, 0)
    assert summary["settings"]["filter"]["notch_hz"] == [50, 60]

    trials, erp, evidence = (
        read_table(out / f"{name}.tsv") for name in ("trials", "erp", "evidence")
    )
    assert list(trials)[:7] == ["trial", "onset", "marker", "condition", "status", "null", "DD"]
    expected = rtmmn.predict(lab.deviant, ["mmn27", "observers"])
    np.testing.assert_allclose(trials[list(expected)], expected, atol=1e-9)
    assert list(erp)[:6] == [
        "contrast",
        "time",
        "standard",
        "deviant",
        "difference",
        "standard_error",
    ]
    assert list(evidence)[:4] == ["model", "family", "time", "log_bayes_factor"]
    fixed = evidence[evidence.model == "DD"].set_index("time").log_bayes_factor
    assert fixed.idxmax() == pytest.approx(0.165, abs=0.021)

    before = (out / "trials.tsv").read_bytes()
    refused = invoke(*arguments)
    assert (refused.exit_code, (out / "trials.tsv").read_bytes()) == (1, before)
    assert "nothing is overwritten" in refused.stderr


def test_users_text_stays_text(tmp_path):
    lab, out = Lab(), tmp_path / "out"
    deviant = '=cmd|"<script>[red]$x$\t\x1b[2J'
    lab.markers.values = texts(np.where(lab.deviant, deviant, "-1"))
    lab.eeg.stream = replace(eeg_stream(["<img src=x>", "[/b]", "@a", "b", "c", "d"]), name="[/i]")
    path = lab.write(tmp_path / "run.xdf")
    done = invoke(
        "replay", path, "--standard", "-1", "--deviant", deviant, "--no-gui", "--out", out
    )
    assert "[/b]" in done.stderr
    assert "[red]" in done.stdout
    assert "\x1b" not in done.output + invoke("streams", path).output
    assert set(read_table(out / "trials.tsv").marker) == {
        "-1",
        "'" + re.sub("[\t\x1b]", " ", deviant),
    }
    page = (out / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "<img src=x" not in page


def test_every_public_recording_is_analysed_or_explained(data_dir):
    suffixes = (".xdf", ".csv", ".tsv", ".fif", ".edf", ".bdf", ".vhdr", ".set")
    # The Muse and vowel folders hold dozens of one kind.
    kinds = {
        (p.parts[len(data_dir.parts)], p.suffix, p.suffix == ".xdf" and p.name): p
        for p in sorted(data_dir.rglob("*"))
        if p.suffix in suffixes
    }
    for path in kinds.values():
        assert invoke("streams", path).exit_code in (0, 1)
        try:
            outcome = rtmmn.replay(path, models="DD", **CODES).summary["n_trials"] > 100
        except rtmmn.InputError as error:
            outcome = re.search(
                "No marker|no (EEG|marker) stream|averages|no EEG|limits|more than one",
                str(error),
            )
        assert outcome, path


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[epochs]\nreject_vu = 3", "Did you mean 'reject_uv'"),
        ("[epoch]\nroi = 'Fz'", "Did you mean 'epochs'"),
        ("[filter]\nhighpass_hz = 0,1", "line 2"),
        ("[filter]\nhighpass_hz = 40", "below lowpass_hz"),
        ("[epochs]\ntmax_s = 600", "epochs.tmax_s is 600"),
        ("[evidence]\nmodels = ['SAS']", "Did you mean 'SSA'"),
        ("[paradigm]\ncontext = 'S  1'", "both standard and context"),
        ("format_version = 2", "format_version"),
    ],
)
def test_a_wrong_settings_file_is_explained(tmp_path, text, cause):
    (tmp_path / "lab.toml").write_text(text)
    (tmp_path / "run.xdf").write_bytes(b"XDF:")
    done = invoke("replay", tmp_path / "run.xdf", *CODE_OPTIONS, "--config", tmp_path / "lab.toml")
    assert done.exit_code == 1
    assert cause in done.stderr


def test_settings_as_people_save_them(tmp_path):
    text = '\ufeff[Epochs]\r\n\r\nROI = "Fz, Cz"\r\n[paradigm]\r\nstandard = 1\r\n'
    (tmp_path / "lab.toml").write_bytes(text.encode())
    overrides = ["eeg.unit=V", "filter.notch_hz=50", "eeg.bad=[O1,O2]"]
    found = rtmmn.load_settings(tmp_path / "lab.toml", overrides, deviant=("2",))
    assert (found.epochs.roi, found.paradigm.codes) == (("Fz", "Cz"), ("1", "2"))
    assert (found.eeg.unit, found.filter.notch_hz, found.eeg.bad) == ("V", (50,), ("O1", "O2"))


@pytest.mark.parametrize("preset", sorted(path.stem for path in PRESETS.glob("*.toml")))
def test_presets_survive_being_stored(preset):
    settings = rtmmn.load_settings(preset)
    again = rtmmn.load_settings(base=tomllib.loads(as_toml(settings)))
    assert again.model_dump() == settings.model_dump()


def test_an_interrupted_or_failing_python_replay_returns_no_partial_result(tmp_path):
    path = Lab().write(tmp_path / "run.xdf")
    with pytest.raises(KeyboardInterrupt):
        rtmmn.replay(path, on_trial=lambda _: signal.raise_signal(signal.SIGINT), **CODES)
    with pytest.raises(ZeroDivisionError):
        rtmmn.replay(path, on_trial=lambda _: 1 / 0, **CODES)


def test_tables_keep_every_digit(tmp_path):
    numbers = np.append(np.random.default_rng(0).normal(size=2500) ** 99, [np.nan, -np.inf, 0])
    write_table(tmp_path / "t.tsv", {"text": ["=1"] * len(numbers), "x": numbers})
    rows = [line.split("\t") for line in (tmp_path / "t.tsv").read_text().splitlines()[1:]]
    assert {text for text, _ in rows} == {"'=1"}
    np.testing.assert_array_equal([float(x.replace("n/a", "nan")) for _, x in rows], numbers)

"""Presenter, participant and monitor as separate processes, over real LSL."""

import csv
import json
import os
import subprocess
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pylsl
import pytest
import pyxdf

from rtmmn.config.load import as_toml, load_settings
from rtmmn.errors import InputError
from rtmmn.present.children import Child
from rtmmn.present.demo import demo_settings, demo_traits
from rtmmn.sources.simulator import Traits
from tests.lab import RTMMN, wait_for

PATIENCE_S = 240
until = partial(wait_for, seconds=PATIENCE_S)


@pytest.fixture
def rtmmn(tmp_path):
    """Starts commands, and kills any that a failing test leaves behind."""
    with ExitStack() as stack:

        def start(*arguments, **environment):
            command = [*RTMMN, *arguments]
            process = subprocess.Popen(
                command, cwd=tmp_path, stdin=subprocess.DEVNULL, env={**os.environ, **environment}
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


def rows(path):
    """The complete rows of a table that may still be growing."""
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return list(csv.DictReader(lines, delimiter="\t"))


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def test_the_loop_outlives_a_killed_monitor_and_obeys_the_next_ones_stop(rtmmn, name, tmp_path):
    settings = load_settings(
        "oddball",
        {
            "eeg.stream": f"{name}-eeg",
            "markers.stream": name,
            "present": {"stream": name, "interval_s": 0.2, "trials": 5000, "seed": 1},
            "design": {"deviant_rate": 0.25, "min_standards": 1, "max_standards": 7},
            "epochs.tmax_s": 0.35,
            "evidence.models": "mmn27",
        },
    )
    (tmp_path / "lab.toml").write_text(as_toml(settings, complete=False))
    live = ("live", "--config", "lab.toml", "--no-gui", "--publish")
    presenter = rtmmn(
        "present", "--config", "lab.toml", "--adaptive", "--silent", "--out", "played"
    )
    log = tmp_path / "played" / "stimuli.tsv"

    def count(column, value):
        assert presenter.poll() is None
        return sum(row[column] == value for row in rows(log))

    with Child.participant(settings, Traits(effect=15, blinks_per_minute=0)) as participant:
        participant.wait_until_ready()
        first = rtmmn(*live, "--out", "killed")
        until(lambda: count("source", "advice") >= 10)
        first.kill()
        until(lambda: count("reason", "no monitor") >= 5)
        n_before = len(rows(log))
        second = rtmmn(*live, "--set", "stop={response=true, end_run=true}", "--out", "stopped")
        assert (presenter.wait(PATIENCE_S), second.wait(PATIENCE_S)) == (0, 0)

    played, record = rows(log), summary(tmp_path / "played")
    markers = [row["marker"] for row in played]
    assert record["ended"] == "monitor: response"
    assert record["fallback"]["no monitor"] == sum(row["reason"] == "no monitor" for row in played)
    assert sum(row["source"] == "advice" for row in played[n_before:]) >= 5
    *runs, _ = map(len, "".join(markers).split("2"))
    assert 1 <= min(runs) <= max(runs) <= 7
    assert abs(len(runs) - len(played) / 4) <= 3.75
    stamps = [float(row["stamp"]) for row in played]
    assert np.median(np.diff(stamps)) == pytest.approx(0.2, abs=0.005)

    assert summary(tmp_path / "stopped")["detected_at_trial"] is not None
    for folder in ("killed", "stopped"):
        streams, _ = pyxdf.load_xdf(
            tmp_path / folder / "recording.xdf", dejitter_timestamps=False, synchronize_clocks=False
        )
        (stream,) = (stream for stream in streams if stream["info"]["name"] == [name])
        start = stamps.index(stream["time_stamps"][0])
        recorded = [marker for (marker,) in stream["time_series"]]
        assert (start == 0) == (folder == "killed")
        assert recorded == markers[start : start + len(recorded)]
    assert [row["marker"] for row in rows(tmp_path / "stopped" / "trials.tsv")] == recorded


def test_the_demo_runs_to_its_verdict_and_ends_with_its_sequence(rtmmn, tmp_path):
    demo = rtmmn(
        *("demo", "--config", "roving", "--no-gui", "--seed", "2", "--effect", "15", "--out", "d"),
        *("--set", "present={trials=80, interval_s=0.2, train_lengths=[3, 6]}"),
    )
    assert demo.wait(PATIENCE_S) == 0
    trials = rows(tmp_path / "d" / "trials.tsv")
    assert len(trials) == 80
    assert {row["status"] for row in trials} <= {"ok", "artefact"}
    assert summary(tmp_path / "d")["detected_at_trial"] is not None


def test_the_demo_overrides_lsl_settings_and_its_children_die_with_it(rtmmn, tmp_path):
    # If any of its processes obeyed this file, that one would see no other.
    own = tmp_path / "lsl.cfg"
    loopback = Path(os.environ["LSLAPICFG"]).read_text()
    own.write_text(loopback.replace("[lab]", "[lab]\nSessionID = elsewhere"))
    demo = rtmmn("demo", "--adaptive", "--no-gui", "--out", "d", LSLAPICFG=str(own))
    trial = until(lambda: demo.poll() is not None or rows(tmp_path / "d" / "trials.tsv"))
    assert demo.poll() is None
    assert trial[0]["marker"] == "1"
    recording = (tmp_path / "d" / "recording.xdf").read_bytes().decode(errors="ignore")
    until(lambda: any(s.name() in recording for s in pylsl.resolve_byprop("type", "EEG", 9, 1.0)))

    children = psutil.Process(demo.pid).children()
    assert len(children) >= 2
    demo.kill()
    until(lambda: not any(map(is_alive, children)))


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_the_demo_keeps_a_labs_paradigm_and_the_users_overrides_but_not_its_hardware():
    lab = {"eeg.unit": "V", "eeg.reference": "M1,M2", "markers.trigger_channel": "Status"}
    overrides = ["present.interval_s=0.9"]
    one, two = (
        demo_settings(load_settings("flip-flop", lab), overrides, adaptive=False) for _ in range(2)
    )
    assert (one.eeg.unit, one.markers.trigger_channel, one.present.interval_s) == (None, None, 0.9)
    assert one.paradigm == load_settings("flip-flop").paradigm
    assert len({one.eeg.stream, one.markers.stream, two.eeg.stream, two.markers.stream}) == 4
    assert demo_traits(one, 1).channels[-2:] == ("M1", "M2")
    with pytest.raises(InputError, match="adaptive"):
        demo_settings(one, (), adaptive=True)

"""The client against real LSL outlets, on which each test plays the monitor's part."""

import json
import runpy
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import pylsl
import pytest

from rtmmn.client import MOST_UNANSWERED, OUTLETS, Client
from rtmmn.errors import InputError
from tests.lab import wait_for


class Outlets:
    def __init__(self, name):
        self.stimuli, self.trials = (
            pylsl.StreamOutlet(
                pylsl.StreamInfo(outlet, "Markers", 1, 0, "string", f"{outlet}:{name}")
            )
            for outlet in OUTLETS
        )

    def say(self, **message):
        self.stimuli.push_sample([json.dumps(message)])

    def advise(self, client, stamp, advice):
        """Returns once the client has the advice."""
        before = client._monitor.advice
        self.say(trial=9999, stamp=stamp, advice=advice, stop=None)
        wait_for(lambda: client._monitor.advice is not before)


def play(client, n_trials):
    records = []
    for _ in range(n_trials):
        client.choose()
        records.append(client.mark())
    return records


def runs(records):
    return [len(run) for run in "".join(record.marker for record in records).split("2")]


def test_importing_the_client_needs_only_pylsl():
    code = """import sys, pylsl
before = set(sys.modules)
import rtmmn.client
print({name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "{'rtmmn'}\n"


def test_without_a_monitor_a_seeded_fallback_keeps_the_limits_and_is_logged(name, tmp_path, caplog):
    limits = {"deviant_rate": 0.15, "min_standards": 3, "max_standards": 9, "seed": 5, "name": name}
    with Client(**limits, log=tmp_path / "log.jsonl") as client, Client(**limits) as twin:
        records = play(client, 1000)
        assert runs(play(twin, 1000)) == runs(records)
    *whole, _ = runs(records)
    assert (min(whole), max(whole)) == (3, 9)
    assert abs(len(whole) - 150) <= 3
    logged = list(map(json.loads, (tmp_path / "log.jsonl").read_text().splitlines()))
    assert [(line["marker"], line["stamp"]) for line in logged] == [r[:2] for r in records]
    assert {(line["source"], line["reason"]) for line in logged} == {("fallback", "no monitor")}
    assert "fallback sequence" in caplog.text
    with pytest.raises(InputError, match="nothing is overwritten"):
        Client(name=name, log=tmp_path / "log.jsonl")


def test_advice_is_matched_by_stamp_and_used_only_while_it_holds(name):
    monitor = Outlets(name)
    with Client(name=name, seed=0) as client:
        wait_for(lambda: client.status == "connected")
        first, second = play(client, 2)
        assert (first.marker, second.marker, second.reason) == ("1", "1", "no advice yet")

        monitor.advise(client, first.stamp, [0, 0, 1, 0])  # one trial late, and still right
        records = play(client, 4)
        assert [(record.marker, record.reason) for record in records] == [
            *(("1", None), ("2", None), ("1", None)),
            ("1", "late advice"),
        ]
        monitor.advise(client, records[2].stamp, [1, 0, 0])  # a standard was played instead
        assert play(client, 1)[0].reason == "late advice"

        while (last := play(client, 1)[0]).marker != "2":
            pass
        monitor.advise(client, last.stamp, [1, 1, 1])
        refused = play(client, 1)[0]
        assert (refused.marker, refused.reason) == ("1", "advice outside the limits")


def test_only_a_monitor_that_hears_this_script_can_stop_it_and_junk_is_passed_over(name):
    monitor = Outlets(name)
    with Client(name=name) as client:
        wait_for(lambda: client.status == "connected")
        (record,) = play(client, 1)
        monitor.say(stamp=record.stamp + 0.1, advice=[0, 0], stop="the next booth")
        for junk in (b"\xff", "", "[1]", '{"stamp": []}'):
            monitor.stimuli.push_sample([junk])
        monitor.say(stamp=record.stamp, advice=[0, 7])
        monitor.advise(client, record.stamp, [0, 1])
        assert (client.stop, client._monitor.advice) == (None, (1, [0, 1]))
        monitor.trials.push_sample([json.dumps({"trial": 1, "stop": "response"})])
        wait_for(lambda: client.stop)
        assert client.stop == "response"


def test_of_two_monitors_neither_is_followed_until_one_has_gone(name):
    monitors = [Outlets(name), Outlets(name), Outlets(f"{name}-next-booth")]
    with Client(name=name) as client:
        wait_for(lambda: client.status == "several monitors")
        assert not client.wait_for_monitor(0.05)
        assert play(client, 1)[0].reason == "several monitors"
        del monitors[0]
        wait_for(lambda: client.status == "connected")
        monitors[0].advise(client, play(client, 1)[0].stamp, [0])


def test_a_monitor_that_freezes_is_given_up(name):
    monitors = [Outlets(name)]
    with Client(name=name) as client:
        wait_for(lambda: client.status == "connected")
        monitors.append(Outlets(name))
        play(client, MOST_UNANSWERED)
        wait_for(lambda: client.status == "several monitors")


def test_markers_arrive_with_their_stamps_and_misuse_is_explained(name):
    with Client(11, 22, name=name) as client:
        inlet = pylsl.StreamInlet(pylsl.resolve_byprop("name", name, timeout=60)[0])
        inlet.open_stream(60)
        wait_for(lambda: client.has_listener)
        with pytest.raises(InputError, match="choose"):
            client.mark()
        onset = pylsl.local_clock() + 0.25
        client.send("block 1", onset - 0.1)
        client.choose()
        with pytest.raises(InputError, match="LSL's clock"):
            client.mark(time.time())
        client.mark(onset)
        assert inlet.pull_sample(60) == (["block 1"], onset - 0.1)
        assert inlet.pull_sample(60) == (["11"], onset)
        del inlet


def test_the_plain_example_plays_until_it_is_stopped(name, tmp_path, monkeypatch, capsys):
    monitor = Outlets(name)

    def answer():
        inlet = pylsl.StreamInlet(pylsl.resolve_byprop("name", name, timeout=240)[0], recover=False)
        for trial in range(3):
            stop = "response" if trial == 2 else None
            monitor.say(stamp=inlet.pull_sample(240)[1], advice=[0, 0], stop=stop)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("rtmmn.client.Client", partial(Client, name=name))
    monkeypatch.setattr("sys.argv", ["plain_script.py", "100"])
    answering = threading.Thread(target=answer, daemon=True)
    answering.start()
    runpy.run_path(Path(__file__).parents[2] / "examples" / "plain_script.py")
    answering.join()
    printed = capsys.readouterr().out.splitlines()
    assert printed[-1] == "The monitor asked to stop: response."
    assert len(next(tmp_path.glob("*.jsonl")).read_text().splitlines()) == len(printed) - 2 >= 3

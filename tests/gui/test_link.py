"""The real window process beside a real run."""

import math
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from shutil import which

import psutil
import pytest

import rtmmn
from rtmmn.log import Action, Notice
from rtmmn.session.consumers import Consumer
from rtmmn.session.replay import Replay
from rtmmn_apps.cli.running import run_session
from rtmmn_apps.gui import link
from rtmmn_apps.gui.frames import Pace, Stop
from tests.lab import CODES, Lab, wait_for

posix = pytest.mark.skipif(sys.platform == "win32", reason="Needs POSIX signals.")
linux = pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere there is always a display.")
N_TRIALS = 60


class Listener(Consumer):
    def __init__(self):
        self.notices = []

    def report(self, report):
        if isinstance(report, Notice) and report.topic in ("window", "note"):
            self.notices.append(report)


@pytest.fixture
def recording(tmp_path):
    return Lab(n_trials=N_TRIALS).write(tmp_path / "run.xdf")


@pytest.fixture
def session(recording, monkeypatch):
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    replay = Replay([recording], rtmmn.load_settings(**CODES))
    replay.consumers.append(Listener())
    return replay


@contextmanager
def running(session, *, stay_open=False):
    """A slow replay, from the moment when the window has taken some frames."""
    window, frames = link.Link(session, stay_open=stay_open), []
    send = window.child.pipe.send
    window.child.pipe.send = lambda message: (send(message), frames.append(message))
    session.consumers.append(window)
    session.speed = 0.2
    thread = threading.Thread(target=session.run, daemon=True)
    thread.start()
    try:
        wait_for(lambda: len(frames) > 5)
        yield window, frames
        thread.join(60)
        assert not thread.is_alive()
        assert window.child.process.poll() is not None
    finally:
        session.stop()
        window.child.kill()


def test_a_killed_window_is_reported_and_the_replay_finishes(session):
    with running(session) as (window, _):
        session.paused = True
        window.child.process.kill()

    assert session.result.summary["n_trials"] == N_TRIALS
    (notice,) = session.consumers[0].notices
    assert notice.level == "error"
    assert "crashed" in notice.text


@posix
def test_a_frozen_window_holds_nothing_up(session):
    with running(session) as (window, _):
        assert os.getpgid(window.child.process.pid) != os.getpgid(0)
        window.child.process.send_signal(signal.SIGSTOP)
        session.speed = math.inf

    assert session.result.summary["n_trials"] == N_TRIALS


def test_commands_take_effect_and_the_window_outlasts_the_run(session):
    with running(session, stay_open=True) as (window, frames):
        window._obey(Action("note", "Hello"))
        window._obey(Pace(30, False))
        wait_for(lambda: session.monitor.analysis.n_trials > 20)
        window._obey(Stop())
        wait_for(lambda: frames[-1].errors == ())
        time.sleep(0.3)
        assert window.child.process.poll() is None
        window.child.process.terminate()

    trials = [trial.trial for frame in frames if hasattr(frame, "trials") for trial in frame.trials]
    assert trials == list(range(1, session.result.summary["n_trials"] + 1))
    assert [notice.text for notice in session.consumers[0].notices] == [
        "Note before trial 1: Hello"
    ]


def test_the_engine_never_loads_qt_and_takes_the_window_with_it(recording):
    script = (
        "import sys, pathlib, rtmmn\n"
        "from rtmmn.session.replay import Replay\n"
        "from rtmmn_apps.gui.link import open_window\n"
        "settings = rtmmn.load_settings(standard='1', deviant='2')\n"
        "session = Replay([pathlib.Path(sys.argv[1])], settings)\n"
        "window = open_window(session, stay_open=True)\n"
        "window.close = lambda _: None\n"
        "session.consumers.append(window)\n"
        "session.run()\n"
        "print(window.child.process.pid, any('Qt' in name for name in sys.modules), flush=True)\n"
        "input()\n"
    )
    command, pipe = [sys.executable, "-c", script, recording], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as engine:
        pid, loaded_qt = engine.stdout.readline().split()
        window = psutil.Process(int(pid))
        engine.kill()

    def gone():
        try:
            return window.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(gone)
    assert loaded_qt == "False"


@linux
def test_without_a_display_the_run_carries_on_in_the_terminal(session, monkeypatch, capsys):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    run_session(session, {})

    assert "no display" in capsys.readouterr().err
    assert (session.speed, session.result.summary["n_trials"]) == (math.inf, N_TRIALS)


@linux
def test_when_qt_aborts_it_says_what_to_install(session, monkeypatch, tmp_path):
    monkeypatch.setenv("QT_QPA_PLATFORM", "absent")
    monkeypatch.chdir(tmp_path)  # for a core dump
    session.consumers.append(link.open_window(session, stay_open=True))
    assert session.speed == link.WATCHABLE_SPEED
    session.paused = True

    assert session.run().summary["n_trials"] == N_TRIALS
    (notice,) = session.consumers[0].notices
    assert 'platform plugin "absent"' in notice.text
    assert "apt install libgl1" in notice.text


@pytest.mark.skipif(not (which("Xvfb") and which("xdotool")), reason="Needs Xvfb and xdotool.")
def test_on_a_real_display_a_menu_opens_and_closing_ends_the_run(session, monkeypatch):
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1366x768x24"]
    with subprocess.Popen([*command, "-dpi", "96"], stdout=subprocess.PIPE, text=True) as server:
        try:
            monkeypatch.setenv("DISPLAY", f":{server.stdout.readline().strip()}")
            monkeypatch.setenv("QT_QPA_PLATFORM", "xcb")
            with running(session, stay_open=True) as (window, _):
                panels_button = ["mousemove", "1245", "18", "click", "1", "sleep", "0.5"]
                subprocess.run(["xdotool", *panels_button, "key", "Escape"], check=True)
                wait_for(
                    lambda: (
                        subprocess.run(["xdotool", "key", "ctrl+q"]).returncode
                        or window.child.process.poll() is not None
                    )
                )
        finally:
            server.terminate()

    assert window.child.process.returncode == 0
    assert session.result.summary["n_trials"] < N_TRIALS
    assert session.consumers[0].notices == []

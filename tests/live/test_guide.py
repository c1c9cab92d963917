import os
import pty
import signal
import tomllib
from collections import Counter

import pytest

from rtmmn_apps.cli.guide import likely_codes
from tests.lab import RTMMN


def test_live_with_no_codes_asks_for_them_and_saves_the_answers(rig, tmp_path):
    rig.sender()
    keyboard, terminal = pty.openpty()
    streams = ["--eeg", rig.name, "--markers", rig.name]  # other tests' streams are visible too
    command = [*RTMMN, "live", *streams, "--no-gui", "--out", rig.out]
    live = rig.start(*command, stdin=terminal, cwd=tmp_path)
    answers = ["", "", "1", "2", "Fzz", "", "Fz", "Cz", ""]
    os.write(keyboard, "".join(f"{answer}\n" for answer in answers).encode())
    rig.await_clean()
    live.send_signal(signal.SIGINT)
    asked = live.communicate(timeout=90)[0]
    os.close(keyboard)
    os.close(terminal)

    assert "'2' × " in asked
    assert "Did you mean 'Fz'?" in asked
    saved = tomllib.loads((tmp_path / "lab.toml").read_text())
    assert saved["paradigm"] == {"standard": ["1"], "deviant": ["2"]}
    assert (saved["epochs"]["roi"], saved["eeg"]["reference"]) == (["Fz"], ["Cz"])
    assert rig.summary()["roi"] == ["Fz"]


@pytest.mark.parametrize(
    ("heard", "suggested"),
    [
        ("1111121111", ("1", "2")),
        ("11111", ("1", None)),
        ("111111123", ("1", None)),
        ("221", (None, None)),
        ("12122", (None, None)),
        ("+1+1+1+2+1", (None, None)),  # a fixation marker before each stimulus
        ("", (None, None)),
    ],
)
def test_codes_are_suggested_only_where_the_counts_leave_little_doubt(heard, suggested):
    assert likely_codes(Counter(heard)) == suggested

import os
import pty
import signal
import tomllib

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

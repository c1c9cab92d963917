import json
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from tests.lab import RTMMN, wait_for


class Rig:
    """Real senders and a real `rtmmn live`, under a stream name that no other test uses."""

    def __init__(self, folder):
        self.name, self.out = f"rig-{uuid.uuid4().hex[:8]}", folder / "out"
        self.processes = []

    def start(self, *command, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.processes.append(subprocess.Popen(list(map(str, command)), **pipes, **options))
        return self.processes[-1]

    def sender(self, *arguments):
        process = self.start(
            sys.executable, Path(__file__).parent / "sender.py", self.name, *arguments
        )
        assert process.stdout.readline() == "ready\n"
        return process

    def live(self, *arguments, **options):
        streams = ["--eeg", self.name, "--markers", self.name]
        usual = ["--standard", 1, "--deviant", 2, "--no-gui", "--out", self.out]
        return self.start(*RTMMN, "live", *streams, *usual, *arguments, **options)

    def lines(self, name):
        path = self.out / name
        return path.read_text().split("\n")[1:-1] if path.exists() else []

    def n_clean(self):
        return sum(line.split("\t")[4] == "ok" for line in self.lines("trials.tsv"))

    def await_clean(self, more=5):
        enough = self.n_clean() + more
        wait_for(lambda: self.n_clean() >= enough)

    def await_notice(self, *words):
        wait_for(lambda: any(all(w in line for w in words) for line in self.lines("notices.tsv")))

    def summary(self):
        return json.loads((self.out / "summary.json").read_text())


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    yield rig
    for process in rig.processes:
        process.kill()
        process.communicate()

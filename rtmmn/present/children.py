"""The demo's presenter and participant, each in a process that ends when its parent does."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from typing import Any, Self

from rtmmn.config.load import as_tables, load_settings
from rtmmn.config.settings import Settings
from rtmmn.errors import InputError
from rtmmn.sources.lsl_config import confine_to_this_computer
from rtmmn.sources.simulator import Traits

READY = "ready"


class Child:
    """The parent's handle. The child reads its pipe, which closes however the parent ends."""

    def __init__(self, role: str, settings: Settings, **orders: Any) -> None:
        self.role = role
        # -P keeps the user's own scripts, such as a random.py, from shadowing modules.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,  # Ctrl-C is for the monitor
        )
        self._tell(json.dumps({"role": role, "settings": as_tables(settings), **orders}))

    @classmethod
    def participant(cls, settings: Settings, traits: Traits) -> Self:
        return cls("participant", settings, traits=asdict(traits))

    @classmethod
    def presenter(cls, settings: Settings, *, adaptive: bool) -> Self:
        """A silent presenter, which waits for `start` and exits after its last epoch."""
        return cls("presenter", settings, adaptive=adaptive)

    def wait_until_ready(self) -> None:
        assert self.process.stdout is not None
        if not any(line.strip() == READY for line in self.process.stdout):
            raise self.failure()

    def start(self) -> None:
        self._tell("start")

    def failure(self) -> InputError:
        status = self.process.wait()
        return InputError(f"The demo's {self.role} ended early, with exit status {status}.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()  # it has nothing to save
        self.process.communicate()

    def _tell(self, line: str) -> None:
        with suppress(OSError):  # a child that has died is reported by whoever waits for it
            print(line, file=self.process.stdin, flush=True)


def _watch_parent(started: threading.Event) -> None:
    for _ in sys.stdin:
        started.set()
    os._exit(0)


def _present(settings: Settings, adaptive: bool, started: threading.Event) -> None:
    from rtmmn.present.presenter import Presenter

    with Presenter(settings, adaptive=adaptive, silent=True) as presenter:
        print(READY, flush=True)
        while not (started.wait() and presenter.heard):
            time.sleep(0.05)
        for _ in presenter.play():
            pass
        time.sleep(settings.epochs.tmax_s + 1)  # for the last epoch to close
        # Shutting down in order would hang on the thread that is reading the pipe.
        os._exit(0)


def _main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Windows has no sessions to keep it away
    if not (line := sys.stdin.readline()):
        return
    started = threading.Event()
    threading.Thread(target=_watch_parent, args=(started,), daemon=True).start()
    confine_to_this_computer()
    orders = json.loads(line)
    settings = load_settings(base=orders["settings"])
    if orders["role"] == "presenter":
        _present(settings, orders["adaptive"], started)
    else:
        from rtmmn.present.participant import take_part

        take_part(settings, Traits(**orders["traits"]), lambda: print(READY, flush=True))


if __name__ == "__main__":
    _main()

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

READY, DONE = "ready", "done"


class Child:
    """The parent's handle. The child reads its pipe, which closes however the parent ends."""

    def __init__(self, role: str, settings: Settings, **orders: Any) -> None:
        self.role = role
        # -P keeps the user's own scripts, such as a random.py, from shadowing modules.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,  # liblsl logs an error whenever a peer closes
            text=True,
            errors="replace",
            start_new_session=True,  # Ctrl-C is for the monitor
        )
        self._said: list[str] = []
        self._reader = threading.Thread(target=self._listen, daemon=True)
        self._reader.start()
        self._tell(json.dumps({"role": role, "settings": as_tables(settings), **orders}))

    @classmethod
    def participant(cls, settings: Settings, traits: Traits) -> Self:
        return cls("participant", settings, traits=asdict(traits))

    @classmethod
    def presenter(cls, settings: Settings, *, adaptive: bool) -> Self:
        """A silent presenter, which waits for `start` and is `done` after its last epoch."""
        return cls("presenter", settings, adaptive=adaptive)

    @property
    def done(self) -> bool:
        return DONE in self._said or self.process.poll() is not None

    def wait_until_ready(self, *others: "Child") -> None:
        """`others` are the children without which this one cannot get ready."""
        while READY not in self._said:
            for child in (self, *others):
                child.check()
            time.sleep(0.02)

    def start(self) -> None:
        self._tell("start")

    def check(self) -> None:
        if (status := self.process.poll()) is not None:
            self._reader.join()
            cause = [line for line in self._said if line not in (READY, DONE)][-1:]
            raise InputError(" ".join([f"The demo's {self.role} died (status {status}).", *cause]))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()  # it has nothing to save
        self._reader.join()
        self.process.communicate()

    def _listen(self) -> None:
        for line in self.process.stdout or ():
            self._said.append(line.strip())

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
        print(DONE, flush=True)
        threading.Event().wait()  # closing the stream would make the monitor warn of its loss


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
    try:
        _main()
    except Exception as error:
        print(repr(error), flush=True)
        os._exit(1)  # an orderly exit would abort on the thread that is reading the pipe

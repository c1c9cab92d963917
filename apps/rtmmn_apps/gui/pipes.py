"""A child process that exchanges Python objects with its parent, and ends when the parent does."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any


class Pipe:
    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming, self._outgoing = incoming, outgoing

    def send(self, message: object) -> None:
        self._outgoing.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
        self._outgoing.flush()

    def receive(self) -> Any:
        return pickle.load(self._incoming)

    def close(self) -> None:
        with suppress(OSError), self._incoming:
            self._outgoing.close()


class Child:
    """The parent's handle on a module that calls `join_parent`."""

    def __init__(self, module: str) -> None:
        # -P keeps the user's own scripts, such as a random.py, from shadowing modules.
        self.process = process = subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for the engine
            # More threads would spin on the cores that acquisition needs.
            env={**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        )
        assert process.stdin is not None
        assert process.stdout is not None
        self.pipe = Pipe(process.stdout, process.stdin)
        self._said: deque[bytes] = deque(maxlen=20)
        self._listener = threading.Thread(target=self._listen, args=[process.stderr], daemon=True)
        self._listener.start()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def finish(self) -> int:
        """Return the exit status, once the pipe has broken."""
        self.pipe.close()
        status = self.process.wait()
        self._listener.join(timeout=1)
        return status

    def said(self) -> list[str]:
        """Its last lines on standard error."""
        return [line.decode(errors="replace").strip() for line in list(self._said) if line.strip()]

    def cause(self) -> str:
        """Why it ended, if not in order."""
        status, said = self.process.wait(), self.said()
        if status < 0:
            return signal.strsignal(-status) or f"signal {-status}"
        return said[-1] if said else f"exit status {status}"

    def _listen(self, errors: IO[bytes]) -> None:
        with errors:
            self._said.extend(errors)


def join_parent(deliver: Callable[[Any], object]) -> Pipe:
    """In the child: a thread hands each message to `deliver`, until the parent has gone."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Windows has no sessions to keep it away
    if sys.platform != "win32":
        os.nice(5)
    pipe = Pipe(sys.stdin.buffer, os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)  # a library's stray print must not get among the messages

    def listen() -> None:
        try:
            while True:
                deliver(pipe.receive())
        except BaseException as error:
            with suppress(OSError):
                print(repr(error), file=sys.stderr, flush=True)
            os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    return pipe

"""The stimulus script's end of the loop. It needs only pylsl, and runs on Python 3.9 or later."""

from __future__ import annotations

import atexit
import json
import logging
import random
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import pylsl

from rtmmn.design.limits import Limits, Tally
from rtmmn.errors import InputError

FORMAT_VERSION = 1
OUTLETS = ("rtmmn-stimuli", "rtmmn-trials")
SEARCH_S = 1.0  # a shorter search can miss a second monitor
POLL_S = 0.02
# A frozen computer closes no connection. After this many unanswered markers, search again.
MOST_UNANSWERED = 20
LAST_SAMPLE_S = 0.2  # an outlet that is destroyed sooner can lose its last marker

_log = logging.getLogger(__name__)


class Record(NamedTuple):
    """One marker that was sent."""

    marker: str
    stamp: float
    source: str  # `advice`, `fallback`, or `script` for a marker given to `send`
    reason: str | None  # why the fallback was used


class Client:
    """Sends a script's markers, and follows the monitor that listens to them.

    Only `wait_for_monitor` and `close` ever wait. Without timely advice, `choose` follows a
    random sequence within the limits, and `history` and the log say so.

    Parameters
    ----------
    standard, deviant : the two marker codes.
    deviant_rate, min_standards, max_standards : the limits; give the monitor the same.
    name : the marker stream's name. Each booth on a network needs its own.
    seed : of the fallback sequence.
    log : a new file, which gets one line of JSON per marker.
    """

    def __init__(
        self,
        standard: str | int = "1",
        deviant: str | int = "2",
        *,
        deviant_rate: float = Limits.deviant_rate,
        min_standards: int = Limits.min_standards,
        max_standards: int = Limits.max_standards,
        name: str = "rtmmn-markers",
        seed: int | None = None,
        log: str | PathLike[str] | None = None,
    ) -> None:
        self.history: list[Record] = []
        self._codes = (str(standard), str(deviant))
        if self._codes[0] == self._codes[1]:
            raise InputError(f"The standard and the deviant are both {standard!r}. Give two codes.")
        self._limits = Limits(deviant_rate, min_standards, max_standards)
        self._tally, self._rng, self._fallback_run = Tally(), random.Random(seed), -1
        self._chosen: list[int] = []
        self._unmarked: deque[tuple[int, str | None]] = deque()  # trial, reason for the fallback
        try:
            self._file = None if log is None else Path(log).open("x", encoding="utf-8")  # noqa: SIM115
        except FileExistsError:
            raise InputError(
                f"{log} exists, and nothing is overwritten. Choose a new log."
            ) from None

        # With a source ID that is the same in every run, a monitor survives a restarted script.
        source_id = f"{name}@{socket.gethostname()}"
        self._outlet = pylsl.StreamOutlet(
            pylsl.StreamInfo(name, "Markers", 1, 0, "string", source_id)
        )
        self._monitor = _Monitor(name)
        self._closing = threading.Event()
        self._threads = [
            threading.Thread(target=job, args=(self._closing,), daemon=True)
            for job in (self._monitor.follow, self._keep_log)
        ]
        for thread in self._threads:
            thread.start()
        atexit.register(self.close)

    @property
    def stop(self) -> str | None:
        """The monitor's reason to stop, once it has given one."""
        return self._monitor.stop

    @property
    def status(self) -> str:
        """`connected`, `no monitor` or `several monitors`."""
        return self._monitor.status

    @property
    def has_listener(self) -> bool:
        """Whether any program receives the markers. Those sent earlier reach nobody."""
        return not self._closing.is_set() and bool(self._outlet.have_consumers())

    def wait_for_monitor(self, timeout_s: float = 60) -> bool:
        """Call this before the first trial. Returns whether a publishing monitor is listening."""
        deadline = time.monotonic() + timeout_s
        while not (self.status == "connected" and self.has_listener):
            if time.monotonic() >= deadline:
                return False
            time.sleep(POLL_S)
        return True

    def choose(self) -> int:
        """Commit the next stimulus: 0 for the standard, 1 for the deviant.

        Call it as late as the timing allows, so that the advice is fresh.
        """
        allowed, run = self._limits.run_lengths(self._tally), self._tally.run
        stimulus, reason = self._advised()
        if reason is None and not (run in allowed if stimulus else run < allowed[-1]):
            reason = "advice outside the limits"
        if reason is not None:
            if self._fallback_run not in allowed:
                self._fallback_run = self._limits.draw_run(self._tally, self._rng)
            stimulus = int(run == self._fallback_run)
        if stimulus:
            self._fallback_run = -1
        self._tally = self._limits.after(self._tally, stimulus)
        self._chosen.append(stimulus)
        self._unmarked.append((len(self._chosen), reason))
        return stimulus

    def mark(self, stamp: float | None = None) -> Record:
        """Send the chosen stimulus's marker; `stamp` is its onset on `pylsl.local_clock()`."""
        if not self._unmarked:
            raise InputError("There is no stimulus to mark. Call choose() before each mark().")
        stamp = _checked(stamp)
        trial, reason = self._unmarked.popleft()
        source = "advice" if reason is None else "fallback"
        return self._push(
            Record(self._codes[self._chosen[trial - 1]], stamp, source, reason), trial
        )

    def send(self, marker: str | int, stamp: float | None = None) -> Record:
        """Send any other marker: a block's, a key press, or a stimulus of your own sequence."""
        return self._push(Record(str(marker), _checked(stamp), "script", None), None)

    def close(self) -> None:
        """Finish the log and close the streams. This can take a second."""
        if self._closing.is_set():
            return
        self._closing.set()
        atexit.unregister(self.close)
        time.sleep(LAST_SAMPLE_S)
        for thread in self._threads:
            thread.join()
        del self._outlet

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _advised(self) -> tuple[int, str | None]:
        """The advised stimulus, or else why there is none."""
        trial, advice = self._monitor.advice
        since = self._chosen[trial : trial + len(advice)]
        # Older advice still holds for as long as it has been followed.
        if len(since) < len(advice) and since == advice[: len(since)]:
            return advice[len(since)], None
        if self.status != "connected":
            return 0, self.status
        return 0, "late advice" if advice else "no advice yet"

    def _push(self, record: Record, trial: int | None) -> Record:
        self._monitor.expect(record.stamp, trial)
        self._outlet.push_sample([record.marker], record.stamp)
        self.history.append(record)
        return record

    def _keep_log(self, closing: threading.Event) -> None:
        """Write and warn on a thread, since a disk or a console can be slow."""
        done, last, warned = 0, False, {None, "no advice yet"}
        while not last:
            last = closing.wait(0.1)
            new = self.history[done:]
            done += len(new)
            for reason in {record.reason for record in new} - warned:
                _log.warning("rtmmn: %s, so the fallback sequence is playing.", reason)
                warned.add(reason)
            if self._file is not None:
                for record in new:
                    line = {"format_version": FORMAT_VERSION, **record._asdict()}
                    print(json.dumps(line), file=self._file, flush=True)
        if self._file is not None:
            self._file.close()


def _checked(stamp: float | None) -> float:
    now = float(pylsl.local_clock())
    if stamp is not None and not abs(stamp - now) < 60:
        raise InputError(
            f"The stamp {stamp} is not on LSL's clock, which reads {now:.3f}. "
            "Give the onset as pylsl.local_clock() plus the time until it."
        )
    return now if stamp is None else float(stamp)


class _Monitor:
    """What the monitor last said. One thread writes whole values, so reading needs no lock."""

    def __init__(self, markers_name: str) -> None:
        self.status = "no monitor"
        self.stop: str | None = None
        self.advice: tuple[int, list[int]] = (0, [])  # the script's trial, and what should follow
        self._source_ids = [f"{outlet}:{markers_name}" for outlet in OUTLETS]
        self._trial_at: dict[float, int | None] = {}
        self._n_sent = self._n_answered = 0
        self._hears_us = False

    def expect(self, stamp: float, trial: int | None) -> None:
        self._trial_at[stamp] = trial or self._trial_at.get(stamp)
        self._n_sent += 1

    def follow(self, closing: threading.Event) -> None:
        while not closing.is_set():
            visible = pylsl.resolve_streams(SEARCH_S)
            found = [[s for s in visible if s.source_id() == id_] for id_ in self._source_ids]
            self.status = "several monitors" if max(map(len, found)) > 1 else "no monitor"
            if all(len(streams) == 1 for streams in found):
                # pylsl's lost and timeout errors moved between versions; this is their base.
                with suppress(RuntimeError):
                    self._listen([streams[0] for streams in found], closing)
                self.status = "no monitor"

    def _listen(self, streams: list[Any], closing: threading.Event) -> None:
        # A recovering inlet would silently switch to any other monitor with the same ID.
        stimuli, trials = (pylsl.StreamInlet(stream, recover=False) for stream in streams)
        for inlet in (stimuli, trials):
            inlet.open_stream(SEARCH_S)
        self.status, self._hears_us, self._n_answered = "connected", False, self._n_sent
        while not closing.is_set() and self._n_sent - self._n_answered < MOST_UNANSWERED:
            self._take(stimuli, POLL_S)
            while self._take(trials, 0.0):
                pass

    def _take(self, inlet: Any, timeout_s: float) -> bool:
        """Read one message, if there is one. Anything else on the stream is passed over."""
        with suppress(ValueError, TypeError, AttributeError):
            sample, _ = inlet.pull_sample(timeout_s)
            if sample is None:
                return False
            message = json.loads(sample[0])
            # Trial numbers differ if either side started late; the echo of a stamp cannot. It
            # also shows that this monitor hears this script, and not one in the next booth.
            if message.get("stamp") in self._trial_at:
                self._hears_us, self._n_answered = True, self._n_sent
                trial = self._trial_at[message["stamp"]]
                if trial is not None and message.get("advice"):
                    self.advice = (trial, [(0, 1).index(item) for item in message["advice"]])
            if self._hears_us and self.stop is None and message.get("stop"):
                self.stop = str(message["stop"])
        return True

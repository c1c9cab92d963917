"""Gathers the engine's reports into frames. All of it runs on the engine's thread."""

import math
import time
from collections import deque
from typing import TypeVar

from rtmmn.arrays import FloatArray
from rtmmn.eeg.channels import Layout
from rtmmn.log import Notice
from rtmmn.models.kalman.readings import Omission
from rtmmn.monitor.reports import Epoch, Heard, Report, Signal, Snapshot, Trial
from rtmmn.session.core import Session
from rtmmn.session.replay import Replay
from rtmmn_apps.gui.frames import LONGEST_SPAN_S, SHOWN_TRIALS, Frame, Setup

T = TypeVar("T")

HEALTH_S, SNAPSHOT_S = 0.25, 0.35  # the shortest time between two
SNAPSHOT_SHARE = 0.05  # of the engine's time, at most
CLEAR_S = 0.04  # around an expected marker or epoch


class Beat:
    """Expects something to come again after the same interval as last time."""

    def __init__(self) -> None:
        self._last_s = self._due_s = math.nan

    def note(self) -> None:
        now_s = time.monotonic()
        self._last_s, self._due_s = now_s, 2 * now_s - self._last_s

    def is_near(self, now_s: float) -> bool:
        return abs(self._due_s - now_s) < CLEAR_S


class Feed:
    """Every buffer is bounded, so a window that takes nothing costs no memory."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._layout: Layout | None = None
        self._signal: deque[Signal] = deque()
        self._n_samples = self._most_samples = 0
        self._heard: deque[Heard] = deque(maxlen=150)
        self._trials: deque[Trial] = deque(maxlen=1000)
        self._clean: deque[tuple[int, FloatArray]] = deque(maxlen=SHOWN_TRIALS)
        self._omissions: deque[Omission] = deque(maxlen=150)
        self._notices: deque[tuple[int, Notice]] = deque(maxlen=200)
        self._markers, self._epochs = Beat(), Beat()
        self._n_trials = self._n_in_snapshot = 0
        self._health_due_s = self._snapshot_due_s = 0.0

    def setup(self) -> Setup:
        session = self._session
        return Setup(
            kind=session.kind,
            is_live=session.is_live,
            settings=session.settings,
            models=session.monitor.models,
            contrasts=session.monitor.intake.paradigm.contrasts,
            speed=session.speed if isinstance(session, Replay) else 1.0,
        )

    def report(self, report: Report) -> None:
        if isinstance(report, Signal):
            self._signal.append(report)
            self._n_samples += len(report.times)
            while self._n_samples - len(self._signal[0].times) > self._most_samples:
                self._n_samples -= len(self._signal.popleft().times)
        elif isinstance(report, Heard):
            self._heard.append(report)
            self._markers.note()
        elif isinstance(report, Trial):
            self._trials.append(report)
            self._n_trials = report.trial
            self._epochs.note()
        elif isinstance(report, Epoch):
            if report.status == "ok" and report.samples is not None:
                self._clean.append((report.trial, report.samples))
        elif isinstance(report, Omission):
            self._omissions.append(report)
        elif isinstance(report, Notice):
            self._notices.append((self._n_trials, report))
        elif isinstance(report, Layout):
            self._layout, self._most_samples = report, round(LONGEST_SPAN_S * report.rate_hz)

    def frame(self, *, whole: bool = False) -> Frame:
        """Only a `whole` frame is sure to have the health and the snapshot."""
        session, now_s, health = self._session, time.monotonic(), None
        result = session.result
        if whole or now_s >= self._health_due_s:
            health, self._health_due_s = session.monitor.health(), now_s + HEALTH_S
        layout, self._layout, self._n_samples = self._layout, None, 0
        return Frame(
            layout=layout,
            signal=_drained(self._signal),
            heard=_drained(self._heard),
            trials=_drained(self._trials),
            roi_waves=tuple((n, self._roi_wave(epoch)) for n, epoch in _drained(self._clean)),
            omissions=_drained(self._omissions),
            notices=_drained(self._notices),
            health=health,
            snapshot=session.monitor.snapshot() if whole else self._snapshot(now_s),
            folder=session.folder and session.folder.absolute(),
            inputs=tuple(session.inputs),
            stopping=session.stopping,
            errors=tuple(result.summary["errors"]) if result else None,
        )

    def _roi_wave(self, samples: FloatArray) -> FloatArray:
        layout = self._session.monitor.intake.layout
        assert layout is not None
        roi = samples[:, layout.roi]  # a channel that was set aside holds 0
        return roi.sum(axis=1) / max(int(roi.any(axis=0).sum()), 1)

    def _snapshot(self, now_s: float) -> Snapshot | None:
        if self._n_in_snapshot == self._n_trials or now_s < self._snapshot_due_s:
            return None
        # A snapshot takes milliseconds, for which a marker or an epoch would have to wait.
        busy = self._markers.is_near(now_s) or self._epochs.is_near(now_s)
        if busy and self._session.is_live and now_s < self._snapshot_due_s + 2:
            return None
        snapshot, self._n_in_snapshot = self._session.monitor.snapshot(), self._n_trials
        cost_s = time.monotonic() - now_s
        self._snapshot_due_s = now_s + max(SNAPSHOT_S, cost_s / SNAPSHOT_SHARE)
        return snapshot


def _drained(buffer: deque[T]) -> tuple[T, ...]:
    items = tuple(buffer)
    buffer.clear()
    return items

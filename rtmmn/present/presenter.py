"""Plays a run, fixed or adaptive, and sends its markers."""

import secrets
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

from rtmmn.client import Client
from rtmmn.config.load import as_tables, load_settings
from rtmmn.config.settings import Settings
from rtmmn.design.sequences import adaptive_markers, generate, limits_of
from rtmmn.eeg.paradigm import Paradigm
from rtmmn.errors import InputError
from rtmmn.output.folder import as_line, write_summary, write_table
from rtmmn.present.outputs import Output, Silence, SoundCard
from rtmmn.present.sounds import sounds_of

LEAD_IN_S = 2.0  # the first epoch needs its baseline, and the monitor's filters a start
# Each stimulus is chosen this long before the output must have it: late enough for fresh
# advice, and early enough for a busy computer.
CHOOSE_AHEAD_S = 0.1
LATE_S = 0.002
COLUMNS = ("trial", "onset", "marker", "stamp", "delay", "source", "reason")


def seeded(settings: Settings) -> Settings:
    """The same settings with a seed, so that the run can be made again."""
    if settings.present.seed is not None:
        return settings
    return load_settings(settings, {"present.seed": secrets.randbelow(10**9)})


def export(settings: Settings, path: Path) -> int:
    """Write the sequence as a tab-separated table, a row per marker; count the stimuli."""
    paradigm, events = Paradigm(settings), generate(settings)
    heard = [paradigm.read(event.marker) for event in events]
    table: dict[str, Any] = {
        "onset": [round(event.onset_s - events[0].onset_s, 6) for event in events],
        "marker": [event.marker for event in events],
        "condition": [stimulus and stimulus.role for stimulus in heard],
        "block": [stimulus and stimulus.block for stimulus in heard],
    }
    for column, name in enumerate(paradigm.world.feature_names):
        table.setdefault(name, [stimulus and stimulus.features[column] for stimulus in heard])
    if path.suffix.lower() not in (".tsv", ".txt"):
        raise InputError(f"The table is tab-separated. Export to {path.stem}.tsv instead.")
    try:
        write_table(path, table)
    except FileExistsError:
        raise InputError(f"{path} exists, and nothing is overwritten. Choose a new name.") from None
    return sum(stimulus is not None for stimulus in heard)


class Presenter:
    """Everything that can be refused is refused on construction, before any sound."""

    def __init__(self, settings: Settings, *, adaptive: bool = False, silent: bool = False) -> None:
        self.settings = settings = seeded(settings)
        self.adaptive = adaptive
        self.n_trials = self.n_late = self.n_unreceived = 0
        self.ended = "interrupted"
        self._codes = codes = adaptive_markers(settings) if adaptive else ()
        # An adaptive run takes only its timing from these.
        self._events = generate(settings)
        markers = [*codes, *(event.marker for event in self._events if not event.starts_block)]
        self._sounds = {} if silent else sounds_of(settings, markers)
        limits = asdict(limits_of(settings)) if adaptive else {}
        present = settings.present
        with ExitStack() as stack:
            self.output: Output = Silence() if silent else SoundCard(self._sounds, present)
            stack.enter_context(closing(self.output))
            client = Client(*codes, **limits, name=present.stream, seed=present.seed)
            self.client = stack.enter_context(client)
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def heard(self) -> bool:
        """Whether the markers are received, and for an adaptive run also answered."""
        return self.client.wait_for_monitor(0) if self.adaptive else self.client.has_listener

    def play(self, duration_s: float | None = None) -> Iterator[tuple[object, ...]]:
        """Play until the sequence, the duration or the monitor ends it. Yields rows of COLUMNS."""
        start_s = zero_s = self.output.now_s() + LEAD_IN_S - self._events[0].onset_s
        for event in self._events:
            due_s = zero_s + event.onset_s
            if duration_s is not None and due_s - start_s >= duration_s:
                self.ended = "duration"
                return
            self._wait_until(due_s - CHOOSE_AHEAD_S)
            if self.client.stop:
                self.ended = f"monitor: {self.client.stop}"
                return
            marker = event.marker
            if self.adaptive:
                marker = self._codes[self.client.choose()]
            onset = self.output.play(None if event.starts_block else marker, due_s)
            if self.adaptive:
                record = self.client.mark(onset.stamp)
            else:
                record = self.client.send(marker, onset.stamp)
            delay_s = onset.at_s - due_s
            if delay_s > LATE_S:
                # Catching up would make the next interval too short as well.
                zero_s += delay_s
                self.n_late += 1
            self.n_trials += not event.starts_block
            self.n_unreceived += not self.client.has_listener
            yield (
                None if event.starts_block else self.n_trials,
                round(onset.at_s - start_s, 6),
                marker,
                record.stamp,
                round(max(delay_s, 0.0), 4),
                record.source if self.adaptive else "sequence",
                record.reason,
            )
        self.ended = "complete"

    def run(
        self,
        folder: Path,
        duration_s: float | None = None,
        on_marker: Callable[[], object] = lambda: None,
    ) -> None:
        """Play, and keep `stimuli.tsv` and `summary.json` in the folder."""
        write_summary(folder, self.summary())  # so that even a killed run has its seed
        try:
            with (folder / "stimuli.tsv").open("x", 1, encoding="utf-8", newline="") as file:
                print(as_line(COLUMNS), file=file)
                for row in self.play(duration_s):
                    print(as_line(row), file=file)
                    on_marker()
        finally:
            write_summary(folder, self.summary())

    def summary(self) -> dict[str, Any]:
        return {
            "kind": "present",
            "adaptive": self.adaptive,
            "ended": self.ended,
            "n_trials": self.n_trials,
            "n_late": self.n_late,
            "n_unreceived": self.n_unreceived,
            "n_underflows": self.output.n_underflows,
            "fallback": Counter(record.reason for record in self.client.history if record.reason),
            "output": self.output.description,
            "sounds": {marker: asdict(sound) for marker, sound in self._sounds.items()},
            "settings": as_tables(self.settings),
        }

    def _wait_until(self, at_s: float) -> None:
        while (left_s := at_s - self.output.now_s()) > 0 and not self.client.stop:
            time.sleep(min(max(left_s, 0.002), 0.1))

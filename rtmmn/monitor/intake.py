"""The first half of the engine: timed samples, and stimuli placed among them.

The live monitor and the offline fitter both read the log through this.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from rtmmn.arrays import FloatArray
from rtmmn.config.settings import Settings
from rtmmn.eeg.channels import Layout, lay_out
from rtmmn.eeg.epochs import EpochGrid
from rtmmn.eeg.markers import Marker, MarkerReader, TriggerReader
from rtmmn.eeg.offsets import ClockOffsets
from rtmmn.eeg.paradigm import Paradigm, Stimulus
from rtmmn.eeg.timeline import Place, Timeline
from rtmmn.errors import InputError
from rtmmn.log import ClockOffset, Event, NewRun, Notice, Opened, Samples, Slot, Stream, Tick
from rtmmn.monitor.checks import OTHER_CLOCK_S, DriftWatch, MarkerWatch, other_clock
from rtmmn.monitor.timing import TimedBlock, TimedStream

WAIT_S = 12.0  # for an epoch that is due, before its trial is flagged


@dataclass(frozen=True, slots=True)
class Block:
    """Samples (n, n_channels) of the analysed channels, in µV and unfiltered."""

    times: FloatArray
    values: FloatArray
    starts_segment: bool


@dataclass(frozen=True, slots=True)
class Placed:
    """A stimulus whose epoch is complete, or will never be. They come in the order played."""

    stimulus: Stimulus
    onset_s: float  # from the run's first EEG sample
    place: Place


@dataclass(frozen=True, slots=True)
class _Waiting:
    stimulus: Stimulus
    since_s: float
    since_sample: int


Taken = Layout | Block | Stimulus | Placed | Notice


class Intake:
    """Yields the layout once, then each stimulus at its marker and again when it is placed."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.paradigm = Paradigm(settings)
        self.markers = MarkerWatch(self.paradigm)
        self.layout: Layout | None = None
        self.streams: dict[Slot, Stream] = {}
        self.n_runs = self.n_gaps = 0
        self.missing_s = 0.0
        self.eeg: TimedStream | None = None  # None while no usable EEG stream is open
        self._reader: MarkerReader | None = None
        self._offsets: dict[Slot, ClockOffsets] = {"eeg": ClockOffsets(), "markers": ClockOffsets()}
        self._waiting: deque[_Waiting] = deque()
        self._now_s = self._newest_s = math.nan
        self._eeg_arrived = False  # since the last tick
        self._eeg_seen_s = -math.inf
        self._drift = DriftWatch()
        self._start_counting()

    def _start_counting(self) -> None:
        self._run_name = ""
        self._first_marker_s = self._last_marker_s = math.nan
        self._n_inside = 0  # stimuli within the time that the run's EEG covers
        self._warned: set[str] = set()

    def feed(self, event: Event) -> Iterator[Taken]:
        if isinstance(event, Samples):
            yield from (self._samples if event.slot == "eeg" else self._marker_samples)(event)
        elif isinstance(event, Tick):
            yield from self._tick(event.now_s)
        elif isinstance(event, ClockOffset):
            self._offsets[event.slot].add(event.stamp_s, event.offset_s)
        elif isinstance(event, Opened):
            yield from self._open(event.slot, event.stream)
        elif isinstance(event, NewRun):
            if self.n_runs:
                yield from self.finish()
                if problem := self.problem(whole=False):
                    raise InputError(problem)
                self.paradigm.start_run()
                self.markers = MarkerWatch(self.paradigm)
                self.streams, self._reader = {}, None
                self._offsets = {slot: ClockOffsets() for slot in self._offsets}
                if self.layout:
                    self.timeline.start_run()
            self._start_counting()
            self.n_runs, self._run_name = self.n_runs + 1, event.name

    def finish(self) -> Iterator[Taken]:
        """End the run: release what the clock holds, and flag what still waits."""
        yield from self._close_eeg()
        yield from self._place(give_up=True)

    def problem(self, *, whole: bool = True) -> str | None:
        """Why the finished run cannot give a result, if it cannot."""
        where = f"{self._run_name}: " if self._run_name else ""
        if self.layout is None or self.timeline.n_samples == self.timeline.first_sample:
            return f"{where}No EEG samples arrived."
        early_s = self.timeline.first_s - self._last_marker_s
        if not self._n_inside and max(early_s, self._first_marker_s - self.timeline.latest_s) > 2:
            return where + other_clock(self._first_marker_s, self.timeline.first_s)
        # One run among several may rightly lack deviants, as a control block does.
        only_run = whole and self.n_runs == 1
        if self._run_name and (
            not self.markers.roles or (only_run and self.markers.missing_role())
        ):
            return where + self.markers.complaint()
        return None

    def _open(self, slot: Slot, stream: Stream) -> Iterator[Taken]:
        known = self.streams.get(slot)
        if known is None or known.uid != stream.uid:
            self._offsets[slot] = ClockOffsets()
        self.streams[slot] = stream
        if slot == "markers":
            self._reader = MarkerReader(stream, self._settings.markers)
            return
        yield from self._close_eeg()
        if self.layout is None:
            self.layout = lay_out(stream, self._settings)
            self.grid = EpochGrid(self._settings.epochs, stream.rate_hz)
            self.timeline = Timeline(self.grid, stream.rate_hz)
            yield self.layout
            yield from self.layout.notices
        else:
            try:
                self.layout = lay_out(stream, self._settings).continuing(self.layout)
            except InputError as error:
                if known is None:
                    raise InputError(
                        f"{self._run_name} does not match the first run. {error} "
                        "Analyse it on its own."
                    ) from None
                text = f"The EEG stream came back changed. {error} It is recorded but not analysed"
                yield Notice("error", "changed", f"{text}; restore it, or start a new run.")
                self._warned.add("changed")
                return
            if "changed" in self._warned:
                self._warned.remove("changed")
                yield Notice("info", "changed", "The EEG stream is as it was; analysis resumes.")
        self.eeg, self._drift = TimedStream(stream), DriftWatch()
        self._trigger = TriggerReader(self._settings.markers.mask)

    def _close_eeg(self) -> Iterator[Taken]:
        if self.eeg is not None:
            yield from self._timed(self.eeg.flush())
        self.eeg = None

    def _samples(self, event: Samples) -> Iterator[Taken]:
        if self.eeg is None or not len(event.stamps):
            return
        offsets = self._offsets["eeg"].at(event.stamps) + self._settings.eeg.time_offset_s
        self._eeg_arrived = True
        self._newest_s = event.stamps[-1] + (offsets if isinstance(offsets, float) else offsets[-1])
        yield from self._timed(self.eeg.push(event.stamps, event.values, offsets))

    def _timed(self, items: Iterator[TimedBlock | Notice]) -> Iterator[Taken]:
        layout, timeline = self.layout, self.timeline
        assert layout is not None
        for item in items:
            if isinstance(item, Notice):
                yield item
                continue
            if item.gap_s is not None and timeline.n_samples > timeline.first_sample:
                yield self._gap_notice(item.times[0] - timeline.latest_s - 1 / layout.rate_hz)
            timeline.add(item.times, after_break=item.gap_s is not None)
            every = len(layout.columns) == item.values.shape[1] and layout.in_stream_order
            values = item.values if every else item.values[:, layout.columns]
            yield Block(item.times, values * layout.scale, item.gap_s is not None)
            if layout.trigger_column is not None:
                found = self._trigger.read(item.values[:, layout.trigger_column])
                for sample, code in zip(*found, strict=True):
                    yield from self._marker(Marker(str(code), str(code)), item.times[sample])
            yield from self._place()

    def _gap_notice(self, gap_s: float) -> Notice:
        self.n_gaps += 1
        self.missing_s += max(gap_s, 0)
        what = f"{gap_s:.3f} s of EEG are missing" if gap_s > 1e-6 else "The EEG is interrupted"
        at_s = self.timeline.latest_s - self.timeline.first_s
        text = f"{what} at {at_s:.1f} s (gap {self.n_gaps}); the trials there are flagged."
        return Notice("warning", "gap", text)

    def _marker_samples(self, event: Samples) -> Iterator[Taken]:
        if self._reader is None or self._settings.markers.trigger_channel:
            return
        offsets, shift_s = self._offsets["markers"], self._settings.markers.time_offset_s
        for stamp, sample in zip(event.stamps.tolist(), event.values, strict=True):
            marker = self._reader.read(sample)
            if not self._reader.is_held(marker, stamp):
                yield from self._marker(marker, stamp + offsets.at(stamp) + shift_s, stamp)
        yield from self._place()

    def _marker(self, marker: Marker, time_s: float, raw_s: float = math.nan) -> Iterator[Taken]:
        time_s = float(time_s) + self._settings.markers.delay_s
        read = self.paradigm.read(
            marker.code, time_s, marker=marker.text, raw_stamp_s=raw_s, features=marker.features
        )
        self.markers.count(marker.code, read, known=bool(read) or self.paradigm.knows(marker.code))
        if read is None:
            return
        yield read
        self._waiting.append(
            _Waiting(read, self._now_s, self.timeline.n_samples if self.layout else 0)
        )
        self._last_marker_s = time_s
        if math.isnan(self._first_marker_s):
            self._first_marker_s = time_s
            yield from self._check_hosts()
        eeg_flows = self._now_s - self._eeg_seen_s < 1
        if (
            eeg_flows
            and abs(time_s - self._newest_s) > OTHER_CLOCK_S
            and "clock" not in self._warned
        ):
            self._warned.add("clock")
            yield Notice("error", "clock", other_clock(time_s, self._newest_s))

    def _check_hosts(self) -> Iterator[Notice]:
        hosts = {stream.host for stream in self.streams.values() if stream.host}
        unsynchronised = [
            stream for slot, stream in self.streams.items() if not self._offsets[slot]
        ]
        if len(hosts) > 1 and unsynchronised:
            yield Notice(
                "warning",
                "offsets",
                f"EEG and markers come from two computers, and {unsynchronised[0]} has no clock "
                "offsets. Its stamps are taken as they are, so latencies may be wrong.",
            )

    def _tick(self, now_s: float) -> Iterator[Taken]:
        self._now_s = now_s
        if self._eeg_arrived:
            self._eeg_arrived, self._eeg_seen_s = False, now_s
            eeg, markers = self.streams["eeg"], self.streams.get("markers")
            # Drift does no harm where the amplifier stamps the markers too.
            if markers and not (eeg.source_id and eeg.source_id == markers.source_id):
                yield from self._drift.check(now_s, self._newest_s)
            if self.timeline.n_samples:
                yield from self.markers.check(self.timeline.latest_s - self.timeline.first_s)
        yield from self._place()

    def _place(self, *, give_up: bool = False) -> Iterator[Placed]:
        while self._waiting:
            stimulus, onset_s, place = self._waiting[0].stimulus, math.nan, None
            if self.layout:
                onset_s = stimulus.stamp_s - self.timeline.first_s
                place = self.timeline.place(stimulus.stamp_s)
                self._n_inside += bool(onset_s >= 0 and stimulus.stamp_s <= self.timeline.latest_s)
            if place is None and not (give_up or self._overdue(self._waiting[0])):
                return
            self._waiting.popleft()
            yield Placed(stimulus, onset_s, place or Place("outside_eeg"))

    def _overdue(self, waiting: _Waiting) -> bool:
        limit_s = WAIT_S + self._settings.epochs.tmax_s + max(self._settings.markers.delay_s, 0)
        n_since = self.timeline.n_samples - waiting.since_sample if self.layout else 0
        eeg_s = n_since / self.layout.rate_hz if self.layout else 0
        return self._now_s - waiting.since_s > limit_s or eeg_s > limit_s

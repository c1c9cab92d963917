"""LSL inlets for the EEG and the markers, which find their streams again after a fault."""

import time
from collections.abc import Callable
from functools import partial

import pylsl
from pylsl import local_clock
from pylsl.util import LostError
from pylsl.util import TimeoutError as LslTimeoutError

from rtmmn.config.settings import Settings
from rtmmn.eeg.channels import check_limits
from rtmmn.errors import InputError
from rtmmn.log import ClockOffset, Level, Notice, Opened, Samples, Slot, Stream
from rtmmn.sources import choice
from rtmmn.sources.description import parse_description
from rtmmn.sources.live import SILENCE_S, LiveSource

DISCOVER_S = 1.0  # a shorter look can miss streams, and so a twin
FORGET_S = 3.0  # a busy computer can miss several rounds of discovery
LOOK_EVERY_S = 0.25
OFFSET_EVERY_S = 5.0
CONNECT_S = 2.0
FIREWALL = "If it runs on another computer, check that no firewall blocks LSL."


class Network:
    """The streams that are visible, without their channel descriptions."""

    def __init__(self) -> None:
        self._resolver = pylsl.ContinuousResolver(forget_after=FORGET_S)
        self._parsed: dict[str, Stream | None] = {}
        time.sleep(DISCOVER_S)

    def visible(self) -> dict[Stream, pylsl.StreamInfo]:
        infos = {info.uid(): info for info in self._resolver.results()}
        known = self._parsed
        parsed = {uid: known[uid] if uid in known else _parse(info) for uid, info in infos.items()}
        self._parsed = parsed
        return {stream: infos[uid] for uid, stream in parsed.items() if stream}


def _parse(info: pylsl.StreamInfo) -> Stream | None:
    try:
        return parse_description(info.as_xml())
    except (InputError, UnicodeDecodeError):
        return None  # somebody else's broken stream must not stop this run


def connect(info: pylsl.StreamInfo, *, listen: bool = True) -> tuple[pylsl.StreamInlet, Stream]:
    """Open an inlet that gives raw stamps.

    liblsl's own recovery is off: it would accept a changed source, or a twin, without a word.
    """
    inlet = pylsl.StreamInlet(info, recover=False, processing_flags=0)
    if listen:
        inlet.open_stream(CONNECT_S)
    return inlet, parse_description(inlet.info(CONNECT_S).as_xml())


class LslSource(LiveSource):
    def __init__(self, settings: Settings, network: Network | None = None) -> None:
        """Looks at the network, and refuses now if the choice of streams is not clear."""
        super().__init__()
        network = network or Network()
        slots: list[Slot] = ["eeg"] if settings.markers.trigger_channel else ["eeg", "markers"]
        self._receivers = [_Receiver(slot, settings, network, self) for slot in slots]
        for receiver in self._receivers:
            stream = receiver.choose(list(network.visible()))
            if stream and receiver.slot == "eeg":
                check_limits(stream)

    def workers(self) -> list[Callable[[], None]]:
        return [receiver.run for receiver in self._receivers]


class _Receiver:
    """Keeps one slot connected."""

    def __init__(
        self, slot: Slot, settings: Settings, network: Network, source: LiveSource
    ) -> None:
        self.slot, self._settings, self._network, self._source = slot, settings, network, source
        self._noun = choice.NOUNS[slot]
        self._last: Stream | None = None
        self._known: set[tuple[str, str, str]] = set()
        self._shunned: dict[str, float] = {}  # UIDs to leave alone, and until when
        self._say = partial(source.say, slot)

    def choose(self, visible: list[Stream]) -> Stream | None:
        found = choice.candidates(visible, self.slot, self._settings)
        found = [stream for stream in found if self._shunned.get(stream.uid, 0) < local_clock()]
        if self._last:
            return choice.only(
                [s for s in found if _identity(s) == _identity(self._last)], self.slot
            )
        best = choice.preferred(found, self.slot)
        # On a network, a stream of another type is more often a tracker than the EEG to come.
        named = self._settings.eeg.stream or self.slot == "markers"
        return choice.only([s for s in best if named or choice.is_typed(s, "eeg")], self.slot)

    def run(self) -> None:
        while not self._source.stopping.is_set():
            visible = self._network.visible()
            try:
                stream = self.choose(list(visible))
            except InputError as error:
                self._say("error", str(error))
            else:
                if stream:
                    self._receive(stream, visible[stream])
                    continue
                if self._last is None:
                    absent = choice.absence(self.slot, self._settings, list(visible))
                    self._say("warning", f"{absent} Waiting for it. {FIREWALL}")
            self._source.stopping.wait(0.05)

    def _receive(self, seen: Stream, info: pylsl.StreamInfo) -> None:
        try:
            inlet, stream = connect(info)
        except (LostError, LslTimeoutError):
            if self._last is None:
                self._say("warning", f"The {self._noun} {seen} does not answer. {FIREWALL}")
            self._shunned[seen.uid] = local_clock() + 0.5
            return
        self._last = stream
        try:
            offset = self._offset(inlet, CONNECT_S)
            self._source.put(Opened(self.slot, stream))
            if offset:
                self._source.put(offset)
            self._say("info", f"Connected to the {self._noun} {stream}.")
            self._pull(inlet, stream)
        except LostError:
            # A script that has played its last tone ends, so lost markers are only a warning.
            level: Level = "error" if self.slot == "eeg" else "warning"
            self._say(level, f"The {self._noun} {stream} was lost. Waiting for it to return.")
            self._shunned[stream.uid] = local_clock() + FORGET_S
        finally:
            inlet.close_stream()

    def _pull(self, inlet: pylsl.StreamInlet, stream: Stream) -> None:
        """Return when the run ends, or when a silent source has been replaced."""
        most = 64 if choice.is_marker_like(stream) else max(64, round(stream.rate_hz / 4))
        opened_s = looked_s = measured_s = heard_s = local_clock()
        rivals: dict[str, float] = {}
        silent = False
        while True:
            ending = self._source.stopping.is_set()
            values, stamps = inlet.pull_chunk(
                timeout=0.0 if ending else 0.1, max_samples=most, min_samples=1, as_numpy=True
            )
            if len(stamps):
                self._source.put(Samples(self.slot, stamps, values))
            if ending and len(stamps) < most:
                return
            now_s = local_clock()
            heard_s = now_s if len(stamps) else heard_s
            if len(stamps) and now_s - looked_s < 4 * LOOK_EVERY_S and not silent:
                continue  # leave the interpreter to the engine, which has just been woken
            if now_s - measured_s > OFFSET_EVERY_S:
                measured_s = now_s
                if offset := self._offset(inlet, 0.0):
                    self._source.put(offset)
            if now_s - looked_s < LOOK_EVERY_S and not (silent and len(stamps)):
                continue
            looked_s = now_s
            visible = list(self._network.visible())
            self._report_newcomers(visible, stream, in_use=heard_s > opened_s)
            kin = [s for s in visible if _identity(s) == _identity(stream)]
            answers = any(other.uid == stream.uid for other in kin)
            others = [other for other in kin if other.uid != stream.uid]
            # Markers may rightly pause, so there only a source that stops answering is silent.
            quiet = now_s - heard_s > SILENCE_S and (self.slot == "eeg" or not answers)
            if quiet:
                level: Level = "error" if heard_s > opened_s else "warning"  # or not yet started
                self._say(level, f"The {self._noun} {stream} has gone silent.")
            elif silent:
                self._say("info", f"The {self._noun} {stream} is back.")
            silent = quiet
            if answers:
                self._shun_twins(others, rivals, now_s)
            elif quiet and any(other.uid not in self._shunned for other in others):
                return

    def _report_newcomers(self, visible: list[Stream], stream: Stream, in_use: bool) -> None:
        """An amplifier's idle marker outlet is often there before the stimulus script's."""
        fitting = choice.candidates(visible, self.slot, self._settings)
        for other in choice.preferred([stream, *fitting], self.slot):
            if self.slot == "markers" and _identity(other) not in self._known | {_identity(stream)}:
                self._known.add(_identity(other))
                text = (
                    f"Another marker stream, {other}, has appeared and is NOT being recorded. If "
                    "it carries the stimuli, restart with --markers NAME."
                )
                self._source.put(Notice("info" if in_use else "error", "other markers", text))

    def _shun_twins(self, others: list[Stream], since: dict[str, float], now_s: float) -> None:
        """A source that runs beside ours is another one, and must never take over."""
        for other in others:
            lasting = now_s - since.setdefault(other.uid, now_s) > FORGET_S + 0.5
            if lasting and self._shunned.get(other.uid) != float("inf"):
                self._shunned[other.uid] = float("inf")
                text = f"A second {self._noun} {other} has appeared; the first stays in use."
                self._source.put(Notice("warning", f"{self.slot} twin", text))

    def _offset(self, inlet: pylsl.StreamInlet, timeout_s: float) -> ClockOffset | None:
        try:
            offset_s = inlet.time_correction(timeout_s)
        except LslTimeoutError:
            return None
        return ClockOffset(self.slot, local_clock() - offset_s, offset_s)


def _identity(stream: Stream) -> tuple[str, str, str]:
    """What survives a restart. A script that sets no source ID gets a new one each time."""
    return stream.name, stream.kind, stream.host

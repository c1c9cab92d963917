"""A FieldTrip buffer, through mne-realtime's low-level client."""

import socket
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from pylsl import local_clock

from rtmmn.eeg.markers import as_text
from rtmmn.errors import InputError
from rtmmn.log import Channel, Opened, Samples, Stream
from rtmmn.sources.live import SILENCE_S, LiveSource

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # the package announces that it is discontinued
    from mne_realtime.externals import FieldTrip

DEFAULT_PORT = 1972
WAIT_MS = 100
MOST_S = 1.0  # asked for at once


class _Socket:
    """The client would spin for ever on a closed connection, so that becomes an error here."""

    def __init__(self, address: tuple[str, int]) -> None:
        self._socket = socket.create_connection(address, timeout=SILENCE_S)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.send, self.close = self._socket.send, self._socket.close

    def recv(self, n: int) -> bytes:
        if not (received := self._socket.recv(n)):
            raise ConnectionError("the server closed the connection")
        return received


class FieldTripSource(LiveSource):
    """The buffer counts samples and has no clock, so stamps are counts divided by the rate."""

    def __init__(self, address: str) -> None:
        super().__init__()
        host, _, port = address.partition(":")
        if not host or (port and not (port.isdecimal() and 0 < int(port) < 65536)):
            raise InputError(f"--fieldtrip is {address!r}. Write HOST:PORT, as in localhost:1972.")
        self._address = host, int(port or DEFAULT_PORT)
        self._name = f"FieldTrip buffer {host}:{self._address[1]}"
        self._stream: Stream | None = None
        self._origin_s = 0.0
        self._n_samples = self._n_events = 0  # read so far

    def workers(self) -> list[Callable[[], None]]:
        return [self._run]

    def _run(self) -> None:
        client = FieldTrip.Client()
        try:
            client.sock, client.isConnected = _Socket(self._address), True
            while not self.stopping.is_set():
                if header := client.getHeader():
                    self._open(header)
                    self._follow(client, header.fSample)
                else:
                    self.say(
                        "eeg", "warning", f"The {self._name} is empty. Waiting for the amplifier."
                    )
                    self.stopping.wait(0.2)
        except OSError:
            fate = "was lost" if self._stream else "does not answer"
            self.say(
                "eeg", "error", f"The {self._name} {fate}. Waiting for it; check any firewall."
            )
            self.stopping.wait(0.2)
        finally:
            client.disconnect()

    def _open(self, header: Any) -> None:
        resolutions = np.frombuffer(header.chunks.get(FieldTrip.CHUNK_RESOLUTIONS, b""))
        units = [f"{value!r} uV" for value in resolutions.tolist()] or [""] * len(header.labels)
        stream = Stream(
            name=self._name,
            kind="EEG",
            n_channels=header.nChannels,
            rate_hz=header.fSample,
            format="float32" if header.dataType == FieldTrip.DATATYPE_FLOAT32 else "double64",
            channels=tuple(Channel(label, unit=unit) for label, unit in zip(header.labels, units)),  # noqa: B905
            source_id=self._name,
        )
        if not header.fSample > 0:
            raise ConnectionError("the header has no rate")
        # After a broken connection the buffer may still hold what was missed, but nothing
        # tells it apart from a restarted one, so every connection starts at the present.
        self._stream, self._n_samples, self._n_events = stream, header.nSamples, header.nEvents
        self._origin_s = local_clock() - header.nSamples / header.fSample
        self.put(Opened("eeg", stream))
        markers = replace(stream, kind="Markers", n_channels=1, rate_hz=0, format="string")
        self.put(Opened("markers", replace(markers, name=f"{self._name} events", channels=())))
        self.say("eeg", "info", f"Connected to the {self._name}.")

    def _follow(self, client: Any, rate_hz: float) -> None:
        """Return when the buffer is flushed or gets a new header."""
        heard_s = local_clock()
        while not self.stopping.is_set():
            n_samples, n_events = client.wait(self._n_samples, self._n_events, WAIT_MS)
            if n_samples < self._n_samples or n_events < self._n_events:
                return
            if n_events > self._n_events:
                self._events(client.getEvents((self._n_events, n_events - 1)), rate_hz)
                self._n_events = n_events
            if n_samples > self._n_samples:
                stop = min(n_samples, self._n_samples + max(1, round(MOST_S * rate_hz)))
                values = client.getData((self._n_samples, stop - 1))
                # None means that the ring has overwritten them; the stamps then show a gap.
                if values is not None and self._stream:
                    if values.shape[1] != self._stream.n_channels:
                        return
                    stamps = self._origin_s + np.arange(self._n_samples, stop) / rate_hz
                    kind = np.float32 if self._stream.format == "float32" else float
                    self.put(Samples("eeg", stamps, values.astype(kind)))
                self._n_samples, heard_s = stop, local_clock()
                self.say("eeg", "info", f"Connected to the {self._name}.")
            elif local_clock() - heard_s > SILENCE_S:
                self.say("eeg", "error", f"The {self._name} has gone silent.")

    def _events(self, events: list[Any], rate_hz: float) -> None:
        for event in events:
            text = _text(event.value)
            if _text(event.type).casefold().startswith(("resp", "button")) and text.isdecimal():
                text = f"R {text}"  # so that response 1 is not taken for stimulus 1
            stamps = np.array([self._origin_s + event.sample / rate_hz])
            self.put(Samples("markers", stamps, np.array([[text.encode()]], dtype=object)))


def _text(value: Any) -> str:
    return as_text(value) if isinstance(value, bytes) else " ".join(map(as_text, value))

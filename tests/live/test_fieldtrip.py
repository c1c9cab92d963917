import signal
import socket
import socketserver
import struct
import threading
import time

import numpy as np
import pytest

import rtmmn
from rtmmn.output.folder import read_table
from tests.lab import LABELS, RATE, UNFILTERED, Lab, wait_for

GET_HEADER, GET_DATA, GET_EVENTS, GET_OK, WAIT, WAIT_OK = 0x201, 0x202, 0x203, 0x204, 0x402, 0x404
INT32, RESOLUTION_UV = 7, 0.001


class Buffer(socketserver.ThreadingTCPServer):
    """The reading half of a FieldTrip buffer. `n_samples` is how much has been acquired."""

    daemon_threads = allow_reuse_address = True

    def __init__(self, lab):
        super().__init__(("127.0.0.1", 0), Connection)
        self.counts = np.rint(lab.data / RESOLUTION_UV).astype("i4")
        stimuli = [(at, b"Stimulus", 1 + d) for at, d in zip(lab.onsets, lab.deviant, strict=True)]
        self.events = sorted(stimuli + [(at + 60, b"Response", 1) for at in lab.onsets[::4]])
        self.n_samples, self.connections = 0, []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def progress(self):
        n = self.n_samples
        return n, sum(at < n for at, _, _ in self.events)

    def answer(self, command, request):
        if command == WAIT:
            time.sleep(0.01)
            return WAIT_OK, struct.pack("II", *self.progress())
        if command == GET_HEADER:
            names = "".join(f"{label}\0" for label in LABELS).encode()
            steps = np.full(len(LABELS), RESOLUTION_UV).tobytes()
            chunks = (
                struct.pack("II", 1, len(names)) + names + struct.pack("II", 3, len(steps)) + steps
            )
            head = struct.pack("IIIfII", len(LABELS), *self.progress(), RATE, INT32, len(chunks))
            return GET_OK, head + chunks
        first, last = struct.unpack("II", request)
        if command == GET_DATA:
            data = self.counts[first : last + 1]
            return GET_OK, struct.pack(
                "IIII", *data.shape[::-1], INT32, data.nbytes
            ) + data.tobytes()
        return GET_OK, b"".join(
            struct.pack("IIIIIiiI", 0, len(kind), INT32, 1, at, 0, 0, len(kind) + 4)
            + kind
            + struct.pack("i", value)
            for at, kind, value in self.events[first : last + 1]
        )


class Connection(socketserver.BaseRequestHandler):
    def handle(self):
        self.server.connections.append(self.request)
        try:
            while head := self.request.recv(8, socket.MSG_WAITALL):
                _, command, size = struct.unpack("HHI", head)
                request = self.request.recv(size, socket.MSG_WAITALL) if size else b""
                status, reply = self.server.answer(command, request)
                self.request.sendall(struct.pack("HHI", 1, status, len(reply)) + reply)
        except OSError:
            pass  # the test cut the connection


@pytest.fixture
def buffer():
    with Buffer(Lab(n_trials=30)) as server:
        yield server
        server.shutdown()


def test_a_buffer_is_analysed_recorded_and_found_again(rig, buffer):
    lab, raw = Lab(n_trials=30), [f"--set={key}={value}" for key, value in UNFILTERED.items()]
    live = rig.live("--fieldtrip", f"127.0.0.1:{buffer.server_address[1]}", "--roi", "Fz", *raw)
    rig.await_notice("Connected")
    rig.await_notice("gone silent")
    buffer.connections[0].shutdown(socket.SHUT_RDWR)
    rig.await_notice("was lost")
    wait_for(lambda: "".join(rig.lines("notices.tsv")).count("Connected") == 2)
    while buffer.n_samples < len(lab.data):
        buffer.n_samples = min(buffer.n_samples + 100, len(lab.data))
        time.sleep(0.02)
    rig.await_clean(30 - rig.n_clean())
    live.send_signal(signal.SIGINT)
    assert live.wait(60) == 0

    fz = lab.epochs()[..., 0]
    expected = fz[lab.deviant].mean(axis=0) - fz[~lab.deviant].mean(axis=0)
    np.testing.assert_allclose(read_table(rig.out / "erp.tsv").difference, expected, atol=2e-3)
    np.testing.assert_allclose(rtmmn.replay(rig.out).erp.difference, expected, atol=2e-3)


def test_an_address_without_a_host_is_refused():
    with pytest.raises(rtmmn.InputError, match="HOST:PORT"):
        rtmmn.live(fieldtrip=":x", standard=1, deviant=2)

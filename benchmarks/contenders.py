"""Programs that receive the live benchmark's streams: `python -m benchmarks.contenders WHICH NAME`.

Each runs until its standard input closes, then prints when it had each epoch in hand.
"""

import sys
import tempfile
import threading
import time

import pylsl

TMIN_S, TMAX_S = -0.1, 0.5


def rtmmn_callback(name: str, done: threading.Event, times: list[float]) -> None:
    import rtmmn

    with tempfile.TemporaryDirectory() as folder:
        rtmmn.live(
            eeg=name,
            markers=f"{name}-markers",
            standard=1,
            deviant=2,
            overrides={"epochs.tmax_s": TMAX_S},
            out=folder,
            finished=done.is_set,
            on_epoch=lambda epoch: times.append(pylsl.local_clock()),
        )


def mne_lsl(name: str, done: threading.Event, times: list[float], *, tuned: bool) -> None:
    from mne_lsl import set_log_level
    from mne_lsl.stream import EpochsStream, StreamLSL

    set_log_level("ERROR")
    manual = {"acquisition_delay": None} if tuned else {}
    eeg = StreamLSL(1 if tuned else 2, name=name).connect(timeout=20, **manual)
    eeg.filter(0.1, 30)
    events = StreamLSL(10, name=f"{name}-markers").connect(timeout=20, **manual)
    epochs = EpochsStream(
        eeg, 2 if tuned else 20, None, events.ch_names, events, tmin=TMIN_S, tmax=TMAX_S
    ).connect(**manual)
    while not done.is_set():
        if tuned:
            for stream in (eeg, events, epochs):
                stream.acquire()
        if epochs.n_new_epochs:
            epochs.get_data(n_epochs=1)
            times.append(pylsl.local_clock())
        time.sleep(0.001)
    for stream in (epochs, events, eeg):
        stream.disconnect()


def echo(name: str, done: threading.Event, times: list[float]) -> None:
    """The least that any answer to a marker can take: in through pylsl, and straight out."""
    info = pylsl.StreamInfo(
        "rtmmn-stimuli", "echo", 1, 0, "string", f"rtmmn-stimuli:{name}-markers"
    )
    outlet = pylsl.StreamOutlet(info)
    inlet = pylsl.StreamInlet(pylsl.resolve_byprop("name", f"{name}-markers")[0])
    while not done.is_set():
        if inlet.pull_sample(0.1)[0]:
            outlet.push_sample(["{}"])


CONTENDERS = {
    "rtmmn": rtmmn_callback,
    "tuned": lambda *arguments: mne_lsl(*arguments, tuned=True),
    "default": lambda *arguments: mne_lsl(*arguments, tuned=False),
    "echo": echo,
}

if __name__ == "__main__":
    closed, received = threading.Event(), []
    threading.Thread(target=lambda: (sys.stdin.read(), closed.set()), daemon=True).start()
    CONTENDERS[sys.argv[1]](sys.argv[2], closed, received)
    print("times", *received)

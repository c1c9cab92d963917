"""The simulated participant on LSL: markers in, EEG out."""

import time
from collections.abc import Callable
from typing import NoReturn

import pylsl

from rtmmn.config.settings import Settings
from rtmmn.eeg.paradigm import Paradigm, as_stimuli
from rtmmn.log import Channel, Stream
from rtmmn.sources.player import open_outlet
from rtmmn.sources.simulator import Participant, Traits

CHUNK_S = 0.02
CONNECT_S = 60.0


def take_part(settings: Settings, traits: Traits, on_ready: Callable[[], object]) -> NoReturn:
    """Hear the stream `markers.stream` and send the stream `eeg.stream`, until the process ends."""
    paradigm = Paradigm(settings)
    participant = Participant(traits, paradigm.world)
    markers = pylsl.StreamInlet(pylsl.resolve_byprop("name", settings.markers.stream)[0])
    markers.info(CONNECT_S)  # without it, a pull hangs once the sender has gone
    markers.open_stream(CONNECT_S)
    # Only now, so that whoever sees the EEG knows that the participant is listening.
    eeg = open_outlet(describe(str(settings.eeg.stream), participant))
    on_ready()

    zero_s = pylsl.local_clock()
    while True:
        time.sleep(CHUNK_S)
        # The clock is read first: after a stall, the markers of that time must come before its EEG.
        n_due = int((pylsl.local_clock() - zero_s) * traits.rate_hz) - participant.n_read
        for (marker,), stamp in zip(*markers.pull_chunk(), strict=True):
            if stimulus := paradigm.read(marker, stamp - zero_s):
                participant.hear(as_stimuli([stimulus]), fresh=stimulus.fresh)
        if n_due > 0:
            samples = participant.read(n_due)
            eeg.push_chunk(samples, zero_s + (participant.n_read - 1) / traits.rate_hz)


def describe(name: str, participant: Participant) -> Stream:
    return Stream(
        name=name,
        kind="EEG",
        n_channels=len(participant.channel_names),
        rate_hz=participant.traits.rate_hz,
        format="float32",
        channels=tuple(Channel(label, "EEG", "microvolts") for label in participant.channel_names),
        source_id=name,
    )

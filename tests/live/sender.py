"""An amplifier and a stimulus script in one process: `python sender.py NAME [RATE]`.

Channel `Count` numbers the samples. Fz has a 20 µV step from each deviant's marker on.
"""

import sys
import time

import numpy as np
import pylsl

from rtmmn.log import Channel, Stream
from rtmmn.sources.player import open_outlet

name, rate = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 250
channels = tuple(Channel(label, "EEG", "microvolts") for label in ("Fz", "Cz", "Count"))
eeg = open_outlet(
    Stream(name=name, kind="EEG", n_channels=3, rate_hz=rate, format="float32", channels=channels)
)
markers = open_outlet(Stream(name=name, kind="Markers", n_channels=1, rate_hz=0, format="string"))
rng, start, chunk, every = np.random.default_rng(0), pylsl.local_clock(), rate // 50, rate // 5
print("ready", flush=True)
for first in range(0, 180 * rate, chunk):
    count = np.arange(first, first + chunk)
    stamps = start + count / rate
    time.sleep(max(0, stamps[-1] - pylsl.local_clock()))
    deviant = count // every % 5 == 4
    if first % every == 0:
        markers.push_sample(["2" if deviant[0] else "1"], stamps[0])
        markers.push_sample([b"=\xff<b>"], stamps[1])
    values = np.column_stack([rng.normal(0, 3, (chunk, 2)), count])
    values[:, 0] += 20 * deviant
    eeg.push_chunk(values, stamps.tolist())

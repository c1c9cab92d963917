"""A closed-loop stimulus script in its smallest form. It prints in place of playing.

Run it beside `rtmmn live --config oddball --publish`. Give a number to limit the trials.
"""

import sys
import time

from rtmmn.client import Client

INTERVAL_S = 0.5
n_trials = int(sys.argv[1]) if len(sys.argv) > 1 else 1000

with Client(standard="1", deviant="2", log=time.strftime("markers_%Y%m%d_%H%M%S.jsonl")) as client:
    print("Waiting for the monitor.")
    if not client.wait_for_monitor(timeout_s=120):
        sys.exit(f"Not started: {client.status}.")

    for _ in range(n_trials):
        time.sleep(INTERVAL_S)
        if client.stop:
            print(f"The monitor asked to stop: {client.stop}.")
            break
        stimulus = client.choose()
        record = client.mark()  # start your stimulus here, or pass its onset to mark()
        print(("standard", "deviant")[stimulus], record.source)

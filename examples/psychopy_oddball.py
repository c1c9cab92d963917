"""An adaptive auditory oddball in PsychoPy. Escape ends it.

Run it beside `rtmmn live --config oddball --publish`. In PsychoPy's own Python, install pylsl
and, without its dependencies, rtmmn: see docs/closed-loop.md.
"""

import time

import psychtoolbox
import pylsl
from psychopy import core, event, prefs, visual

from rtmmn.client import Client

prefs.hardware["audioLib"] = ["ptb"]  # the back end that can start a sound at a given time
from psychopy import sound  # noqa: E402

N_TRIALS, INTERVAL_S = 1000, 0.5
AHEAD_S = 0.15  # each tone is chosen and scheduled this long before its onset

tones = [sound.Sound(hz, secs=0.1, hamming=True, volume=0.1) for hz in (1000, 1100)]
window = visual.Window(fullscr=False)
visual.TextStim(window, "+").draw()
window.flip()

with Client(standard="1", deviant="2", log=time.strftime("markers_%Y%m%d_%H%M%S.jsonl")) as client:
    while not client.wait_for_monitor(timeout_s=0.1):
        if event.getKeys(["escape"]):
            core.quit()

    onset_s = psychtoolbox.GetSecs() + 2
    for _ in range(N_TRIALS):
        core.wait(onset_s - AHEAD_S - psychtoolbox.GetSecs(), hogCPUperiod=0)
        if client.stop or event.getKeys(["escape"]):
            break
        tone = tones[client.choose()]
        # After a hitch, move the onset: a sound that starts late would not match its marker.
        onset_s = max(onset_s, psychtoolbox.GetSecs() + AHEAD_S / 2)
        tone.play(when=onset_s)
        client.mark(onset_s - psychtoolbox.GetSecs() + pylsl.local_clock())
        onset_s += INTERVAL_S
    core.wait(1)

window.close()
core.quit()

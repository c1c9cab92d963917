"""The monitor's two LSL outlets. They only send: nothing on the network can command it."""

import time
from collections.abc import Sequence
from typing import Any

import pylsl
from pydantic_core import to_json

from rtmmn.monitor.reports import Heard, Report, Trial
from rtmmn.sources.choice import OWN_KIND

STIMULI, TRIALS = "rtmmn-stimuli", "rtmmn-trials"


class Outlets:
    def __init__(self, models: Sequence[str], marker_stream: str) -> None:
        """The source IDs name the marker stream, so that a script can find its own monitor."""
        self._models = models
        self._stimuli, self._trials = (
            pylsl.StreamOutlet(
                pylsl.StreamInfo(name, OWN_KIND, 1, 0, "string", f"{name}:{marker_stream}")
            )
            for name in (STIMULI, TRIALS)
        )

    def report(self, report: Report) -> None:
        if isinstance(report, Heard):
            _push(
                self._stimuli,
                trial=report.trial,
                marker=report.stimulus.marker,
                stamp=report.stimulus.raw_stamp_s,
                condition=report.stimulus.role,
                values=dict(zip(self._models, report.values.tolist(), strict=True)),
                advice=report.advice,
                stop=report.stop,
            )
        elif isinstance(report, Trial):
            _push(
                self._trials,
                trial=report.trial,
                condition=report.stimulus.role,
                status=report.status,
                log_bayes_factor=report.log_bayes_factor,
                detected=report.detected,
                amplitude=report.amplitude,
                families=report.families,
                stop=report.stop,
            )

    def close(self) -> None:
        time.sleep(0.3)  # an outlet that is destroyed at once loses its last samples
        del self._stimuli, self._trials


def _push(outlet: pylsl.StreamOutlet, **message: Any) -> None:
    # The standard library takes ten times as long over two hundred numbers.
    outlet.push_sample([to_json(message, inf_nan_mode="null")])

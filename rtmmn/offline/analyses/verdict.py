"""The monitor's sequential verdict, on the offline epochs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rtmmn.arrays import FloatArray
from rtmmn.eeg.epochs import Cleaned
from rtmmn.models.base import Model
from rtmmn.monitor.analysis import Analysis
from rtmmn.offline.loading.epoched import Epoched
from rtmmn.output.results import findings


def monitor_findings(
    epoched: Epoched, models: Sequence[Model], values: FloatArray
) -> tuple[dict[str, Any], dict[str, FloatArray]]:
    """The keys that a live run's summary has, and two columns for trials.tsv."""
    analysis = Analysis(epoched.settings, epoched.paradigm, models)
    analysis.attach(epoched.layout, epoched.grid)
    amplitude, course = np.empty((2, len(values)))
    for trial, (stimulus, status) in enumerate(zip(epoched.stimuli, epoched.status, strict=True)):
        epoch = Cleaned(status, epoched.samples[trial], epoched.good[trial])
        amplitude[trial] = analysis.add(stimulus, values[trial], status, epoch)
        course[trial] = analysis.log_bayes_factor
        analysis.catch_up()
    merge = epoched.settings.evidence.merge_controls
    found = findings(analysis.snapshot(), epoched.layout, merge_controls=merge)
    return found, {"amplitude": amplitude, "log_bayes_factor": course}

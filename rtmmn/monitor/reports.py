"""What the monitor tells its consumers. Nothing here is changed after it is sent."""

from dataclasses import dataclass

from rtmmn.arrays import BoolArray, FloatArray
from rtmmn.eeg.channels import Layout
from rtmmn.eeg.paradigm import Stimulus
from rtmmn.eeg.quality import Quality
from rtmmn.evidence.averages import Difference
from rtmmn.evidence.detector import Location
from rtmmn.evidence.fit import Fit
from rtmmn.evidence.stopping import Outlook
from rtmmn.log import Notice
from rtmmn.models.kalman.readings import Omission, Reading


@dataclass(frozen=True, slots=True)
class Signal:
    """New samples (n, n_channels), filtered and not yet referenced."""

    times: FloatArray  # on the clock of `Stimulus.stamp_s`
    values: FloatArray


@dataclass(frozen=True, kw_only=True, slots=True)
class Heard:
    """Sent at each stimulus marker."""

    trial: int
    stimulus: Stimulus
    values: FloatArray  # (n_models,)
    kalman: Reading | None  # what each tracker made of it
    advice: list[int] | None  # from the next trial on: 0 = standard, 1 = deviant
    stop: str | None


@dataclass(frozen=True, kw_only=True, slots=True)
class Epoch:
    """Sent the moment an epoch closes, before any statistics."""

    trial: int
    stimulus: Stimulus
    status: str
    samples: FloatArray | None  # (n_samples, n_channels), referenced and baseline-corrected


@dataclass(frozen=True, kw_only=True, slots=True)
class Trial:
    """Sent once the trial has entered the evidence, or has been flagged."""

    trial: int
    run: int
    onset_s: float
    stimulus: Stimulus
    status: str
    values: FloatArray  # (n_models,)
    kalman_source: str | None  # which trackers fired
    amplitude: float  # the trial's one number; NaN if it has none
    log_bayes_factor: float  # for a response, so far
    detected: bool
    families: dict[str, float]  # probabilities, from the amplitudes so far
    stop: str | None
    bad_channels: tuple[str, ...]
    artefact_channel: str | None


Report = Layout | Signal | Heard | Omission | Epoch | Trial | Notice


@dataclass(frozen=True, kw_only=True)
class ContrastState:
    name: str
    wave: Difference  # of the ROI, at `Snapshot.times_s`
    windows: Difference  # of the ROI, at `Snapshot.window_times_s`
    channels: Difference  # (n_windows, n_channels)
    log_bayes_factor: float
    detected_at_trial: int | None
    location: Location | None
    outlook: Outlook


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """The statistics so far. Fits are scored on demand, by whoever holds the snapshot."""

    n_trials: int
    flagged: dict[str, int]  # by status
    times_s: FloatArray
    window_times_s: FloatArray
    contrasts: tuple[ContrastState, ...]
    cumulative: Fit  # (n_models, n_windows), on the ROI
    rolling: Fit
    amplitude_cumulative: Fit  # (n_models, 1), on each trial's one amplitude
    amplitude_rolling: Fit
    log_bayes_factor: float
    detected_at_trial: int | None
    stop: str | None
    stopped_at_trial: int | None

    @property
    def n_flagged(self) -> int:
        return sum(self.flagged.values())


@dataclass(frozen=True, kw_only=True)
class Health:
    """The state of the signal and the streams. Cheap enough to ask for with every frame."""

    quality: Quality | None  # None until there is EEG
    marked_bad: BoolArray | None  # by the settings or the operator
    good: BoolArray | None  # in use now
    eeg_s: float  # how much of the present run has passed
    true_rate_hz: float
    jitter_s: float
    n_gaps: int
    missing_s: float
    n_markers: int
    n_unrelated_markers: int
    streams: dict[str, str]  # by slot
    problems: tuple[Notice, ...]  # warnings and errors that still stand

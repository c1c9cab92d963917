"""Hit and false-alarm rates of the Kalman trackers on random sequences, and their speed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from benchmarks.figure import Figure, best_s
from rtmmn.models.base import Stimuli, World
from rtmmn.models.catalogue import choose_models
from rtmmn.models.kalman.learner import KalmanTrackers
from rtmmn.models.kalman.parameters import KalmanParameters

N_STIMULI = 400
ESTABLISHED = 20  # stimuli at the start that are not counted
FORGOTTEN = 20  # a value deviant counts if its like has been absent for longer than this


@dataclass(frozen=True)
class Case:
    """A sequence, with the stimuli that must fire and those that must not."""

    features: dict[str, np.ndarray]
    onset_s: np.ndarray
    deviant: np.ndarray
    regular: np.ndarray
    item: np.ndarray | None = None
    settings: dict = field(default_factory=dict)

    def inputs(self):
        n = len(self.onset_s)
        world = World(feature_names=tuple(self.features), kalman=KalmanParameters(**self.settings))
        return KalmanTrackers.start(choose_models("Kalman"), world), Stimuli(
            item=np.zeros(n, int) if self.item is None else self.item,
            deviant=self.deviant,
            onset_s=self.onset_s,
            features=np.reshape([*self.features.values()], (-1, n)).T.astype(float),
        )


def onsets(rng, n=N_STIMULI):
    """Exact, jittered, random or absent onsets; half of the sequences have pauses."""
    style = rng.integers(5)
    intervals = rng.uniform(0.5, 0.7, n) if style == 0 else np.full(n, rng.uniform(0.3, 1.2))
    if rng.random() < 0.5:
        intervals[rng.integers(n, size=3)] += rng.uniform(6, 60, 3)
    jitter = rng.normal(0, rng.uniform(0.001, 0.01), n) if style in (1, 2) else 0
    return np.full(n, np.nan) if style == 3 else rng.uniform(0, 1e5) + intervals.cumsum() + jitter


def kinds(rng, n_kinds=1, n=N_STIMULI):
    """Independent deviants, so that they also fall in the buffer and side by side."""
    return (rng.random(n) < rng.uniform(0.03, 0.2)) * rng.integers(1, n_kinds + 1, n)


def forgotten(kind):
    return np.array(
        [k > 0 and k not in kind[max(i - FORGOTTEN, 0) : i] for i, k in enumerate(kind)]
    )


def in_any_unit(rng, values, step):
    """Rescale and shift; half of the time, add noise of up to a tenth of the deviance."""
    noise = rng.normal(0, step * rng.uniform(0, 0.1) * rng.integers(2), len(values))
    return (values + noise - rng.choice([0, values[0]])) * 10 ** rng.uniform(-3, 3)


def random_pitch(rng, n):
    style = rng.integers(3)
    if style == 0:
        return rng.choice(np.linspace(700, 1600, rng.integers(4, 20)), n)
    return rng.uniform(500, 1500, n) if style == 1 else 300 * 2 ** rng.uniform(0, 3, n)


def simple(rng):
    kind = kinds(rng)
    pitch = in_any_unit(rng, 700.0 + 50 * kind, 50)
    return Case({"frequency": pitch}, onsets(rng), forgotten(kind), kind == 0)


def identity(rng):
    kind = kinds(rng, rng.integers(1, 4))
    return Case({}, onsets(rng), forgotten(kind), kind == 0, item=kind)


def pattern(rng):
    repeat = rng.random(N_STIMULI) < rng.uniform(0.02, 0.1)
    pitch = in_any_unit(rng, np.where(np.cumsum(~repeat) % 2, 841.0, 1189.0), 348)
    return Case({"frequency": pitch}, onsets(rng), repeat, ~repeat)


def hypercomplex(rng):
    kind = kinds(rng, 2)
    high = np.where(kind > 0, kind == 1, rng.random(N_STIMULI) < 0.5)
    features = {
        "frequency": in_any_unit(rng, np.where(high, 932.0, 739.0), 193),
        "intensity": in_any_unit(rng, np.where(high ^ (kind > 0), 80.0, 60.0), 20),
    }
    return Case(features, onsets(rng), forgotten(kind), kind == 0)


def complex_(rng):
    kind = kinds(rng)
    features = {
        "frequency": random_pitch(rng, N_STIMULI),
        "duration": in_any_unit(rng, 100.0 + 70 * kind, 70),
    }
    return Case(features, onsets(rng), forgotten(kind), kind == 0)


def abstract(rng):
    falls = kinds(rng, n=N_STIMULI // 2)
    first = random_pitch(rng, len(falls))
    second = first * rng.uniform(1.05, 1.3, len(falls)) ** (1 - 2 * falls)
    kind = np.column_stack([0 * falls, falls]).ravel()
    intervals = np.column_stack([rng.uniform(0.5, 0.7, len(falls)), np.full(len(falls), 0.15)])
    pitch = {"frequency": np.column_stack([first, second]).ravel()}
    settings = {"direction": ("frequency",)}
    return Case(pitch, intervals.cumsum(), forgotten(kind), kind == 0, settings=settings)


def timing(rng):
    """Early, late and omitted tones. The beat either holds or restarts at a displaced tone."""
    kind = (rng.random(N_STIMULI) < rng.uniform(0.02, 0.1)) * rng.integers(1, 4, N_STIMULI)
    kind[1:][kind[:-1] > 0] = 0
    shift = np.array([0, -1, 1, 0])[kind] * rng.uniform(0.25, 0.5)
    beats = np.cumsum(1 + (kind == 3)) + (shift if rng.random() < 0.5 else shift.cumsum())
    onset_s = beats * rng.uniform(0.3, 1.2) + rng.normal(0, rng.uniform(0, 0.01), N_STIMULI)
    return Case({"frequency": np.full(N_STIMULI, 1000.0)}, onset_s, kind > 0, kind == 0)


def no_deviants(rng):
    case = simple(rng)
    pitch = random_pitch(rng, N_STIMULI) if rng.random() < 0.5 else rng.normal(700, 5, N_STIMULI)
    none = np.zeros(N_STIMULI, bool)
    return replace(case, features={"frequency": pitch}, deviant=none, regular=~none)


CLASSES = {
    "simple": simple,
    "identity only": identity,
    "pattern": pattern,
    "hypercomplex": hypercomplex,
    "complex": complex_,
    "abstract": abstract,
    "timing": timing,
    "no deviants": no_deviants,
}


def counts(make: Callable, seeds: range) -> np.ndarray:
    """Hits, deviants, false alarms and regular stimuli."""
    totals = np.zeros(4, int)
    for seed in seeds:
        case = make(np.random.default_rng(seed))
        trackers, stimuli = case.inputs()
        fired = trackers.hear(stimuli)[0][ESTABLISHED:, 0] > 0
        deviant, regular = case.deviant[ESTABLISHED:], case.regular[ESTABLISHED:]
        totals += fired[deviant].sum(), deviant.sum(), fired[regular].sum(), regular.sum()
    return totals


def live_step_us(case: Case) -> float:
    start, stimuli = case.inputs()
    singles = [stimuli[i : i + 1] for i in range(len(stimuli))]

    def live():
        trackers = start
        for stimulus in singles:
            trackers = trackers.hear(stimulus)[1]

    return best_s(live, 5) / len(singles) * 1e6


def run() -> Iterator[Figure]:
    for name, make in CLASSES.items():
        hits, deviants, alarms, regular = counts(make, range(10_000, 10_200))
        if deviants:
            ours = f"{hits / deviants:.1%} of {deviants}"
            yield Figure(f"Kalman hits, {name}", ours, "", "≥ 95%", bool(hits >= 0.95 * deviants))
        ours, met = f"{alarms / regular:.3%} of {regular}", bool(alarms <= 0.02 * regular)
        yield Figure(f"Kalman false alarms, {name}", ours, "", "≤ 2%", met)
    for name in ("identity only", "simple", "complex"):
        steps = [live_step_us(CLASSES[name](np.random.default_rng(seed))) for seed in range(5)]
        yield Figure(f"Kalman live step, {name}", f"{np.mean(steps):.0f} µs")

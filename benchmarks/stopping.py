"""How often the family stop is wrong, and how well the outlook foresees a run."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.figure import Figure
from benchmarks.verdict_runs import TIMES_S, Recording, oddball, share, simulated, steps
from rtmmn.arrays import FloatArray, IntArray
from rtmmn.design.adaptive import AdaptiveDesign
from rtmmn.evidence.families import leader
from rtmmn.evidence.online import OnlineEvidence
from rtmmn.evidence.stopping import StopRules, outlook, stop_reason
from rtmmn.models.bank import model_values
from rtmmn.models.base import Stimuli, World
from rtmmn.models.catalogue import choose_models
from rtmmn.sources.simulator import MOST_GAIN, Traits

CHANNELS = ("Fz", "FCz", "Cz", "Pz", "F3", "F4", "C3", "C4")
PATTERN = np.array([1, 1, 0.8, 0.3, 0.8, 0.8, 0.6, 0.6])
WAVE = -np.exp(-0.5 * ((TIMES_S - 0.17) / 0.03) ** 2)
N_PARTICIPANTS, N_TRIALS = 15, 800
LEARNERS = ("SSA_10", "BLsurp_20", "BLpwpe_20", "BLmadj_20", "IF_6", "AF_13", "TP_13")
MODELS = choose_models(None)


def run() -> Iterator[Figure]:
    traits = Traits(channels=CHANNELS, rate_hz=125, effect=0, drift=True)
    background = [
        simulated(np.zeros(N_TRIALS, int), replace(traits, seed=seed))
        for seed in range(N_PARTICIPANTS)
    ]
    yield from family_stops(background)
    yield from forecasts(background)


def responding(noise: Recording, sequence: IntArray, model: str, peak_uv: float) -> Recording:
    """Add a response that follows the model, and peaks this much higher for a usual deviant."""
    values = model_values(choose_models(model), Stimuli.of(sequence), World())[:, 0]
    standard, deviant = (np.median(values[sequence == side]) for side in (0, 1))
    gains = np.clip((values - standard) / (deviant - standard), -MOST_GAIN, MOST_GAIN)
    response = peak_uv * gains[:, None, None] * np.outer(WAVE, PATTERN) * noise.good[:, None]
    return replace(noise, sequence=sequence, windows=noise.windows + response)


def decided(recording: Recording) -> str | None:
    """The family at which the rule, checked after every trial, stops the run."""
    values = model_values(MODELS, Stimuli.of(recording.sequence), World())
    evidence, rules = OnlineEvidence(MODELS, 1), StopRules(family=True)
    for index, (detector, trial, amplitude) in enumerate(steps(recording)):
        if np.isfinite(amplitude):
            evidence.add(trial, values[index], np.array([amplitude]))
            found = evidence.cumulative().family_probabilities()
            families = {name: float(probability[0]) for name, probability in found.items()}
            if stop_reason(rules, detector, n_trials=index + 1, detected=True, families=families):
                return leader(families)[0]
    return None


def family_stops(background: list[Recording]) -> Iterator[Figure]:
    rng, design = np.random.default_rng(0), AdaptiveDesign(seed=0)
    planned = np.array([design.choose() for _ in range(N_TRIALS)])
    for name, truths in [("a fixed response", ["DD"] * 6), ("a learning model", LEARNERS)]:
        stops: list[tuple[str | None, str]] = []
        for noise in background:
            for truth in truths:
                sequence = planned if len(stops) % 2 else oddball(N_TRIALS, rng)
                shifted = noise.starting_at(rng.integers(N_TRIALS))
                recording = responding(shifted, sequence, truth, rng.uniform(8, 24))
                stops.append((decided(recording), choose_models(truth)[0].family))
        wrong = [found not in (None, truth) for found, truth in stops]
        n_stops = sum(found is not None for found, _ in stops)
        yield Figure(f"Wrong family stops under {name}", f"{share(wrong)}; {n_stops} runs stopped")


def forecasts(background: list[Recording]) -> Iterator[Figure]:
    rng, ratios, uncovered = np.random.default_rng(1), [], []
    mean_response = np.convolve(-WAVE, np.full(10, 0.1)).max() * PATTERN[background[0].roi].mean()
    for noise in background * 6:
        peak_uv, shifted = rng.uniform(3, 8), noise.starting_at(rng.integers(N_TRIALS))
        foreseen: dict[int, int] = {}
        bounds = [np.inf]
        recording = responding(shifted, oddball(N_TRIALS, rng), "DD", peak_uv)
        for number, (detector, _, _) in enumerate(steps(recording), 1):
            if number % 10 == 0:
                view = outlook(StopRules(), detector, 0, n_trials=number)
                bounds.append(view.ruled_out_uv or np.inf)
                if view.trials_to_verdict == 0:
                    break
                if view.trials_to_verdict and number % 50 == 0:
                    foreseen[number] = view.trials_to_verdict
        ratios += [(number - at) / more for at, more in foreseen.items() if at < number]
        uncovered.append(min(bounds) < peak_uv * mean_response)
    yield Figure("Runs in which the true response was ever ruled out", share(uncovered))
    yield Figure("Trials to a verdict, taken ÷ foreseen", quartiles(np.array(ratios)))


def quartiles(values: FloatArray) -> str:
    low, median, high = np.percentile(values, [25, 50, 75])
    return f"median {median:.2f}, quartiles {low:.2f} and {high:.2f} ({len(values)} forecasts)"

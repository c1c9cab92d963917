"""What DCM recovers from a simulated study, and its bias towards many small modulations."""

from collections.abc import Iterator

import numpy as np

from benchmarks.figure import Figure
from rtmmn import dcm
from rtmmn.dcm.masses import neural_mass_on
from rtmmn.dcm.simulate import participant_epochs

EFFECTS = {"sensory": 0.25, "forward": 0.35}


def study(seed: int, kind: str = "erp", effects: dict = EFFECTS) -> Iterator[Figure]:
    """Eleven participants with 480 standards and 120 deviants each, as in Litvak et al. (2015)."""
    mass, rng = neural_mass_on(dcm.load_network("mmn"), kind), np.random.default_rng(seed)
    cohort = [participant_epochs(mass, effects, rng) for _ in range(11)]
    result = dcm.reproduce(cohort, standard="1", deviant="2", neural_masses=[kind], n_jobs=1)
    for (_, method, partition), analysis in result.analyses.items():
        found = dict(
            zip(mass.network.families, analysis.comparison.family_probability, strict=True)
        )
        wanted = set() if partition == "null" else set(effects)
        confident = {name for name, probability in found.items() if probability > 0.95}
        # The grand mean and the microcircuit have less power, and are shown for comparison.
        has_target = partition == "null" or (kind, method) == ("erp", "PEB")
        yield Figure(
            f"Study {seed}, {kind.upper()}, {method}, {partition} trials",
            ", ".join(f"{name} {probability:.2f}" for name, probability in found.items()),
            f"truth: {', '.join(sorted(wanted)) or 'none'}",
            "just those above 0.95" if has_target else "",
            confident == wanted if has_target else None,
        )


def face_validation(repeats: int = 8) -> Iterator[Figure]:
    result = dcm.validate(
        None, overrides={"dcm.network": "face"}, models=[1, 2, 3], repeats=repeats, n_jobs=1
    )
    for method, prior, recovered, larger, _, extra in zip(*result.outcomes.values(), strict=True):
        yield Figure(
            f"Face network, {3 * repeats} one-level simulations, {method}, {prior} prior",
            f"recovered {recovered:.0%}, a larger model won {larger:.0%}, "
            f"{extra:+.1f} modulated parameters",
        )


def run() -> Iterator[Figure]:
    for seed in 1, 2, 3:
        yield from study(seed)
    yield from study(4, "cmc", {"sensory": -0.25})
    yield from face_validation()

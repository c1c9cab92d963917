"""Random-effects model comparison, beside the groupBMC package."""

from collections.abc import Iterator

import numpy as np
from groupBMC.groupBMC import GroupBMC

import rtmmn
from benchmarks.figure import Figure, best_s
from rtmmn.arrays import FloatArray


def evidence(models: str, n_participants: int, n_latencies: int) -> FloatArray:
    """Of oddballs with an adapting response. Similar models make convergence slow."""
    rng, each = np.random.default_rng(0), []
    for _ in range(n_participants):
        sequence = np.concatenate([[0] * run + [1] for run in rng.integers(2, 7, 150)])
        signal = rtmmn.predict(sequence, ["SSA_10"]).to_numpy()
        data = -5 * signal + rng.normal(0, 10, (len(sequence), n_latencies))
        each.append(rtmmn.fit_amplitudes(data, sequence, models).log_evidence)
    return np.stack(each, axis=1)


def compare(log_evidence: FloatArray, count: float, target: float | None) -> Iterator[Figure]:
    n_models, n_participants, n_latencies = log_evidence.shape
    counts = np.full(n_models, count)

    def ours() -> FloatArray:
        group = rtmmn.compare_group(log_evidence, counts)
        _ = group.protected_exceedance
        return group.exceedance

    def theirs(**stopping: float) -> FloatArray:
        fits = [GroupBMC(one, counts, **stopping) for one in np.moveaxis(log_evidence, 2, 0)]
        return np.transpose([fit.get_result().exceedance_probability for fit in fits])

    ours_s, theirs_s = best_s(ours, 5), best_s(theirs)
    size = f"{n_models} models × {n_participants} participants × {n_latencies}"
    yield Figure(
        f"Random effects, {size}, prior count {count:.2g}",
        f"{1e3 * ours_s:.1f} ms ({theirs_s / ours_s:.0f}× as fast)",
        f"groupBMC: {1e3 * theirs_s:.0f} ms, with at most 32 updates",
        f"{target:g}×" if target else "",
        theirs_s >= target * ours_s if target else None,
    )
    if n_latencies == 1:
        gap = np.abs(ours() - theirs(max_iter=5000, tolerance=1e-13)).max()
        yield Figure("… largest difference in exceedance", f"{gap:.0e}", "groupBMC, converged")


def run() -> Iterator[Figure]:
    mmn27 = evidence("mmn27", 28, 21)
    yield from compare(mmn27[..., :1], 1, target=2)
    yield from compare(mmn27[..., :1], 1 / 27, target=2)
    yield from compare(mmn27, 1, target=None)
    yield from compare(evidence("SSA", 5, 1), 1, target=None)
    yield from compare(evidence("observers", 82, 1), 1, target=None)

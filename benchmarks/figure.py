"""One measured result, and the stopwatch behind most of them."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """A measurement beside its peer or baseline from the same run."""

    measure: str
    ours: str
    peer: str = ""
    target: str = ""
    met: bool | None = None  # None where there is no target


def best_s(job: Callable[[], object], repeats: int = 3) -> float:
    """The shortest wall time of a few runs, which is the least disturbed one."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)

"""Which streams a buffer of values holds. Only ratios count, so any unit will do."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import pairwise
from operator import eq

RESOLUTION = 1e-5  # relative; a smaller difference is rounding
LONGEST_PATTERN = 8
# The chance that two stimuli share a stream, below which a feature has no standard. Four equally
# likely values are just "variable"; three standard sounds and their deviants are still told apart.
VALUES_ALIKE, SOUNDS_ALIKE = 0.29, 0.22


def group_values(values: Sequence[float]) -> tuple[list[int], float]:
    """Label each value with its group, and give the variance within groups.

    This is the finest split at clear gaps that leaves some regularity. Values with none form
    one wide group.
    """
    n, ordered = len(values), sorted(values)
    gaps = sorted(
        (high - low, i)
        for i, (low, high) in enumerate(pairwise(ordered), 1)
        if high - low > RESOLUTION * abs(high)
    )
    for first, (gap, _) in enumerate(gaps):
        freedom = n - 1 - (len(gaps) - first)
        if freedom < n // 3 or (first and gap < 2 * gaps[first - 1][0]):
            continue
        cuts = sorted(i for _, i in gaps[first:])
        variance = _squares(ordered, cuts) / freedom if first else 0.0
        # Few values leave wide gaps by chance.
        if gap > (2 + 40 / freedom) * variance**0.5:
            tops = [ordered[i - 1] for i in cuts]
            labels = [bisect_left(tops, value) for value in values]
            if is_regular(labels, VALUES_ALIKE):
                return labels, variance
    return [0] * n, _squares(ordered, []) / max(n - 1, 1)


def is_regular(labels: Sequence[Hashable], alike: float) -> bool:
    """Whether a few labels dominate, or they come in trains or in a cycle."""
    n, counts = len(labels), Counter(labels).values()
    if len(counts) <= (3 if n >= 12 else 2) or max(counts) >= 0.4 * n + 2:
        return True
    if sum(count * (count - 1) for count in counts) / (n * (n - 1)) >= alike + 6 / n**2:
        return True
    return any(
        sum(map(eq, labels, labels[lag:])) > (n - lag) / 2 + 1
        for lag in range(1, min(LONGEST_PATTERN, n // 2) + 1)
    )


def _squares(ordered: list[float], cuts: list[int]) -> float:
    total = 0.0
    for first, stop in pairwise([0, *cuts, len(ordered)]):
        group = ordered[first:stop]
        mean = sum(group) / len(group)
        total += sum([(value - mean) * (value - mean) for value in group])
    return total

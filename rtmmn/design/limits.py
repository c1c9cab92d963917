"""The experimenter's limits on an oddball sequence. This needs only the standard library."""

import math
import random
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import NamedTuple

from rtmmn.errors import InputError

# The count of deviants stays within what is due in this many trials of its target. Any 300
# trials then hold the rate to within a tenth of itself.
SLACK_TRIALS = 14
ROUNDING = 1e-9


class Tally(NamedTuple):
    """All that the limits need to know of the stimuli so far."""

    run: int = 0  # standards since the last deviant
    excess: float = 0.0  # deviants played, less those due at the rate


@dataclass(frozen=True)
class Limits:
    """A deviant rate, and the shortest and longest run of standards before each deviant."""

    deviant_rate: float = 0.2
    min_standards: int = 2
    max_standards: int = 16

    def __post_init__(self) -> None:
        for name in ("min_standards", "max_standards"):
            count = getattr(self, name)
            if not (isinstance(count, Real) and 0 <= float(count) < math.inf and count % 1 == 0):
                raise InputError(f"{name} is {count!r}. Give a whole number, 0 or more.")
            object.__setattr__(self, name, int(float(count)))
        rate, shortest, longest = self.deviant_rate, self.min_standards, self.max_standards
        if not (isinstance(rate, Real) and 0.001 <= rate < 1):
            raise InputError(f"deviant_rate is {rate!r}. Give a share from 0.001 to 1, like 0.2.")
        object.__setattr__(self, "deviant_rate", float(rate))
        if shortest > longest:
            raise InputError(
                f"min_standards ({shortest}) exceeds max_standards ({longest}). Swap them."
            )
        if not shortest - ROUNDING <= self.mean_run <= longest + ROUNDING:
            raise InputError(
                f"A deviant_rate of {rate:g} needs runs of {self.mean_run:.4g} standards on "
                f"average, but min_standards and max_standards allow {shortest} to {longest}. "
                f"Widen them, or choose a rate from 1/{longest + 1} to 1/{shortest + 1}."
            )

    @property
    def mean_run(self) -> float:
        return 1 / self.deviant_rate - 1

    @cached_property
    def slack(self) -> float:
        """How many deviants the sequence may be ahead or behind at any trial."""
        return max(1.0, SLACK_TRIALS * min(self.deviant_rate, 1 - self.deviant_rate))

    def after(self, tally: Tally, stimulus: int) -> Tally:
        """The tally after one more stimulus, which may break the limits."""
        if stimulus:
            return self.after_run(tally, tally.run)
        # A debt beyond the slack is forgiven: repaying it would spoil the rate a second time.
        return Tally(tally.run + 1, max(tally.excess - self.deviant_rate, -self.slack))

    def after_run(self, tally: Tally, length: int) -> Tally:
        """The tally once the present run has reached `length` standards and its deviant."""
        lowest = max(tally.excess - self.deviant_rate * (length - tally.run), -self.slack)
        return Tally(0, min(lowest + 1 - self.deviant_rate, self.slack))

    def run_lengths(self, tally: Tally) -> range:
        """The lengths that the present run may have, counting its standards so far. Never empty."""
        rate, slack = self.deviant_rate, self.slack
        fewest = tally.run + math.ceil((tally.excess + 1 - rate - slack) / rate - ROUNDING)
        most = tally.run + math.floor((tally.excess + slack) / rate + ROUNDING)
        # The run limits come first where stimuli from elsewhere have set them against the rate.
        low = max(self.min_standards, tally.run)
        high = max(self.max_standards, low)
        return range(min(max(fewest, low), high), min(max(most, low), high) + 1)

    def draw_run(self, tally: Tally, rng: random.Random) -> int:
        """An allowed length for the present run, as a memoryless oddball at the rate would give."""
        allowed = self.run_lengths(tally)
        chance = 1 / (1 + max(self.mean_run - self.min_standards, 0))
        length = allowed[0]
        while length < allowed[-1] and rng.random() >= chance:
            length += 1
        return length

"""The Kalman filter under every tracker (Kaya and Elhilali 2013, Eqs. 3 and 4).

The state is a level and its step, with F = [[1, 1], [0, 1]] and H = [1, 0]. Covariances are in
units of the measurement noise R. The gain does not depend on that unit, so R is estimated
beside the filter, and nothing needs tuning to Hz, dB or seconds.
"""

from math import sqrt
from typing import NamedTuple

HISTORY = 32  # measurements behind a noise estimate, and behind a review of the streams
SETTLED = 16  # until there are this many, each measurement prompts a review
REVIEW_EVERY = 8


class Track(NamedTuple):
    """The prediction for the next measurement, and its covariance."""

    level: float
    step: float
    level_variance: float
    covariance: float
    step_variance: float

    def after(self, measured: float, drift: tuple[float, float]) -> "Track":
        """Update with a measurement, then predict the next. `drift` is the diagonal of Q."""
        level, step, p00, p01, p11 = self
        innovation = measured - level
        # With R = 1, the gain is also the first column of the updated covariance.
        gain0, gain1 = p00 / (p00 + 1), p01 / (p00 + 1)
        step += gain1 * innovation
        p11 -= gain1 * p01
        return Track(
            level + gain0 * innovation + step,
            step,
            gain0 + 2 * gain1 + p11 + drift[0],
            gain1 + p11,
            p11 + drift[1],
        )


class Noise(NamedTuple):
    """R, as the mean of recent squared innovations over their expected size."""

    variance: float = 0.0
    n: int = 0

    def after(self, track: Track, measured: float) -> "Noise":
        innovation = measured - track.level
        error = innovation * innovation / (track.level_variance + 1) - self.variance
        return Noise(self.variance + error / min(self.n + 1, HISTORY), self.n + 1)

    def tolerance(self, track: Track, gate: float) -> float:
        """`gate` SDs of the innovation; more while R rests on few values, as with Student's t."""
        variance, n = self
        caution = 1 + 30 / (n * n or 1)
        return gate * caution * sqrt(variance * (track.level_variance + 1))

"""Plain statistics of the ROI's difference wave, in µV, over any window."""

import numpy as np

from rtmmn.arrays import FloatArray

# A standard error from fewer trials than this is too often small by luck.
FEWEST_TRIALS = 10


class RoiMoments:
    """The mean and covariance over time of the standards' and the deviants' ROI waves."""

    def __init__(self, n_windows: int) -> None:
        self.counts = np.zeros(2)
        self._means = np.zeros((2, n_windows))
        self._products = np.zeros((2, n_windows, n_windows))

    def add(self, wave: FloatArray, side: int) -> None:
        self.counts[side] += 1
        change = wave - self._means[side]
        self._means[side] += change / self.counts[side]
        self._products[side] += np.outer(change, wave - self._means[side])

    def difference(self, weights: FloatArray) -> tuple[FloatArray, FloatArray] | None:
        """Deviant minus standard and its standard error, for each row of (n, n_windows) weights."""
        if self.counts.min() < FEWEST_TRIALS:
            return None
        squares = (weights @ self._products * weights).sum(axis=2)
        variance = (1 / (self.counts * (self.counts - 1))) @ squares
        return weights @ (self._means[1] - self._means[0]), np.sqrt(np.maximum(variance, 0))

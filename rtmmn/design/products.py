"""Cross-products between all pairs of models, as the default score would form them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rtmmn.arrays import FloatArray, IntArray
from rtmmn.evidence.sums import inverse
from rtmmn.evidence.trials import TRIALS_PER_INTERCEPT

ROUNDING = 1e-12


@dataclass(frozen=True)
class Products:
    """Sums over trials, which can be added and weighted. Leading axes stand for several plans."""

    centred: FloatArray  # (..., 1 + n_columns, 1 + n_columns): the previous stimulus comes first
    powers: FloatArray  # (..., 3, n_columns): the number of trials, their sum and their squares

    @classmethod
    def of(cls, values: FloatArray, previous: IntArray) -> Self:
        """From values (..., n_trials, n_columns) that start with a new intercept."""
        columns = np.concatenate([previous[..., None], values], axis=-1, dtype=float)
        ones = np.ones(values.shape[-2])
        sums, squares = ones @ values, np.einsum("...ij,...ij->...j", values, values)
        for first in range(0, len(ones), TRIALS_PER_INTERCEPT):
            stretch = columns[..., first : first + TRIALS_PER_INTERCEPT, :]
            # Taking out one trial first makes a constant column exactly zero.
            stretch -= stretch[..., :1, :].copy()
            n = stretch.shape[-2]
            stretch -= (ones[:n] @ stretch / n)[..., None, :]
        powers = np.stack([np.full_like(sums, len(ones)), sums, squares], axis=-2)
        return cls(columns.swapaxes(-1, -2) @ columns, powers)

    def plus(self, other: "Products", weight: float = 1.0) -> "Products":
        return Products(self.centred + weight * other.centred, self.powers + weight * other.powers)

    def mean(self) -> "Products":
        """Over the plans."""
        return Products(self.centred.mean(axis=0), self.powers.mean(axis=0))

    @property
    def n_trials(self) -> float:
        return float(self.powers.flat[0])

    @property
    def gram(self) -> FloatArray:
        """(..., n_columns, n_columns): what is left after the intercepts and the lag-1 term."""
        lag = self.centred[..., 1:, :1] * np.sqrt(inverse(self.centred[..., :1, :1]))
        return self.centred[..., 1:, 1:] - lag * lag.swapaxes(-1, -2)

    @property
    def variance(self) -> FloatArray:
        """(..., n_columns): about the overall mean, by which the score scales each model."""
        n, sums, squares = np.moveaxis(self.powers, -2, 0)
        spread = squares - sums * sums * inverse(n)
        return np.where(spread > ROUNDING * squares, spread * inverse(n), 0.0)

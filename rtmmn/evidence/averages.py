"""Running averages of standards and deviants."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rtmmn.arrays import BoolArray, FloatArray


@dataclass(frozen=True)
class Average:
    """The mean and spread of equally shaped arrays, by Welford's update."""

    n: FloatArray  # broadcasts against the mean, since channels may miss trials
    total_mean: FloatArray
    squares: FloatArray

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros(()), np.zeros(()), np.zeros(()))

    def plus(self, values: FloatArray, counted: BoolArray | bool = True) -> Self:
        n = self.n + counted
        change = values - self.total_mean
        mean = self.total_mean + change * (counted / np.maximum(n, 1))
        return type(self)(n, mean, self.squares + change * (values - mean) * counted)

    @property
    def mean(self) -> FloatArray:
        return np.where(self.n > 0, self.total_mean, np.nan)

    @property
    def standard_error(self) -> FloatArray:
        return np.sqrt(self.squares / np.where(self.n > 1, self.n * (self.n - 1), np.nan))


@dataclass(frozen=True)
class Difference:
    """Deviant minus standard. Whatever has too few trials is NaN."""

    standard: Average
    deviant: Average

    @classmethod
    def empty(cls) -> Self:
        return cls(Average.empty(), Average.empty())

    def plus(self, values: FloatArray, *, deviant: bool, counted: BoolArray | bool = True) -> Self:
        if deviant:
            return type(self)(self.standard, self.deviant.plus(values, counted))
        return type(self)(self.standard.plus(values, counted), self.deviant)

    @property
    def mean(self) -> FloatArray:
        return self.deviant.mean - self.standard.mean

    @property
    def standard_error(self) -> FloatArray:
        return np.hypot(self.deviant.standard_error, self.standard.standard_error)

    @property
    def snr(self) -> FloatArray:
        """μ²/σ²: the squared difference over the single-trial variance within conditions."""
        squares = self.standard.squares + self.deviant.squares
        freedom = self.standard.n + self.deviant.n - 2
        return self.mean**2 * freedom / np.where(squares > 0, squares, np.nan)

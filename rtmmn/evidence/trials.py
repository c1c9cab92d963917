"""What the regression needs to know about each trial, and each score's nuisance terms."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rtmmn.arrays import BoolArray, FloatArray, IntArray
from rtmmn.evidence.scores import Score
from rtmmn.evidence.sums import Sums

TRIALS_PER_INTERCEPT = 50


@dataclass(frozen=True, kw_only=True)
class Trials:
    """One entry per stimulus, flagged ones included.

    A stimulus's kind is 0 for a standard; each type of deviant, and context, has its own.
    """

    deviant: BoolArray
    standard: BoolArray
    previous_kind: IntArray  # 0 at the start of a block
    block: IntArray
    position: IntArray  # within the block, from 0
    include: BoolArray  # whether it enters the likelihood

    @classmethod
    def of(
        cls, kind: IntArray, *, block: IntArray | None = None, include: BoolArray | None = None
    ) -> Self:
        """Describe a sequence in which every kind but 0 is a deviant."""
        index = np.arange(len(kind))
        starts = index == 0 if block is None else np.append(True, block[1:] != block[:-1])
        return cls(
            deviant=kind > 0,
            standard=kind == 0,
            previous_kind=np.where(starts, 0, np.roll(kind, 1)),
            block=np.cumsum(starts),
            position=index - np.maximum.accumulate(index * starts),
            include=np.ones(len(kind), bool) if include is None else include,
        )

    def groups(self, score: Score) -> IntArray:
        """A number per trial; consecutive trials with the same number share an intercept."""
        if score == "published":
            return np.zeros_like(self.block)
        if score == "bic":
            return self.block
        return (self.block.astype(np.int64) << 32) + self.position // TRIALS_PER_INTERCEPT

    def nuisance(self, score: Score, n_kinds: int) -> FloatArray:
        """The previous stimulus, which absorbs overlap; or the class, for the published priors."""
        if score == "published":
            return self.deviant[:, None].astype(float)
        kinds = np.arange(1, n_kinds if score == "scale-free" else 1)
        return (self.previous_kind[:, None] == kinds).astype(float)

    def sums(self, values: FloatArray, amplitudes: FloatArray, score: Score, n_kinds: int) -> Sums:
        """Sum the included trials' model values (n, n_models) and amplitudes (n, n_signals)."""
        nuisance = self.nuisance(score, n_kinds)
        rows = slice(None) if self.include.all() else self.include
        # With each column in one piece, its extremes are found ten times sooner.
        columns = np.asfortranarray(np.concatenate([nuisance[rows], values[rows]], axis=1))
        return Sums.of(columns, amplitudes[rows], nuisance.shape[1], self.groups(score)[rows])

    def class_totals(self, values: FloatArray) -> FloatArray:
        """For all standards and all deviants: their number, then each model's summed value."""
        classes = np.array([self.standard, self.deviant], dtype=float)
        return np.column_stack([classes.sum(axis=1), classes @ values])

"""Simulated groups, and how often model comparison finds the model that made their data."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from rtmmn.arrays import FloatArray, IntArray
from rtmmn.config.group import Effects
from rtmmn.evidence.fit import fit_values
from rtmmn.evidence.group import family_evidence, most_frequent
from rtmmn.evidence.scores import Score
from rtmmn.evidence.trials import Trials
from rtmmn.models.base import Model

VALUES_AT_ONCE = 2**21


@dataclass(frozen=True)
class Design:
    """What one participant hears."""

    values: FloatArray  # (n_trials, n_models), raw
    trials: Trials

    def lasting(self, n_trials: int) -> Self:
        """Cut short, or else played again as further runs."""
        run, row = np.divmod(np.arange(n_trials), len(self.values))
        columns = {field.name: getattr(self.trials, field.name)[row] for field in fields(Trials)}
        columns["block"] = columns["block"] + run * (self.trials.block.max() + 1)
        return type(self)(self.values[row], Trials(**columns))


class Recording:
    """One design under many series of Gaussian noise.

    The sums behind every score are linear in the data, apart from one square. So signal and
    noise are summed once, and each mixture then costs nothing per trial.
    """

    def __init__(
        self,
        design: Design,
        models: Sequence[Model],
        score: Score,
        n_realisations: int,
        rng: np.random.Generator,
    ) -> None:
        values, trials = design.values, design.trials
        half = rng.standard_normal((len(values), (n_realisations + 1) // 2))
        self._noise = fit_values(half, values, models, trials, score)
        self._signal = fit_values(values, values, models, trials, score)
        # Every series comes with its negative. Without that, the chance mean of a finite set
        # would push all bootstrapped groups towards the same model.
        self._noise_xy = np.hstack([self._noise.sums.xy, -self._noise.sums.xy])
        self._noise_yy = np.tile(self._noise.sums.yy, 2)

    @property
    def n_realisations(self) -> int:
        return len(self._noise_yy)

    @property
    def n_trials(self) -> int:
        return self._noise.n_trials

    @property
    def class_means(self) -> FloatArray:
        """(2, n_models): each model's mean value over standards, and over deviants."""
        totals = self._signal.class_totals
        return totals[:, 1:] / np.where(totals[:, :1] > 0, totals[:, :1], np.nan)

    @property
    def sd(self) -> FloatArray:
        """(n_models,): of each model's values over the included trials."""
        sums = self._signal.sums
        return np.sqrt(sums.x_total[len(sums.zx) :] / max(sums.n, 1))

    @property
    def information(self) -> FloatArray:
        """(n_models,): the squares that a slope of 1 explains beyond the nuisance terms."""
        return self._noise.regression.gg

    def log_bayes_factor(
        self, truth: IntArray, slope: FloatArray, noise_sd: FloatArray
    ) -> FloatArray:
        """Evidence (n_models, n_cases, n_realisations) for y = slope·g[truth] + noise.

        `truth` and `noise_sd` are (n_cases,); `slope` is (n_cases, 1 or n_realisations).
        """
        signal, sd = self._signal.sums, noise_sd[:, None]
        xy = slope * signal.xy[:, truth, None] + sd * self._noise_xy[:, None]
        shared = self._noise_xy[len(signal.zx) + truth]
        yy = slope**2 * signal.yy[truth, None] + 2 * slope * sd * shared + sd**2 * self._noise_yy
        sums = replace(signal, xy=xy.reshape(len(xy), -1), yy=yy.ravel(), y_mean=np.zeros(yy.size))
        return replace(self._signal, sums=sums, shape=yy.shape).log_bayes_factor


@dataclass(frozen=True, kw_only=True)
class Responder:
    """A recording, and how it responds in each case."""

    recording: Recording
    slope: FloatArray  # (n_cases, 1 or n_realisations); NaN where the participant is left out
    noise_sd: FloatArray  # (n_cases,)

    def evidence(self, truth: IntArray, cases: slice) -> FloatArray:
        slope = self.slope[cases]
        evidence = self.recording.log_bayes_factor(
            truth[cases], np.nan_to_num(slope), self.noise_sd[cases]
        )
        evidence[:, np.isnan(slope[:, 0])] = 0
        return evidence


def selection_rates(
    participants: Sequence[Sequence[Responder]],
    truth: IntArray,
    family_of: Sequence[str],
    *,
    effects: Effects,
    n_groups: int,
    rng: np.random.Generator,
    sizes: Sequence[int] = (),
    prior_count: float = 1,
) -> FloatArray:
    """How often each family wins: (n_sizes, n_cases, n_families).

    Each participant has one or more sessions, whose evidence adds. A bootstrapped group takes
    one realisation from each of the first `size` participants; by default from all.
    """
    sizes = list(sizes) or [len(participants)]
    n_families, n_realisations = len(set(family_of)), participants[0][0].recording.n_realisations
    drawn = rng.integers(n_realisations, size=(max(sizes), n_groups))
    held = len(family_of) if effects == "fixed" else n_families * max(sizes)
    step = max(1, VALUES_AT_ONCE // (held * max(n_groups, n_realisations)))
    rates = np.empty((len(sizes), len(truth), n_families))
    for first in range(0, len(truth), step):
        cases = slice(first, first + step)
        n_cases = len(truth[cases])
        total = np.zeros((len(family_of), n_cases, n_groups))
        each = np.empty((n_cases, n_groups, n_families, max(sizes) * (effects == "random")))
        for size, (sessions, picks) in enumerate(zip(participants, drawn, strict=False), 1):
            evidence = np.sum([session.evidence(truth, cases) for session in sessions], axis=0)
            if effects == "fixed":
                total += evidence.take(picks, axis=2)
            else:
                by_family = family_evidence(evidence, family_of)
                each[..., size - 1] = np.moveaxis(by_family, 0, -1)[:, picks]
            if size not in sizes:
                continue
            if effects == "fixed":
                winner = family_evidence(total, family_of).argmax(axis=0)
            else:
                winner = most_frequent(each[..., :size].reshape(-1, n_families, size), prior_count)
            won = winner.reshape(n_cases, n_groups, 1) == np.arange(n_families)
            rates[sizes.index(size), cases] = won.mean(axis=1)
    return rates


def true_positive_rate(confusion: FloatArray) -> FloatArray:
    """P(selected | true), from matrices (..., true, selected)."""
    return np.diagonal(confusion, axis1=-2, axis2=-1)


def positive_predictive_value(confusion: FloatArray) -> FloatArray:
    """P(true | selected) if all are equally likely beforehand; NaN for one never selected."""
    selected = confusion.sum(axis=-2)
    return true_positive_rate(confusion) / np.where(selected > 0, selected, np.nan)


def distances(confusion: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The L1 distances from perfect recovery and from chance (Poublan-Couzardot, eq. 18)."""
    size = confusion.shape[-1]
    return (
        np.abs(confusion - np.eye(size)).sum(axis=(-2, -1)),
        np.abs(confusion - 1 / size).sum(axis=(-2, -1)),
    )


def without_noise(observed: FloatArray, from_noise: FloatArray | float) -> FloatArray:
    """Squared effects (n_participants, ...), scaled so that their sum is unbiased.

    A squared estimate includes its own error variance. Simulating with it would promise
    recovery even where there is no response.
    """
    excess = np.nansum(observed - from_noise, axis=0)
    kept = np.maximum(observed, 0)
    return kept * np.maximum(excess, 0) / np.maximum(np.nansum(kept, axis=0), 1e-300)

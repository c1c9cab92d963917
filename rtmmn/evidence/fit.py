"""Evidence for every model in every signal."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from rtmmn.arrays import BoolArray, FloatArray, IntArray
from rtmmn.errors import InputError, did_you_mean
from rtmmn.evidence import families, scores
from rtmmn.evidence.scores import Score
from rtmmn.evidence.sums import Regression, Sums, inverse
from rtmmn.evidence.trials import Trials
from rtmmn.models.bank import model_values
from rtmmn.models.base import Model, Stimuli, World, time_constants
from rtmmn.models.catalogue import choose_models

MOST_ITEMS = 64
LEAST_SD_UV = 1e-3  # single trials that vary less than this are not in µV


@dataclass(frozen=True, kw_only=True)
class Fit:
    """The models' regressions on some trials. Arrays are (n_models, *shape) and made on demand."""

    members: tuple[Model, ...]
    score: Score
    shape: tuple[int, ...]  # of one trial's amplitudes
    sums: Sums
    class_totals: FloatArray

    @property
    def models(self) -> list[str]:
        return [model.name for model in self.members]

    @property
    def n_trials(self) -> int:
        return self.sums.n

    @cached_property
    def regression(self) -> Regression:
        return Regression.of(self.sums, project=self.score == "scale-free")

    @cached_property
    def log_evidence(self) -> FloatArray:
        """In nats. The scale-free score is known only relative to the null, which gets 0."""
        if self.score == "scale-free":
            variance = self.sums.x_total[len(self.sums.zx) :] / max(self.n_trials, 1)
            score = scores.scale_free(self.regression, scores.SLOPE_VARIANCE * inverse(variance))
        elif self.score == "bic":
            # The article charges for the slope and for the time constant.
            slopes = np.array([model.family != "null" for model in self.members], dtype=float)
            score = scores.bic(self.regression, slopes + ~np.isnan(time_constants(self.members)))
        else:
            score = scores.published(self.sums, self._class_means)
        return self._shaped(score)

    @cached_property
    def log_bayes_factor(self) -> FloatArray:
        """Against the null, whether or not that is among the models."""
        if self.score == "scale-free":
            return self.log_evidence
        return self.log_evidence - self._null().log_evidence

    @property
    def slope(self) -> FloatArray:
        """Least-squares µV per unit of a model's raw value; NaN for a model that does not vary."""
        fit = self.regression
        return self._shaped(fit.gy / np.where(fit.gg > 0, fit.gg, np.nan)[:, None])

    @property
    def degrees_of_freedom(self) -> int:
        return self.n_trials - self.regression.n_nuisance - 1

    @property
    def slope_error(self) -> FloatArray:
        """The standard error of `slope`."""
        fit = self.regression
        room = fit.gg * self.degrees_of_freedom
        variance = fit.yy * (1 - fit.explained()) / np.where(room > 0, room, np.nan)[:, None]
        return self._shaped(np.sqrt(variance))

    @property
    def r_squared(self) -> FloatArray:
        """The share explained of the variance that the nuisance terms leave."""
        return self._shaped(self.regression.explained())

    def r_squared_max(self, difference: FloatArray) -> FloatArray:
        """The R² to expect of a model that generated the data (Poublan-Couzardot et al., eq. 19).

        Each model is scaled to predict `difference`, the observed deviant minus standard. One
        that does not tell the two apart gets NaN.
        """
        fit, gain = self.regression, scores.gain(self._class_means)
        spread = np.where(gain != 0, gain**2 * fit.gg, np.nan)
        return self._shaped(np.outer(spread, difference.ravel() ** 2 * inverse(fit.yy)))

    @property
    def unreliable(self) -> BoolArray:
        """(n_models,): whether one trial holds over half of a model's variance."""
        sums = self.sums
        farthest = np.maximum(sums.x_max - sums.x_mean, sums.x_mean - sums.x_min)
        varies = sums.x_max > sums.x_min
        return (varies & (farthest**2 > 0.5 * (1 + 1e-9) * sums.x_total))[len(sums.zx) :]

    def family_probabilities(self, *, merge_controls: bool = False) -> dict[str, FloatArray]:
        """Posterior probabilities, with equal prior mass on each family."""
        names = families.family_names(self.members, merge_controls=merge_controls)
        return families.probabilities(self.log_evidence, names)

    @property
    def _class_means(self) -> FloatArray:
        counts, totals = self.class_totals[:, :1], self.class_totals[:, 1:]
        return totals * inverse(counts) * counts.all()

    def _shaped(self, flat: FloatArray) -> FloatArray:
        return flat.reshape(len(self.members), *self.shape)

    def _null(self) -> "Fit":
        return Fit(
            members=choose_models("null"),
            score=self.score,
            shape=self.shape,
            sums=self.sums.without_models(),
            class_totals=self.class_totals[:, :1] * [1, 0],
        )


def fit_values(
    amplitudes: FloatArray,
    values: FloatArray,
    models: Sequence[Model],
    trials: Trials,
    score: Score = "scale-free",
) -> Fit:
    """Regress amplitudes (n_trials, ...) on raw model values (n_trials, n_models)."""
    n_kinds = int(trials.previous_kind.max(initial=0)) + 1
    signals = amplitudes.reshape(len(amplitudes), int(np.prod(amplitudes.shape[1:])))
    return Fit(
        members=tuple(models),
        score=score,
        shape=amplitudes.shape[1:],
        sums=trials.sums(values, signals, score, n_kinds),
        class_totals=trials.class_totals(values),
    )


def fit_amplitudes(
    amplitudes: ArrayLike,
    sequence: ArrayLike,
    models: str | Iterable[str] | None = None,
    score: Score = "scale-free",
    include: ArrayLike | None = None,
    *,
    runs: ArrayLike | None = None,
) -> Fit:
    """Compare models of single-trial amplitudes.

    Parameters
    ----------
    amplitudes : (n_trials, ...) in µV.
    sequence : (n_trials,) with 0 for a standard and 1, 2, … for each type of deviant.
    models : names of models, families or sets; None for the default bank.
    score : "scale-free", "published" or "bic".
    include : (n_trials,) mask. A trial left out still advances the models.
    runs : (n_trials,) labels. Each run has its own intercepts, and the models start afresh.
    """
    if score not in get_args(Score):
        raise InputError(
            f"There is no score {score!r}. {did_you_mean(str(score), get_args(Score))}"
        )
    item = checked_sequence(sequence)
    signals = checked_numbers(amplitudes, "The amplitudes must be numbers, as (trials, ...).")
    mask = np.ones(len(item), bool) if include is None else np.asarray(include)
    block = None if runs is None else np.asarray(runs)
    for name, array in [("amplitudes", signals), ("include", mask), ("runs", block)]:
        if array is not None and array.shape[: 1 if array is signals else None] != item.shape:
            raise InputError(
                f"`{name}` has the shape {array.shape}, but the sequence has {len(item)} trials. "
                "Give one entry per stimulus, and leave trials out with `include`."
            )
    if mask.dtype != bool and not np.isin(mask, (0, 1)).all():
        raise InputError("`include` must be True or False for each trial, not a list of indices.")
    if not mask.any():
        raise InputError("No trial is included, so there is nothing to fit.")

    members = choose_models(models)
    trials = Trials.of(item, block=block, include=mask.astype(bool))
    world = World(n_items=max(2, int(item.max()) + 1))
    values = model_values(members, Stimuli.of(item), world, np.flatnonzero(trials.position == 0))
    with np.errstate(invalid="ignore"):  # the error below says it better
        fit = fit_values(signals, values, members, trials, score)
    if not np.isfinite(fit.sums.yy).all():
        broken = trials.include & ~np.isfinite(signals.reshape(len(item), -1)).all(axis=1)
        raise InputError(
            f"The amplitudes of trial {broken.argmax() + 1} are not all finite. "
            "Leave such trials out with `include`."
        )
    sd = np.sqrt(fit.sums.yy.max(initial=0) / fit.n_trials)
    if score == "published" and 0 < sd < LEAST_SD_UV:
        raise InputError(
            f"The amplitudes have an SD of {sd:.1g}, so they seem to be in volts. The published "
            "priors are in µV, and would find the null. Multiply the amplitudes by 1e6."
        )
    return fit


def checked_numbers(given: ArrayLike, complaint: str) -> FloatArray:
    """A user's numbers as floats, which are not copied. Masked entries become NaN."""
    try:
        array = np.asanyarray(given)
        array = array if array.dtype.kind == "f" else array.astype(float)
    except (TypeError, ValueError):
        raise InputError(complaint) from None
    return np.asarray(np.ma.filled(array, np.nan))


def checked_sequence(sequence: ArrayLike) -> IntArray:
    """A user's sequence of 0 for standards and 1, 2, … for deviants, as integers."""
    given = np.asarray(sequence)
    if given.ndim != 1 or given.dtype.kind not in "biuf":
        raise InputError("The sequence must be a flat list of numbers: 0 = standard, 1 = deviant.")
    wrong = ~((given >= 0) & (given < MOST_ITEMS) & (given == np.floor(given)))
    if wrong.any():
        raise InputError(
            f"Trial {wrong.argmax() + 1} of the sequence is {given[wrong.argmax()]}. Use 0 for a "
            f"standard and 1 for a deviant, or up to {MOST_ITEMS - 1} for further deviant types."
        )
    item = given.astype(np.intp)
    if item.size and item.min() > 0 and item.max() > 1:
        raise InputError(
            "The sequence has no 0, so it looks like marker codes. "
            "Use 0 for a standard and 1 for a deviant."
        )
    return item

"""How likely the default score is to end with a wrong answer, under each plan."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from rtmmn.arrays import FloatArray
from rtmmn.design.history import Totals
from rtmmn.design.hypotheses import Hypotheses
from rtmmn.design.products import ROUNDING, Products
from rtmmn.evidence.families import normalised
from rtmmn.evidence.scores import SLOPE_VARIANCE
from rtmmn.evidence.sums import inverse

N_FUTURES = 384
N_DIRECTIONS = 12  # of noise; the models are so alike that the others hardly move the scores
# The prior variance of the response's SD under a plain oddball, in noise variances. The score
# scales each model by its SD under the sequence played, but a participant's gain does not change.
EFFECT_VARIANCE = 0.04
# A rival that is 1 nat behind the winner gets a tenth of its vote. Sharper votes find slightly
# more winners, but by narrower margins.
SHARPNESS = 3.0
MOST_GROWTH = 10  # of a model's SD beyond the usual; unbounded models would overflow


@dataclass(frozen=True, kw_only=True)
class Belief:
    """What the amplitudes say of each hypothesis, in noise SDs and with a positive response."""

    gram: FloatArray  # of the scaled values of the measured trials
    agreement: FloatArray  # their products with the amplitudes
    probability: FloatArray
    slope: FloatArray  # the posterior mean
    slope_variance: FloatArray

    @classmethod
    def of(cls, totals: Totals, scale: FloatArray, log_prior: FloatArray) -> Self:
        products = totals.measured.gram
        gram = products[:-1, :-1] * scale * scale[:, None]
        gy, yy = products[:-1, -1] * scale, products[-1, -1]
        freedom = totals.measured.n_trials - totals.n_intercepts - 1
        if freedom < 3 or yy <= ROUNDING * totals.measured.centred[-1, -1]:
            gram, gy, yy, freedom = 0 * gram, 0 * gy, 1.0, 1  # the noise is still unknown
        gy = gy / math.sqrt(yy)
        variance = EFFECT_VARIANCE / (1 + EFFECT_VARIANCE * gram.diagonal())
        unexplained = np.maximum(1 - variance * gy**2, ROUNDING)
        probability = normalised(log_prior + (np.log(variance) - freedom * np.log(unexplained)) / 2)
        gy /= math.copysign(math.sqrt(probability @ unexplained / freedom), probability @ gy)
        return cls(
            gram=gram,
            agreement=gy,
            probability=probability,
            slope=variance * gy,
            slope_variance=variance,
        )

    def futures(self, rng: np.random.Generator) -> tuple[np.ndarray, FloatArray, FloatArray]:
        """A true hypothesis, a slope and a weight for each future, in pairs that mirror each other.

        Unlikely hypotheses are drawn too often and weighted down, as the errors lie with them.
        """
        n_pairs, root = N_FUTURES // 2, np.sqrt(self.probability)
        places = (np.arange(n_pairs) + rng.random()) / n_pairs * root.sum()
        true = np.tile(np.searchsorted(root.cumsum()[:-1], places), 2)
        slope = self.slope[true] + np.sqrt(self.slope_variance[true]) * _mirrored(1, rng)[0]
        return true, slope, root[true] / root[true].sum()


def expected_cost(
    hypotheses: Hypotheses, totals: Totals, final: Products, rng: np.random.Generator
) -> FloatArray:
    """(n_plans,): the mean cost of the score's answer, over the same futures for every plan.

    `final` holds the sums that each plan would end with. The score depends on the amplitudes still
    to come only through their products with the models, which are Gaussian and drawn directly.
    """
    variance = final.variance
    scale = inverse(np.maximum(hypotheses.usual_sd, np.sqrt(variance.mean(axis=0)) / MOST_GROWTH))
    belief = Belief.of(totals, scale, hypotheses.log_prior)
    true, slope, weight = belief.futures(rng)

    scored = slice(hypotheses.answers.shape[1])
    gram = (final.gram * scale * scale[:, None])[:, scored]
    to_come = gram - belief.gram[scored]
    noise = _square_roots(to_come[..., scored])
    known = np.broadcast_to(belief.agreement[scored, None], (*noise.shape[:2], 1))
    signal = (np.arange(len(scale))[:, None] == true) * slope
    draws = np.vstack([signal, _mirrored(noise.shape[2], rng), np.ones(N_FUTURES)])

    # This is `scores.scale_free` for a known noise SD, which is close after a few dozen trials.
    prior = SLOPE_VARIANCE * inverse(variance * scale**2)[:, scored]
    information = (prior * np.maximum(gram.diagonal(axis1=1, axis2=2), 0))[..., None]
    gain = np.sqrt(prior[..., None] / (2 + 2 * information))
    loadings = gain * np.concatenate([to_come, noise, known], axis=2)
    score = loadings.astype(np.float32) @ draws.astype(np.float32)
    score *= score
    score -= np.log1p(information).astype(np.float32) / 2

    votes = _votes(score, hypotheses.answers)
    return (votes * hypotheses.costs[:, true].astype(np.float32)).sum(axis=1) @ weight


def _votes(score: np.ndarray, answers: FloatArray) -> np.ndarray:
    """(n_plans, n_answers, n_futures): a smooth form of "the likeliest answer takes all"."""
    score -= score.max(axis=1, keepdims=True)
    np.maximum(score, -75, out=score)  # single precision ends at exp(−87)
    evidence = np.log(answers.astype(np.float32) @ np.exp(score, out=score))
    behind = evidence.max(axis=1, keepdims=True) - evidence
    # A power law, not exp(−x), so that a clear leader is still tested against its closest rivals.
    votes = np.square(np.square(4 / (4 + SHARPNESS * behind)))
    return votes / votes.sum(axis=1, keepdims=True)


def _square_roots(covariance: FloatArray) -> FloatArray:
    """For each plan, an L of few columns with LLᵀ ≈ its covariance. Like plans get a like L."""
    basis = np.linalg.eigh(covariance.mean(axis=0))[1][:, -N_DIRECTIONS:]
    along = covariance @ basis
    sizes, directions = np.linalg.eigh(basis.T @ along)
    floor = 1e-9 * (1 + sizes[:, -1:])
    whiten = directions / np.sqrt(np.maximum(sizes, floor))[:, None]
    return along @ whiten @ directions.swapaxes(1, 2)


def _mirrored(n_rows: int, rng: np.random.Generator) -> FloatArray:
    half = rng.standard_normal((n_rows, N_FUTURES // 2))
    return np.hstack([half, -half])

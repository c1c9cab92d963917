"""The three ways of turning sums into log evidence, each (n_models, n_signals)."""

import math
from typing import Literal

import numpy as np

from rtmmn.arrays import FloatArray
from rtmmn.evidence.sums import Regression, Sums, inverse

Score = Literal["scale-free", "published", "bic"]

SLOPE_VARIANCE = 0.04  # of slope ÷ noise SD, for a regressor of unit SD
# Poublan-Couzardot et al.'s priors: on both coefficients in µV², and on the noise precision.
COEFFICIENT_VARIANCE, PRECISION_SHAPE, PRECISION_RATE = 10.0, 0.1, 1.0
VALUES_IN_CACHE = 2**13  # of each of some twenty arrays


def scale_free(fit: Regression, prior_variance: FloatArray | float) -> FloatArray:
    """The log Bayes factor against the null, with flat priors on nuisance terms and log noise.

    −½ ln(1 + v·Sgg) − ½(n − k) ln(1 − R²·v·Sgg/(1 + v·Sgg)), where v is the prior variance
    of slope ÷ noise SD, one for all models or one each.
    """
    information = (prior_variance * fit.gg)[:, None]
    score = fit.explained()
    score *= -information / (1 + information)
    np.log1p(score, out=score)
    score *= -0.5 * (fit.n - fit.n_nuisance)
    score -= 0.5 * np.log1p(information)
    return score


def bic(fit: Regression, n_parameters: FloatArray) -> FloatArray:
    """−BIC/2 (Maheu et al. 2019), given each model's parameters besides the intercepts."""
    n = max(fit.n, 1)
    score = fit.explained()
    # With no trial to spare, any model that varies would fit perfectly.
    score *= -1 if fit.n > fit.n_nuisance + 1 else 0
    np.log1p(score, out=score)
    score += np.log(np.maximum(fit.yy / n, np.finfo(float).tiny))
    score *= -0.5 * n
    score -= (0.5 * math.log(n) * (fit.n_nuisance + n_parameters))[:, None]
    return score


def gain(class_means: FloatArray) -> FloatArray:
    """The factor that puts each model's mean for deviants 1 above that for standards, or else 0."""
    gap = class_means[1] - class_means[0]
    return inverse(np.where(np.abs(gap) <= 1e-12 * np.abs(class_means[0]), 0.0, gap))


def published(sums: Sums, class_means: FloatArray) -> FloatArray:
    """The mean-field free energy under Poublan-Couzardot et al.'s priors.

    `sums` has one intercept, and the deviant indicator as its one nuisance column, from which
    the prior means come. `class_means` (2, n_models) holds each model's mean raw value over all
    standards and all deviants, which map to 0 and 1. A model with equal means is the null.
    """
    scale = gain(class_means)[:, None]
    g_mean = scale * (sums.x_mean[1:] - class_means[0])[:, None]
    gg = scale**2 * sums.xx[1:, None]
    difference = sums.xy[0] * inverse(sums.xx[0])
    score = np.empty(sums.xy[1:].shape)
    step = VALUES_IN_CACHE // max(len(score), 1) + 1
    for first in range(0, len(difference), step):
        some = slice(first, first + step)
        mismatch = difference[some] * (sums.x_mean[0] - g_mean)
        gy, yy = scale * sums.xy[1:, some], sums.yy[some]
        score[:, some] = _free_energy(sums.n, g_mean, gg, gy, yy, difference[some], mismatch)
    return score


def _free_energy(
    n: int,
    g_mean: FloatArray,
    gg: FloatArray,
    gy: FloatArray,
    yy: FloatArray,
    prior_slope: FloatArray,
    e_mean: FloatArray,
) -> FloatArray:
    """With X = [1, g] and e = y − X·m0, everything follows from S = XᵀX, c = Xᵀe and eᵀe.

    At its best belief about the coefficients, F depends only on the mean noise precision s:
    F = a ln s − s(b0 + ½eᵀe) + ½s²·cᵀ(I/v + sS)⁻¹c − ½ ln det(I + vsS) + a constant.
    """
    v, shape = COEFFICIENT_VARIANCE, PRECISION_SHAPE + n / 2
    ge, c0 = gy - prior_slope * gg, n * e_mean
    ee = yy - prior_slope * (gy + ge) + c0 * e_mean
    cc, c_adjugate_c = c0**2 + (ge + g_mean * c0) ** 2, gg * c0**2 + n * ge**2
    trace, determinant = n + gg + n * g_mean**2, n * gg

    # Least squares are so near the optimum that one step nearly always suffices. Where they
    # conflict with the prior, F can have two peaks, and the search starts from the prior's side.
    rank = (n > 0) + (gg > 0) * 1.0
    residual = np.maximum(yy - gy**2 * inverse(gg), 0)
    residual = np.where(ee > 1.5 * residual, ee, residual)
    precision = np.maximum(shape - rank / 2, PRECISION_SHAPE) / (PRECISION_RATE + residual / 2)
    for _ in range(200):
        u = v * precision
        linear, quadratic = u * trace, u * u * determinant
        volume, pull = 1 + linear + quadratic, u * c_adjugate_c
        fitted = (linear + 2 * quadratic) / volume  # the effective number of coefficients
        shrink, reach = u / volume, cc + pull
        residual = np.maximum(ee - shrink * (reach * (2 - fitted) + pull), 0)
        left, before = shape - fitted / 2, precision
        precision = left / (PRECISION_RATE + residual / 2)
        ratio = before / precision
        # F is stationary in s, and below takes the last step too: its error is about this squared.
        if not (np.abs(ratio - 1) > 5e-4).any():
            break
    energy = shape * np.log(before) - before * (PRECISION_RATE + (ee - shrink * reach) / 2)
    energy += left * (ratio - 1 - np.log(ratio)) - 0.5 * np.log(volume)
    constant = PRECISION_SHAPE * math.log(PRECISION_RATE) - n / 2 * math.log(2 * math.pi)
    constant += math.lgamma(shape) - math.lgamma(PRECISION_SHAPE) + shape * (1 - math.log(shape))
    return energy + constant

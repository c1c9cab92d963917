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
    np.negative(score, out=score)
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
    n, v = sums.n, COEFFICIENT_VARIANCE
    scale = gain(class_means)
    g_mean = (scale * (sums.x_mean[1:] - class_means[0]))[:, None]
    gg, gy = (scale**2 * sums.xx[1:])[:, None], scale[:, None] * sums.xy[1:]

    # e = y − X·m0, with m0 = (mean of standards, deviants minus standards).
    difference = sums.xy[0] * inverse(sums.xx[0])
    e_mean = difference * (sums.x_mean[0] - g_mean)
    ge = gy - difference * gg
    ee = sums.yy - difference * (gy + ge) + n * e_mean**2
    c0, c1 = n * e_mean, ge + n * g_mean * e_mean

    # In the eigenbasis of the 2 × 2 matrix XᵀX the two coefficients decouple.
    s01, s11 = n * g_mean, gg + n * g_mean**2
    angle = 0.5 * np.arctan2(2 * s01, n - s11)
    cos, sin = np.cos(angle), np.sin(angle)
    large = 0.5 * (n + s11) + np.hypot(0.5 * (n - s11), s01)
    w = np.stack([large, n * gg * inverse(large)])
    zz = np.stack([cos * c0 + sin * c1, cos * c1 - sin * c0]) ** 2

    shape = PRECISION_SHAPE + n / 2
    precision = shape / (PRECISION_RATE + 0.5 * np.maximum(ee, 0))
    for _ in range(200):
        variance = 1 / (1 / v + precision * w)
        shrink = precision * variance
        terms = shrink * zz * (w * shrink - 2) + w * variance
        rate = PRECISION_RATE + 0.5 * np.maximum(ee + terms[0] + terms[1], 0)
        before, precision = precision, shape / rate
        # The free energy is stationary here, so its error is of the order of this one squared.
        if not (np.abs(precision - before) > 1e-4 * precision).any():
            break
    divergence = (variance + shrink**2 * zz) / v - 1 - np.log(variance / v)
    constant = PRECISION_SHAPE * math.log(PRECISION_RATE) - n / 2 * math.log(2 * math.pi)
    constant += math.lgamma(shape) - math.lgamma(PRECISION_SHAPE)
    return constant - shape * np.log(rate) - 0.5 * (divergence[0] + divergence[1])

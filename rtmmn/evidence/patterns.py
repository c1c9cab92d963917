"""What a response may look like on the scalp, as Gaussian priors on its whitened pattern.

Responses and background EEG reach the electrodes through the same head. So the noise's own
correlations say which patterns are smooth, and no electrode positions are needed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rtmmn.arrays import BoolArray, FloatArray, IntArray
from rtmmn.evidence.noise import Noise

# A prior's variance has halved at this rank among the noise components.
SMOOTH, BROAD, ANY = 2, 10, 32
ROI_RIDGE = 0.03  # components much smaller than this are not trusted to cancel the ROI's noise
# The evoked response's weaker patterns count for more than their power: deviants may favour them.
EVOKED_POWER = 0.7
# A response that takes more dimensions to describe is expected to be only a little larger.
GROWTH = 0.1


@dataclass(frozen=True, kw_only=True)
class Patterns:
    """A mixture of priors, each in its own principal directions."""

    directions: FloatArray  # (n_priors, n_components, n_directions)
    variances: FloatArray  # (n_priors, n_directions), for a response of size 1
    log_prior: FloatArray  # (n_priors,)

    @classmethod
    def of(cls, weighted: Sequence[tuple[float, FloatArray]]) -> Self:
        weights, covariances = map(np.array, zip(*weighted, strict=True))
        variances, directions = np.linalg.eigh(covariances)
        shares = np.maximum(variances, 1e-12)
        shares /= shares.sum(axis=1, keepdims=True)
        return cls(
            directions=directions,
            variances=shares / (shares**2).sum(axis=1, keepdims=True) ** GROWTH,
            log_prior=np.log(weights / weights.sum()),
        )


class Scalp:
    """The priors that one estimate of the noise suggests."""

    def __init__(self, noise: Noise, roi: BoolArray, mirror: IntArray) -> None:
        """`mirror` gives each channel's partner on the other side, or the channel itself."""
        partner = np.where(noise.used & noise.used[mirror], mirror, np.arange(len(mirror)))
        even = (noise.filters + noise.filters[partner]).T / 2  # sees a pattern's symmetric part
        rank = np.arange(len(noise.sizes))
        smooth = noise.patterns / np.sqrt(1 + rank / SMOOTH)
        sd = np.linalg.norm(noise.patterns, axis=1)
        # How closely each channel follows the ROI.
        near = noise.patterns @ (roi @ noise.patterns) / np.maximum(sd, 1e-300)
        near /= max(np.abs(near).max(), 1e-300)
        nearer = near * np.abs(near)

        self._any, self._broad = (_spanned(np.diag((1 + rank / n) ** -0.5)) for n in (ANY, BROAD))
        self._symmetric = _spanned(even @ smooth)
        self._near_roi = _spanned(even * near @ smooth)
        self._under_roi = _spanned(even @ (sd * nearer)[:, None]) + _spanned(even * nearer @ smooth)
        source = roi @ noise.filters * noise.sizes / (noise.sizes + ROI_RIDGE)
        self._only_roi = _spanned(source[:, None])

    def of_any_response(self) -> Patterns:
        near_roi = self._near_roi + 0.2 * self._symmetric
        return Patterns.of([(1, self._broad), (1, self._symmetric), (1, near_roi)])

    def of_deviance(self, evoked: FloatArray) -> Patterns:
        """`evoked` (n_waves, n_components) is the whitened response that all stimuli share."""
        _, sizes, directions = np.linalg.svd(evoked, full_matrices=False)
        like_evoked = _spanned(directions.T * sizes**EVOKED_POWER)
        return Patterns.of(
            [
                (1.0, self._any),
                (1.0, self._near_roi),
                (1.0, self._under_roi + 0.3 * self._symmetric),
                (0.5, self._only_roi + 0.1 * self._any),
                (2.0, like_evoked + 0.25 * (self._symmetric + self._broad)),
                (1.0, like_evoked + self._near_roi),
            ]
        )


def _spanned(patterns: FloatArray) -> FloatArray:
    """The covariance of random mixtures of these columns, with a total variance of 1."""
    return patterns @ patterns.T / max(float(np.vdot(patterns, patterns)), 1e-300)

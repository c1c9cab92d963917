"""The template of a deviance response that the trials so far suggest.

A hypothesis is a peak in time, a prior on its scalp pattern and an effect size. Each is a
zero-mean Gaussian prior on the whitened difference between deviants and standards, so its
marginal likelihood and posterior mean are sums over squared projections.
"""

import math
from dataclasses import dataclass

import numpy as np

from rtmmn.arrays import BoolArray, FloatArray, IntArray
from rtmmn.evidence.noise import Cosines, Noise
from rtmmn.evidence.patterns import Patterns, Scalp
from rtmmn.evidence.peaks import Peaks

# Effect sizes of one peak, as d′² of a single trial: a grid, and a log-normal prior over it.
SIZES = np.array([0.015, 0.05, 0.17, 0.6, 2.0, 8.0])
USUAL_SIZE, SIZE_LOG_SD = 0.55, 1.0
MEDIAN_SQUARE = 0.455  # of a standard normal variable
# Whitening gives peaks flanks, so neighbours count part of a response twice.
OVERLAP_SHRINKAGE = 0.9


@dataclass(frozen=True, kw_only=True)
class Template:
    """The posterior of the whitened difference, given that there is one."""

    mean: FloatArray  # (n_waves, n_components)
    known_size: float  # the squared length of the mean: the d′² that a filter can use now
    size: float  # the expected d′² of the response itself


class Hypotheses:
    """All the hypotheses, as seen through the present estimate of the noise."""

    def __init__(
        self, cosines: Cosines, times_s: FloatArray, searched: BoolArray, sign: int
    ) -> None:
        self._sign = sign
        self._peaks = Peaks(times_s[searched], single=bool(sign))
        self._spectra = self._peaks.atoms @ cosines.waves[:, searched].T
        # Two atoms together are expected to be only a little larger than one.
        sizes = SIZES * self._peaks.members.sum(axis=1, keepdims=True) ** 0.7
        prior = np.exp(-0.5 * (np.log(sizes / USUAL_SIZE) / SIZE_LOG_SD) ** 2)
        self._size_log_prior = np.log(prior / prior.sum(axis=1, keepdims=True))

    def adapt(
        self, noise: Noise, roi: BoolArray, mirror: IntArray, evoked: FloatArray, n_trials: float
    ) -> None:
        """Take a new estimate of the noise, and the mean spectrum of all `n_trials`."""
        atoms = self._spectra / noise.colour
        self._atoms = atoms / np.maximum(np.linalg.norm(atoms, axis=1, keepdims=True), 1e-300)
        scalp = Scalp(noise, roi, mirror)
        # The same hypotheses first take the noise out of the evoked response.
        shared = self._weigh(scalp.of_any_response(), noise.whiten(evoked) * n_trials, n_trials)
        self._patterns = scalp.of_deviance(shared.mean)
        self._roi_gains = roi @ noise.patterns @ self._patterns.directions

    def template(self, total: FloatArray, information: float) -> Template:
        """`total` / `information` is the whitened difference."""
        return self._weigh(self._patterns, total, information, self._sign)

    def _weigh(
        self, patterns: Patterns, total: FloatArray, information: float, sign: int = 0
    ) -> Template:
        # With few trials for many channels the noise can be misjudged, and all of the difference
        # looks large. A response would leave most of it alone, so its median gives that away.
        squares = (total * total).ravel()
        spread = np.partition(squares, total.size // 2)[total.size // 2] / MEDIAN_SQUARE
        variance = max(spread / (1 + 4 / math.sqrt(total.size)), information)
        # Axes: priors on the pattern, atoms or peaks, and directions or sizes.
        scores = self._atoms @ total / math.sqrt(variance) @ patterns.directions
        signal = information * patterns.variances[..., None] * SIZES
        shrink = signal / (1 + signal)
        fits = 0.5 * (scores * scores @ shrink - np.log1p(signal).sum(axis=1, keepdims=True))
        members = self._peaks.members
        posterior = members @ fits + self._size_log_prior + patterns.log_prior[:, None, None]
        highest = posterior.max(axis=0).max(axis=1)
        posterior = np.exp(np.maximum(posterior - highest[:, None], -50))
        each = posterior.sum(axis=0).sum(axis=1)
        posterior *= (self._peaks.probabilities(highest + np.log(each)) / each)[:, None]
        if sign:
            # The other polarity stays in the running, so that the flanks of a positive peak
            # do not pass for a negative one. Once it leads, the template fades.
            posterior *= sign * (members @ (scores * self._roi_gains[:, None] @ shrink)) > 0
            posterior /= max(posterior.sum(), 0.5)

        by_atom, shrink = members.T @ posterior, shrink.swapaxes(1, 2)
        kept = by_atom @ shrink
        heights = (scores * kept @ patterns.directions.swapaxes(1, 2)).sum(axis=0)
        mean = self._atoms.T @ heights * (OVERLAP_SHRINKAGE / math.sqrt(information))
        size = np.vdot(by_atom @ (shrink * shrink), scores * scores) + kept.sum()
        return Template(
            mean=mean, known_size=float(np.vdot(mean, mean)), size=float(size / information)
        )

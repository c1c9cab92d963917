"""What a deviance response may look like, and the template that the trials so far suggest.

A hypothesis is a stretch of time, a set of scalp patterns and an effect size. Each is a
zero-mean Gaussian prior on the whitened difference between deviants and standards, so its
marginal likelihood and posterior mean are sums over squared projections.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from rtmmn.arrays import BoolArray, FloatArray
from rtmmn.evidence.noise import Cosines, Noise

# In time: trains of Gaussian peaks, two SDs apart, whose heights are free.
PEAK_SDS_S = (0.018, 0.036, 0.072)
TRAIN_LENGTHS = (1, 2, 3, 5)
EARLIEST_S = 0.04
# In space: the largest few noise components, since responses and background share their sources.
SPREADS = (3, 10, 32)
# Or the ROI, as a source whose noise other channels cancel, and nearly as a plain average.
ROI_RIDGES = (0.03, 1.0)
N_NAMED = len(ROI_RIDGES) + 1  # and the pattern of the response that all stimuli evoke
# Effect sizes, as d′² of a single trial: a grid, and a log-normal prior over it.
SIZES = np.array([0.015, 0.05, 0.17, 0.6, 2.0, 8.0])
USUAL_SIZE, SIZE_LOG_SD = 0.8, 1.3
# A response that takes more dimensions to describe is expected to be only a little larger.
GROWTH = 0.25
MEDIAN_SQUARE = 0.455  # of a standard normal variable


@dataclass(frozen=True, kw_only=True)
class Template:
    """The posterior of the whitened difference, given that there is one."""

    mean: FloatArray  # (n_waves, n_components)
    known_size: float  # the squared length of the mean: the d′² that a filter can use now
    size: float  # the expected d′² of the response itself


@dataclass(frozen=True, kw_only=True)
class _Spatial:
    """Prior variances (n_hypotheses, n_components + N_NAMED) along each direction."""

    variances: FloatArray
    # A named direction lies among the components, which have already given it this much.
    counted: FloatArray
    log_prior: FloatArray  # (n_hypotheses,)


class Hypotheses:
    """All the hypotheses, as seen through the present estimate of the noise."""

    def __init__(
        self, cosines: Cosines, times_s: FloatArray, searched: BoolArray, sign: int
    ) -> None:
        self._sign = sign
        # Only a single peak has a polarity.
        lengths = [n for n in TRAIN_LENGTHS if n == 1 or (not sign and n <= len(cosines.hz))]
        first_s, last_s = times_s[searched][[0, -1]]
        first_s = min(max(first_s, EARLIEST_S), last_s)
        places = np.arange(max(lengths))
        trains: list[FloatArray] = []
        chosen, priors = [], []
        for sd_s in PEAK_SDS_S:
            starts_s = np.arange(first_s, last_s + 1e-9, sd_s)
            centres_s = starts_s[:, None] + 2 * sd_s * places
            fitting = [np.flatnonzero(centres_s[:, n - 1] < last_s + sd_s) for n in lengths]
            for n, starts in zip(lengths, fitting, strict=True):
                chosen += [(len(trains) + start, n) for start in starts]
                priors += [1 / len(starts) for _ in starts]
            peaks = np.exp(-0.5 * ((times_s - centres_s[..., None]) / sd_s) ** 2) * searched
            trains += list(cosines.waves @ peaks.swapaxes(1, 2))
        self._trains = np.array(trains)  # (n_trains, n_waves, longest)

        train, self._lengths = np.array(chosen).T
        members = np.zeros((len(chosen), len(trains), len(places)))
        members[np.arange(len(chosen)), train] = places < self._lengths[:, None]
        self._needed = members.any(axis=0)
        self._members = members[:, self._needed]  # (n_stretches, n_atoms)

        sizes = SIZES * self._lengths[:, None] ** (1 - GROWTH)
        prior = np.exp(-0.5 * (np.log(sizes / USUAL_SIZE) / SIZE_LOG_SD) ** 2)
        self._temporal_prior = np.log(prior * (priors / prior.sum(axis=1))[:, None])

    def adapt(self, noise: Noise, roi: BoolArray, evoked: FloatArray) -> None:
        """Take a new estimate of the noise, and the mean spectrum of all trials."""
        # The first n atoms of a train span its first n peaks.
        atoms, triangle = np.linalg.qr(self._trains / noise.colour[:, None])
        atoms *= np.copysign(1, triangle[:, :1, :1])
        self._atoms = atoms.swapaxes(1, 2)[self._needed]  # (n_atoms, n_waves)

        source = roi @ noise.filters
        named = [source * noise.sizes / (noise.sizes + ridge) for ridge in ROI_RIDGES]
        main = noise.whiten(evoked)[: noise.n_main]
        named.append(np.linalg.eigh(main.T @ main)[1][:, -1])
        named = [vector / max(np.linalg.norm(vector), 1e-300) for vector in named]
        self._directions = np.column_stack([np.eye(len(source)), *named])
        self._roi_gains = roi @ noise.patterns @ self._directions

        self._spatial = _spatial(len(source))
        n_shapes = len(self._spatial.log_prior) // len(SIZES)
        self._log_prior = self._temporal_prior.repeat(n_shapes, axis=1) + self._spatial.log_prior

    def template(self, total: FloatArray, information: float) -> Template:
        """Weigh the hypotheses; `total` / `information` is the whitened difference."""
        # With few trials for many channels the noise can be misjudged, and all of the difference
        # looks large. A response would leave most of it alone, so its median gives that away.
        spread = np.median(total * total) / (information * MEDIAN_SQUARE)
        total = total / np.sqrt(max(spread / (1 + 4 / np.sqrt(total.size)), 1))
        scores = self._atoms @ (total @ self._directions) / np.sqrt(information)
        whole, counted = (
            1 + information * variances
            for variances in (self._spatial.variances, self._spatial.counted)
        )
        shrink = 1 / counted - 1 / whole
        posterior = self._members @ (0.5 * scores * scores) @ shrink.T
        posterior -= np.outer(0.5 * self._lengths, np.log(whole / counted).sum(axis=1))
        posterior += self._log_prior
        posterior -= posterior.max()
        np.exp(np.maximum(posterior, -50, out=posterior), out=posterior)
        posterior /= posterior.sum()
        if self._sign:
            # The other polarity stays in the running, so that the flanks of a positive peak
            # do not pass for a negative one. Once it leads, the template fades.
            posterior *= self._sign * ((scores * self._roi_gains) @ shrink.T) > 0
            posterior /= max(posterior.sum(), 0.5)

        kept = self._members.T @ (posterior @ shrink)
        mean = self._atoms.T @ (scores * kept) @ self._directions.T / np.sqrt(information)
        squared = self._members.T @ (posterior @ (shrink * shrink))
        return Template(
            mean=mean,
            known_size=float(np.vdot(mean, mean)),
            size=float((np.vdot(squared, scores * scores) + kept.sum()) / information),
        )


@cache
def _spatial(n_components: int) -> _Spatial:
    """A third of the prior each for spread-out patterns, the ROI and the evoked pattern."""
    rank, none = np.arange(n_components), np.zeros(N_NAMED)
    shapes = [np.append(1 / (1 + rank / spread), none) for spread in SPREADS]
    priors = [1 / len(SPREADS)] * len(SPREADS)
    for index, direction in enumerate(np.eye(N_NAMED)):
        # Either that pattern alone, or with as much again spread over all components.
        for rest in (0, 1 / n_components):
            shapes.append(np.append(np.full(n_components, rest), direction))
            priors.append(0.5 / (len(ROI_RIDGES) if index < len(ROI_RIDGES) else 1))
    shares = np.array(shapes) / np.sum(shapes, axis=1, keepdims=True)
    shares /= (shares**2).sum(axis=1, keepdims=True) ** GROWTH
    variances = (SIZES[:, None, None] * shares).reshape(-1, shares.shape[1])
    counted = np.zeros_like(variances)
    counted[:, n_components:] = variances[:, :n_components].min(axis=1, keepdims=True)
    return _Spatial(
        variances=variances + counted,
        counted=counted,
        log_prior=np.tile(np.log(priors), len(SIZES)),
    )

"""What a response may look like in time: one or more peaks that do not overlap."""

import math

import numpy as np

from rtmmn.arrays import FloatArray

# A peak is a Gaussian of one of these SDs, each with its prior weight.
SDS_S = {0.022: 0.8, 0.035: 1.0, 0.056: 1.0, 0.1: 0.3}
EARLIEST_S = 0.04
# It may instead be a pair of opposite lobes, this much wider, or both with a pattern each.
PAIR_WIDTH = 1.25
KINDS = {(0,): 1.0, (1,): 0.4, (0, 1): 0.6}
# Any latency may hold a peak. The usual ones are up to four times as likely as the others.
USUAL_S, LATENCY_LOG_SD, LATENCY_FLOOR = 0.26, 0.6, 1 / 3
PEAKS_EXPECTED = 4  # were they allowed to overlap


class Peaks:
    """Every candidate peak, as one or two atoms whose heights are free.

    With `single`, a response is one Gaussian, since only that has a polarity.
    """

    def __init__(self, times_s: FloatArray, *, single: bool) -> None:
        """`times_s` are the windows that are searched."""
        kinds = {(0,): 1.0} if single else KINDS
        first_s = min(max(times_s[0], EARLIEST_S), times_s[-1])
        atoms: list[FloatArray] = []
        members, spans_s, priors = [], [], []
        for sd_s, weight in SDS_S.items():
            centres_s = np.arange(first_s, times_s[-1] + 1e-9, sd_s)
            usual = np.exp(-0.5 * (np.log(centres_s / USUAL_S) / LATENCY_LOG_SD) ** 2)
            likely = weight * (usual + LATENCY_FLOOR) / (usual + LATENCY_FLOOR).sum()
            for centre_s, prior in zip(centres_s, likely, strict=True):
                for kind, share in kinds.items():
                    reach_s = sd_s if kind == (0,) else 2 * sd_s
                    members.append(np.add(kind, len(atoms)))
                    spans_s.append((centre_s - reach_s, centre_s + reach_s))
                    priors.append(prior * share)
                lag = (times_s - centre_s) / sd_s
                atoms += [np.exp(-0.5 * lag**2), lag * np.exp(-0.5 * (lag / PAIR_WIDTH) ** 2)]

        self.atoms = np.array(atoms)  # (n_atoms, n_windows)
        self.members = np.zeros((len(members), len(atoms)))  # (n_peaks, n_atoms)
        for row, own in zip(self.members, members, strict=True):
            row[own] = 1
        self._log_prior = np.log(PEAKS_EXPECTED * np.array(priors) / sum(priors))
        starts_s, ends_s = np.transpose(spans_s)
        if single:  # no two fit together
            starts_s, ends_s = 0 * starts_s, 1 + 0 * ends_s
        self._before, self._after = _Sets(starts_s, ends_s), _Sets(-ends_s, -starts_s)

    def probabilities(self, log_bayes_factors: FloatArray) -> FloatArray:
        """That each peak is part of the response, given that there is one.

        Peaks that do not overlap are taken to be independent, so their Bayes factors multiply.
        """
        log_weights = log_bayes_factors + self._log_prior
        before, log_all = self._before.log_sums(log_weights)
        after, _ = self._after.log_sums(log_weights)
        log_some = log_all + math.log(-math.expm1(-log_all))  # without the empty set
        return np.exp(before + log_weights + after - log_some)


class _Sets:
    """Sums over all sets of peaks that do not overlap, in one pass from early to late."""

    def __init__(self, starts_s: FloatArray, ends_s: FloatArray) -> None:
        self._order = np.argsort(ends_s)
        self._n_over = np.searchsorted(ends_s[self._order], starts_s + 1e-9)
        self._steps: list[int] = self._n_over[self._order].tolist()

    def log_sums(self, log_weights: FloatArray) -> tuple[FloatArray, float]:
        """Of the products of weights: over the sets that end before each peak, and over all."""
        sums = [total := 0.0]
        for weight, n_over in zip(log_weights[self._order].tolist(), self._steps, strict=True):
            added = weight + sums[n_over]
            if added > total:
                total, added = added, total
            sums.append(total := total + math.log1p(math.exp(added - total)))
        return np.array(sums)[self._n_over], total

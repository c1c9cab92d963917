from itertools import combinations

import numpy as np
import pytest

from rtmmn.eeg.labels import mirror_channels
from rtmmn.evidence.noise import Cosines, Noise
from rtmmn.evidence.peaks import Peaks, _Sets

TIMES_S = np.arange(-10, 60) / 100 + 0.005


@pytest.mark.parametrize("seed", range(5))
def test_sums_over_sets_match_their_enumeration(seed):
    rng = np.random.default_rng(seed)
    starts = rng.uniform(0, 1, 9)
    ends, log_weights = starts + rng.uniform(0.05, 0.4, 9), rng.normal(0, 3, 9)

    def log_sum(peaks):
        sets = (list(some) for n in range(10) for some in combinations(peaks, n))
        apart = (s for s in sets if (np.sort(starts[s])[1:] >= np.sort(ends[s])[:-1]).all())
        return np.log(sum(np.exp(log_weights[s].sum()) for s in apart))

    before, total = _Sets(starts, ends).log_sums(log_weights)
    assert total == pytest.approx(log_sum(range(9)))
    assert before == pytest.approx([log_sum(np.flatnonzero(ends <= start)) for start in starts])


@pytest.mark.parametrize("level", [-200, 0, 5000])
def test_a_response_has_at_least_one_peak_at_any_strength(level):
    several, single = (Peaks(TIMES_S[10:], single=single) for single in (False, True))
    found = several.probabilities(np.full(len(several.members), level))
    assert found.max() <= 1 + 1e-9
    assert found.sum() == pytest.approx(1) if level < 0 else found.sum() > 1.5
    assert single.probabilities(np.full(len(single.members), level)).sum() == pytest.approx(1)


def test_alpha_from_a_source_of_its_own_is_whitened_too():
    rng, cosines = np.random.default_rng(0), Cosines.over(TIMES_S, np.ones(70, bool), 0.01)
    alpha = (cosines.hz > 9) & (cosines.hz < 13)
    source = rng.standard_normal(16)
    spectra = rng.standard_normal((1200, len(alpha), 16)) @ rng.standard_normal((16, 16))
    spectra[:, alpha] += 5 * rng.standard_normal((1200, alpha.sum(), 1)) * source
    noise = Noise.fit(spectra[:200], np.ones((200, 16), bool), cosines)
    unseen = np.array([noise.whiten(spectrum) for spectrum in spectra[200:]])
    assert np.linalg.eigvalsh(np.cov(unseen[:, alpha].reshape(-1, 16).T)).max() < 2
    np.testing.assert_allclose(noise.unwhiten(unseen[0]), spectra[200], atol=1e-8)


@pytest.mark.parametrize(
    ("names", "mirror"),
    [
        ("Fz F3 F4 TP9 TP10 C5", [0, 2, 1, 4, 3, 5]),
        ("FCC1h FCC2 fcc2h M1 M2", [2, 1, 0, 4, 3]),
        ("E1 E2 Ch1 Ch2", [0, 1, 2, 3]),
        ("A1 A2 A31 A32", [0, 1, 2, 3]),
    ],
)
def test_channels_are_paired_only_where_names_tell_sides(names, mirror):
    assert mirror_channels(names.split()) == mirror

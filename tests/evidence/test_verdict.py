import math
import pickle

import numpy as np
import pytest
from scipy import stats

import rtmmn
from rtmmn.config.load import load_settings
from rtmmn.errors import InputError
from rtmmn.evidence.detector import THRESHOLD, Detector, Search
from rtmmn.evidence.stopping import StopRules, outlook, stop_reason
from rtmmn.evidence.trials import Trials

TIMES_S = np.arange(-10, 60) / 100 + 0.005
FOUND = math.log(THRESHOLD)


def noise(n_trials, n_channels=6, seed=0):
    """Brown and white noise, mixed over channels and baseline-corrected."""
    rng = np.random.default_rng(seed)
    slow, fast = rng.standard_normal((2, n_trials, len(TIMES_S), n_channels))
    epochs = (0.5 * slow.cumsum(axis=1) + fast) @ (np.eye(n_channels) + 1 / n_channels)
    return epochs - epochs[:, TIMES_S < 0].mean(axis=1, keepdims=True)


def oddball(n_trials, seed=0):
    deviants = np.random.default_rng(seed).integers(3, 8, n_trials).cumsum()
    return np.isin(np.arange(n_trials), deviants).astype(int)


def peak(gains, at_s=0.2, pattern=1.0):
    wave = np.exp(-0.5 * ((TIMES_S - at_s) / 0.03) ** 2)
    return np.multiply.outer(gains, wave)[..., None] * pattern


def watch(
    epochs, kinds, search=None, *, sides=None, good=None, block=None, prepare=False, mirror=None
):
    """The detector, and its log Bayes factor and amplitude after each trial."""
    sides = kinds[:, None] if sides is None else sides
    good = np.ones(epochs.shape[::2], bool) if good is None else good
    mirror = mirror or range(epochs.shape[2])
    detector = Detector(TIMES_S, mirror, sides.shape[1], 3, [0], search or Search())
    trials, path = vars(Trials.of(kinds, block=block)), []
    for index, epoch in enumerate(epochs):
        trial = Trials(**{name: column[index : index + 1] for name, column in trials.items()})
        amplitude = detector.update(epoch * good[index], good[index], sides[index], trial)
        path.append((detector.log_bayes_factor, amplitude))
        if prepare:
            detector.prepare()
    return detector, *np.transpose(path)


@pytest.mark.parametrize(("at_s", "uv"), [(0.12, -5), (0.48, 5)])
def test_finds_when_and_where_away_from_the_roi(at_s, uv):
    kinds = oddball(200)
    epochs = noise(200) + peak(uv * kinds, at_s, np.arange(6) == 4)
    detector, evidence, _ = watch(epochs, kinds)
    at = detector.location(0)
    assert evidence[-1] > FOUND
    assert (at.channel, at.peak_s) == (4, pytest.approx(at_s, abs=0.02))
    within = epochs[:, (at.start_s < TIMES_S) & (at.end_s > TIMES_S)].mean(axis=1)
    assert at.difference_uv == pytest.approx(
        within[kinds == 1].mean(0) - within[kinds == 0].mean(0)
    )


def test_null_runs_with_heavy_tails_and_drift_rarely_fire():
    highest = []
    for seed in range(40):
        loudness = np.abs(np.random.default_rng(seed).standard_t(2, (150, 1, 1))) + 0.5
        epochs = noise(150, 3, seed) * loudness + peak(4 * np.sin(np.arange(150) / 30))
        highest.append(watch(epochs, oddball(150, seed))[1].max())
    for factor in (3, THRESHOLD):  # Ville's inequality
        assert (np.array(highest) > math.log(factor)).sum() <= stats.binom.ppf(0.95, 40, 1 / factor)


def test_few_trials_of_many_channels_say_little():
    epochs = np.random.default_rng(0).standard_normal((30, 70, 256))
    assert np.abs(watch(epochs, oddball(30))[1]).max() < math.log(10)


def test_units_and_prepare_change_nothing():
    kinds = oddball(80)
    epochs = noise(80) + peak(8 * kinds)
    _, *plain = watch(epochs, kinds)
    assert np.isfinite(plain[1][-1])
    np.testing.assert_array_equal(watch(epochs, kinds, prepare=True)[1:], plain)
    np.testing.assert_allclose(watch(300 * epochs, kinds)[1:], plain, atol=0.01)


@pytest.mark.parametrize("case", ["one channel", "average reference", "channel set aside"])
def test_awkward_montages(case):
    n_channels, kinds = (1 if case == "one channel" else 6), oddball(200)
    epochs = noise(200, n_channels) + peak(6 * kinds, pattern=np.arange(n_channels) == 0)
    good = np.ones((200, n_channels), bool)
    good[20:120, -1] = case == "one channel"
    if case == "average reference":
        epochs -= (epochs * good[:, None]).sum(2, keepdims=True) / good.sum(1)[:, None, None]
    assert watch(epochs, kinds, good=good)[1][119] > FOUND


def test_a_misleading_start_does_not_put_the_verdict_out_of_reach():
    """Thirty trials of a response, thirty of its opposite, and then a third one for good."""
    kinds, part = oddball(260), np.arange(260) // 30
    gains = np.select([part == 0, part == 1], [3, -40], 0) * kinds
    epochs = noise(260) + peak(gains) + peak(8 * kinds * (part > 1), 0.45)
    evidence = watch(epochs, kinds)[1]
    assert evidence.min() > -5
    assert evidence[-1] > FOUND


def test_knowing_left_from_right_helps_and_a_one_sided_response_is_still_found():
    mirror = np.arange(24).reshape(-1, 2)[:, ::-1].ravel().tolist()
    gained = []
    for seed in range(6):
        kinds, pattern = oddball(200, seed), np.random.default_rng(seed).standard_normal(12)
        epochs = noise(200, 24, seed) + peak(0.9 * kinds, pattern=pattern.repeat(2))
        gained.append(watch(epochs, kinds, mirror=mirror)[1][-1] - watch(epochs, kinds)[1][-1])
    assert np.mean(gained) > 1
    opposed = noise(200, 24) + peak(2 * kinds, pattern=np.kron(pattern, [1, -1]))
    assert watch(opposed, kinds, mirror=mirror)[1][-1] > FOUND


def test_flat_data_give_no_evidence():
    detector, evidence, _ = watch(np.zeros((60, 70, 3)), oddball(60))
    assert not evidence.any()
    assert detector.location(0) is None


@pytest.mark.parametrize(
    ("search", "found"),
    [
        (Search(window_s=(0.25, 0.45), polarity="positive"), True),
        (Search(window_s=(0.05, 0.22)), False),
        (Search(polarity="negative"), False),
    ],
)
def test_a_narrowed_search_ignores_the_rest(search, found):
    kinds = oddball(250)
    assert (watch(noise(250) + peak(8 * kinds, 0.35), kinds, search)[1].max() > FOUND) == found


def test_overlap_from_another_deviant_is_not_a_response():
    kinds = oddball(600) * np.random.default_rng(1).integers(1, 3, 600)
    epochs = noise(600) + peak(8 * (kinds == 1)) + peak(8 * np.roll(kinds == 1, 1), 0.1)
    sides = np.column_stack([np.select([kinds == 0, kinds == k], [0, 1], -1) for k in (1, 2)])
    detector = watch(epochs, kinds, sides=sides)[0]
    real, null = detector.contrast_log_bayes_factors
    assert real > FOUND > null
    assert detector.log_bayes_factor == pytest.approx(np.logaddexp(real, null) - math.log(2))


@pytest.mark.parametrize("uv", [0, 5])
@pytest.mark.parametrize("design", ["alternating", "two blocks"])
def test_predictable_designs(design, uv):
    index = np.arange(200)
    kinds, block = (
        (index % 2, None) if design == "alternating" else (1 - index // 100, index // 100)
    )
    evidence = watch(noise(200) + peak(uv * kinds + 3), kinds, block=block)[1]
    assert (evidence.max() > FOUND) == (uv > 0)


def test_the_amplitude_of_a_fixed_response_does_not_look_like_learning():
    kinds = oddball(700)
    _, evidence, amplitudes = watch(noise(700) + peak(-4 * kinds), kinds)
    known = np.isfinite(amplitudes)
    assert known.argmax() == (evidence > FOUND).argmax() + 1
    assert amplitudes[known & (kinds == 0)].std() == pytest.approx(1, abs=0.25)
    fit = rtmmn.fit_amplitudes(np.nan_to_num(amplitudes), kinds, include=known)
    families = fit.family_probabilities()
    assert families["DD"] > max(families.values()) / 3


def test_state_does_not_grow():
    sizes = [len(pickle.dumps(watch(noise(n, 2), oddball(n))[0])) for n in (250, 500)]
    assert sizes[1] < 1.01 * sizes[0]


def test_stopping_rules_and_outlook():
    kinds, epochs = oddball(200), noise(200)
    detector = watch(epochs, kinds)[0]
    means = epochs[:, (TIMES_S > 0.1) & (TIMES_S < 0.2), 0].mean(axis=1)
    error = math.hypot(stats.sem(means[kinds == 0]), stats.sem(means[kinds == 1]))
    rules = StopRules(error_uv=error / 1.999, error_window_s=(0.1, 0.2))
    view = outlook(rules, detector, 0, n_trials=200)
    assert (view.error_uv, view.trials_to_error) == (pytest.approx(error), 600)
    assert 3 * error < view.ruled_out_uv < 15 * error
    assert view.trials_to_verdict > 0

    def reason(families=None, **rules):
        rules = StopRules(error_window_s=(0.1, 0.2), **rules)
        return stop_reason(rules, detector, n_trials=200, detected=True, families=families or {})

    assert reason() is None
    assert reason(response=True) == "response"
    assert reason(response=True, min_trials=201) is None
    assert reason({"SSA": 0.995, "DD": 0.005}, family=True) == "family"
    assert reason({"SSA": 0.98, "DD": 0.02}, family=True) is None
    assert reason(error_uv=1.01 * error) == "measurement_error"
    assert reason(error_uv=0.99 * error) is None
    assert reason(max_trials=200) == "trial_limit"


@pytest.mark.parametrize("times_s", [np.arange(-100, 600) / 1e3 + 5e-4, np.array([0.025])])
def test_unusual_windows(times_s):
    detector, rng = Detector(times_s, [0, 1], 1, 2, [0], Search()), np.random.default_rng(0)
    for side in oddball(150):
        epoch = rng.standard_normal((len(times_s), 2)) + 3 * side * (times_s[:, None] > 0)
        detector.update(epoch, np.ones(2, bool), [side], Trials.of(np.zeros(1, int)))
    assert detector.log_bayes_factor > FOUND
    assert detector.location(0).time_weights.shape == times_s.shape


@pytest.mark.parametrize("setting", ["verdict.window_s=[0.3, 0.1]", "stop.error_uv=0"])
def test_impossible_settings_are_refused(setting):
    with pytest.raises(InputError, match=setting.split(".")[0]):
        load_settings(None, [setting])

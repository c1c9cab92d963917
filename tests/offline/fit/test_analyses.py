import mne
import numpy as np
import pytest
from scipy import optimize, stats

import rtmmn
from rtmmn.offline.analyses.measures import gaussian_check, measure_table
from rtmmn.offline.analyses.patterns import Patterns
from rtmmn.offline.loading.inputs import load_epochs
from tests.offline.fit.made import CODES, FEW, bump, cut, oddball, record, saved

SEQUENCE = oddball(300)
WINDOW = {"fit.windows.peak": [0.13, 0.17], "evidence.amplitude_window_s": [0.13, 0.17]}


def values(model, sequence=SEQUENCE):
    return rtmmn.predict(sequence, [model])[model].to_numpy()


def at_peak(epochs, channel="Fz"):
    return 1e6 * epochs.copy().crop(0.13, 0.17).get_data(channel)[:, 0].mean(axis=1)


def row(result, model):
    return result.window_evidence.set_index("model").loc[model]


@pytest.fixture(scope="module")
def epochs():
    return cut(record(SEQUENCE, {0.15: -3 * values("TP_6")}))


@pytest.fixture(scope="module")
def result(epochs):
    return rtmmn.fit(epochs, overrides={**WINDOW, "evidence.score": "bic"}, roi="Fz", **FEW)


def test_slopes_and_their_intervals_are_those_of_least_squares(epochs, result):
    line, found = stats.linregress(values("TP_6"), at_peak(epochs)), row(result, "TP_6")
    margin = line.stderr * stats.t.ppf(0.975, 298)
    expected = [line.slope, line.slope - margin, line.slope + margin, line.rvalue**2]
    assert list(found[["slope", "slope_low", "slope_high", "r_squared"]]) == pytest.approx(
        expected, rel=1e-5
    )


def test_r_squared_max_is_that_of_the_model_scaled_to_the_observed_difference(epochs, result):
    y, g = at_peak(epochs), values("SSA_10")
    gap = y[SEQUENCE == 1].mean() - y[SEQUENCE == 0].mean()
    ideal = g * gap / (g[SEQUENCE == 1].mean() - g[SEQUENCE == 0].mean())
    assert row(result, "SSA_10").r_squared_max == pytest.approx(ideal.var() / y.var(), rel=1e-5)
    assert row(result, "DD").r_squared_ratio == pytest.approx(1, rel=1e-5)


def test_every_channel_has_its_own_regression_with_an_intercept_per_run(epochs):
    shifted = cut(record(SEQUENCE, {0.15: 20 - 3 * values("TP_6")}, seed=1))
    found = rtmmn.fit([epochs, shifted], overrides={**WINDOW, "evidence.score": "bic"}, **FEW)
    design = np.column_stack([np.repeat(np.eye(2), 300, axis=0), np.tile(values("TP_6"), 2)])
    y = np.append(at_peak(epochs, "Pz"), at_peak(shifted, "Pz"))
    assert found.channels.slope[3, -1, 2] == pytest.approx(
        np.linalg.lstsq(design, y)[0][2], rel=1e-4
    )


def test_a_channel_is_fitted_on_the_trials_on_which_it_was_good(epochs):
    broken = epochs.copy()
    broken._data[100:200, 2] = 0
    broken._data[:, 3] = 0
    found = rtmmn.fit(broken, overrides={**WINDOW, "evidence.score": "bic"}, **FEW).channels
    good = np.r_[:100, 200:300]
    line = stats.linregress(values("TP_6")[good], at_peak(epochs, "Pz")[good])
    assert found.slope[3, -1, 2] == pytest.approx(line.slope, rel=1e-4)
    assert np.isnan(found.log_bayes_factor[..., 3]).all()


def test_an_outlier_leaves_only_the_windows_in_which_it_is_one(epochs):
    spoiled = epochs.copy()
    spoiled._data[40, 0] += 60e-6 * bump(epochs.times, 0.15, 0.015)
    overrides = {**WINDOW, "evidence.score": "published", "fit.outlier_sd": 4}
    found = rtmmn.fit(spoiled, overrides=overrides, roi="Fz", **FEW)
    kept = np.abs(stats.zscore(at_peak(spoiled), ddof=1)) <= 4
    theirs = rtmmn.fit_amplitudes(at_peak(spoiled), SEQUENCE, FEW["models"], "published", kept)
    assert not kept[40]
    assert found.window_evidence.log_bayes_factor.tolist() == pytest.approx(
        theirs.log_bayes_factor, abs=1e-3
    )
    assert 0 < found.trials.outlier_windows[40] < 8


def test_amplitude_error_and_snr_follow_from_the_single_trials(epochs, result):
    y, before = at_peak(epochs), np.append(SEQUENCE[1:] == 1, False)
    for found, standards in zip(result.measures.itertuples(), [True, before], strict=True):
        standard, deviant = y[(SEQUENCE == 0) & standards], y[SEQUENCE == 1]
        welch, student = (stats.ttest_ind(deviant, standard, equal_var=v) for v in (False, True))
        assert (found.n_standards, found.n_deviants) == (len(standard), len(deviant))
        assert found.amplitude == pytest.approx(deviant.mean() - standard.mean(), rel=1e-5)
        assert found.amplitude_sme == pytest.approx(
            np.hypot(stats.sem(deviant), stats.sem(standard)), rel=1e-5
        )
        assert found.p == pytest.approx(welch.pvalue, rel=1e-3)
        assert found.snr == pytest.approx(
            student.statistic**2 * (1 / len(standard) + 1 / len(deviant)), rel=1e-4
        )


def test_the_latency_error_is_the_spread_over_repeated_recordings():
    epoched, rng = load_epochs(cut(record(SEQUENCE)), **CODES), np.random.default_rng(0)
    clean = -4 * np.outer(SEQUENCE, bump(epoched.grid.times_s, 0.173))
    found = [
        measure_table(epoched, clean + rng.normal(0, 3, clean.shape)).iloc[0] for _ in range(25)
    ]
    latency, error = np.array(
        [[one.half_area_latency, one.half_area_latency_sme] for one in found]
    ).T
    assert latency.mean() == pytest.approx(0.173, abs=0.002)
    assert error.mean() == pytest.approx(latency.std(), rel=0.35)


def test_the_gaussian_check_finds_a_negativity_and_refuses_a_positivity():
    times_s = np.arange(-0.1, 0.5, 0.004)
    found = gaussian_check(times_s, 0.5 - 2 * bump(times_s, 0.17, 0.03), (0.1, 0.2))
    assert list(found.values()) == pytest.approx([1, 0.5, -2, 0.17, 0.03], rel=0.04)
    assert not gaussian_check(times_s, 2 * bump(times_s, 0.17, 0.02), (0.1, 0.2))["has_mmn"]
    before_p3a = 6 * bump(times_s, 0.27, 0.04) - bump(times_s, 0.15)
    assert gaussian_check(times_s, before_p3a, (0.1, 0.2))["has_mmn"]


@pytest.mark.parametrize(
    ("n", "gain", "reason"), [(300, -4, None), (300, 4, "no negativity"), (100, -4, "asks for 35")]
)
def test_the_poublan_couzardot_preset_has_the_articles_windows_and_criteria(n, gain, reason):
    raw = record(SEQUENCE[:n], dict.fromkeys([0.12, 0.15, 0.18], gain * SEQUENCE[:n]), noise_uv=1)
    found = rtmmn.fit(cut(raw), config="poublan-couzardot", **CODES)
    times_s = found.evidence.time[found.evidence.time.between(0.045, 0.255)].unique()
    assert times_s == pytest.approx(np.arange(5, 26) / 100)
    assert len(found.models) == 27
    assert set(found.families.family) == {"control", "SSA", "BLsurp", "BLpwpe", "BLmadj"}
    assert reason in found.summary["excluded"] if reason else found.summary["excluded"] is None


@pytest.mark.parametrize(("family", "tau", "score"), [("SSA", 14, "published"), ("TP", 7.5, "bic")])
def test_the_continuous_optimum_is_the_one_that_a_search_finds(family, tau, score):
    sequence = oddball(600)
    epochs = cut(record(sequence, {0.15: -6 * values(f"{family}_{tau}", sequence)}, noise_uv=0.7))
    fitted = rtmmn.fit(
        epochs, overrides={**WINDOW, "evidence.score": score}, roi="Fz", models=family, **CODES
    )
    found, y = fitted.time_constants.iloc[-1], at_peak(epochs)

    def evidence(tau):
        return rtmmn.fit_amplitudes(y, sequence, f"{family}_{tau}", score).log_evidence[0]

    best = optimize.minimize_scalar(lambda tau: -evidence(tau), bounds=(2, 100))
    assert found.optimum == pytest.approx(best.x, rel=0.003)
    assert found.optimum_low < tau < found.optimum_high
    assert evidence(found.optimum_high) == pytest.approx(-best.fun - 1.92, abs=0.2)
    posterior = fitted.time_constant_posteriors.query("window == 'peak'")
    weights = np.exp([evidence(tau) + best.fun for tau in posterior.time_constant])
    assert posterior.probability.tolist() == pytest.approx(weights / weights.sum(), abs=1e-3)


BLOCKS = {
    "frequency-biased": (1 / 3, 2 / 3),
    "repetition-biased": (1 / 3, 1 / 3),
    "alternation-biased": (2 / 3, 2 / 3),
    "stochastic": (1 / 2, 1 / 2),
}


@pytest.fixture(scope="module")
def maheu(tmp_path_factory):
    """Magnetometers whose signals sum to zero: IF_inf early and TP_6 late."""
    rng, blocks = np.random.default_rng(0), []
    for switch in BLOCKS.values():
        blocks.append([0])
        while len(blocks[-1]) < 300:
            blocks[-1].append(blocks[-1][-1] ^ (rng.random() < switch[blocks[-1][-1]]))
    early, late = (
        np.concatenate([values(m, block) for block in blocks]) for m in ("IF_inf", "TP_6")
    )
    sequence = np.concatenate(blocks)
    raw = record(
        sequence,
        {0.095: 100 * early, 0.55: 100 * late},
        interval_s=1.3,
        noise_uv=15,
        channels=["MEG0111", "MEG0121", "MEG0131", "MEG0141"],
        topography=np.array([1, 0.5, -0.5, -1]),
        kind="mag",
        names=("B", "A"),
    )
    raw.annotations.append(raw.annotations.onset[::300] - 0.3, 0, list(BLOCKS))
    path = saved(raw, tmp_path_factory.mktemp("maheu") / "a_raw.fif")
    return rtmmn.fit(path, config="maheu", overrides={"epochs.window_s": 0.05}), blocks


def test_the_maheu_preset_finds_each_windows_observer_in_signals_that_cancel(maheu):
    result, _ = maheu
    best = result.window_evidence.sort_values("log_bayes_factor").groupby("window").last()
    assert best.family[["early", "late"]].tolist() == ["IF", "TP"]
    omega = result.time_constants.query("family == 'observers'").set_index("window")["median"]
    assert omega["early"] >= 300
    assert omega["late"] == 6
    assert set(result.block_evidence.block) == set(BLOCKS)
    assert result.differences[0].get_channel_types(unique=True) == ["mag"]


def test_rare_events_evoke_more_than_frequent_ones(maheu):
    result, _ = maheu
    rare = result.rarity.dropna(subset="rare").set_index(["condition", "statistic"])
    assert rare.rare["frequency-biased", "items"] == "deviant"
    assert rare.rare["repetition-biased", "alternations"] == "alternation"
    assert rare.rare["alternation-biased", "alternations"] == "repetition"
    assert "stochastic" not in rare.index
    assert (rare.difference > 3 * rare.standard_error).all()
    assert "stochastic: alternation − repetition" in [wave.comment for wave in result.differences]


def test_the_observed_tree_is_that_of_the_generating_observer(maheu):
    result, blocks = maheu
    text, surprise = "".join("BA"[item] for item in blocks[3]), values("TP_6", blocks[3])
    ends = [t for t in range(3, 300) if text[t - 3 : t + 1] in ("AAAB", "BBBA")]
    node = result.patterns.set_index(["condition", "pattern"]).loc["stochastic", "XXXY"]
    assert node.n_trials == len(ends)
    assert pytest.approx(surprise[ends].mean() - surprise.mean()) == node.TP_6
    best = result.pattern_fits.sort_values("r").dropna().iloc[-1]
    assert best.family == "TP"
    assert best.r > 0.95


def test_cross_validation_finds_no_tree_in_noise():
    sequence, rng, scores = (
        np.random.default_rng(0).integers(2, size=400),
        np.random.default_rng(1),
        [],
    )
    events = np.column_stack([np.arange(400) * 100, 0 * sequence, sequence + 1])
    info = mne.create_info(30, 50, "eeg")
    blank = mne.EpochsArray(1e-6 * rng.normal(size=(400, 30, 20)), info, events, tmin=-0.1)
    epoched = load_epochs(blank, **CODES)
    for _ in range(30):
        epoched.samples[:] = rng.standard_normal(epoched.samples.shape, np.float32)
        tree = Patterns(epoched).tables([], np.empty((400, 0)))["patterns"].set_index("pattern")
        scores.append(tree.amplitude["XXXY"] / tree.standard_error["XXXY"])
    assert abs(np.mean(scores)) < 0.5
    assert np.std(scores) < 1.2

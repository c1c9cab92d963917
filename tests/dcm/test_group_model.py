"""Reduction and empirical Bayes against SPM12's numbers, and against exact linear results."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

from rtmmn.dcm.comparison import compare, family_probability
from rtmmn.dcm.gaussian import Estimate, Gaussian, damped_step, switched_off, with_prior
from rtmmn.dcm.network import load_network
from rtmmn.dcm.peb import compare_columns, fit_group, iterate_group

MODELS = load_network("mmn").models


@pytest.fixture(scope="module")
def spm(reference_dir):
    with np.load(reference_dir / "dcm_group.npz") as file:
        return dict(file)


@pytest.fixture(scope="module")
def participants(spm):
    prior = Gaussian(spm["prior_mean"], np.diag(spm["prior_var"]))
    fits = zip(spm["first_mean"], spm["first_cov"], spm["first_F"], strict=True)
    return [Estimate(prior, Gaussian(mean, cov), energy) for mean, cov, energy in fits]


def members(spm):
    return spm["param_group"] == np.arange(1, 5)[:, None]


def linear_fit(x, y, prior):
    precision = np.linalg.inv(prior.covariance)
    covariance = np.linalg.inv(x.T @ x + precision)
    mean = covariance @ (x.T @ y + precision @ prior.mean)
    marginal = multivariate_normal(x @ prior.mean, x @ prior.covariance @ x.T + np.eye(len(y)))
    return Estimate(prior, Gaussian(mean, covariance), marginal.logpdf(y))


@given(st.integers(0, 10**6))
def test_reduction_equals_refitting_a_linear_model(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(12, 4)), 3 * rng.normal(size=12)
    full = linear_fit(x, y, Gaussian(rng.normal(size=4), np.diag(rng.uniform(0.2, 3, 4))))
    other = Gaussian(rng.normal(size=4), np.cov(rng.normal(size=(4, 9))))
    reduced, refitted = with_prior(full, other), linear_fit(x, y, other)
    assert reduced.free_energy == pytest.approx(refitted.free_energy)
    assert reduced.posterior.mean == pytest.approx(refitted.posterior.mean)

    off = np.array([True, False, rng.random() < 0.5, False])
    gain, posterior = switched_off(full, off)
    without = linear_fit(x[:, ~off], y, full.prior.marginal(~off))
    assert full.free_energy + gain == pytest.approx(without.free_energy)
    assert posterior.mean[~off] == pytest.approx(without.posterior.mean)


def test_reduction_matches_spm(spm, participants):
    assert np.array_equal(~MODELS @ members(spm), spm["model_mask"] == 0)
    for own, expected in zip(participants, spm["bmr_dF"], strict=True):
        assert compare(own, members(spm), MODELS).log_bayes_factor == pytest.approx(
            expected, abs=5e-3
        )
    _, sixth = switched_off(participants[0], spm["model_mask"][5] == 0)
    assert sixth.mean == pytest.approx(spm["bmr_mean"][5], abs=1e-5)
    assert sixth.covariance == pytest.approx(spm["bmr_cov"], abs=1e-6)


@pytest.mark.parametrize("name", ["mean", "cov", "all"])
def test_group_model_matches_spm(spm, participants, name):
    expected = {key.removeprefix(f"peb_{name}_"): value for key, value in spm.items()}
    random = np.isin(np.arange(21), spm["random_index"])
    components = np.arange(18) if name == "all" else None
    group = fit_group(participants, expected["X"], random, components=components)
    for ours, key in [
        (group.effects.posterior.mean, "alpha"),
        (group.effects.posterior.covariance, "alpha_cov"),
        (group.log_scales.mean, "zeta"),
        (group.log_scales.covariance, "zeta_cov"),
        (group.between_covariance, "between_cov"),
        ([each.posterior.mean for each in group.participants], "subject_mean"),
    ]:
        assert np.squeeze(ours) == pytest.approx(expected[key], abs=1e-6)
    assert group.effects.free_energy == pytest.approx(expected["F"], abs=1e-4)
    energies = [each.free_energy for each in group.participants]
    assert energies == pytest.approx(expected["subject_F"], abs=1e-4)
    if name == "all":
        return

    columns = compare_columns(group.effects, members(spm)[:, random], MODELS)
    family = spm["param_group"][spm["param_group"] > 0].astype(int) - 1
    for column, key in zip(columns, ["bmc_param_prob", "bmc_param_prob_covariate"], strict=False):
        assert column.family_probability[family] == pytest.approx(expected[key], abs=1e-4)
    marginal = expected["bmc_prob"].reshape(16, -1).sum(axis=1)
    assert columns[0].probability == pytest.approx(marginal, abs=1e-4)
    if name == "mean":
        assert columns[0].log_bayes_factor == pytest.approx(expected["bmc_dF"], abs=1e-3)
    # SPM's average comes from 1,000 draws, which miss models too rare to be drawn.
    mean = np.concatenate([column.average.mean for column in columns])
    sd = np.concatenate([column.average.sd for column in columns])
    assert np.all(np.abs(mean - expected["bma_mean"]) <= 4 * sd / np.sqrt(1000) + 1e-6)


def test_converged_group_model_learns_a_wide_spread():
    rng = np.random.default_rng(3)
    prior, means = Gaussian(np.zeros(6), np.eye(6) / 8), rng.normal(0, 0.5, (40, 6))
    fits = [Estimate(prior, Gaussian(mean, 1e-4 * np.eye(6)), 0) for mean in means]
    group = fit_group(fits, np.ones((40, 1)), np.ones(6, bool), scale_variance=4, ascent="search")
    standard_error = np.sqrt(means.var(axis=0, ddof=1).mean() / 40)
    assert group.effects.posterior.sd == pytest.approx(standard_error, rel=0.05)


def fit_oscillation(y, times, prior):
    """SPM's general nonlinear fit, which its iterated group fit was run with."""

    def predict(theta):
        size, decay, frequency = np.exp(theta[:3])
        return size * np.exp(-decay * times) * np.sin(2 * np.pi * frequency * times + theta[3])

    n, step = len(y), np.exp(-8)
    axes = np.linalg.svd(prior.covariance)[0]
    precision = np.zeros((5, 5))
    precision[:4, :4], precision[4, 4] = np.linalg.inv(prior.covariance), 1e-8
    start, z = np.r_[prior.mean, 0], np.r_[prior.mean, y.mean()]
    noise, rate, small, best = 6.0, -4.0, 0, None
    for iteration in range(1, 65):
        slopes = np.array([predict(z[:4] + step * axis) - predict(z[:4]) for axis in axes.T]) / step
        slopes, error = np.vstack([axes @ slopes, np.ones(n)]), y - predict(z[:4]) - z[4]
        for _ in range(8):
            used, gram = noise, np.exp(noise) * slopes @ slopes.T
            covariance = np.linalg.inv(gram + precision)
            misfit = np.exp(used) * error @ error
            slope = (n - misfit - np.vdot(covariance, gram)) / 2 - 32 * (used - 6)
            noise += (change := np.clip(slope / (n / 2 + 32), -1, 1))
            if slope * change < 0.01:
                break
        energy = -0.5 * (
            misfit
            + (z - start) @ precision @ (z - start)
            + 32 * (used - 6) ** 2
            + n * (np.log(2 * np.pi) - used)
            - np.linalg.slogdet(precision @ covariance)[1]
            + np.log1p(n / 64)
        )
        if iteration <= 2 or energy > best[0]:
            gradient = np.exp(used) * slopes @ error - precision @ (z - start)
            best, curvature = (energy, z, noise, covariance), gram + precision
            rate = min(rate + 0.5, 4)
        else:
            rate = min(rate - 2, -4)
        move = damped_step(curvature, gradient, rate)
        z, noise = best[1] + move, best[2]
        small = small + 1 if gradient @ move < 0.1 else 0
        if small == 4:
            break
    return Estimate(prior, Gaussian(best[1][:4], best[3][:4, :4]), best[0])


def test_iterated_group_fit_matches_spm(spm):
    def refit(priors):
        return [
            fit_oscillation(y, spm["vl_t"], p) for y, p in zip(spm["iter_y"], priors, strict=True)
        ]

    first = refit([Gaussian(np.zeros(4), np.eye(4) / 4)] * 11)
    final, rounds = iterate_group(first, refit, np.ones((11, 1)))
    assert rounds[-1].effects.posterior.mean == pytest.approx(spm["iter_alpha"], abs=1e-6)
    assert rounds[-1].effects.free_energy == pytest.approx(spm["iter_F"], abs=1e-4)
    means = np.array([each.posterior.mean for each in final])
    assert means == pytest.approx(spm["iter_subject_mean"], abs=1e-6)
    assert [each.free_energy for each in final] == pytest.approx(spm["iter_subject_F"], abs=1e-4)


def test_families_start_level_however_many_models_they_hold():
    models = load_network("face").models
    assert family_probability(np.zeros(7), models, np.zeros(7)) == pytest.approx(0.5)


def test_sparsity_charges_each_modulated_parameter(spm, participants):
    plain, sparse = (compare(participants[0], members(spm), MODELS, cost) for cost in (0, 0.7))
    shift = np.log(sparse.probability / plain.probability)
    assert shift - shift[-1] == pytest.approx(-0.7 * MODELS @ [2, 2, 3, 3])

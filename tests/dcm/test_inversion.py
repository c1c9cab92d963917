"""Fitting arrays: SPM's numbers, the better search, and the estimated noise."""

import numpy as np
import pytest

from rtmmn import dcm
from rtmmn.dcm.noise import estimated_noise
from rtmmn.dcm.observation import prepare
from rtmmn.errors import InputError


def reference(reference_dir, kind):
    with np.load(reference_dir / f"dcm_inversion_{kind}.npz") as file:
        return dict(file), (file["data_raw"], file["times_ms"] / 1000, file["gain_raw"])


@pytest.fixture(scope="module")
def erp(reference_dir):
    return reference(reference_dir, "erp")


def test_spm_ascent_gives_spm_numbers(erp):
    spm, arrays = erp
    fit = dcm.fit_arrays(*arrays, ascent="spm")
    assert fit.free_energy == pytest.approx(spm["F"], abs=0.01)
    theta = fit.task.mass.complete(fit.estimate.posterior.mean)
    assert theta == pytest.approx(spm["theta_mean"], abs=1e-3)
    assert fit.explained_variance == pytest.approx(spm["explained_variance"], abs=1e-6)
    assert fit.solution.iterations == spm["iterations"]
    assert fit.compare().log_bayes_factor == pytest.approx(spm["bmr_dF"], abs=5e-3)


def test_default_search_ends_25_above_spm_in_any_unit(erp):
    spm, (data, times, lead_field) = erp
    fit = dcm.fit_arrays(1e-6 * data, times, 1e3 * lead_field)
    assert fit.free_energy > spm["F"] + 25
    assert fit.compare().probability.argmax() + 1 in (5, 6)  # the data came from model 6


def test_default_search_is_above_spm_ascent_for_the_microcircuit(reference_dir):
    _, arrays = reference(reference_dir, "cmc")
    ours, spm = (dcm.fit_arrays(*arrays, "mmn", "cmc", ascent=a) for a in ("search", "spm"))
    assert ours.free_energy > spm.free_energy
    assert ours.explained_variance > 0.97


def test_swapping_the_conditions_mirrors_the_effects(erp):
    _, (data, times, lead_field) = erp
    fit, swapped = (
        dcm.fit_arrays(data[order], times, lead_field, noise="estimated", n_trials=counts)
        for order, counts in [([0, 1], [200, 100]), ([1, 0], [100, 200])]
    )
    sign = np.where(fit.task.mass.is_effect, -1, 1)
    assert swapped.estimate.posterior.mean == pytest.approx(
        sign * fit.estimate.posterior.mean, abs=0.01
    )
    assert fit.compare().family_probability[0] > 0.99
    assert fit.explained_variance > 0.98


def test_identical_conditions_show_no_modulation(erp):
    _, (data, times, lead_field) = erp
    fit = dcm.fit_arrays(data[[0, 0]], times, lead_field, noise="estimated")
    assert fit.compare().family_probability.max() < 0.5


def test_one_condition_is_fitted_without_effects(erp):
    _, (data, times, lead_field) = erp
    fit = dcm.fit_arrays(data[:1], times, lead_field)
    assert fit.explained_variance > 0.98
    assert not any(label.startswith("effect") for label in fit.labels)


def test_each_further_condition_has_its_own_effects(erp):
    _, (data, times, lead_field) = erp
    fit = dcm.fit_arrays(data[[0, 1, 0], :61], times[:61], lead_field)
    means = dict(zip(fit.labels, fit.estimate.posterior.mean, strict=True))
    assert means["effect 1 lA1"] == pytest.approx(0.25, abs=0.05)
    assert means["effect 2 lA1"] == pytest.approx(0, abs=0.02)


def test_estimated_noise_whitens_new_noise_of_the_same_kind(erp):
    _, (data, times, lead_field) = erp
    observations, rng = prepare(data, times, lead_field), np.random.default_rng(0)
    noise = rng.normal(size=(400, 2, 81, 8))
    for t in range(1, 81):
        noise[:, :, t] += 0.8 * noise[:, :, t - 1]
    noise *= np.geomspace(1, 0.05, 8)
    model = estimated_noise(observations, np.array([0.5, 0.5]), noise[:200] / np.sqrt(200))
    difference = model.whiten(noise[200:])[:, 1]
    assert difference.var(axis=(0, 1)) == pytest.approx(1, abs=0.15)
    assert difference.var(axis=(0, 2)) == pytest.approx(1, abs=0.35)


def test_drift_terms_and_taper_leave_no_drift(erp):
    _, (data, times, lead_field) = erp
    ramp = 50 * np.cos(np.pi * (np.arange(81) + 0.5) / 81)[:, None] * lead_field[0, :, 0]
    clean, drifting = (
        prepare(x, times, lead_field, drift_terms=2, taper=True) for x in (data, data + ramp)
    )
    assert drifting.data == pytest.approx(clean.data, abs=1e-8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d, t, g: (d, 1000 * t, g), "in seconds"),
        (lambda d, t, g: (d.mT, t, g), "conditions, times, channels"),
        (lambda d, t, g: (d, t, g[:4]), "sources, channels, 3"),
        (lambda d, t, g: (d[..., :4], t, g[:, :4]), "at least 8 good EEG channels"),
        (lambda d, t, g: (d * np.nan, t, g), "NaN"),
        (lambda d, t, g: (np.ma.masked_equal(d, d.max()), t, g), "NaN"),
        (lambda d, t, g: ([d[0], d[1, 1:]], t, g), "arrays of numbers"),
        (lambda d, t, g: (0 * d, t, g), "flat"),
        (lambda d, t, g: (d, t + 0.1, g), "misses the input's onset"),
        (lambda d, t, g: (d, t, g, "mnm"), "neither a file nor a preset"),
        (lambda d, t, g: (d, t, g, "mmn", "cmm"), "Did you mean 'cmc'"),
    ],
)
def test_bad_arrays_are_refused_with_the_cause(erp, change, message):
    with pytest.raises(InputError, match=message):
        dcm.fit_arrays(*change(*erp[1]))

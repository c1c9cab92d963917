"""The neural masses against SPM12's numbers, and against a second integrator."""

import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.linalg import expm
from scipy.special import expit

from rtmmn.dcm.integrator import delay_operator, jacobian_at_rest
from rtmmn.dcm.masses import neural_mass_on
from rtmmn.dcm.network import load_network

AFTER_ONSET_S = 0.005 * np.arange(1, 82) - 0.06
BOTH = np.array([[0.0], [1.0]])


@pytest.fixture(params=["mmn_erp", "face_erp", "mmn_cmc"])
def case(request, reference_dir):
    network, kind = request.param.split("_")
    with np.load(reference_dir / f"dcm_forward_{request.param}.npz") as file:
        return neural_mass_on(load_network(network), kind), dict(file)


def flow(circuits, index, x, u):
    r = circuits.rate_hz.shape[1]
    slope, threshold = circuits.sigmoid[index]
    firing = expit(slope * (x[circuits.firing] - threshold)) - expit(-slope * threshold)
    v, w, rate = x[:r], x[r : 2 * r], circuits.rate_hz[index]
    pushed = circuits.coupling[index] @ firing + circuits.drive[index] * u
    net_pyramidal = (w[r // 2 : 3 * r // 4] - w[3 * r // 4 :])[: len(x) - 2 * r]
    return np.r_[w, pushed - 2 * rate * w - rate**2 * v, net_pyramidal]


def relative_to_peak(ours, theirs):
    return np.max(np.abs(ours - theirs).max(axis=-2) / np.abs(theirs).max(axis=-2))


def test_priors_match_spm(case):
    mass, spm = case
    assert mass.prior_mean == pytest.approx(spm["prior_mean"], rel=1e-12)
    differing = np.flatnonzero(mass.prior_variance != spm["prior_var"])
    # In 2015 the microcircuit's inhibitory self-connections were fixed.
    assert len(differing) == (5 if mass.name == "cmc" else 0)
    assert not mass.prior_variance[differing].any()
    assert len(set(mass.labels)) == len(mass.free)


def test_equations_of_motion_and_stimulus_match_spm(case):
    mass, spm = case
    circuits = mass.circuits(spm["flow_theta"], spm["flow_design"][:, None], AFTER_ONSET_S)
    for i, expected in enumerate(spm["flow_f"]):
        ours = flow(circuits, i, spm["flow_x"][i], spm["flow_u"][i])
        assert np.abs(ours - expected).max() < 1e-12 * np.abs(expected).max()
    stimulus = mass.circuits(spm["theta"], np.zeros((3, 1)), AFTER_ONSET_S).stimulus
    assert stimulus == pytest.approx(spm["input"], abs=32e-12)


def test_jacobian_and_delay_operator_match_spm(case):
    mass, spm = case
    circuits = mass.circuits(spm["theta"][[1]], BOTH[1:], AFTER_ONSET_S)
    for name, function in ("jacobian", jacobian_at_rest), ("delay_operator", delay_operator):
        if name in spm:
            error = np.abs(function(circuits, 0, mass.n_states) - spm[name]).max()
            assert error < 1e-8 * np.abs(spm[name]).max()


def test_trajectories_match_spm(case):
    mass, spm = case
    circuits = mass.circuits(np.repeat(spm["theta"], 2, 0), np.tile(BOTH, (3, 1)), AFTER_ONSET_S)
    substeps = spm.get("substeps", np.ones(6)).ravel()
    states = mass.states(circuits, 0.005, substeps).reshape(3, 2, 81, -1)
    assert relative_to_peak(states[:, :, 4::8], spm["states"]) < 1e-6
    # SPM found the fastest eigenvalue only roughly, and sometimes took one step more.
    assert set(substeps - mass.substeps(circuits, 0.005)) <= {0, 1}
    if "states_fine" in spm:
        fine = mass.circuits(spm["theta"][[1, 1]], BOTH, 0.0005 * np.arange(1, 811) - 0.06)
        states = mass.states(fine, 0.0005).reshape(2, 810, -1)[:, 49::80]
        assert relative_to_peak(states, spm["states_fine"]) < 1e-6


def test_long_steps_match_the_matrix_exponential(case):
    mass, spm = case
    dt_s, n = 0.02, mass.n_states
    circuits = mass.circuits(spm["theta"][[2]], BOTH[1:], dt_s * np.arange(1, 7) - 0.06)
    delays, jacobian = delay_operator(circuits, 0, n), jacobian_at_rest(circuits, 0, n)
    step = expm(dt_s * np.block([[delays @ jacobian, delays], [np.zeros((n, 2 * n))]]))[:n, n:]
    expected = [np.zeros(n)]
    for u in circuits.stimulus[0]:
        expected.append(expected[-1] + step @ flow(circuits, 0, expected[-1], u))
    states = mass.states(circuits, dt_s, np.ones(1)).reshape(6, n)
    assert relative_to_peak(states, np.array(expected[1:])) < 1e-6


def test_kernels_load_where_no_cache_can_be_written():
    # This locator serves notebooks only, so numba finds nowhere to write, as in a read-only home.
    script = (
        "import numpy as np; from rtmmn.dcm.integrator import _logistic; "
        "x = np.array([0.0]); _logistic(x); print(x[0], _logistic.stats.cache_path)"
    )
    environment = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert done.stdout.split() == [b"0.5", b"None"], done.stderr

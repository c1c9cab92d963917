"""The compiled inner loop: many neural-mass trajectories, one after another.

Both neural masses are a set of second-order synaptic responses, driven by firing rates:

    v' = w,    w' = coupling @ S(potentials) + drive * u(t) - 2 w / T - v / T²

The state lists every v, then every w, then (ERP model only) each source's net pyramidal
potential. Delays are folded into D = (I + Δ∘J)⁻¹, and a step of length h is
x += h φ(h D J) D f(x, u), with φ(M) = Σ Mᵏ / (k + 1)! and J the Jacobian at rest.

Every kernel stays in this file, because numba's cache does not notice edits to a callee elsewhere.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from rtmmn.arrays import FloatArray, IntArray

STEP = math.exp(-8)  # of every one-sided difference, as in SPM
_PHI_SERIES = np.array([1 / math.factorial(k + 1) for k in range(16)])
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(11, -1, -1))


class Circuits(NamedTuple):
    """A batch of networks, ready to integrate. There are r = 4 × sources responses."""

    coupling: FloatArray  # (batch, r, populations that fire): firing to acceleration
    rate_hz: FloatArray  # (batch, r): 1 / T
    drive: FloatArray  # (batch, r)
    delay_s: FloatArray  # (batch, sources, sources); the diagonal is the delay within a source
    sigmoid: FloatArray  # (batch, 2): slope and threshold
    stimulus: FloatArray  # (batch, times)
    firing: IntArray  # the states that fire, in the order of the coupling's columns


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    # No `nnan` or `ninf` flag: a trajectory that blows up must come back as not finite.
    options = {"fastmath": {"contract", "reassoc", "nsz"}, "error_model": "numpy", "nogil": True}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the package nor the user's cache folder can be written
        return numba.njit(**options)(function)


@_compiled
def _logistic(values: FloatArray) -> None:
    """In place. Unlike a call to exp, this series for exp(x / 128)¹²⁸ vectorises."""
    for i in range(values.size):
        x = min(max(-values[i], -36.0), 36.0) / 128
        power = 0.0
        for coefficient in _EXP_SERIES:
            power = power * x + coefficient
        for _ in range(7):
            power *= power
        values[i] = 1 / (1 + power)


@_compiled
def _jacobian(
    coupling: FloatArray, rate_hz: FloatArray, sigmoid: FloatArray, firing: IntArray, n: int
) -> FloatArray:
    r = rate_hz.size
    slope, threshold = sigmoid[0], sigmoid[1]
    at_rest = 1 / (1 + math.exp(slope * threshold))
    gain = (1 / (1 + math.exp(slope * (threshold - STEP))) - at_rest) / STEP
    jacobian = np.zeros((n, n))
    for i in range(r):
        jacobian[i, r + i] = 1
        jacobian[r + i, i] = -(rate_hz[i] ** 2)
        jacobian[r + i, r + i] = -2 * rate_hz[i]
        for j in range(firing.size):
            jacobian[r + i, firing[j]] += gain * coupling[i, j]
    for i in range(n - 2 * r):
        jacobian[2 * r + i, r + r // 2 + i] = 1
        jacobian[2 * r + i, r + 3 * r // 4 + i] = -1
    return jacobian


@_compiled
def _delay_operator(jacobian: FloatArray, delay_s: FloatArray) -> FloatArray:
    """(I + Δ∘J)⁻¹ by Gauss–Jordan elimination, which skips the many zeros.

    The diagonal is 1 and the matrix is dominated by it up to a change of units, so it needs
    no pivoting.
    """
    n, sources = len(jacobian), len(delay_s)
    matrix = np.empty((n, n))
    for i in range(n):
        delays = delay_s[i % sources]
        for first in range(0, n, sources):
            for j in range(sources):
                matrix[i, first + j] = delays[j] * jacobian[i, first + j]
        matrix[i, i] = 1
    row = np.empty(n)
    for k in range(n):
        scale = 1 / matrix[k, k]
        matrix[k, k] = 1
        for j in range(n):
            row[j] = matrix[k, j] * scale
        for i in range(n):
            factor = matrix[i, k]
            if factor != 0 and i != k:
                matrix[i, k] = 0
                for j in range(n):
                    matrix[i, j] -= factor * row[j]
        for j in range(n):
            matrix[k, j] = row[j]
    return matrix


@_compiled
def _phi(matrix: FloatArray) -> FloatArray:
    """φ(M) by its series (Paterson–Stockmeyer), halving M first until the series is accurate."""
    n = len(matrix)
    square = np.dot(matrix, matrix)
    cube = np.dot(square, matrix)
    fourth = np.dot(square, square)
    # The states' units make norms useless; Σ|λ|⁸ from a trace has none.
    size = 0.0
    for i in range(n):
        for j in range(n):
            size += abs(fourth[i, j] * fourth[j, i])
    halvings, scale = 0, 1.0
    while size * scale**8 > 1e3 and halvings < 20:
        halvings, scale = halvings + 1, scale / 2
    phi, product = np.zeros((n, n)), np.zeros((n, n))
    for k in range(12, -1, -4):
        if k < 12:
            np.dot(phi, fourth, product)
        a = _PHI_SERIES[k + 1] * scale ** (k + 1)
        b = _PHI_SERIES[k + 2] * scale ** (k + 2)
        c = _PHI_SERIES[k + 3] * scale ** (k + 3)
        for i in range(n):
            for j in range(n):
                phi[i, j] = product[i, j] + a * matrix[i, j] + b * square[i, j] + c * cube[i, j]
            phi[i, i] += _PHI_SERIES[k] * scale**k
    for _ in range(halvings):  # φ(2M) = φ(M) + M φ(M)² / 2
        product = np.dot(np.dot(matrix, phi), phi)
        for i in range(n):
            for j in range(n):
                phi[i, j] += scale / 2 * product[i, j]
        scale *= 2
    return phi


@_compiled
def _integrate(circuits: Circuits, substeps: IntArray, dt_s: float, states: FloatArray) -> None:
    _, n_times, n = states.shape
    firing = circuits.firing
    r, m = circuits.rate_hz.shape[1], firing.size
    # One matrix takes z = (x, S(potentials), u) to the change in x, so a step is one product.
    z, change, fired = np.empty(n + m + 1), np.empty(n), np.empty(m)
    for b in range(len(states)):
        coupling, rate_hz = circuits.coupling[b], circuits.rate_hz[b]
        slope, threshold = circuits.sigmoid[b, 0], circuits.sigmoid[b, 1]
        jacobian = _jacobian(coupling, rate_hz, circuits.sigmoid[b], firing, n)
        delayed = _delay_operator(jacobian, circuits.delay_s[b])
        for i in range(n):
            for j in range(n):
                delayed[i, j] *= dt_s / substeps[b]
        flow = np.zeros((n, n + m + 1))
        for i in range(n):
            if not r <= i < 2 * r:
                for j in range(n):
                    flow[i, j] = jacobian[i, j]
        for i in range(r):
            flow[r + i, i] = -(rate_hz[i] ** 2)
            flow[r + i, r + i] = -2 * rate_hz[i]
            for j in range(m):
                flow[r + i, n + j] = coupling[i, j]
            flow[r + i, n + m] = circuits.drive[b, i]
        step = np.dot(np.dot(_phi(np.dot(delayed, jacobian)), delayed), flow)

        at_rest = 1 / (1 + math.exp(slope * threshold))
        z[:] = 0
        for t in range(n_times):
            z[n + m] = circuits.stimulus[b, t]
            for _ in range(substeps[b]):
                for j in range(m):
                    fired[j] = slope * (z[firing[j]] - threshold)
                _logistic(fired)
                for j in range(m):
                    z[n + j] = fired[j] - at_rest
                np.dot(step, z, change)
                for i in range(n):
                    z[i] += change[i]
            for i in range(n):
                states[b, t, i] = z[i]


def jacobian_at_rest(circuits: Circuits, index: int, n_states: int) -> FloatArray:
    """J of one network of the batch."""
    coupling, rate_hz, _, _, sigmoid, _, firing = circuits
    return _jacobian(coupling[index], rate_hz[index], sigmoid[index], firing, n_states)


def delay_operator(circuits: Circuits, index: int, n_states: int) -> FloatArray:
    """D of one network of the batch."""
    return _delay_operator(jacobian_at_rest(circuits, index, n_states), circuits.delay_s[index])


def integrate(circuits: Circuits, n_states: int, dt_s: float, substeps: IntArray) -> FloatArray:
    """The states after each sample's step, from rest: (batch, times, states)."""
    states = np.empty((*circuits.stimulus.shape, n_states))
    _integrate(circuits, substeps, dt_s, states)
    return states

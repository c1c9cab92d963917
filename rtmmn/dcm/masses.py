"""The ERP and canonical-microcircuit neural masses: their priors and their equations.

Parameters are log scale factors, so 0 is the textbook value. A parameter with prior variance 0 is
fixed at its prior mean and still enters the equations.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from rtmmn.arrays import BoolArray, FloatArray, IntArray
from rtmmn.dcm.integrator import Circuits, integrate, jacobian_at_rest
from rtmmn.dcm.network import Network
from rtmmn.errors import InputError, did_you_mean

Blocks = dict[str, FloatArray]
Priors = dict[str, tuple[FloatArray, FloatArray]]


def _masked(mask: BoolArray, variance: float, absent: float = 0) -> tuple[FloatArray, FloatArray]:
    return np.where(mask, 0.0, absent), variance * mask


def _free(shape: int | tuple[int, int], variance: float) -> tuple[FloatArray, FloatArray]:
    return np.zeros(shape), np.full(shape, variance)


class NeuralMass(ABC):
    """A network of one kind of neural mass, with `n_effects` columns of condition effects."""

    name: ClassVar[str]
    states_per_source: ClassVar[int]
    connections: ClassVar[tuple[str, ...]]  # the blocks that a condition effect is added to
    observed: ClassVar[tuple[int, ...]]  # the pyramidal state, then those with a free weight

    def __init__(self, network: Network, n_effects: int = 1) -> None:
        self.network = network
        self.n_sources = len(network.sources)
        self.n_states = self.states_per_source * self.n_sources
        priors = self._priors(np.tile(network.effects.any(axis=0), (n_effects, 1, 1)))
        self.prior_mean = np.concatenate([mean.ravel() for mean, _ in priors.values()])
        self.prior_variance = np.concatenate([var.ravel() for _, var in priors.values()])
        self.free = np.flatnonzero(self.prior_variance)
        ends = np.cumsum([mean.size for mean, _ in priors.values()])
        self._where = {
            block: np.arange(end - mean.size, end).reshape(mean.shape)
            for (block, (mean, _)), end in zip(priors.items(), ends, strict=True)
        }
        self.is_effect = self.in_blocks("effect")
        # (families, free parameters): which condition effects belong to which family
        self.family_members = np.array(
            [np.isin(self.free, self._where["effect"][:, mask]) for mask in network.effects], bool
        ).reshape(-1, len(self.free))
        # For each free parameter: its family, counted from 1, or 0 if it has none
        self.family_number = np.arange(1, len(self.family_members) + 1) @ self.family_members
        for family in np.array(network.families)[~self.family_members.any(axis=1)]:
            if n_effects:
                raise InputError(
                    f"Family {str(family)!r} changes only lateral connections, which the "
                    f"{self.name} neural mass lacks. Remove the family, or use 'erp'."
                )

    def in_blocks(self, *blocks: str) -> BoolArray:
        """Which free parameters belong to these blocks."""
        return np.isin(self.free, np.concatenate([self._where[b].ravel() for b in blocks]))

    @property
    def labels(self) -> list[str]:
        """A name for each free parameter, such as `effect lA1 -> lSTG`."""
        names = {}
        for block, where in self._where.items():
            for at, index in np.ndenumerate(where):
                if block in (*self.connections, "delay", "effect"):
                    column = f" {at[0] + 1}" if block == "effect" and len(where) > 1 else ""
                    names[index] = f"{block}{column} {self.network.link(at[-2], at[-1])}"
                elif block == "input" or where.ndim == 2:
                    number = f" {at[1] + 1}" if where.ndim == 2 else ""
                    names[index] = f"{block}{number} {self.network.sources[at[0]]}"
                else:
                    names[index] = f"{block} {at[0] + 1}"
        return [names[index] for index in self.free]

    def complete(self, free_values: FloatArray) -> FloatArray:
        """Whole parameter vectors, given the free entries along the last axis."""
        theta = np.tile(self.prior_mean, (*free_values.shape[:-1], 1))
        theta[..., self.free] = free_values
        return theta

    def effects_of(self, free_values: FloatArray, design: FloatArray) -> FloatArray:
        """The summed effect on each link: (rows of values, conditions, links)."""
        return design @ self.complete(free_values)[:, self._where["effect"]].reshape(
            len(free_values), design.shape[1], self.n_sources**2
        )

    def circuits(
        self, theta: FloatArray, design: FloatArray, after_onset_s: FloatArray
    ) -> Circuits:
        """Apply row i of `design` (batch, effects) to row i of `theta` (batch, parameters)."""
        blocks = {block: theta[:, where] for block, where in self._where.items()}
        effect = np.einsum("be,beij->bij", design, blocks["effect"])
        for block in self.connections:
            blocks[block] += effect
        blocks["gain"][:, :, 0] += np.einsum("bii->bi", effect)
        latency_s, width_s = 0.128 * blocks["stimulus"][:, :1], blocks["stimulus"][:, 1:]
        bump = 32 * np.exp(-0.5 * ((after_onset_s - latency_s) / (0.016 * np.exp(width_s))) ** 2)
        circuits = self._circuits({b: np.exp(values) for b, values in blocks.items()}, bump)
        return Circuits._make(map(np.ascontiguousarray, circuits))

    def substeps(self, circuits: Circuits, dt_s: float) -> IntArray:
        """How many steps each network takes per sample."""
        return np.ones(len(circuits.drive), np.int64)

    def states(
        self, circuits: Circuits, dt_s: float, substeps: IntArray | None = None
    ) -> FloatArray:
        """Trajectories: (batch, times, states per source, sources)."""
        substeps = self.substeps(circuits, dt_s) if substeps is None else substeps
        states = integrate(circuits, self.n_states, float(dt_s), substeps.astype(np.int64))
        return states.reshape(*states.shape[:2], -1, self.n_sources)

    @abstractmethod
    def _priors(self, effects: BoolArray) -> Priors:
        """Mean and variance of each block, in the order of the parameter vector."""

    @abstractmethod
    def _circuits(self, scale: Blocks, stimulus: FloatArray) -> Circuits:
        """The equations, given the exponential of each block."""


class Erp(NeuralMass):
    """Jansen and Rit's three populations, as extended by David et al. (2006)."""

    name = "erp"
    states_per_source = 9
    connections = ("forward", "backward", "lateral")
    observed = (8, 0, 1)

    def _priors(self, effects: BoolArray) -> Priors:
        net, n = self.network, self.n_sources
        linked = (net.forward | net.backward | net.lateral) & ~np.eye(n, dtype=bool)
        # As in SPM, an absent connection or input keeps e⁻⁴ of its strength.
        return {
            "forward": _masked(net.forward, 1 / 16, -4),
            "backward": _masked(net.backward, 1 / 16, -4),
            "lateral": _masked(net.lateral, 1 / 16, -4),
            "effect": _masked(effects, 1 / 8),
            "input": _masked(net.inputs, 1 / 32, -4),
            "delay": _masked(linked, 1 / 16),
            "time_constant": _free((n, 2), 1 / 16),
            "gain": _free((n, 2), 1 / 16),
            "intrinsic": _free(4, 1 / 16),
            "sigmoid": _free(2, 1 / 16),
            "stimulus": _free(2, 1 / 16),
        }

    def _circuits(self, scale: Blocks, stimulus: FloatArray) -> Circuits:
        n, batch = self.n_sources, len(stimulus)
        own = np.arange(n)
        # Responses: stellate, inhibitory, pyramidal depolarising and hyperpolarising.
        kind = [0, 0, 0, 1]
        rate_hz = (1 / (scale["time_constant"] * [0.008, 0.016]))[:, :, kind].transpose(0, 2, 1)
        gain = (scale["gain"] * [4, 32])[:, :, kind].transpose(0, 2, 1) * rate_hz
        intrinsic = scale["intrinsic"] * [128, 102.4, 32, 32]
        lateral = 4 * scale["lateral"]
        # Firing: stellate, inhibitory, pyramidal.
        coupling = np.zeros((batch, 4, n, 3, n))
        coupling[:, 0, :, 2] = 32 * scale["forward"] + lateral
        coupling[:, 1, :, 2] = coupling[:, 2, :, 2] = 16 * scale["backward"] + lateral
        for k, (response, firing) in enumerate([(0, 2), (2, 0), (1, 2), (3, 1)]):
            coupling[:, response, own, firing, own] += intrinsic[:, k, None]
        drive = np.zeros((batch, 4, n))
        drive[:, 0] = 2 * scale["input"] * gain[:, 0]
        return Circuits(
            coupling=coupling.reshape(batch, 4 * n, -1) * gain.reshape(batch, -1, 1),
            rate_hz=rate_hz.reshape(batch, -1),
            drive=drive.reshape(batch, -1),
            delay_s=np.where(np.eye(n), 0.002, 0.016 * scale["delay"]),
            sigmoid=scale["sigmoid"] * [2 / 3, 1 / 3],
            stimulus=stimulus,
            firing=np.r_[: 2 * n, 8 * n : 9 * n],
        )


class Cmc(NeuralMass):
    """The canonical microcircuit (Bastos et al. 2012), in the scheme that SPM12 had in 2015."""

    name = "cmc"
    states_per_source = 8
    connections = (
        "forward_stellate",
        "forward_deep",
        "backward_superficial",
        "backward_inhibitory",
    )
    observed = (1, 0, 3)

    def _priors(self, effects: BoolArray) -> Priors:
        net, n = self.network, self.n_sources
        linked = net.forward | net.backward | np.eye(n, dtype=bool)
        masks = [net.forward, net.forward, net.backward, net.backward]
        return {
            **{b: _masked(m, 1 / 16, -32) for b, m in zip(self.connections, masks, strict=True)},
            "effect": _masked(effects & linked, 1 / 8),
            "input": _masked(net.inputs, 1 / 32, -32),
            "delay": _masked(linked, 1 / 64),
            "time_constant": _free(4, 1 / 32),
            "gain": _masked(np.tile(np.arange(4) < 3, (n, 1)), 1 / 32),
            "sigmoid": _free(1, 1 / 64),
            "stimulus": _free(2, 1 / 16),
        }

    def _circuits(self, scale: Blocks, stimulus: FloatArray) -> Circuits:
        n, batch = self.n_sources, len(stimulus)
        own = np.arange(n)
        stellate, upper, inhibitory, deep = range(4)
        coupling = np.zeros((batch, 4, n, 4, n))
        between = [(stellate, upper, 200), (deep, upper, 100)]
        between += [(upper, deep, -200), (inhibitory, deep, -100)]
        for block, (target, origin, strength) in zip(self.connections, between, strict=True):
            weights = strength * scale[block]
            present = np.abs(weights) > np.exp(-8)
            # A pair that is connected both ways by the same kind is weakened, as in SPM.
            coupling[:, target, :, origin] = weights / np.where(present & present.mT, 5, 1)
        gain = scale["gain"]
        within: list[tuple[int, int, float | FloatArray]] = [
            (stellate, stellate, -800),
            (stellate, upper, -800 * gain[..., 1]),
            (stellate, inhibitory, -1600 * gain[..., 2]),
            (upper, stellate, 800),
            (upper, upper, -800 * gain[..., 0]),
            (inhibitory, stellate, 800),
            (inhibitory, deep, 400),
            (inhibitory, inhibitory, -800 * gain[..., 3]),
            (deep, inhibitory, -400),
            (deep, deep, -200),
        ]
        for target, origin, weight in within:
            coupling[:, target, own, origin, own] += weight
        rate_hz = np.repeat(1 / (scale["time_constant"] * [0.002, 0.002, 0.016, 0.028]), n, axis=1)
        drive = np.zeros((batch, 4 * n))
        drive[:, :n] = 32 * scale["input"]
        return Circuits(
            coupling=coupling.reshape(batch, 4 * n, -1) * rate_hz[:, :, None],
            rate_hz=rate_hz,
            drive=drive * rate_hz,
            delay_s=np.where(np.eye(n), 0.001, 0.008) * scale["delay"],
            sigmoid=scale["sigmoid"] * [2 / 3, 0],
            stimulus=stimulus,
            firing=np.arange(4 * n),
        )

    def substeps(self, circuits: Circuits, dt_s: float) -> IntArray:
        """Enough to resolve the fastest decay, whose time constant is about 2 ms."""
        fastest_hz = []
        for index in range(len(circuits.drive)):
            rates = np.linalg.eigvals(jacobian_at_rest(circuits, index, self.n_states))
            fastest_hz.append(abs(rates[np.argmin(rates.real)]))
        return np.ceil(np.clip(2 * dt_s * np.array(fastest_hz), 1, 256)).astype(np.int64)


def neural_mass_on(network: Network, name: str, n_effects: int = 1) -> NeuralMass:
    """The named neural mass, wired as the network says."""
    kinds: dict[str, type[Erp] | type[Cmc]] = {"erp": Erp, "cmc": Cmc}
    if name.casefold() not in kinds:
        raise InputError(f"There is no neural mass {name!r}. {did_you_mean(name, kinds)}")
    return kinds[name.casefold()](network, n_effects)

"""The scalp patterns of a simulated participant, from dipoles in MNE's four-shell sphere."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from rtmmn.arrays import FloatArray
from rtmmn.eeg.positions import template_positions
from rtmmn.errors import InputError, listing

_CAP_32 = """Fp1 Fp2 F7 F3 Fz F4 F8 FC5 FC1 FCz FC2 FC6 T7 C3 Cz C4 T8 TP9 CP5 CP1 CP2 CP6 TP10
    P7 P3 Pz P4 P8 POz O1 Oz O2"""
_MORE_FOR_64 = """Fpz AF7 AF3 AFz AF4 AF8 F5 F1 F2 F6 FT7 FC3 FC4 FT8 C5 C1 C2 C6 TP7 CP3 CPz CP4
    TP8 P5 P1 P2 P6 PO7 PO3 PO4 PO8 Iz"""
CAPS = {32: tuple(_CAP_32.split()), 64: tuple(f"{_CAP_32} {_MORE_FOR_64}".split())}
MASTOIDS = ("M1", "M2")

RADIUS_M = 0.095
N_BACKGROUND, N_ALPHA = 128, 8
# The right one of each mirrored pair: its place in head radii, then its direction.
# x points right, y to the nose and z up.
_PAIRS = {
    "obligatory": ((0.52, -0.05, 0.10), (-0.15, 0.30, 1.0)),  # auditory cortex
    "early": ((0.55, 0.05, 0.08), (-0.10, 0.60, 1.0)),  # just in front of it
    "late": ((0.15, 0.15, 0.45), (0.0, 0.15, 1.0)),  # cingulate cortex
    "blink": ((0.30, 0.78, -0.12), (0.0, 1.0, 0.6)),  # the eyes, as far forward as the shell allows
}


@dataclass(frozen=True, kw_only=True)
class Head:
    """Patterns (n_sources, n_channels) against linked mastoids.

    Scales are set on a whole cap, so they do not depend on which channels are recorded.
    """

    responses: FloatArray  # obligatory, early and late; each peaks at 1
    blink: FloatArray  # (n_channels,); peaks at 1
    background: FloatArray  # unit variance at the mean electrode
    alpha: FloatArray  # unit variance at the strongest electrode


def cap(channels: int | Sequence[str]) -> tuple[str, ...]:
    """The names of a built-in cap, or the given names once they are known to have a place."""
    if isinstance(channels, int):
        if channels not in CAPS:
            raise InputError(f"There is no cap of {channels} channels. Give 32, 64 or their names.")
        return CAPS[channels]
    names = tuple(channels)
    unknown = [name for name in names if np.isnan(template_positions([name])).any()]
    if unknown or not names:
        raise InputError(
            f"The simulator needs channels of the 10-05 system, such as Fz; not {listing(unknown)}."
        )
    return names


def draw_head(names: tuple[str, ...], rng: np.random.Generator) -> Head:
    """One participant: every dipole gets a direction, and the background ones a strength."""
    gain = _lead_field(CAPS[64] + names)
    directions = rng.standard_normal((len(gain), 3))
    directions *= rng.lognormal(0, 0.4, (len(gain), 1))
    usual = _mirrored([direction for _, direction in _PAIRS.values()])
    directions[: len(usual)] = usual + 0.1 * directions[: len(usual)]
    patterns = np.einsum("sca,sa->sc", gain, directions)
    paired, alpha, background = np.split(patterns, [len(usual), len(usual) + N_ALPHA])
    paired = paired.reshape(2, len(_PAIRS), -1).sum(axis=0)

    whole = len(CAPS[64])
    paired = paired[:, whole:] / paired[:, :whole].max(axis=1, keepdims=True)
    return Head(
        responses=paired[:-1],
        blink=paired[-1],
        background=background[:, whole:] / np.sqrt((background[:, :whole] ** 2).sum(0).mean()),
        alpha=alpha[:, whole:] / np.sqrt((alpha[:, :whole] ** 2).sum(0).max()),
    )


def _mirrored(right: Sequence[tuple[float, float, float]]) -> FloatArray:
    return np.concatenate([right, np.multiply(right, (-1, 1, 1))])


def _unit(vectors: FloatArray) -> FloatArray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@cache
def _lead_field(names: tuple[str, ...]) -> FloatArray:
    """(n_dipoles, n_channels, 3): the pairs, the alpha sources, then the background."""
    import mne

    rng = np.random.default_rng(0)
    cortex = _unit(rng.standard_normal((N_BACKGROUND, 3)))
    cortex[:, 2] = np.where(cortex[:, 2] < -0.3, -cortex[:, 2], cortex[:, 2])
    cortex *= rng.uniform(0.55, 0.82, (N_BACKGROUND, 1))
    occipital = 0.7 * _unit(rng.normal((0, -1, 0.4), 0.3, (N_ALPHA, 3)))
    places = np.concatenate([_mirrored([at for at, _ in _PAIRS.values()]), occipital, cortex])

    # Head coordinates start between the ears, below and behind the middle of the cap.
    on_sphere = _unit(template_positions(names + MASTOIDS) - (0, 0.015, 0.04)) * RADIUS_M
    labels = [str(number) for number in range(len(on_sphere))]
    info = mne.create_info(labels, 100, "eeg")
    info.set_montage(
        mne.channels.make_dig_montage(
            dict(zip(labels, on_sphere, strict=True)), coord_frame="head"
        ),
        verbose="error",
    )
    dipoles = mne.setup_volume_source_space(
        pos={"rr": places * RADIUS_M, "nn": _unit(places)}, verbose="error"
    )
    sphere = mne.make_sphere_model((0.0, 0.0, 0.0), RADIUS_M, verbose="error")
    forward = mne.make_forward_solution(info, None, dipoles, sphere, meg=False, verbose="error")
    gain = forward["sol"]["data"].reshape(len(labels), len(places), 3).swapaxes(0, 1)
    return gain[:, : len(names)] - gain[:, len(names) :].mean(axis=1, keepdims=True)

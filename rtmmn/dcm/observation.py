"""From scalp averages to the few spatial modes that the sources can produce."""

from dataclasses import dataclass

import numpy as np

from rtmmn.arrays import FloatArray
from rtmmn.errors import InputError

FEWEST_MODES = 8


def cosines(n_times: int, count: int) -> FloatArray:
    """The first orthonormal cosine functions, as columns."""
    basis = np.cos(np.pi * np.outer(np.arange(n_times) + 0.5, np.arange(count)) / n_times)
    return basis / np.linalg.norm(basis, axis=0)


@dataclass(frozen=True, kw_only=True)
class Observations:
    """Averages as the model sees them: without drift, in modes, with unit variance."""

    times_s: FloatArray
    data: FloatArray  # (conditions, times, modes)
    lead_field: FloatArray  # (sources, 3, modes)
    drift: FloatArray  # (times, drift terms)
    modes: FloatArray  # (channels, modes): orthonormal
    unit: float  # one unit of `data`, in the unit of the averages
    share_in_modes: float  # of the averages' variance

    def without_drift(self, signals: FloatArray) -> FloatArray:
        return signals - self.drift @ (self.drift.T @ signals)


def prepare(
    averages: FloatArray,
    times_s: FloatArray,
    lead_field: FloatArray,
    *,
    drift_terms: int = 1,
    taper: bool = False,
) -> Observations:
    """`averages` is (conditions, times, channels) and `lead_field` (sources, channels, 3)."""
    n_times, n_channels = averages.shape[1:]
    drift = cosines(n_times, drift_terms)
    centred = averages - drift @ (drift.T @ averages)
    if taper:
        centred = np.hanning(n_times + 2)[1:-1, None] * centred
        centred = centred - drift @ (drift.T @ centred)
    if not np.abs(centred).max() > 1e-12 * np.abs(averages).max():
        raise InputError("The averages are flat, so there is nothing to fit. Check the channels.")

    # A power of ten brings any unit to the size that the prior on the moments expects.
    gain = lead_field * 10 ** -np.round(np.log10(np.abs(lead_field).max() / 8))
    modes, singular, _ = np.linalg.svd(np.hstack(list(gain)), full_matrices=False)
    power = singular**2
    usable = power**2 > np.exp(-8) * np.sum(power**2) / n_channels
    count = min(max(FEWEST_MODES, len(gain)), int(usable.sum()))
    modes = (
        modes[:, :count] * np.sign(modes[np.abs(modes).argmax(axis=0), range(len(power))])[:count]
    )
    data = centred @ modes
    unit = float(data.std(ddof=1))
    return Observations(
        times_s=times_s,
        data=data / unit,
        lead_field=gain.mT @ modes / np.sqrt(power[:count].mean()),
        drift=drift,
        modes=modes,
        unit=unit,
        share_in_modes=float(np.sum(data**2) / np.sum(centred**2)),
    )

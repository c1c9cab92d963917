"""Where the sensors of an `mne.Info` sit."""

from typing import Any

import numpy as np

from rtmmn.arrays import FloatArray


def measured_positions(info: Any) -> FloatArray:
    """(n_channels, 3) in metres, with NaN for a channel that has none."""
    positions_m = np.array([channel["loc"][:3] for channel in info["chs"]])
    return np.where(positions_m.any(axis=1, keepdims=True), positions_m, np.nan)


def can_be_mapped(positions_m: FloatArray, fewest: int = 4) -> bool:
    """Whether these sensors can be laid out on a head."""
    known = bool(np.isfinite(positions_m).all())
    return known and len(np.unique(positions_m, axis=0)) == len(positions_m) >= fewest

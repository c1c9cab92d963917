"""Where electrodes sit on a template head."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from rtmmn.arrays import FloatArray

TEMPLATE = "colin27_1005"


@cache
def _template() -> dict[str, FloatArray]:
    import mne

    montage = mne.channels.make_standard_montage(TEMPLATE)
    montage.apply_trans(mne.channels.compute_native_head_t(montage))
    return {name.casefold(): at for name, at in montage.get_positions()["ch_pos"].items()}


def flat_positions(names: Sequence[str]) -> FloatArray:
    """(n_channels, 2) as seen from above, nose up, with the head's equator at radius 1."""
    template = _template()
    centre = np.mean([template[name] for name in ("t7", "t8", "fpz", "oz")], axis=0)
    x, y, z = (template_positions(names) - centre).T
    across = np.hypot(x, y)
    radius = np.arctan2(across, z) / (np.pi / 2)
    return np.column_stack([x, y]) * (radius / across)[:, None]


def template_positions(names: Sequence[str]) -> FloatArray:
    """Head coordinates (n_channels, 3) in metres; NaN for a name outside the 10-05 system."""
    return np.array([_template().get(name.casefold(), np.full(3, np.nan)) for name in names])

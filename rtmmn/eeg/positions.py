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


def template_positions(names: Sequence[str]) -> FloatArray:
    """Head coordinates (n_channels, 3) in metres; NaN for a name outside the 10-05 system."""
    return np.array([_template().get(name.casefold(), np.full(3, np.nan)) for name in names])

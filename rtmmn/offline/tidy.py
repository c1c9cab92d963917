"""Arrays as tidy tables."""

from typing import Any

import numpy as np
import pandas as pd


def tidy(*axes: pd.DataFrame | dict[str, Any], **values: Any) -> pd.DataFrame:
    """One row per element of arrays whose axes these tables describe."""
    labels = [pd.DataFrame(axis) for axis in axes]
    shape = tuple(map(len, labels))
    index = np.indices(shape).reshape(len(shape), -1)
    parts = [axis.iloc[at].reset_index(drop=True) for axis, at in zip(labels, index, strict=True)]
    flat = {name: np.broadcast_to(array, shape).ravel() for name, array in values.items()}
    return pd.concat(parts, axis=1).assign(**flat)

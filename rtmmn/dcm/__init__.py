"""Dynamic causal modelling of evoked responses."""

from importlib import import_module
from typing import Any

# Loaded on first use, so that fitting arrays imports neither MNE nor matplotlib.
_HOMES = {
    "Posterior": "inversion",
    "fit": "participant",
    "fit_arrays": "inversion",
    "group": "cohort",
    "load_network": "network",
    "reproduce": "reproduction",
    "validate": "validation",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rtmmn.dcm' has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

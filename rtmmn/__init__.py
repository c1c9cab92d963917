"""A real-time deviance detector for oddball EEG."""

from importlib import import_module

__version__ = "0.2.0"

# Loaded on first use, so that a stimulus script or `rtmmn --help` pays for none of them.
_HOMES = {
    "AdaptiveDesign": "rtmmn.design.adaptive",
    "InputError": "rtmmn.errors",
    "Monitor": "rtmmn.monitor.engine",
    "analyse_group": "rtmmn.offline.group.analysis",
    "compare_group": "rtmmn.evidence.group",
    "fit": "rtmmn.offline.participant",
    "fit_amplitudes": "rtmmn.evidence.fit",
    "fit_cohort": "rtmmn.offline.cohort",
    "live": "rtmmn.session.api",
    "load_settings": "rtmmn.config.load",
    "predict": "rtmmn.design.predict",
    "recover": "rtmmn.offline.recovery.study",
    "replay": "rtmmn.session.api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'rtmmn' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__

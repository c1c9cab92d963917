"""The trackers' settings."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class KalmanParameters:
    """Settings of the trackers, none of which has a unit."""

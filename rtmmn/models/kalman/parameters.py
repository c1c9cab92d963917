"""The trackers' settings."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class KalmanParameters:
    """Settings of the trackers, none of which has a unit. `KalmanSettings` describes each."""

    buffer: int = 5
    memory: int = 16
    gate: float = 4.0
    timing_floor: float = 0.08
    pause: float = 4.5
    change: tuple[str, ...] = ()
    direction: tuple[str, ...] = ()
    group_size: int | None = None

"""Settings of the Kalman trackers."""

from pydantic import Field

from rtmmn.config.section import Names, Section
from rtmmn.models.kalman.filter import HISTORY
from rtmmn.models.kalman.parameters import KalmanParameters

_USUAL = KalmanParameters()


class KalmanSettings(Section):
    buffer: int = Field(
        _USUAL.buffer, ge=3, le=HISTORY, description="Stimuli heard before the first prediction."
    )
    memory: int = Field(
        _USUAL.memory, ge=2, le=1000, description="Stimuli after which an unused stream is dropped."
    )
    gate: float = Field(_USUAL.gate, ge=1, le=100, description="The tolerance, in innovation SDs.")
    timing_floor: float = Field(
        _USUAL.timing_floor,
        gt=0,
        lt=1,
        description="The least timing tolerance, as a share of the interval.",
    )
    pause: float = Field(
        _USUAL.pause, gt=1, description="A gap of more intervals is a pause, and no mismatch."
    )
    change: Names = Field((), description="Features whose change from the last tone is tracked.")
    direction: Names = Field((), description="Features whose rise or fall is tracked.")
    group_size: int | None = Field(
        None,
        ge=2,
        description="Tones per group, for `change` and `direction`: 2 for pairs. By default a "
        "longer interval starts a group.",
    )

    def parameters(self) -> KalmanParameters:
        return KalmanParameters(**dict(self))

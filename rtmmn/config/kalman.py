"""Settings of the Kalman trackers."""

from rtmmn.config.section import Section
from rtmmn.models.kalman.parameters import KalmanParameters


class KalmanSettings(Section):
    def parameters(self) -> KalmanParameters:
        return KalmanParameters()

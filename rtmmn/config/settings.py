"""All settings, one section per part of the program."""

from typing import Literal, Self

from pydantic import Field, model_validator

from rtmmn.config.dcm import DcmSettings
from rtmmn.config.design import DesignSettings
from rtmmn.config.fit import FitSettings
from rtmmn.config.group import GroupSettings, RecoverSettings
from rtmmn.config.kalman import KalmanSettings
from rtmmn.config.paradigm import EvidenceSettings, ParadigmSettings
from rtmmn.config.present import PresentSettings
from rtmmn.config.section import Section
from rtmmn.config.signal import EegSettings, EpochSettings, FilterSettings, MarkerSettings
from rtmmn.config.verdict import StopSettings, VerdictSettings


class Settings(Section):
    format_version: Literal[1] = 1
    eeg: EegSettings = Field(default_factory=EegSettings)
    markers: MarkerSettings = Field(default_factory=MarkerSettings)
    paradigm: ParadigmSettings = Field(default_factory=ParadigmSettings)
    filter: FilterSettings = Field(default_factory=FilterSettings)
    epochs: EpochSettings = Field(default_factory=EpochSettings)
    evidence: EvidenceSettings = Field(default_factory=EvidenceSettings)
    kalman: KalmanSettings = Field(default_factory=KalmanSettings)
    verdict: VerdictSettings = Field(default_factory=VerdictSettings)
    stop: StopSettings = Field(default_factory=StopSettings)
    design: DesignSettings = Field(default_factory=DesignSettings)
    present: PresentSettings = Field(default_factory=PresentSettings)
    fit: FitSettings = Field(default_factory=FitSettings)
    group: GroupSettings = Field(default_factory=GroupSettings)
    recover: RecoverSettings = Field(default_factory=RecoverSettings)
    dcm: DcmSettings = Field(default_factory=DcmSettings)

    @model_validator(mode="after")
    def _window_in_epoch(self) -> Self:
        first_s, last_s = self.epochs.tmin_s, self.epochs.tmax_s
        searched_from_s = self.verdict.window_s[0] if self.verdict.window_s else 0.0
        windows = {
            "evidence.amplitude_window_s": self.evidence.amplitude_window_s,
            "stop.error_window_s": self.stop.error_window_s if self.stop.error_uv else None,
            "the start of verdict.window_s": (searched_from_s, searched_from_s),
        }
        for name, window in windows.items():
            if window and not (first_s <= window[0] and window[1] <= last_s):
                raise ValueError(f"{name} must lie within the epoch, {first_s:g} to {last_s:g} s.")
        return self

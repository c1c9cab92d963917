"""Settings for the streams, and for turning them into epochs."""

from typing import Literal, Self

from pydantic import Field, model_validator

from rtmmn.config.section import Names, Numbers, Section


class StreamSettings(Section):
    stream: str | None = Field(None, description="The stream's name, where several would fit.")
    host: str | None = Field(None, description="The sender's host name, where names are equal.")
    source_id: str | None = Field(None, description="The source ID, where hosts are equal too.")
    time_offset_s: float = Field(0, description="Added to the stamps of a sender on another clock.")


class EegSettings(StreamSettings):
    unit: str | float | None = Field(
        None, description="`V`, `mV`, `uV`, `nV`, or µV per count. Overrides the declared unit."
    )
    labels: Names = Field((), description="One name per channel. Overrides the declared names.")
    reference: Names = Field(("none",), description="Channels, `average`, or `none`.")
    bad: Names = Field((), description="Channels set aside from the start.")
    set_aside: bool = Field(
        True, description="Whether a lastingly noisy channel is dropped instead of its trials."
    )
    ignore: Names = Field((), description="Channels that are not EEG, though declared so.")
    kind: Literal["auto", "eeg", "mag", "grad"] = Field(
        "auto", description="The sensors to analyse; `auto` takes the first of these that exists."
    )


class MarkerSettings(StreamSettings):
    channel: str | None = Field(
        None,
        description="The code's column, by name or number from 1, in a multi-channel marker "
        "stream or an events table.",
    )
    field: str | None = Field(None, description="The key that holds the code in JSON markers.")
    features: Names = Field((), description="JSON keys or columns that hold sound features.")
    trigger_channel: str | None = Field(None, description="An EEG channel that carries the codes.")
    mask: int = Field(0xFFFF, gt=0, lt=2**53, description="The trigger bits that hold the code.")
    delay_s: float = Field(0, ge=-5, le=5, description="How long the stimulus follows its marker.")


class FilterSettings(Section):
    highpass_hz: float = Field(0.1, ge=0, description="0 switches it off.")
    lowpass_hz: float = Field(30, ge=0, description="0 switches it off.")
    notch_hz: Numbers = Field((50, 60), description="Mains frequencies; `[]` switches it off.")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if 0 < self.lowpass_hz <= self.highpass_hz:
            raise ValueError("highpass_hz must be below lowpass_hz.")
        if min(self.notch_hz, default=0) < 0:
            raise ValueError("notch_hz must be positive.")
        return self


class EpochSettings(Section):
    tmin_s: float = Field(-0.1, ge=-2, le=0, description="The start; the baseline runs from here.")
    tmax_s: float = Field(0.6, ge=0.05, le=5, description="The end.")
    baseline: bool = Field(True, description="Whether to subtract the mean before the stimulus.")
    window_s: float = Field(0.01, ge=0.001, le=0.05, description="The width of an evidence window.")
    window_offset_s: float = Field(0, ge=0, le=0.05, description="Where one window's edge lies.")
    reject_uv: float = Field(
        150, gt=0, allow_inf_nan=True, description="Flag a trial above this, peak to peak."
    )
    reject_ft: float = Field(
        4000, gt=0, allow_inf_nan=True, description="The same for MEG, in fT or fT/cm."
    )
    roi: Names = Field((), description="By default the fronto-central channels, or else all.")

"""Settings of the verdict and the stopping rules."""

from typing import Literal, Self

from pydantic import Field, model_validator

from rtmmn.config.section import Section
from rtmmn.evidence.detector import Polarity, Search
from rtmmn.evidence.stopping import StopRules


class VerdictSettings(Section):
    window_s: tuple[float, float] | None = Field(
        None, description="Search only these latencies; by default from 0 to the epoch's end."
    )
    channels: Literal["all", "roi"] = Field(
        "all", description="Search `all` EEG channels, or only the `roi`."
    )
    polarity: Polarity = Field(
        "either", description="Of deviant minus standard: `either`, `negative` or `positive`."
    )

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.window_s and not 0 <= self.window_s[0] < self.window_s[1]:
            raise ValueError("window_s must be [start, end], in seconds after the stimulus.")
        return self

    def parameters(self) -> Search:
        return Search(
            window_s=self.window_s, roi_only=self.channels == "roi", polarity=self.polarity
        )


class StopSettings(Section):
    response: bool = Field(False, description="Stop once a response is found.")
    family: bool = Field(False, description="Stop once one family of models is decisive.")
    error_uv: float | None = Field(
        None, gt=0, description="Stop at this standardised measurement error of the difference."
    )
    error_window_s: tuple[float, float] = Field(
        (0.125, 0.225), description="That error is of the ROI's mean amplitude in this window."
    )
    max_trials: int | None = Field(
        None, ge=1, description="Stop after this many trials, flagged ones included."
    )
    min_trials: int = Field(0, ge=0, description="No other rule stops before this many trials.")
    end_run: bool = Field(False, description="Whether the monitor also ends its run at a stop.")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.error_window_s[0] >= self.error_window_s[1]:
            raise ValueError("error_window_s must be [start, end].")
        if self.max_trials is not None and self.min_trials > self.max_trials:
            raise ValueError("min_trials must not exceed max_trials.")
        return self

    def rules(self) -> StopRules:
        return StopRules(**self.model_dump(exclude={"end_run"}))

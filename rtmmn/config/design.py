"""Settings for generating and choosing stimuli."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from rtmmn.config.section import Names, Section
from rtmmn.models.catalogue import choose_models


class DesignSettings(Section):
    advise: bool = Field(False, description="Whether to advise stimuli; `--publish` sets it.")
    deviant_rate: float = Field(0.2, gt=0, lt=1, description="The share of deviants.")
    min_standards: int = Field(2, ge=0, description="The fewest standards before a deviant.")
    max_standards: int = Field(16, ge=0, description="The most standards in a row.")
    seed: int = Field(0, ge=0, description="The same seed and amplitudes give the same stimuli.")
    models: Names = Field((), description="The models to tell apart; by default `evidence.models`.")
    target: Literal["family", "time_constant"] = Field(
        "family", description="What the stimuli should reveal: `family` or `time_constant`."
    )

    @field_validator("models")
    @classmethod
    def _known(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        choose_models(names or None)
        return names

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min_standards > self.max_standards:
            raise ValueError("min_standards must not exceed max_standards.")
        return self

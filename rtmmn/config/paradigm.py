"""Settings that say what the markers mean, and how the models are compared."""

from typing import Self

from pydantic import Field, field_validator, model_validator

from rtmmn.config.section import Codes, Names, Section
from rtmmn.evidence.scores import Score
from rtmmn.models.catalogue import choose_models


class Roles(Section):
    standard: Codes = Field((), description="Marker codes of standards. `*` matches any text.")
    deviant: Codes = Field((), description="Marker codes of deviants.")
    context: Codes = Field((), description="Codes that advance the models and are not scored.")

    @property
    def codes(self) -> tuple[str, ...]:
        return self.standard + self.deviant + self.context


class Block(Roles):
    """What a block marker does. Roles given here hold until the next block marker."""

    reset: bool = Field(False, description="Whether the models start afresh.")
    scored: bool = Field(True, description="Whether its trials enter averages and evidence.")


class Contrast(Section):
    deviant: Codes = Field(min_length=1, description="Codes, counted when they are deviants.")
    standard: Codes = Field((), description="Codes, counted when they are standards; default all.")
    standard_blocks: Codes = Field((), description="Take standards from these blocks only.")


class ParadigmSettings(Roles):
    roving: Codes = Field((), description="Codes of roving tones; a train's first is the deviant.")
    roving_standard_from: int = Field(
        2, ge=2, description="The place in a train from which a tone is a standard."
    )
    same_sound: tuple[Codes, ...] = Field((), description="Groups of codes that play one sound.")
    features: dict[str, dict[str, float]] = Field(
        {}, description="For each code, its frequency, intensity and so on."
    )
    contrasts: dict[str, Contrast] = Field(
        {}, description="Named comparisons; by default each deviant code against all standards."
    )
    blocks: dict[str, Block] = Field({}, description="For each block marker, what it does.")
    reset_each_run: bool = Field(True, description="Whether models start afresh with each file.")

    @property
    def stimulus_codes(self) -> tuple[str, ...]:
        """Every code that plays a sound, in any block."""
        in_blocks = (code for block in self.blocks.values() for code in block.codes)
        return *self.codes, *in_blocks, *self.roving

    @property
    def has_codes(self) -> bool:
        return bool(self.codes or self.roving or self.blocks)


class EvidenceSettings(Section):
    models: Names = Field(("all",), description="Models, families, `mmn27`, `observers` or `all`.")
    score: Score = Field("scale-free", description="`scale-free`, `published` or `bic`.")
    merge_controls: bool = Field(False, description="Whether `null` and `DD` are one family.")
    rolling_trials: int = Field(200, ge=10, le=5000, description="The rolling evidence's length.")
    amplitude_window_s: tuple[float, float] | None = Field(
        None,
        description="The ROI's mean over this window is the trial's one amplitude. By default a "
        "template learned on earlier trials gives it.",
    )

    @field_validator("models")
    @classmethod
    def _known(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        choose_models(names)
        return names

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        window = self.amplitude_window_s
        if window and window[0] >= window[1]:
            raise ValueError("amplitude_window_s must be [start, end].")
        return self

"""Settings for generating a sequence and playing it."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from rtmmn.config.section import Codes, Section

Rule = Literal["oddball", "multi-feature", "roving", "markov", "equiprobable"]
Probability = Annotated[float, Field(ge=0, le=1)]
MOST_TRIALS = 1_000_000


class BlockRule(Section):
    """How one block differs from the rest."""

    rule: Rule | None = Field(None, description="This block's rule; by default `present.rule`.")
    switch: tuple[Probability, Probability] | None = Field(
        None, description="This block's transitions; by default `present.switch`."
    )


class PresentSettings(Section):
    rule: Rule | None = Field(
        None,
        description="`oddball`, `multi-feature`, `roving`, `markov` or `equiprobable`. By default "
        "`roving` if the paradigm has roving codes, else `oddball`, within the `design` limits.",
    )
    trials: int = Field(
        1000, ge=1, le=MOST_TRIALS, description="All stimuli; the blocks share them equally."
    )
    interval_s: float = Field(0.5, ge=0.05, le=60, description="From one onset to the next.")
    jitter_s: float = Field(0, ge=0, le=60, description="Up to this is added to each interval.")
    opening_standards: int = Field(
        10, ge=0, description="No deviant comes earlier in an oddball or multi-feature block."
    )
    train_lengths: tuple[int, int] = Field(
        (4, 11), description="The shortest and longest roving train."
    )
    switch: tuple[Probability, Probability] = Field(
        (0.5, 0.5),
        description="For `markov`: the chance of a deviant after a standard, and of the reverse.",
    )
    order: Codes = Field(
        (), description="Block markers, repeats allowed; by default each of `paradigm.blocks`."
    )
    shuffle_blocks: bool = Field(False, description="Whether the seed decides the blocks' order.")
    pause_s: float = Field(10, ge=0, le=3600, description="The silence added between blocks.")
    blocks: dict[str, BlockRule] = Field({}, description="For a block marker, its own rule.")
    seed: int | None = Field(
        None, ge=0, description="By default each run draws a new one, and records it."
    )
    ramp_s: float = Field(0.005, gt=0, le=1, description="Each sound's rise, and its fall.")
    full_scale_db: float = Field(
        100, description="The intensity of a tone at full scale. Measure it with a sound meter."
    )
    device: int | str | None = Field(
        None, description="The audio output, by number or part of its name."
    )
    stream: str = Field("rtmmn-markers", min_length=1, description="The marker outlet's name.")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not 1 <= self.train_lengths[0] <= self.train_lengths[1]:
            raise ValueError("train_lengths must be [shortest, longest], and at least 1.")
        return self

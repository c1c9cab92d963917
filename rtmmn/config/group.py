"""Settings of group analysis and model recovery."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from rtmmn.config.section import Names, Numbers, Section
from rtmmn.models.catalogue import choose_models

Effects = Literal["fixed", "random"]


def _known(names: tuple[str, ...]) -> tuple[str, ...]:
    choose_models(names or None)
    return names


def _ascending(values: tuple[float, ...]) -> tuple[float, ...]:
    if min(values, default=1) <= 0:
        raise ValueError("every value must be above 0.")
    return tuple(sorted(set(values)))


def _counts(fewest: int, most: int) -> AfterValidator:
    def check(values: tuple[float, ...]) -> tuple[float, ...]:
        if any(value % 1 or not fewest <= value <= most for value in values):
            raise ValueError(f"every value must be a whole number from {fewest} to {most}.")
        return values

    return AfterValidator(check)


def _ordered(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] >= span[1]:
        raise ValueError("a span must be [start, end].")
    return span


Models = Annotated[Names, AfterValidator(_known)]
Levels = Annotated[Numbers, AfterValidator(_ascending), Field(max_length=12)]
Span = Annotated[tuple[float, float], AfterValidator(_ordered)]


class GroupSettings(Section):
    effects: Literal["auto", "fixed", "random"] = Field(
        "auto",
        description="Which comparison names the winner; both are always reported. `auto` takes "
        "the one that the evidence favours at each latency.",
    )
    models: Models = Field(
        (), description="The models to compare; by default those in every folder, and the null."
    )
    span_s: Span | None = Field(
        None, description="The latencies to compare; by default all after the stimulus."
    )
    polarity: Literal["any", "negative", "positive"] = Field(
        "any", description="At each latency, keep the participants whose difference has this sign."
    )
    snr_thresholds: Levels = Field(
        (0.001, 0.008, 0.024),
        description="Each gives a further comparison, of the participants above it.",
    )
    prior_count: float = Field(
        1, gt=0, le=1000, description="The Dirichlet prior's count for each family, or each model."
    )
    permutations: int = Field(
        1000, ge=0, le=1_000_000, description="Sign flips in a cluster test; 0 switches tests off."
    )
    cluster_forming_p: float = Field(
        0.05, gt=0, lt=1, description="The two-sided p below which a sample joins a cluster."
    )
    recovery: bool = Field(True, description="Whether to simulate recovery rates for the winners.")
    seed: int = Field(0, ge=0, description="For the permutations and the simulation.")


class RecoverSettings(Section):
    models: Models = Field(
        ("SSA_10", "BLsurp_20", "BLpwpe_20", "BLmadj_20"),
        description="Each in turn generates data, and all compete to explain them.",
    )
    effects: Effects = Field("fixed", description="Which comparison picks a group's model.")
    participants: int | None = Field(
        None,
        ge=1,
        le=1000,
        description="The size of a group; by default one for each of several inputs, or else 28.",
    )
    amplitudes_uv: Levels = Field(
        (0.5, 1, 2, 4, 6), min_length=1, description="The grid's response sizes."
    )
    noise_sds_uv: Levels = Field(
        (4, 6, 8, 12, 16, 24), min_length=1, description="The grid's single-trial noise SDs."
    )
    amplitude_is: Literal["difference", "sd"] = Field(
        "difference",
        description="An amplitude is deviants minus standards, or the response's SD over trials, "
        "which suits designs with no rare item.",
    )
    expected_amplitude_uv: float | None = Field(
        None, gt=0, description="For power; by default that at the folders' peak, or else 2.5."
    )
    expected_noise_sd_uv: float | None = Field(
        None, gt=0, description="For power; by default that at the folders' peak, or else 10."
    )
    between_participants: float = Field(
        0.5, ge=0, le=10, description="For power: the SD of true amplitudes ÷ their mean."
    )
    sample_sizes: Annotated[Levels, _counts(1, 1000)] = Field(
        (4, 8, 12, 16, 24, 32, 48, 64), min_length=1, description="The group sizes to try."
    )
    trial_counts: Annotated[Levels, _counts(20, 20_000)] = Field(
        (250, 500, 1000, 2000, 4000), min_length=1, description="The trials per participant to try."
    )
    power: float = Field(0.8, gt=0, lt=1, description="The power to plan for.")
    realisations: int = Field(
        200, ge=2, le=2000, description="Series of noise for each participant."
    )
    groups: int = Field(1000, ge=10, le=10_000, description="Bootstrapped groups for each matrix.")
    seed: int = Field(0, ge=0, description="For the sequences, the noise and the bootstrap.")

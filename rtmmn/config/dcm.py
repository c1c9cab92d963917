"""Settings of dynamic causal modelling."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from rtmmn.config.section import Section


class DcmSettings(Section):
    network: str = Field("mmn", description="`mmn`, `face`, or a network file.")
    neural_mass: Literal["erp", "cmc"] = Field("erp", description="`erp` or `cmc`.")
    noise: Literal["estimated", "published"] = Field(
        "estimated",
        description="`estimated` learns the noise and the group's spread. `published` keeps "
        "SPM's priors on both, which are overconfident on real averages.",
    )
    ascent: Literal["search", "spm"] = Field(
        "search", description="`spm` takes SPM's steps, and needs the published noise."
    )
    model_prior: Literal["equal", "sparse"] = Field(
        "equal", description="Whether models pay `sparsity` for each modulated parameter."
    )
    sparsity: float = Field(1, ge=0, le=20, description="That price, in log probability.")
    window_s: tuple[float, float] = Field((0, 0.4), description="The part of the epoch to fit.")
    rate_hz: float = Field(200, ge=64, le=1000, description="Averages are resampled to this.")
    onset_s: float = Field(0.06, description="When the stimulus is expected to reach the cortex.")
    drift_terms: int = Field(1, ge=1, description="Slow cosines to remove; 1 removes the mean.")
    taper: bool = Field(False, description="Whether to fade both ends of the averages.")
    forward: str | None = Field(None, description="An MNE forward solution; by default a sphere.")
    subjects_dir: str | None = Field(
        None, description="FreeSurfer's subjects folder, for a forward solution on an own MRI."
    )
    contrast: str | None = Field(None, description="Which contrast to fit, if there are several.")
    partition: Literal["all", "odd", "even", "null"] = Field(
        "all", description="Which trials to average. `null` compares standards with standards."
    )
    robust_average: bool = Field(False, description="Whether outlying samples get less weight.")
    reject_absolute_uv: float | None = Field(
        None,
        gt=0,
        description="Also reject trials beyond ± this, after setting aside channels that exceed "
        "it in over 20% of trials.",
    )
    iterate: bool = Field(True, description="Whether a group is refitted under its own priors.")
    components: Literal["auto", "single", "block", "family", "parameter"] = Field(
        "auto",
        description="Which random effects share a between-participant variance. `auto` is "
        "`family`, or `single` with the published noise.",
    )

    @field_validator(
        "neural_mass", "noise", "ascent", "model_prior", "partition", "components", mode="before"
    )
    @classmethod
    def _any_case(cls, choice: object) -> object:
        return choice.strip().lower() if isinstance(choice, str) else choice

    @model_validator(mode="before")
    @classmethod
    def _spm_implies_its_noise(cls, table: object) -> object:
        if isinstance(table, dict) and str(table.get("ascent")).strip().lower() == "spm":
            return {"noise": "published", **table}
        return table

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        start_s, end_s = self.window_s
        if not (start_s >= -1 and start_s < self.onset_s < end_s <= 2):
            raise ValueError("window_s must be [start, end] in seconds, around onset_s, up to 2 s.")
        if self.ascent == "spm" and self.noise != "published":
            raise ValueError("ascent = 'spm' needs noise = 'published'.")
        return self

    @property
    def model_cost(self) -> float:
        """What each modulated parameter costs under the chosen model prior."""
        return self.sparsity if self.model_prior == "sparse" else 0

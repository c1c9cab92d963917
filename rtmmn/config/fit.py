"""Settings of the offline fit."""

import math
from typing import Annotated, Literal

from pydantic import Field

from rtmmn.config.group import Span
from rtmmn.config.section import Names, Section


class FitSettings(Section):
    outlier_sd: float = Field(
        math.inf,
        ge=2,
        allow_inf_nan=True,
        description="In each window, leave out trials whose ROI amplitude lies more than this many "
        "SDs from the mean.",
    )
    pooling: Literal["auto", "signals", "evidence"] = Field(
        "auto",
        description="Average the ROI's `signals`, or fit each of its channels and average their "
        "`evidence`. `auto` takes the latter for MEG, whose signals cancel.",
    )
    windows: Annotated[dict[str, Span], Field(max_length=50)] = Field(
        {}, description="Named time windows, each [start, end], that are fitted as a whole too."
    )
    overlap: bool = Field(
        False,
        description="Whether to remove neighbouring responses from each epoch, by regression on "
        "the continuous signal.",
    )
    response_s: float = Field(
        0.8, gt=0, le=3, description="For `overlap`: how long a response lasts, if past the epoch."
    )
    standards: Literal["all", "before_deviant"] = Field(
        "all", description="Which standards enter the averages. The models always score them all."
    )
    min_epochs: int = Field(
        0, ge=0, description="Exclude a participant with fewer on either side of any contrast."
    )
    mmn_peak_s: Span = Field((0.1, 0.2), description="Where the Gaussian check lets its peak lie.")
    require_mmn: bool = Field(
        False, description="Whether to exclude a participant who fails the Gaussian check."
    )
    tree_window_s: Span | None = Field(
        None, description="The window of the pattern tree; by default that of the amplitude."
    )
    fold_trials: int = Field(
        20, ge=1, description="The tree's two folds alternate in stretches of this many trials."
    )
    lost_stimuli: Literal["refuse", "standard", "skip"] = Field(
        "refuse",
        description="For dropped MNE epochs whose codes cannot be recovered: `refuse`, take each "
        "as a `standard`, or `skip` them as if never played.",
    )
    save_epochs: bool = Field(False, description="Whether to write the epochs, which are large.")
    bids: dict[str, Names] = Field(
        {}, description='Which files of a BIDS data set to fit, as in {task = "MMN", run = "1,2"}.'
    )

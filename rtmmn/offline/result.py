"""What the offline fit of one participant gives."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from rtmmn.models.base import Model
from rtmmn.offline.analyses.regression import Regressions, SingleTrials
from rtmmn.offline.loading.epoched import Epoched
from rtmmn.offline.loading.to_mne import as_epochs


@dataclass(frozen=True, kw_only=True)
class FitResult:
    """What the results folder holds. Each table is also an attribute, as in `result.evidence`."""

    summary: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    models: tuple[Model, ...]
    epoched: Epoched
    single_trials: SingleTrials
    channels: Regressions  # (n_models, n_windows, n_channels), the named windows last
    averages: list[Any]  # an `mne.Evoked` for each side of each contrast
    differences: list[Any]  # one for each difference wave
    folder: Path | None = None

    def __getattr__(self, name: str) -> pd.DataFrame:
        try:
            return self.__dict__["tables"][name]
        except KeyError:
            raise AttributeError(f"The fit has no table {name!r}.") from None

    def __repr__(self) -> str:
        return f"<FitResult of {self.summary['n_trials']} trials: {', '.join(self.tables)}>"

    def epochs(self) -> Any:
        """The included trials as `mne.Epochs`."""
        return as_epochs(self.epoched)

"""Model values for a stimulus sequence, with no EEG."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rtmmn.arrays import FloatArray
from rtmmn.config.load import Config, load_settings
from rtmmn.config.settings import Settings
from rtmmn.eeg.codes import CodeBook, canonical
from rtmmn.eeg.paradigm import Paradigm, as_stimuli
from rtmmn.errors import InputError, listing
from rtmmn.evidence.fit import MOST_ITEMS, checked_numbers, checked_sequence
from rtmmn.models.bank import model_values
from rtmmn.models.base import Stimuli, World
from rtmmn.models.catalogue import choose_models
from rtmmn.models.kalman.learner import MISMATCH, SURPRISE, KalmanTrackers
from rtmmn.models.kalman.readings import Reading
from rtmmn.sources.tables import find_column, numbers, read_user_table, require_column

MARKER_COLUMNS = ("value", "marker", "trial_type", "code", "trigger", "stimulus", "condition")
NEED_ROLES = ("DD", "BLpwpe")  # families that ask which stimuli are the deviants


def predict(
    sequence: ArrayLike,
    models: str | Iterable[str] | None = None,
    *,
    onsets: ArrayLike | None = None,
    features: Mapping[str, ArrayLike] | pd.DataFrame | None = None,
    config: Config = None,
) -> pd.DataFrame:
    """Each model's raw value for each stimulus, one column per model.

    Parameters
    ----------
    sequence : (n_trials,) with 0 for a standard and 1, 2, … for each type of deviant.
    models : names of models, families or sets; None for the default bank.
    onsets : (n_trials,) in seconds, for the Kalman timing trackers.
    features : for each name, (n_trials,) values in any unit, for the Kalman value trackers.
    config : settings, a TOML file or a preset, for its `kalman` section and `evidence.models`.
    """
    item, settings = checked_sequence(sequence), load_settings(config)
    members = choose_models(settings.evidence.models if models is None else models)
    if not isinstance(features, Mapping | pd.DataFrame | None):
        raise InputError('Give `features` by name, as in {"frequency": [500, 500, 550]}.')
    named = {} if features is None else dict(features)
    columns = [_per_trial(values, name, len(item)) for name, values in named.items()]
    stimuli = replace(Stimuli.of(item), features=_side_by_side(columns, len(item)))
    if onsets is not None:
        stimuli = replace(stimuli, onset_s=_per_trial(onsets, "onsets", len(item)))
    world = World(
        n_items=int(item.max(initial=1)) + 1,
        feature_names=tuple(map(str, named)),
        kalman=settings.kalman.parameters(),
    )
    values = model_values(members, stimuli, world)
    return pd.DataFrame(values, columns=[model.name for model in members])


@dataclass(frozen=True, kw_only=True)
class StimulusTable:
    """The stimulus rows of a user's table."""

    stimuli: Stimuli
    world: World
    markers: Sequence[str | None]
    conditions: Sequence[str]
    fresh: Sequence[int] = ()  # where the models start afresh
    knows_roles: bool = True
    knows_sounds: bool = True
    notes: Sequence[str] = ()  # what the user should know about the rows and columns

    def readings(self) -> Iterator[Reading]:
        """What the Kalman trackers made of each stimulus."""
        start = KalmanTrackers.start((), self.world)
        for first, stop in pairwise(sorted({0, *self.fresh, len(self.stimuli)})):
            yield from (reading for reading, _ in start.follow(self.stimuli[first:stop]))

    def trials(self, models: str | Iterable[str] | None = None) -> dict[str, Any]:
        """The columns of `trials.tsv`. A model that lacks what it needs is NaN throughout."""
        n, members = len(self.stimuli), choose_models(models)
        columns: dict[str, Any] = {
            "trial": np.arange(1, n + 1),
            "onset": self.stimuli.onset_s,
            "marker": self.markers,
            "condition": self.conditions,
            "status": ["ok"] * n,
            **{model.name: np.full(n, np.nan) for model in members},
        }
        others = [
            model
            for model in members
            if model.family != "Kalman"
            and (self.knows_sounds or model.family == "null")
            and (self.knows_roles or model.family not in NEED_ROLES)
        ]
        values = model_values(others, self.stimuli, self.world, self.fresh)
        columns.update(zip([model.name for model in others], values.T, strict=True))
        if MISMATCH in columns or SURPRISE in columns:
            found = [(int(r.mismatch), r.surprise, r.source) for r in self.readings()]
            mismatch, surprise, columns["kalman_source"] = zip(*found, strict=True)
            kalman = {MISMATCH: mismatch, SURPRISE: surprise}
            columns.update({name: kalman[name] for name in kalman if name in columns})
        return columns


def read_stimuli(path: Path, settings: Settings) -> StimulusTable:
    """Read a table with a marker column, feature columns, or both."""
    column, features = settings.markers.channel, settings.markers.features
    markers = [column] if column else MARKER_COLUMNS if settings.paradigm.has_codes else []
    table = read_user_table(path, ["onset", *markers, *features])
    if table.empty:
        raise InputError(f"{path} has a header and no rows. Give one row per stimulus.")
    if settings.paradigm.has_codes:
        return _from_markers(table, path, settings)
    if column:
        found = _counted(Counter(table[_marker_column(table, path, column, [])]))
        raise InputError(
            f"Give --standard CODE and --deviant CODE. The column {column!r} holds {found}."
        )
    if not features:
        raise InputError(
            "Give --column with --standard and --deviant, or --features, or both. "
            f"The columns of {path} are {listing(table.columns)}."
        )
    return _from_features(table, path, settings)


def _from_markers(table: pd.DataFrame, path: Path, settings: Settings) -> StimulusTable:
    paradigm = Paradigm(settings)
    column = _marker_column(table, path, settings.markers.channel, paradigm.codes)
    book, counts = CodeBook(paradigm.codes), Counter(table[column])
    unmatched = Counter({text: n for text, n in counts.items() if not paradigm.knows(text)})
    matched = {book.find(text) for text in counts}
    for role in ("standard", "deviant"):
        codes = getattr(settings.paradigm, role)
        # With every row accounted for, a role may be absent on purpose: deviants in timing alone.
        if codes and unmatched and matched.isdisjoint(map(canonical, codes)):
            raise InputError(
                f"No row of {path} has the {role} code {listing(codes)} in {column!r}, which "
                f"holds {_counted(counts)}. Correct --{role} or --column."
            )

    table = table[~table[column].isin(list(unmatched))]
    onset_s, features = _measures(table, path, settings.markers.features)
    heard = []
    for text, onset, row in zip(table[column], onset_s.tolist(), features.tolist(), strict=True):
        named = zip(settings.markers.features, row, strict=True)
        known = {name: value for name, value in named if value == value}
        if stimulus := paradigm.read(text, onset, features=known):
            heard.append(stimulus)
    if not heard:
        raise InputError(
            f"No row of {path} is a stimulus: {column!r} holds {_counted(counts)}. "
            "Correct the codes or --column."
        )

    notes = (
        [f"Rows that matched no code were left out: {_counted(unmatched)}."] if unmatched else []
    )
    for code in paradigm.codes:
        longer = [text for text in unmatched if canonical(text).startswith(code)]
        if longer and not code.isdigit():
            notes.append(f"To count {listing(longer)} as {code!r}, give the code {code + '*'!r}.")
    if absent := [code for code in paradigm.codes if code not in matched]:
        notes.append(f"These codes are in no row: {listing(absent)}.")
    return StimulusTable(
        stimuli=as_stimuli(heard),
        world=paradigm.world,
        markers=[stimulus.marker for stimulus in heard],
        conditions=[stimulus.role for stimulus in heard],
        fresh=[i for i, stimulus in enumerate(heard) if stimulus.fresh],
        notes=notes,
    )


def _from_features(table: pd.DataFrame, path: Path, settings: Settings) -> StimulusTable:
    """Every row is a stimulus with no role. Rows with equal features are one sound."""
    names, n = tuple(dict.fromkeys(settings.markers.features)), len(table)
    onset_s, features = _measures(table, path, names)
    sounds, item = np.unique(features, axis=0, return_inverse=True)
    knows_sounds = len(sounds) <= MOST_ITEMS and not np.isnan(sounds).any()
    return StimulusTable(
        stimuli=Stimuli(
            item=item.reshape(n) * knows_sounds,
            deviant=np.zeros(n, bool),
            onset_s=onset_s,
            features=features,
        ),
        world=World(
            n_items=max(2, len(sounds) * knows_sounds),
            feature_names=names,
            kalman=settings.kalman.parameters(),
        ),
        markers=[None] * n,
        conditions=["context"] * n,
        knows_roles=False,
        knows_sounds=knows_sounds,
        notes=[
            f"With no marker codes, {' and '.join(NEED_ROLES)} are n/a."
            if knows_sounds
            else f"The features have gaps or make over {MOST_ITEMS} sounds, so with no marker "
            "codes only the Kalman models have values."
        ],
    )


def _marker_column(table: pd.DataFrame, path: Path, name: str | None, codes: list[str]) -> str:
    if name is None:
        book = CodeBook(codes)
        usual = [find_column(table, name) for name in MARKER_COLUMNS]
        usual = list(table.columns) if table.shape[1] == 1 else usual
        found = [c for c in usual if c and any(map(book.find, table[c].unique()))]
        if len(found) != 1:
            raise InputError(
                f"Say with --column where the codes are. {path} has {listing(table.columns)}."
            )
        return found[0]
    if find_column(table, name) is None and name.isdecimal() and 0 < int(name) <= table.shape[1]:
        name = table.columns[int(name) - 1]
    return require_column(table, name, path)


def _measures(
    table: pd.DataFrame, path: Path, names: Sequence[str]
) -> tuple[FloatArray, FloatArray]:
    """Onsets, NaN where there are none, and features (n_rows, n_features)."""
    onset = find_column(table, "onset") or find_column(table, "onset_s")
    columns = [numbers(table, require_column(table, name, path), path) for name in names]
    for name, values in zip(names, columns, strict=True):
        if len(table) and np.isnan(values).all():
            raise InputError(f"{path} has no number in {name!r}. Leave it out of --features.")
    onset_s = numbers(table, onset, path) if onset else np.full(len(table), np.nan)
    return onset_s, _side_by_side(columns, len(table))


def _side_by_side(columns: list[FloatArray], n: int) -> FloatArray:
    return np.column_stack(columns) if columns else np.empty((n, 0))


def _per_trial(values: ArrayLike, name: str, n: int) -> FloatArray:
    complaint = f"`{name}` must hold numbers, with NaN where one is unknown."
    array = checked_numbers(values, complaint).astype(float)
    if array.shape != (n,):
        raise InputError(f"`{name}` has the shape {array.shape}, but the sequence has {n} trials.")
    return array


def _counted(counts: Counter[str], most: int = 20) -> str:
    shown = [f"{text[:60]!r} × {n}" for text, n in counts.most_common(most)]
    return ", ".join(shown) + (f" and {len(counts) - most} more" if len(counts) > most else "")

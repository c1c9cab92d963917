"""The sequences to simulate: generated, from users' tables, or from results folders."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from rtmmn.arrays import BoolArray, IntArray
from rtmmn.config.settings import Settings
from rtmmn.design.predict import read_stimuli
from rtmmn.design.sequences import generate, interpret
from rtmmn.eeg.paradigm import Paradigm, as_stimuli, as_trials
from rtmmn.errors import InputError, listing
from rtmmn.evidence.trials import Trials
from rtmmn.models.bank import model_values
from rtmmn.models.base import Model
from rtmmn.offline.group.folders import Results
from rtmmn.offline.recovery.simulation import Design


def generated(
    settings: Settings, models: Sequence[Model], seed: int, n_trials: int | None = None
) -> Design:
    """A sequence such as `rtmmn present` would play."""
    paradigm = Paradigm(settings)
    heard = interpret(paradigm, generate(settings, seed=seed, n_trials=n_trials))
    fresh = [index for index, stimulus in enumerate(heard) if stimulus.fresh]
    values = model_values(models, as_stimuli(heard), paradigm.world, fresh)
    return Design(values, as_trials(heard, np.ones(len(heard), bool)))


def recorded(results: Results, models: Sequence[Model]) -> Design:
    """What a participant heard, with the same trials left out."""
    table, names = results.trials, [model.name for model in models]
    if table is None:
        raise InputError(f"{results.folder} has no trials.tsv, which holds the sequence.")
    absent = [name for name in names if name not in table and name != "null"]
    if absent:
        raise InputError(
            f"{results.folder / 'trials.tsv'} has no values of {listing(absent)}. "
            "Choose among the models that it was fitted with."
        )
    values = table.reindex(columns=names, fill_value=0).to_numpy(float)
    if not np.isfinite(values).all():
        raise InputError(f"{results.folder / 'trials.tsv'} has missing model values.")
    block = table["block"].to_numpy() if "block" in table else None
    return Design(values, _trials(table.condition, block, results.included))


def from_table(path: Path, settings: Settings, models: Sequence[Model]) -> Design:
    """A user's sequence, read as `rtmmn predict` reads it."""
    if not settings.paradigm.has_codes:
        raise InputError(f"Say which rows of {path} are which, with --standard and --deviant.")
    table = read_stimuli(path, settings)
    block = np.isin(np.arange(len(table.stimuli)), table.fresh).cumsum()
    values = model_values(models, table.stimuli, table.world, table.fresh)
    return Design(values, _trials(table.conditions, block, np.ones(len(block), bool)))


def _trials(conditions: Iterable[str], block: IntArray | None, usable: BoolArray) -> Trials:
    kind = np.array([{"standard": 0, "deviant": 1}.get(role, 2) for role in conditions], int)
    return replace(Trials.of(kind, block=block, include=usable & (kind < 2)), deviant=kind == 1)

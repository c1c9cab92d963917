"""Results folders, checked against each other and gathered into arrays."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from rtmmn.arrays import BoolArray, FloatArray
from rtmmn.config.load import Config, as_tables, load_settings
from rtmmn.config.settings import Settings
from rtmmn.errors import InputError, listing
from rtmmn.evidence.families import family_names
from rtmmn.models.base import Model
from rtmmn.models.catalogue import choose_models
from rtmmn.offline.group.folders import Paths, Results, read_folders

Overrides = Mapping[str, Any] | Iterable[str]

# Settings that change what a participant's evidence is about. Channel names, stream names and
# bad channels may differ freely.
MEANINGFUL = (
    "eeg.reference",
    "eeg.kind",
    "filter.highpass_hz",
    "filter.lowpass_hz",
    "epochs.baseline",
    "epochs.reject_uv",
    "epochs.roi",
    "paradigm.standard",
    "paradigm.deviant",
    "paradigm.reset_each_run",
)
MUST_MATCH = ("evidence.score", "epochs.window_s")


@dataclass(frozen=True, kw_only=True)
class Cohort:
    """The participants, and the models and latencies that all of them have."""

    participants: tuple[tuple[Results, ...], ...]  # each one's sessions
    models: tuple[Model, ...]
    times_s: FloatArray
    settings: Settings
    left_out: tuple[tuple[Results, str], ...]  # with the reason
    notes: tuple[str, ...]  # what the reader must know

    @classmethod
    def read(
        cls,
        paths: Paths,
        config: Config = None,
        overrides: Overrides = (),
        participants: Path | None = None,
    ) -> Self:
        """The settings are those that the folders were fitted with, unless overruled."""
        found, notes = read_folders(paths, participants)
        _refuse_repeats(found)
        left_out = [(one, reason) for one in found if (reason := _reason_to_leave_out(one))]
        notes += [f"{one.folder} was left out. {reason}" for one, reason in left_out]
        results = [one for one in found if not _reason_to_leave_out(one)]
        if not results:
            raise InputError(f"No participant is left to analyse. {notes[-1]}")
        settings = _settings(results, config, overrides, notes)
        times_s = _times(results, settings, notes)
        by_name = groupby(results, key=lambda one: one.participant)
        return cls(
            participants=tuple(tuple(sessions) for _, sessions in by_name),
            models=_models(results, times_s, settings, notes),
            times_s=times_s,
            settings=settings,
            left_out=tuple(left_out),
            notes=tuple(notes),
        )

    @property
    def labels(self) -> list[str]:
        return [sessions[0].participant for sessions in self.participants]

    @property
    def results(self) -> list[Results]:
        return [one for sessions in self.participants for one in sessions]

    @property
    def unit(self) -> str:
        return str(self.results[0].summary.get("unit") or "µV")

    @cached_property
    def family_of(self) -> list[str]:
        """Each model's family. Where there is only one, its members are compared instead."""
        names = family_names(self.models, merge_controls=self.settings.evidence.merge_controls)
        return names if len(set(names)) > 1 else [model.name for model in self.models]

    def rows(self, table: pd.DataFrame, columns: Sequence[Any] | FloatArray) -> FloatArray:
        """A folder's table in the cohort's order. A null that was not fitted gets its 0."""
        ordered = table.reindex([model.name for model in self.models], columns=columns)
        if "null" in ordered.index and "null" not in table.index:
            ordered.loc["null"] = 0.0
        return ordered.to_numpy()

    def gather(self, get: Callable[[Results], FloatArray], pool: Any = np.mean) -> FloatArray:
        """An array from each folder, pooled over sessions, with participants as the second axis."""
        each = [pool([get(one) for one in sessions], axis=0) for sessions in self.participants]
        return np.stack(each, axis=1)

    def measure(self, name: str, pool: Any = np.mean) -> FloatArray | None:
        """A column of evidence.tsv as (n_models, n_participants, n_times), if all have it."""
        if not all(name in one.evidence for one in self.results):
            return None
        return self.gather(lambda one: self.rows(one.evidence[name], self.times_s), pool)

    @cached_property
    def log_bayes_factor(self) -> FloatArray:
        """(n_models, n_participants, n_times). Sessions are independent, so theirs add."""
        return self.gather(lambda one: self.rows(one.log_bayes_factor, self.times_s), np.sum)

    @cached_property
    def response(self) -> FloatArray:
        """(3, n_participants, n_times), as `Results.response`."""
        pooled = self.gather(lambda one: one.response(self.times_s))
        pooled[1] /= np.sqrt([[len(sessions)] for sessions in self.participants])
        return pooled

    @property
    def snr(self) -> FloatArray:
        """(n_participants, n_times): the squared difference ÷ the single-trial variance."""
        amplitude, _, noise_sd = self.response
        return (amplitude / np.where(noise_sd > 0, noise_sd, np.nan)) ** 2

    @cached_property
    def compared(self) -> BoolArray:
        """(n_participants, n_times): who enters the comparison at each latency."""
        polarity = self.settings.group.polarity
        if polarity == "any":
            return np.ones((len(self.participants), len(self.times_s)), bool)
        chosen = self.response[0] < 0 if polarity == "negative" else self.response[0] > 0
        if not chosen.any():
            raise InputError(
                f"No participant has a {polarity} difference at any latency. "
                "Use --set group.polarity=any."
            )
        return chosen


def setting(settings: Settings, key: str) -> Any:
    section, name = key.split(".")
    return getattr(getattr(settings, section), name)


def _reason_to_leave_out(one: Results) -> str:
    if one.summary.get("excluded"):
        return str(one.summary["excluded"])
    if one.summary.get("complete") is False:
        return "Its results cover only part of the recording. Replay or fit it again."
    if not np.nan_to_num(one.log_bayes_factor.to_numpy()).any():
        return "It has no evidence for or against any model, so no trial was usable."
    return ""


def _refuse_repeats(results: list[Results]) -> None:
    """Counting one person twice would overstate every group result."""
    seen: dict[tuple[Any, ...], Results] = {}
    for one in results:
        evidence = one.log_bayes_factor.to_numpy()
        marks: dict[tuple[Any, ...], str] = {(one.folder.resolve(),): "are one folder"}
        if np.nan_to_num(evidence).any():
            marks[(evidence.tobytes(),)] = "hold the very same evidence"
        if one.session or not one.named_by_user:
            marks[one.participant, one.session] = f"are both of {one.participant!r}"
        if not one.named_by_user:
            marks |= {("input", path): f"both come from {path}" for path in _recordings(one)}
        for mark, how in marks.items():
            if mark in seen:
                raise InputError(
                    f"{seen[mark].folder} and {one.folder} {how}, so one participant would count "
                    "twice. Leave one out, or say who is who with --participants."
                )
            seen[mark] = one


def _recordings(one: Results) -> set[Path]:
    inputs = [Path(item) for item in one.summary.get("inputs") or () if isinstance(item, str)]
    files = {path for path in inputs if path.is_absolute() and path.suffix and not path.is_dir()}
    return files | {(one.folder / "recording.xdf").resolve()}


def _settings(
    results: list[Results], config: Config, overrides: Overrides, notes: list[str]
) -> Settings:
    first = results[0]
    group_keys = [f"group.{name}" for name in type(first.settings.group).model_fields]
    for key in (*MUST_MATCH, *MEANINGFUL, "evidence.merge_controls", *group_keys):
        ours = setting(first.settings, key)
        other = next((one for one in results if setting(one.settings, key) != ours), None)
        if other is None:
            continue
        theirs = setting(other.settings, key)
        clash = f"{key} is {_typed(ours)} in {first.folder}, but {_typed(theirs)} in {other.folder}"
        if key in MUST_MATCH:
            raise InputError(f"{clash}. Their evidence cannot be compared; fit both alike.")
        notes.append(f"The folders were not all made alike: {clash}.")
    if len(units := {one.summary.get("unit") or "µV" for one in results}) > 1:
        raise InputError(f"The folders hold data in {listing(units)}. Analyse each kind by itself.")
    kinds = {one.summary.get("command") == "fit" for one in results}
    if len(kinds) > 1:
        notes.append(
            "Some folders come from `fit` and some from the monitor, whose causal filters delay "
            "the response by some milliseconds. Run `rtmmn fit` on all of them before publishing."
        )

    fitted = as_tables(first.settings)
    wanted = load_settings(config, overrides, base=fitted)
    keys = [*MUST_MATCH, *MEANINGFUL, "evidence.models"]
    if idle := [key for key in keys if setting(wanted, key) != setting(first.settings, key)]:
        notes.append(
            f"These settings act while fitting, and had no effect here: {', '.join(idle)}."
        )
    tables = as_tables(wanted)
    own = {key: tables[key] for key in ("group", "recover")}
    own["evidence"] = wanted.evidence.model_dump(include={"merge_controls", "amplitude_window_s"})
    return load_settings(overrides=own, base=fitted)


def _typed(value: Any) -> str:
    return listing(value) if isinstance(value, tuple) else repr(value)


def _times(results: list[Results], settings: Settings, notes: list[str]) -> FloatArray:
    start, end = settings.group.span_s or (0, np.inf)
    each = [{t for t in one.log_bayes_factor.columns if start <= t <= end} for one in results]
    shared = sorted(set.intersection(*each))
    if not any(each):
        raise InputError("No latency lies within group.span_s, which is in seconds. Widen it.")
    if len(shared) < len(set.union(*each)):
        odd = min(range(len(each)), key=lambda i: sum(len(each[i] & other) for other in each))
        if not shared:
            raise InputError(
                f"The folders have no latency in common; {results[odd].folder} differs most. "
                "Fit them all with the same `epochs` settings."
            )
        notes.append(
            f"The folders differ in their latencies, {results[odd].folder} most. Only the "
            f"{len(shared)} that all have, from {shared[0]:g} to {shared[-1]:g} s, were compared."
        )
    return np.array(shared)


def _models(
    results: list[Results], times_s: FloatArray, settings: Settings, notes: list[str]
) -> tuple[Model, ...]:
    chosen = settings.group.models
    known = {name: model for one in results for name, model in one.models.items()}
    wanted = {model.name: model for model in choose_models(chosen)} if chosen else known
    tables = [one.log_bayes_factor.reindex(list(wanted), columns=times_s) for one in results]
    evidence = np.stack([table.to_numpy() for table in tables])
    is_null = np.array(list(wanted)) == "null"
    missing = ~np.isfinite(evidence).all(axis=2) & ~is_null
    names = np.array(list(wanted), dtype=object)
    if missing.any():
        worst = missing.sum(axis=1).argmax()
        lack = f"{results[worst].folder} has no evidence for {listing(names[missing[worst]], 6)}"
        if chosen:
            raise InputError(f"{lack}. Change group.models, or fit again with these models.")
        notes.append(
            f"{lack}. The {missing.any(axis=0).sum()} models that any folder lacks were left out."
        )
    # A model whose value never varied is a second null, and would take half of the null's share.
    idle = (np.abs(evidence) < 1e-9).all(axis=(0, 2)) & ~is_null
    if idle.any():
        notes.append(f"Left out, as their values never varied: {listing(names[idle], 6)}.")
    models = [wanted[name] for name in names[~missing.any(axis=0) & ~idle]]
    if not chosen and not is_null.any():
        models.insert(0, *choose_models("null"))
    if len(models) < 2:
        raise InputError(
            "Fewer than two models are in every folder, so there is nothing to compare. "
            "Fit all participants with the same evidence.models."
        )
    return tuple(models)

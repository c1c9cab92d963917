"""Standard and deviant averages among `mne.Evoked` objects and files."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mne
import numpy as np

from rtmmn.config.dcm import DcmSettings
from rtmmn.config.settings import Settings
from rtmmn.dcm.averages import Averages, chosen_contrast, resample
from rtmmn.eeg.labels import sensor_kind
from rtmmn.errors import InputError, did_you_mean, listing
from rtmmn.log import Channel
from rtmmn.offline.sensors import measured_positions

_FROM_FIT = re.compile(r"(.+)/(standard|deviant)")  # as `rtmmn fit` names a contrast's sides


def is_evoked(source: Any) -> bool:
    if isinstance(source, Path):
        fif = source.is_file() and source.name.lower().endswith((".fif", ".fif.gz"))
        return fif and ("ave.fif" in source.name.lower() or mne.what(source) == "evoked")
    return isinstance(source, mne.Evoked)


def read_evoked(sources: Sequence[Any], settings: Settings) -> list[Averages]:
    """The averages of each run."""
    evokeds: list[Any] = []
    places: list[str] = []  # within each file, or among the objects
    for source in sources:
        try:
            read = (
                mne.read_evokeds(source, verbose="error") if isinstance(source, Path) else [source]
            )
        except Exception as error:  # MNE's reader raises anything on a damaged file
            raise InputError(f"{source} is damaged, and MNE cannot read it: {error}") from error
        read = [evoked for evoked in read if evoked.kind == "average"]
        first = 1 if isinstance(source, Path) else len(evokeds) + 1
        places += [f"@{first + i}" for i in range(len(read))]
        evokeds += read
    channels = {name.casefold(): name for evoked in evokeds for name in evoked.ch_names}
    for name in settings.eeg.bad:
        if name.casefold() not in channels:
            hint = did_you_mean(name, channels.values())
            raise InputError(f"The averages have no channel {name!r}. {hint} Correct eeg.bad.")
    names = [(evoked.comment or "").strip() for evoked in evokeds]
    standards = _matching(names, places, settings, "standard")
    deviants = _matching(names, places, settings, "deviant")
    if len({names[i] for i in deviants}) > 1 or len({names[i] for i in standards}) > 1:
        raise InputError(
            f"DCM compares one standard with one deviant, and "
            f"{listing(dict.fromkeys(names[i] for i in standards + deviants))} were chosen. "
            "Name one of each."
        )
    if len(standards) != len(deviants) or set(standards) & set(deviants):
        raise InputError(
            f"{len(standards)} standard and {len(deviants)} deviant averages were found among "
            f"{listing(names)}. Each run needs one of each, and they must differ."
        )
    return [
        _pair(evokeds[standard], evokeds[deviant], settings.dcm)
        for standard, deviant in zip(standards, deviants, strict=True)
    ]


def _matching(names: list[str], places: list[str], settings: Settings, role: str) -> list[int]:
    """The averages that the codes give by name, pattern or place."""
    codes = getattr(settings.paradigm, role)

    def matches(code: str) -> set[int]:
        pattern = re.compile(".*".join(map(re.escape, code.strip().split("*"))), re.I)
        return {i for i, name in enumerate(names) if pattern.fullmatch(name) or code == places[i]}

    found = set().union(*map(matches, codes or [role]))
    if not found and {name.casefold() for name in names} == {"standard", "deviant"}:
        found = matches(role)  # the codes are a settings file's markers, and nothing is in doubt
    sides = [side for name in names if (side := _FROM_FIT.fullmatch(name))]
    if not found and names and len(sides) == len(names):
        contrast = chosen_contrast(list(dict.fromkeys(side[1] for side in sides)), settings.dcm)
        found = {i for i, name in enumerate(names) if name == f"{contrast}/{role}"}
    if not found:
        known = dict.fromkeys(f"{place} {name}" for place, name in zip(places, names, strict=True))
        raise InputError(
            f"No average is called {listing(codes or [role])}; there are {listing(known)}. "
            f"Choose with --{role}: a name, where * matches any text, or a place such as @1."
        )
    return sorted(found)


def _pair(standard: Any, deviant: Any, settings: DcmSettings) -> Averages:
    both = standard, deviant
    if standard.times.shape != deviant.times.shape or not np.allclose(
        standard.times, deviant.times
    ):
        raise InputError("The standard and deviant averages have different times. Crop them alike.")
    eeg = [standard.ch_names[i] for i in mne.pick_types(standard.info, eeg=True, exclude=())]
    eeg = [name for name in eeg if sensor_kind(Channel(name), "EEG") in ("eeg", "external")]
    bad = [c for c in eeg if any(c in e.info["bads"] or c not in e.ch_names for e in both)]
    if not (good := [name for name in eeg if name not in bad]):
        raise InputError("The averages have no good EEG channel. DCM here fits EEG only.")
    data_uv = 1e6 * np.array([e.data[[e.ch_names.index(name) for name in good]].T for e in both])
    # A channel with a gap becomes flat, and is left out as such.
    data_uv[..., ~np.isfinite(data_uv).all(axis=(0, 1))] = 0
    data_uv, times_s = resample(data_uv, standard.times, settings)
    return Averages(
        data_uv=data_uv,
        times_s=times_s,
        channels=tuple(good),
        positions_m=measured_positions(standard.info)[[standard.ch_names.index(c) for c in good]],
        n_trials=np.array([max(1, evoked.nave) for evoked in both], float),
        notes=(f"Left out as marked bad: {listing(bad)}.",) if bad else (),
    )

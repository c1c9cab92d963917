"""One participant's averages, from whatever holds them: averages, epochs, recordings, folders."""

import re
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import mne
import numpy as np

from rtmmn.arrays import FloatArray
from rtmmn.config.dcm import DcmSettings
from rtmmn.config.load import load_settings
from rtmmn.config.settings import Settings
from rtmmn.dcm.averages import Averages, Trials, average_trials, pooled, resample
from rtmmn.dcm.network import load_network
from rtmmn.errors import InputError, did_you_mean, listing
from rtmmn.offline.loading.inputs import Inputs, load_epochs
from rtmmn.offline.loading.to_mne import as_epochs
from rtmmn.output.folder import read_summary

STORED = "fit.npz"


def as_sources(inputs: Any) -> list[Any]:
    """A list of paths and MNE objects, from one or several."""
    sources = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    sources = [Path(each) if isinstance(each, str | PathLike) else each for each in sources]
    for source in sources:
        if isinstance(source, Path) and not source.exists():
            raise InputError(f"{source} does not exist.")
    if not sources:
        raise InputError("There is no input. Give a results folder, epochs or averages.")
    return sources


def is_evoked(source: Any) -> bool:
    if isinstance(source, Path):
        fif = source.is_file() and source.name.lower().endswith((".fif", ".fif.gz"))
        return fif and ("ave.fif" in source.name.lower() or mne.what(source) == "evoked")
    return isinstance(source, mne.Evoked)


def is_dcm_fit(source: Any) -> bool:
    return isinstance(source, Path) and (source / STORED).is_file()


def settings_for(sources: Sequence[Any], settings: Settings) -> Settings:
    """One participant's settings: those stored with the input, unless given anew."""
    if any(map(is_dcm_fit, sources)) or any(map(is_evoked, sources)) or not sources:
        return with_stored_dcm(sources, settings)
    return Inputs.of(sources).settings(settings, ())


def with_stored_dcm(sources: Sequence[Any], settings: Settings) -> Settings:
    """Folders of `dcm fit` supply the DCM settings that were not given anew, if they agree."""
    folders = list(filter(is_dcm_fit, sources))
    if not folders:
        return settings
    # Each folder keeps its own lead field, so their forward models may differ.
    unused = {"forward", "subjects_dir", *settings.dcm.model_fields_set}
    stored = []
    for folder in folders:
        own = read_summary(folder)["settings"]["dcm"]
        own["network"] = load_network(folder / "network.toml").definition
        stored.append({key: value for key, value in own.items() if key not in unused})
        if differing := [
            key for key in stored[0] | stored[-1] if stored[0].get(key) != own.get(key)
        ]:
            raise InputError(
                f"{folders[0]} and {folder} were fitted with different settings: "
                f"{listing(differing)}. Choose with --set dcm.KEY=VALUE."
            )
    base = stored[0] | {"network": str(folders[0] / "network.toml")}
    return load_settings(settings, base={"dcm": base})


def read_averages(
    sources: Sequence[Any], settings: Settings, partitions: Sequence[str] = ()
) -> list[Averages]:
    """One participant's averages for each partition, by default the one in the settings."""
    partitions = partitions or [settings.dcm.partition]
    stored, evoked = ([test(each) for each in sources] for test in (is_dcm_fit, is_evoked))
    if all(stored):
        runs = [_read_stored(folder, settings.dcm, partitions) for folder in sources]
    elif all(evoked):
        if list(partitions) != ["all"]:
            raise InputError(
                "Odd, even and null partitions need single trials, and this input holds averages. "
                "Give epochs, recordings or their results folders."
            )
        runs = _from_evoked(sources, settings)
    elif any(stored) or any(evoked):
        raise InputError("One participant's inputs must be of one kind: averages, or trials.")
    else:
        trials = _read_trials(sources, settings)
        return [
            _usable(each, settings) for each in average_trials(trials, settings.dcm, partitions)
        ]
    return [pooled([_usable(run, settings) for run in runs], by_trials=True)]


def _usable(averages: Averages, settings: Settings) -> Averages:
    bad = {name.casefold() for name in settings.eeg.bad + settings.eeg.ignore}
    wanted = np.array([name.casefold() not in bad for name in averages.channels])
    averages = averages.of_channels(wanted, "as the settings ask")
    (start_s, end_s), times_s = settings.dcm.window_s, averages.times_s
    if times_s[0] > start_s + 0.011 or times_s[-1] < end_s - 0.011:
        note = f"The data cover only {times_s[0]:g} to {times_s[-1]:g} s of dcm.window_s."
        averages = replace(averages, notes=(*averages.notes, note))
    ranges_uv = np.ptp(averages.data_uv, axis=1).min(axis=0)
    return averages.of_channels(ranges_uv > 1e-9 * ranges_uv.max(initial=0), "as flat or missing")


def measured_positions(info: Any) -> FloatArray:
    positions_m = np.array([channel["loc"][:3] for channel in info["chs"]])
    return np.where(positions_m.any(axis=1, keepdims=True), positions_m, np.nan)


def _from_evoked(sources: Sequence[Any], settings: Settings) -> list[Averages]:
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
    standards = _matching(names, places, settings.paradigm.standard, "standard")
    deviants = _matching(names, places, settings.paradigm.deviant, "deviant")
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


def _matching(names: list[str], places: list[str], codes: Sequence[str], role: str) -> list[int]:
    """The averages that the codes give by name, pattern or place."""

    def matches(code: str) -> set[int]:
        pattern = re.compile(".*".join(map(re.escape, code.strip().split("*"))), re.I)
        return {i for i, name in enumerate(names) if pattern.fullmatch(name) or code == places[i]}

    found = set().union(*map(matches, codes or [role]))
    if not found and {name.casefold() for name in names} == {"standard", "deviant"}:
        found = matches(role)  # the codes are a settings file's markers, and nothing is in doubt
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


def _read_stored(folder: Path, settings: DcmSettings, partitions: Sequence[str]) -> Averages:
    summary = read_summary(folder)
    used = summary["settings"]["dcm"]
    if list(partitions) != [used["partition"]]:
        raise InputError(
            f"{folder} holds the averages of partition {used['partition']!r} only. "
            "For another, give the epochs or recordings."
        )
    with np.load(folder / STORED) as file:
        stored = dict(file)
    own_head = summary["own_forward"] and not settings.forward
    if own_head and not np.array_equal(stored["mni_mm"], load_network(settings.network).mni_mm):
        raise InputError(
            f"{folder} has its forward model's lead field for other sources. Run `dcm fit` again."
        )
    data_uv, times_s = resample(stored["averages_uv"], stored["times_s"], settings)
    return Averages(
        data_uv=data_uv,
        times_s=times_s,
        channels=tuple(stored["channels"].tolist()),
        positions_m=stored["positions_m"],
        n_trials=stored["n_trials"],
        lead_field=stored["lead_field"] if own_head else None,
    )


def _read_trials(sources: Sequence[Any], settings: Settings) -> Trials:
    start_s, end_s = settings.dcm.window_s
    given = Inputs.of(sources)
    settings = given.settings(settings, ())
    needs: dict[str, Any] = {
        "epochs.tmin_s": min(settings.epochs.tmin_s, start_s),
        "epochs.tmax_s": max(settings.epochs.tmax_s, end_s),
        "fit.lost_stimuli": "skip",  # averages need no stimulus history
    }
    if given.ready_made and not (settings.paradigm.codes or settings.paradigm.roving):
        needs |= {"paradigm.standard": "standard", "paradigm.deviant": "deviant"}
    epoched = load_epochs(sources, config=settings, overrides=needs)
    if epoched.layout.kind != "eeg":
        raise InputError("These are MEG sensors. DCM here fits EEG only.")
    contrasts, wanted = epoched.paradigm.contrasts, settings.dcm.contrast
    if wanted is None and len(contrasts) > 1:
        raise InputError(
            f"DCM fits one contrast, and there are {listing(contrasts)}. "
            "Choose with --set dcm.contrast=NAME."
        )
    if wanted is not None and wanted not in contrasts:
        raise InputError(f"There is no contrast {wanted!r}. {did_you_mean(wanted, contrasts)}")

    clean = as_epochs(epoched)
    side = clean.metadata[f"contrast {wanted or contrasts[0]}"].to_numpy()
    good, used = mne.pick_types(clean.info, eeg=True), side != "neither"
    latest = {notice.topic: notice for notice in epoched.notices}.values()
    notes = [n.text for n in latest if n.level != "info" and n.topic != "span"]
    if clean.info["bads"]:
        notes.append(f"Left out as bad: {listing(clean.info['bads'])}.")
    return Trials(
        data_uv=1e6 * clean.get_data(copy=False)[np.ix_(used, good)].mT,
        deviant=side[used] == "deviant",
        times_s=clean.times,
        channels=tuple(clean.ch_names[i] for i in good),
        positions_m=measured_positions(clean.info)[good],
        notes=tuple(notes),
    )

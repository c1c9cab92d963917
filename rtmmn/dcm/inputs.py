"""One participant's averages, from whatever holds them: averages, epochs, recordings, folders."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import mne
import numpy as np

from rtmmn.config.dcm import DcmSettings
from rtmmn.config.load import load_settings
from rtmmn.config.settings import Settings
from rtmmn.dcm.averages import Averages, Trials, average_trials, chosen_contrast, pooled, resample
from rtmmn.dcm.evoked import is_evoked, read_evoked
from rtmmn.dcm.network import load_network
from rtmmn.errors import InputError, listing
from rtmmn.offline.loading.inputs import Inputs, load_epochs
from rtmmn.offline.loading.to_mne import as_epochs
from rtmmn.offline.sensors import measured_positions
from rtmmn.output.folder import read_summary

STORED = "fit.npz"
AVERAGES = "averages-ave.fif"  # in a folder of `rtmmn fit`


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


def is_dcm_fit(source: Any) -> bool:
    return isinstance(source, Path) and (source / STORED).is_file()


def _stand_in(source: Any) -> Any:
    """A fit's own averages, where the data that it came from cannot be read again."""
    if isinstance(source, Path) and (source / AVERAGES).is_file():
        inputs = read_summary(source).get("inputs", ())
        if not all(Path(name).exists() for name in inputs):
            return source / AVERAGES
    return source


def settings_for(sources: Sequence[Any], settings: Settings) -> Settings:
    """One participant's settings: those stored with the input, unless given anew."""
    if (
        any(map(is_dcm_fit, sources))
        or any(is_evoked(_stand_in(s)) for s in sources)
        or not sources
    ):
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
    given, sources = sources, list(map(_stand_in, sources))
    stored, evoked = ([test(each) for each in sources] for test in (is_dcm_fit, is_evoked))
    if all(stored):
        runs = [_read_stored(folder, settings.dcm, partitions) for folder in sources]
        if len(runs) > 1 and any(run.lead_field is not None for run in runs):
            raise InputError(
                f"The runs {listing(folder.name for folder in sources)} were fitted with forward "
                "models of their own, and their average needs one. Give it with --forward."
            )
    elif all(evoked):
        if list(partitions) != ["all"]:
            raise InputError(
                "Odd, even and null partitions need single trials, and this input holds averages. "
                "Give epochs, recordings or their results folders."
            )
        notes = [
            f"The data behind {folder} are not there, so its {AVERAGES} is used."
            for folder, source in zip(given, sources, strict=True)
            if source is not folder
        ]
        notes += _not_applied(settings.dcm, DcmSettings().model_dump())
        runs = [run.noting(*notes) for run in read_evoked(sources, settings)]
    elif any(stored) or any(evoked):
        raise InputError("One participant's inputs must be of one kind: averages, or trials.")
    else:
        trials = _read_trials(sources, settings)
        return [
            _usable(each, settings) for each in average_trials(trials, settings.dcm, partitions)
        ]
    return [pooled([_usable(run, settings) for run in runs], by_trials=True)]


def _not_applied(settings: DcmSettings, used: dict[str, Any]) -> list[str]:
    """What the settings ask of the averaging, where that was done before."""
    return [
        f"dcm.{key} had no effect, since the input is averaged already."
        for key in ("robust_average", "reject_absolute_uv")
        if getattr(settings, key) != used.get(key)
    ]


def _usable(averages: Averages, settings: Settings) -> Averages:
    bad = {name.casefold() for name in settings.eeg.bad + settings.eeg.ignore}
    wanted = np.array([name.casefold() not in bad for name in averages.channels])
    averages = averages.of_channels(wanted, "as the settings ask")
    (start_s, end_s), times_s = settings.dcm.window_s, averages.times_s
    if times_s[0] > start_s + 0.011 or times_s[-1] < end_s - 0.011:
        note = f"The data cover only {times_s[0] + 0:g} to {times_s[-1]:g} s of dcm.window_s."
        averages = averages.noting(note)
    ranges_uv = np.ptp(averages.data_uv, axis=1).min(axis=0)
    return averages.of_channels(ranges_uv > 1e-9 * ranges_uv.max(initial=0), "as flat or missing")


def _read_stored(folder: Path, settings: DcmSettings, partitions: Sequence[str]) -> Averages:
    summary = read_summary(folder)
    used = summary["settings"]["dcm"]
    if list(partitions) != [used["partition"]]:
        raise InputError(
            f"{folder} holds the averages of partition {used['partition']!r} only. "
            "For another, give the epochs or recordings."
        )
    if settings.contrast and settings.contrast != used.get("contrast"):
        own = repr(used["contrast"]) if used.get("contrast") else "that it was fitted to"
        raise InputError(
            f"{folder} holds the averages of the contrast {own} only. For another, give the "
            "epochs or recordings. To take each folder's own, set dcm.contrast to empty text."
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
        notes=tuple(_not_applied(settings, used)),
        lead_field=stored["lead_field"] if own_head else None,
    )


def _read_trials(sources: Sequence[Any], settings: Settings) -> Trials:
    start_s, end_s = settings.dcm.window_s
    given = Inputs.of(sources)
    settings = given.settings(settings, ())
    needs: dict[str, Any] = {
        "epochs.tmin_s": min(settings.epochs.tmin_s, start_s),
        "epochs.tmax_s": max(settings.epochs.tmax_s, end_s),
    }
    irrelevant = {"span"}
    if not (settings.paradigm.roving or settings.paradigm.blocks):
        # Each code has one role, so averages need no stimulus history.
        needs["fit.lost_stimuli"] = "skip"
        irrelevant |= {"lost", "intervals"}
    if given.ready_made and not settings.paradigm.has_codes:
        needs |= {"paradigm.standard": "standard", "paradigm.deviant": "deviant"}
    epoched = load_epochs(sources, config=settings, overrides=needs)
    if epoched.layout.kind != "eeg":
        raise InputError("These are MEG sensors. DCM here fits EEG only.")
    contrast, clean = chosen_contrast(epoched.paradigm.contrasts, settings.dcm), as_epochs(epoched)
    side = clean.metadata[f"contrast {contrast}"].to_numpy()
    good, used = mne.pick_types(clean.info, eeg=True), side != "neither"
    latest = {notice.topic: notice for notice in epoched.notices}.values()
    notes = [n.text for n in latest if n.level != "info" and n.topic not in irrelevant]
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

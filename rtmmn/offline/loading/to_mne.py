"""Epochs and averages as MNE objects, with sensor positions."""

from typing import Any

import mne
import numpy as np
import pandas as pd

from rtmmn.arrays import BoolArray, FloatArray
from rtmmn.eeg.paradigm import DEVIANT_SIDE, STANDARD_SIDE
from rtmmn.eeg.positions import TEMPLATE
from rtmmn.errors import InputError
from rtmmn.offline.loading.epoched import Epoched
from rtmmn.offline.sensors import measured_positions

EVENT_ID = {"standard": 1, "deviant": 2}
# An MNE channel is good or bad throughout. One set aside for more trials than this is bad.
MOST_MISSING = 0.1


def as_info(epoched: Epoched) -> Any:
    """Positions are the input's own, or else the template's. Nothing names the participant."""
    layout, source = epoched.layout, epoched.source_info
    kinds = [layout.kind if scalp else "misc" for scalp in layout.scalp]
    info = mne.create_info(list(layout.names), layout.rate_hz, kinds)
    if layout.kind != "eeg":
        originals = [source["chs"][column] for column in layout.columns] if source else []
        for channel, original in zip(info["chs"], originals, strict=False):
            channel.update({key: original[key] for key in ("loc", "coil_type", "coord_frame")})
        info["dev_head_t"] = source["dev_head_t"] if source else None
    else:
        places = measured_positions(source)[layout.columns] if source else np.empty((0, 3))
        own = {
            name: place
            for name, place, scalp in zip(layout.names, places, layout.scalp, strict=False)
            if scalp and np.isfinite(place).all()
        }
        whole = len(own) > layout.scalp.sum() / 2
        landmarks = {
            {1: "lpa", 2: "nasion", 3: "rpa"}[point["ident"]]: point["r"]
            for point in (source["dig"] or [] if whole else [])
            if point["kind"] == mne.io.constants.FIFF.FIFFV_POINT_CARDINAL and point["ident"] < 4
        }
        montage = (
            mne.channels.make_dig_montage(own, **landmarks, coord_frame="head")
            if whole
            else TEMPLATE
        )
        info.set_montage(montage, match_case=False, on_missing="ignore", verbose="error")
    missing = 1 - epoched.good[epoched.trials.include].mean(axis=0)
    info["bads"] = np.array(layout.names)[missing > MOST_MISSING].tolist()
    return info


def per_si_unit(epoched: Epoched) -> float:
    """How many µV, fT or fT/cm make MNE's V, T or T/m."""
    return mne.defaults.DEFAULTS["scalings"][epoched.layout.kind]


def as_evoked(epoched: Epoched, info: Any, wave: FloatArray, comment: str, nave: float) -> Any:
    """From a wave (n_times, n_channels) in µV. A channel that lacks it is bad."""
    evoked = mne.EvokedArray(
        np.nan_to_num(wave.T.astype(float)) / per_si_unit(epoched),
        info,
        epoched.grid.times_s[0],
        comment=comment,
        nave=max(1, round(nave)),
        verbose="error",
    )
    lacking = np.array(info.ch_names)[np.isnan(wave).any(axis=0)].tolist()
    evoked.info["bads"] = list(dict.fromkeys(info["bads"] + lacking))
    return evoked


def as_epochs(epoched: Epoched) -> Any:
    """The included trials on which no good channel was set aside, as `mne.Epochs`.

    Their events are `standard` and `deviant`. The metadata give each one's trial, run, marker
    and, in a column `contrast NAME`, its side in each contrast.
    """
    info, trials = as_info(epoched), epoched.trials
    whole = _whole(epoched, info)
    kept = np.flatnonzero(trials.include & whole)
    if not len(kept):
        raise InputError("Some channel is set aside on every trial. List the worst in eeg.bad.")
    # Runs follow each other on one clock, since MNE wants every event at a sample of its own.
    steps = np.diff(epoched.onset_s[kept], prepend=0) * epoched.layout.rate_hz
    steps = np.where(np.diff(epoched.run[kept], prepend=1) > 0, len(epoched.grid.times_s), steps)
    samples = np.rint(np.cumsum(np.maximum(steps, 1))).astype(int)
    codes = np.where(trials.deviant[kept], EVENT_ID["deviant"], EVENT_ID["standard"])
    sides = pd.Series({STANDARD_SIDE: "standard", DEVIANT_SIDE: "deviant"})
    metadata = {
        "trial": kept + 1,
        "run": epoched.run[kept],
        "marker": [epoched.stimuli[trial].marker for trial in kept],
        **{
            f"contrast {name}": sides.reindex(side[kept], fill_value="neither").tolist()
            for name, side in zip(epoched.paradigm.contrasts, epoched.sides, strict=True)
        },
    }
    reasons = np.where(
        epoched.status != "ok", epoched.status, np.where(whole, "not_scored", "channel_set_aside")
    )
    return mne.EpochsArray(
        np.divide(epoched.samples[kept].swapaxes(1, 2), per_si_unit(epoched), dtype=float),
        info,
        np.column_stack([samples, np.zeros_like(codes), codes]),
        epoched.grid.times_s[0],
        event_id=EVENT_ID,
        on_missing="ignore",
        metadata=pd.DataFrame(metadata),
        selection=kept,
        drop_log=tuple(
            () if used else (str(why),)
            for used, why in zip(trials.include & whole, reasons, strict=True)
        ),
        verbose="error",
    )


def noise_covariance(epoched: Epoched, info: Any) -> Any:
    """Of single trials before the stimulus, about their average; None if there are none."""
    before = epoched.samples[
        _whole(epoched, info) & epoched.trials.include, : epoched.grid.n_before
    ]
    if len(before) < 2 or not before.size:
        return None
    noise = (before - before.mean(axis=0)).reshape(-1, before.shape[2]).astype(float)
    freedom = len(noise) - before.shape[1]
    covariance = noise.T @ noise / freedom / per_si_unit(epoched) ** 2
    return mne.Covariance(covariance, info.ch_names, info["bads"], [], freedom)


def _whole(epoched: Epoched, info: Any) -> BoolArray:
    """The trials that have every good channel."""
    return np.asarray(epoched.good[:, ~np.isin(info.ch_names, info["bads"])].all(axis=1))

"""Grand averages, and cluster permutation tests of difference waves (Maris and Oostenveld 2007)."""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import stdtrit

from rtmmn.arrays import BoolArray, FloatArray
from rtmmn.config.group import GroupSettings
from rtmmn.errors import InputError, listing
from rtmmn.offline.group.cohort import Cohort
from rtmmn.offline.group.statistics import t_test
from rtmmn.offline.sensors import can_be_mapped, measured_positions

if TYPE_CHECKING:
    import mne

DIFFERENCES = "differences-ave.fif"
SIGNIFICANT = 0.05
# With fewer, no two-sided test can reach 0.05: there are too few ways to flip the signs.
FEWEST_FOR_CLUSTERS = 6


@dataclass(frozen=True, kw_only=True)
class Wave:
    """One difference wave from each participant, on the ROI or on every channel."""

    name: str
    times_s: FloatArray
    difference: FloatArray  # (n_participants, n_times, n_channels), in µV, fT or fT/cm
    labels: Sequence[str]
    sides: FloatArray | None = None  # on the ROI: (2, n_participants, n_times), standard first
    average: "mne.Evoked | None" = None  # on every channel: the grand average
    clusters: Sequence[tuple[BoolArray, float, float]] = ()  # mask (times, channels), Σt and p

    @property
    def channels(self) -> list[str]:
        return ["ROI"] if self.average is None else self.average.ch_names

    @property
    def significant(self) -> BoolArray:
        masks = [mask for mask, _, p in self.clusters if p < SIGNIFICANT]
        return np.any([np.zeros(self.difference.shape[1:], bool), *masks], axis=0)


def roi_waves(cohort: Cohort) -> list[Wave]:
    """Each contrast of erp.tsv, from the participants who have it."""
    found: dict[str, dict[str, list[pd.DataFrame]]] = {}
    for one in cohort.results:
        for name, rows in () if one.erp is None else one.erp.groupby("contrast", sort=False):
            if rows.difference.notna().all():
                found.setdefault(name, {}).setdefault(one.participant, []).append(rows)
    waves = []
    for name, each in found.items():
        times_s = _common_times([rows.time.to_numpy() for own in each.values() for rows in own])
        columns = ("standard", "deviant", "difference")
        *sides, difference = np.array(
            [
                [
                    np.mean([np.interp(times_s, rows.time, rows[column]) for rows in own], axis=0)
                    for own in each.values()
                ]
                for column in columns
            ]
        )
        waves.append(
            Wave(
                name=name,
                times_s=times_s,
                difference=difference[..., None],
                labels=list(each),
                sides=np.array(sides),
                clusters=_clusters(difference[..., None], None, cohort.settings.group),
            )
        )
    return waves


def channel_waves(cohort: Cohort, notes: list[str]) -> list[Wave]:
    """Each difference wave that `fit` saved, on the channels that every participant has."""
    saved = [one for one in cohort.results if (one.folder / DIFFERENCES).is_file()]
    if not saved:
        return []
    import mne

    found: dict[str, dict[str, list[mne.Evoked]]] = {}
    with mne.use_log_level("error"):
        for one in saved:
            try:
                evokeds = mne.read_evokeds(one.folder / DIFFERENCES)
            except (ValueError, AttributeError, RuntimeError):
                raise InputError(
                    f"{one.folder / DIFFERENCES} is damaged. Fit that participant again."
                ) from None
            for evoked in evokeds:
                # FIF holds Latin-1 only, and MNE writes other characters as &#8722;.
                name = re.sub(r"&#\d+;", lambda code: html.unescape(code[0]), evoked.comment)
                own = found.setdefault(name, {}).setdefault(one.participant, [])
                own.append(_mended(evoked))
        waves = [_channel_wave(n, each, cohort.settings.group, notes) for n, each in found.items()]
    return [wave for wave in waves if wave is not None]


def has_positions(info: "mne.Info") -> bool:
    """Whether the sensors can be laid out on a head."""
    return can_be_mapped(measured_positions(info))


def erp_table(waves: Sequence[Wave]) -> pd.DataFrame:
    tables = []
    for wave in waves:
        assert wave.sides is not None
        standard, deviant = wave.sides.mean(axis=1)
        each = pd.DataFrame(wave.difference[..., 0])
        columns = {"contrast": wave.name, "time": wave.times_s, "standard": standard}
        tables.append(
            pd.DataFrame(columns).assign(
                deviant=deviant,
                difference=each.mean(),
                standard_error=each.sem(),
                n_participants=len(each),
            )
        )
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def window_tables(
    waves: Sequence[Wave], window_s: tuple[float, float] | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each participant's mean ROI difference in a window fixed beforehand, and its t test."""
    each, tests = [], []
    for wave in waves if window_s else ():
        assert window_s
        within = (wave.times_s >= window_s[0] - 1e-9) & (wave.times_s <= window_s[1] + 1e-9)
        if within.any():
            means = wave.difference[:, within, 0].mean(axis=1)
            where = {"contrast": wave.name, "start": window_s[0], "end": window_s[1]}
            each += [
                {"participant": label, **where, "difference": mean}
                for label, mean in zip(wave.labels, means, strict=True)
            ]
            tests.append(where | t_test(means))
    return pd.DataFrame(each), pd.DataFrame(tests)


def cluster_table(waves: Sequence[Wave]) -> pd.DataFrame:
    rows = [
        {
            "contrast": wave.name,
            "over": "times" if wave.average is None else "channels and times",
            "n_participants": len(wave.labels),
            "start": wave.times_s[mask.any(axis=1)][0],
            "end": wave.times_s[mask.any(axis=1)][-1],
            "channels": ", ".join(np.array(wave.channels)[mask.any(axis=0)]),
            "mean_difference": wave.difference[:, mask].mean(),
            "summed_t": mass,
            "p": p,
        }
        for wave in waves
        for mask, mass, p in wave.clusters
    ]
    return pd.DataFrame(rows)


def _common_times(each: list[FloatArray]) -> FloatArray:
    """The coarsest of the sampling grids, within the span that all cover."""
    coarsest = max(each, key=lambda times_s: np.ptp(times_s) / len(times_s))
    start, end = max(times_s[0] for times_s in each), min(times_s[-1] for times_s in each)
    return coarsest[(coarsest >= start - 1e-6) & (coarsest <= end + 1e-6)]


def _mended(evoked: "mne.Evoked") -> "mne.Evoked":
    """The scalp's channels. Bad ones are interpolated on a dense enough cap, or else dropped."""
    bad = evoked.pick("data", exclude=()).info["bads"]
    if bad and len(evoked.ch_names) - len(bad) >= 16 and has_positions(evoked.info):
        return evoked.interpolate_bads(origin="auto" if evoked.info["dig"] else (0, 0, 0.04))
    return evoked.drop_channels(bad)


def _channel_wave(
    name: str, each: dict[str, list["mne.Evoked"]], settings: GroupSettings, notes: list[str]
) -> Wave | None:
    import mne

    evokeds = [evoked for own in each.values() for evoked in own]
    every = list(dict.fromkeys(channel for evoked in evokeds for channel in evoked.ch_names))
    shared = [channel for channel in every if all(channel in e.ch_names for e in evokeds)]
    if len(shared) < len(every):
        lost = [channel for channel in every if channel not in shared]
        note = f"Not every participant has usable data on {listing(lost)}; scalp maps omit them."
        notes += [note] * (note not in notes)
    if not shared:
        return None
    times_s = _common_times([evoked.times for evoked in evokeds])

    def samples(evoked: mne.Evoked) -> Any:
        return [np.interp(times_s, evoked.times, row) for row in evoked.get_data(shared)]

    volts = np.array([np.mean([samples(e) for e in own], axis=0) for own in each.values()])
    coarsest = min(evokeds, key=lambda evoked: evoked.info["sfreq"])
    info = coarsest.copy().pick(shared).info
    kind = info.get_channel_types()[0]
    if len(shared) >= 4 and not has_positions(info):
        note = "Some channels have no known position, so no cluster joins neighbouring channels."
        notes += [note] * (note not in notes)
    difference = volts.swapaxes(1, 2) * mne.defaults.DEFAULTS["scalings"][kind]
    return Wave(
        name=name,
        times_s=times_s,
        difference=difference,
        labels=list(each),
        average=mne.EvokedArray(volts.mean(axis=0), info, times_s[0], comment=name, nave=len(each)),
        clusters=_clusters(difference, _neighbours(info, kind), settings),
    )


def _neighbours(info: "mne.Info", kind: str) -> sparse.csr_array:
    """Unless every position is known there are none, and clusters extend in time only."""
    import mne

    if not has_positions(info):
        return sparse.eye_array(len(info.ch_names), format="csr")
    adjacency, names = mne.channels.find_ch_adjacency(info, kind)
    # For MEG this is a template of the whole helmet, whose names may be spaced differently.
    index = {name.replace(" ", ""): number for number, name in enumerate(names)}
    rows = [index[name.split("-")[0].replace(" ", "")] for name in info.ch_names if kind != "eeg"]
    return sparse.csr_array(adjacency)[rows][:, rows] if rows else sparse.csr_array(adjacency)


def _clusters(
    difference: FloatArray, neighbours: sparse.csr_array | None, settings: GroupSettings
) -> list[tuple[BoolArray, float, float]]:
    n = len(difference)
    if n < FEWEST_FOR_CLUSTERS or not settings.permutations:
        return []
    import mne

    squares = (difference**2).sum(axis=0).ravel()

    def t_values(flipped: FloatArray) -> FloatArray:
        # Flipping signs leaves the squares alone. A reference channel is all zeros, with t = 0.
        total = flipped.sum(axis=0)
        return total / np.sqrt(np.maximum((n * squares - total**2) / (n - 1), 1e-300))

    t, clusters, p_values, _ = mne.stats.spatio_temporal_cluster_1samp_test(
        difference,
        threshold=stdtrit(n - 1, 1 - settings.cluster_forming_p / 2),
        n_permutations=settings.permutations,
        stat_fun=t_values,
        adjacency=neighbours,
        out_type="mask",
        buffer_size=None,
        rng=np.random.default_rng(settings.seed),
        verbose="error",
    )
    found = [(mask, t[mask].sum(), p) for mask, p in zip(clusters, p_values, strict=True)]
    return sorted(found, key=lambda cluster: -abs(cluster[1]))

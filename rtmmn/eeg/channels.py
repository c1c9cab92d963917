"""Which of a stream's channels are analysed, under which names and in which unit."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rtmmn.arrays import BoolArray, FloatArray, IntArray
from rtmmn.config.settings import Settings
from rtmmn.eeg.labels import clean, sensor_kind
from rtmmn.errors import InputError, did_you_mean, listing
from rtmmn.log import Channel, Notice, Stream

MOST_CHANNELS = 1024
RATES_HZ = (50, 50_000)
MOST_VALUES_PER_S = 5_000_000
FRONTO_CENTRAL = ("Fz", "F1", "F2", "FCz", "FC1", "FC2", "Cz")
UNITS = {"eeg": "µV", "mag": "fT", "grad": "fT/cm"}

_PREFIXES = {"": 1e6, "m": 1e3, "milli": 1e3, "u": 1.0, "μ": 1.0, "micro": 1.0, "n": 1e-3}
_PREFIXES["nano"] = 1e-3
_SCALES = {
    **{p + base: scale for p, scale in _PREFIXES.items() for base in ("v", "volt", "volts")},
    "t": 1e15,
    "tesla": 1e15,
    "ft": 1.0,
    "t/m": 1e13,
    "ft/cm": 1.0,
    "-6": 1.0,
    "-3": 1e3,  # MNE-LSL declares a power of ten
}
_COUNTS = ("count", "counts", "adc", "raw", "bits", "lsb", "digital")


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The analysed channels. Arrays have one entry for each."""

    names: tuple[str, ...]
    kind: str  # eeg, mag or grad
    rate_hz: float
    columns: IntArray  # in the stream
    scale: FloatArray  # from the stream's unit to `unit`
    scalp: BoolArray  # False for an auxiliary channel that was named as ROI or reference
    roi: IntArray
    reference: IntArray  # empty for none; every scalp channel for the average
    average_reference: bool
    bad: BoolArray  # according to the settings
    trigger_column: int | None
    notices: tuple[Notice, ...]

    @property
    def unit(self) -> str:
        return UNITS[self.kind]

    @cached_property
    def in_stream_order(self) -> bool:
        return bool((np.diff(self.columns) > 0).all())

    def reference_weights(self, good: BoolArray) -> FloatArray:
        """What each channel contributes to the reference, given which ones can be used."""
        weights = np.zeros(len(self.names))
        used = self.reference[good[self.reference]]
        weights[used] = 1 / max(len(used), 1)
        return weights

    def continuing(self, first: "Layout") -> "Layout":
        """This layout in the channel order of `first`, or an error if the two differ."""
        if abs(self.rate_hz / first.rate_hz - 1) > 1e-3:
            raise InputError(f"Its rate is {self.rate_hz:g} Hz instead of {first.rate_hz:g} Hz.")
        if set(self.names) != set(first.names):
            lost, new = set(first.names) - set(self.names), set(self.names) - set(first.names)
            raise InputError(
                f"Its channel labels differ (missing: {listing(sorted(lost))}; "
                f"new: {listing(sorted(new))})."
            )
        order = [self.names.index(name) for name in first.names]
        return replace(
            first,
            columns=self.columns[order],
            scale=self.scale[order],
            trigger_column=self.trigger_column,
        )


def described_channels(stream: Stream, labels: Sequence[str] = ()) -> list[Channel]:
    """One description per channel, with the user's labels, or else Ch1, Ch2, … if it has none."""
    if labels and len(labels) != stream.n_channels:
        raise InputError(
            f"eeg.labels has {len(labels)} names, but {stream.name!r} has {stream.n_channels} "
            "channels. Name every channel, in order."
        )
    fits = len(stream.channels) == stream.n_channels
    channels = stream.channels if fits else [Channel()] * stream.n_channels
    names = labels or [channel.label or f"Ch{i}" for i, channel in enumerate(channels, 1)]
    return [replace(channel, label=name) for channel, name in zip(channels, names, strict=True)]


class ChannelFinder:
    """Looks channels up by name, and explains a name that is missing or ambiguous."""

    def __init__(self, stream: Stream, labels: Sequence[str] = ()) -> None:
        self._stream = stream
        self.channels = described_channels(stream, labels)
        self.names = [clean(channel.label) for channel in self.channels]
        declared = [channel.label for channel in stream.channels if channel.label]
        self.unlabelled = ""
        if not labels and len(declared) != stream.n_channels:
            found = f"{len(declared)} channel labels ({listing(declared)})"
            self.unlabelled = (
                f"{stream.name!r} has {stream.n_channels} channels and "
                f"{found if declared else 'no channel labels'}. Name them with eeg.labels."
            )

    def find(self, name: str, setting: str) -> int:
        exact = [i for i, channel in enumerate(self.channels) if channel.label == name]
        wanted = clean(name).casefold()
        found = exact or [i for i, known in enumerate(self.names) if known.casefold() == wanted]
        if len(found) > 1:
            raise InputError(
                f"{self._stream.name!r} has more than one channel called {name!r} (numbers "
                f"{', '.join(str(i + 1) for i in found)}), and {setting} needs it. "
                "Correct the duplicate with eeg.labels."
            )
        if not found:
            raise InputError(
                f"{self._stream.name!r} has no channel {name!r}, which {setting} names. "
                + (self.unlabelled or did_you_mean(name, self.names))
            )
        return found[0]

    def find_all(self, names: Iterable[str], setting: str) -> list[int]:
        return list(dict.fromkeys(self.find(name, setting) for name in names))


def lay_out(stream: Stream, settings: Settings) -> Layout:
    """Apply the settings to an EEG stream's description."""
    check_limits(stream)
    eeg, finder = settings.eeg, ChannelFinder(stream, settings.eeg.labels)
    notices = [Notice("warning", "labels", finder.unlabelled)] if finder.unlabelled else []

    trigger = settings.markers.trigger_channel
    trigger_column = finder.find(trigger, "markers.trigger_channel") if trigger else None
    if trigger_column is None and stream.trigger_channel:
        trigger_column = [channel.label for channel in stream.channels].index(
            stream.trigger_channel
        )
    kinds = [sensor_kind(channel, stream.kind) for channel in finder.channels]
    if "eeg" not in kinds:  # some amplifiers call every electrode ExG
        kinds = ["eeg" if kind == "external" else kind for kind in kinds]
    for column in [*finder.find_all(eeg.ignore, "eeg.ignore"), trigger_column]:
        if column is not None:
            kinds[column] = "auxiliary"
    kind = next((k for k in UNITS if k in kinds and eeg.kind in (k, "auto")), None)
    if kind is None:
        raise InputError(
            f"{stream.name!r} has no {'EEG' if eeg.kind == 'auto' else eeg.kind} channel among "
            f"{listing(finder.names)}. Choose another stream, or correct eeg.labels or eeg.kind."
        )
    scalp = [column for column, found in enumerate(kinds) if found == kind]

    mode = eeg.reference[0].casefold() if len(eeg.reference) == 1 else ""
    named = () if mode in ("none", "average") else eeg.reference
    reference = scalp if mode == "average" else finder.find_all(named, "the reference")
    active = [column for column in scalp if not (named and column in reference)] or scalp
    central = [name for name in FRONTO_CENTRAL if name in {finder.names[i] for i in active}]
    roi = finder.find_all(settings.epochs.roi or central, "the ROI") or active
    if reference and set(reference) == set(roi):
        raise InputError(
            "The ROI and the reference are the same channels, so their difference is always "
            "zero. Name other channels with --roi or --reference."
        )
    if trigger_column in (*roi, *reference):
        raise InputError("The trigger channel cannot be part of the ROI or the reference.")
    columns = sorted({*scalp, *roi, *reference})
    bad = finder.find_all(eeg.bad, "eeg.bad")

    taken = ", ".join(finder.names[i] for i in roi[:16]) + (", …" if len(roi) > 16 else "")
    why = "as set" if settings.epochs.roi else "fronto-central" if central else "all channels"
    notices.append(Notice("info", "roi", f"ROI: {taken} ({why})."))
    if not reference and "biosemi" in f"{stream.name} {stream.xml}".casefold():
        text = "BioSemi data are unreferenced, and noisy until you give --reference."
        notices.append(Notice("warning", "reference", text))
    scale = _scale([finder.channels[i] for i in columns], stream, eeg.unit, notices)
    return Layout(
        names=_distinct([finder.names[i] for i in columns]),
        kind=kind,
        rate_hz=stream.rate_hz,
        columns=np.array(columns),
        scale=scale,
        scalp=np.isin(columns, scalp),
        roi=np.searchsorted(columns, roi),
        reference=np.searchsorted(columns, np.array(reference, dtype=int)),
        average_reference=mode == "average",
        bad=np.isin(columns, bad),
        trigger_column=trigger_column,
        notices=tuple(notices),
    )


def check_limits(stream: Stream) -> None:
    if stream.format == "string":
        raise InputError(f"{stream} carries text, so it cannot be the EEG. Choose one with --eeg.")
    if not (
        RATES_HZ[0] <= stream.rate_hz <= RATES_HZ[1]
        and stream.n_channels <= MOST_CHANNELS
        and stream.n_channels * stream.rate_hz <= MOST_VALUES_PER_S
    ):
        raise InputError(
            f"{stream} has {stream.n_channels} channels at {stream.rate_hz:g} Hz. The limits are "
            f"{RATES_HZ[0]} to {RATES_HZ[1]:,} Hz, {MOST_CHANNELS:,} channels and "
            f"{MOST_VALUES_PER_S:,} values a second."
        )


def _scale(
    channels: list[Channel], stream: Stream, unit: str | float | None, notices: list[Notice]
) -> FloatArray:
    if isinstance(unit, int | float):
        if unit == 0:
            raise InputError("eeg.unit cannot be 0. Give the µV that one count stands for.")
        return np.full(len(channels), float(unit))
    declared = [(unit or channel.unit).strip().casefold().replace(" ", "") for channel in channels]
    scales = {name: _unit_scale(name) for name in declared}
    unknown = {name for name, scale in scales.items() if scale is None}
    if unit and unknown:
        raise InputError(f"eeg.unit is {unit!r}. Use V, mV, uV, nV, or a number: µV per count.")
    if unknown & set(_COUNTS):
        raise InputError(
            f"{stream.name!r} sends raw counts. Set eeg.unit to the µV that one count stands for."
        )
    known = {scale for scale in scales.values() if scale is not None}
    if unknown and len(known) != 1:
        said = "no unit" if unknown == {""} else f"the unit {listing(unknown)}"
        text = f"{stream.name!r} declares {said}; µV is assumed. Set eeg.unit if that is wrong."
        notices.append(Notice("warning", "declared unit", text))
    assumed = known.pop() if len(known) == 1 else 1.0
    return np.array([scales[name] or assumed for name in declared])


def _unit_scale(unit: str) -> float | None:
    """Of a unit, which may have a factor in front: `0.1uv`."""
    match = re.fullmatch(r"(\d+\.?\d*(?:e-?\d+)?)([^\d.]+)", unit)
    if match and match[2] in _SCALES:
        return float(match[1]) * _SCALES[match[2]]
    return _SCALES.get(unit)


def _distinct(names: list[str]) -> tuple[str, ...]:
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return tuple(distinct)

"""Channel names as labs write them."""

import re
from collections.abc import Sequence

from rtmmn.log import Channel

_DECORATION = re.compile(r"^eeg[\s_:-]+(?=[a-z])|[\s.]+$|-(ref|le|avg?|[am][12])$", re.IGNORECASE)
_TEN_TWENTY = re.compile(r"(fp|af|fc|ft|cp|tp|po|[fctpoinma])(z|\d\d?)", re.IGNORECASE)
_LATERAL = re.compile(r"([afctpoinm]{1,3})(\d+)(h?)")
_TRIGGER = re.compile(
    r"trig|^trg|ttl|^din|digi|status|stim|^sti\b|^sti\d|marker|^events?$", re.IGNORECASE
)
_AUXILIARY = re.compile(
    r"eog|ecg|ekg|emg|aux|misc|^acc|^[xyz]_dir|gyro|^mag[_ ]?[xyz]|count|sample|packet|time"
    r"|batter|valid|interpol|gsr|eda|resp|temp|^erg|plet|ppg|pulse|photo|audio|imped|^bip|gaze"
    r"|pupil|eye|^[hv]eo|^[ils]o\d$|^[lr]oc$|chin",
    re.IGNORECASE,
)
_EXTERNAL = re.compile(r"exg|^ex\d$", re.IGNORECASE)
_SENSORS = {"mag": "mag", "megmag": "mag", "grad": "grad", "meggradplanar": "grad"}
# Types that say nothing, or that a driver gives to every channel alike.
_EEG_TYPES = ("", "eeg", "data", "exg", "signal", "unknown", "other", "meg")


def clean(label: str) -> str:
    """`FP1`, `fp1.` and `EEG Fp1-Ref` all become `Fp1`."""
    name = _DECORATION.sub("", label.strip()) or label.strip()
    if match := _TEN_TWENTY.fullmatch(name):
        return match[1].upper().replace("FP", "Fp") + match[2].lower()
    return name


def mirror_channels(names: Sequence[str]) -> list[int]:
    """For each channel, its partner across the midline, such as F4 for F3, or else itself."""
    places = {name.casefold(): index for index, name in enumerate(names)}
    lateral = [match for name in places if (match := _LATERAL.fullmatch(name))]
    mirror = list(range(len(names)))
    # Caps that count through lettered bundles, as in A1 to A32, say nothing about sides.
    if all(int(match[2]) <= 12 for match in lateral):
        for match in lateral:
            number, own = int(match[2]), places[match[0]]
            other = number + 1 if number % 2 else number - 1
            mirror[own] = places.get(f"{match[1]}{other}{match[3]}", own)
    return mirror


def sensor_kind(channel: Channel, stream_kind: str) -> str:
    """`eeg`, `mag`, `grad`, `trigger`, `auxiliary`, or `external` for what may be either.

    The label counts too, as types often lie.
    """
    declared = channel.kind.strip().casefold()
    if declared in _SENSORS:
        return _SENSORS[declared]
    if _TRIGGER.search(declared) or _TRIGGER.search(channel.label):
        return "trigger"
    is_eeg = declared in (*_EEG_TYPES, stream_kind.casefold())
    if not is_eeg or _AUXILIARY.search(channel.label):
        return "auxiliary"
    return "external" if _EXTERNAL.search(channel.label) else "eeg"

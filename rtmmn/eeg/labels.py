"""Channel names as labs write them."""

import re

from rtmmn.log import Channel

_DECORATION = re.compile(r"^eeg[\s_:-]+(?=[a-z])|[\s.]+$|-(ref|le|avg?|[am][12])$", re.IGNORECASE)
_TEN_TWENTY = re.compile(r"(fp|af|fc|ft|cp|tp|po|[fctpoinma])(z|\d\d?)", re.IGNORECASE)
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

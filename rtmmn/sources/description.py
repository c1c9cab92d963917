"""The XML in which LSL and XDF describe a stream."""

from xml.etree import ElementTree

from rtmmn.errors import InputError
from rtmmn.log import Channel, Stream

FORMATS = {
    "float32": "<f4",
    "double64": "<f8",
    "int8": "i1",
    "int16": "<i2",
    "int32": "<i4",
    "int64": "<i8",
    "string": "O",
}


def parse_description(xml: str) -> Stream:
    try:
        info = ElementTree.fromstring(xml)
        channels = [
            Channel(
                _text(entry, "label") or _text(entry, "name"),
                _text(entry, "type"),
                _text(entry, "unit"),
            )
            for entry in info.findall("desc/channels/channel") or info.findall("desc/channel")
        ]
        stream = Stream(
            name=_text(info, "name"),
            kind=_text(info, "type"),
            n_channels=int(_text(info, "channel_count")),
            rate_hz=float(_text(info, "nominal_srate") or 0),
            format=_text(info, "channel_format"),
            channels=tuple(channels),
            host=_text(info, "hostname"),
            source_id=_text(info, "source_id"),
            uid=_text(info, "uid"),
            xml=xml,
        )
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"A stream's description cannot be read: {error}.") from None
    if stream.format not in FORMATS or not 0 < stream.n_channels <= 100_000:
        raise InputError(
            f"{stream} declares {stream.n_channels} channels of format {stream.format!r}, "
            "which cannot be read."
        )
    return stream


def description_xml(stream: Stream, **extras: str) -> str:
    """The source's own XML where there is one. `extras` become entries of `desc`."""
    if stream.xml:
        return stream.xml
    info = _element(
        "info",
        name=stream.name,
        type=stream.kind,
        channel_count=str(stream.n_channels),
        nominal_srate=repr(float(stream.rate_hz)),
        channel_format=stream.format,
        source_id=stream.source_id,
        uid=stream.uid,
        hostname=stream.host,
    )
    desc = _element("desc", **extras)
    if stream.channels:
        ElementTree.SubElement(desc, "channels").extend(
            _element("channel", label=entry.label, type=entry.kind, unit=entry.unit)
            for entry in stream.channels
        )
    info.append(desc)
    return '<?xml version="1.0"?>' + ElementTree.tostring(info, encoding="unicode")


def extra(stream: Stream, name: str) -> str:
    return _text(ElementTree.fromstring(stream.xml), f"desc/{name}")


def _text(element: ElementTree.Element, tag: str) -> str:
    return (element.findtext(tag) or "").strip()


def _element(tag: str, /, **children: str) -> ElementTree.Element:
    element = ElementTree.Element(tag)
    for name, text in children.items():
        # XML cannot hold control characters, and one would make the whole file unreadable.
        legal = "".join(letter for letter in text if letter >= " " or letter in "\t\n")
        ElementTree.SubElement(element, name).text = legal
    return element

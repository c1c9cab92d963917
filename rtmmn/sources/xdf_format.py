"""The bytes of an XDF file: chunks, and the samples in them."""

import struct
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from rtmmn.arrays import FloatArray
from rtmmn.errors import InputError
from rtmmn.log import Stream
from rtmmn.sources.description import FORMATS

MAGIC = b"XDF:"
FILE_HEADER, STREAM_HEADER, SAMPLES, CLOCK_OFFSET, BOUNDARY, FOOTER = range(1, 7)
BOUNDARY_BYTES = bytes.fromhex("43a546dccbf5410fb30ed5467383cbe4")
DAMAGE = 0  # not in the format: stands for bytes that had to be skipped
LONGEST_CHUNK = 2**30
OFFSET = struct.Struct("<dd")
_STAMP = struct.Struct("<d")
_HEAD = struct.Struct("<HI")


def read_chunks(path: Path, skim: Container[int] = ()) -> Iterator[tuple[int, int, bytes]]:
    """Yield (tag, stream number, content) for each complete chunk.

    Sample chunks of the streams in `skim` give only their first bytes, which hold the sample
    count and the first stamp. After damage, reading resumes at the next boundary.
    """
    size = path.stat().st_size
    with path.open("rb", buffering=2**16) as file:
        if file.read(4) != MAGIC:
            raise InputError(f"{path} is not an XDF file: it does not start with 'XDF:'.")
        at = 4
        while at < size:
            width = file.read(1)[0]
            length = int.from_bytes(file.read(width), "little") if width in (1, 4, 8) else 0
            end = at + 1 + width + length
            if length < 2 or end > size:
                yield DAMAGE, 0, b""
                at = _after_boundary(file, at + 1, size)
                continue
            if length > LONGEST_CHUNK:
                raise InputError(
                    f"{path} has a chunk of {length:,} bytes, and the limit is {LONGEST_CHUNK:,}. "
                    "Save it in smaller chunks."
                )
            head = file.read(min(length, 6))
            tag, number = _HEAD.unpack(head.ljust(6, b"\0"))
            rest = length - len(head)
            if tag == SAMPLES and number in skim:
                yield tag, number, file.read(min(rest, 18))
            elif tag in (STREAM_HEADER, SAMPLES, CLOCK_OFFSET, FOOTER):
                yield tag, number, file.read(rest)
            at = file.seek(end)


def _after_boundary(file: BinaryIO, at: int, size: int) -> int:
    while at < size:
        file.seek(at)
        if (found := file.read(2**20).find(BOUNDARY_BYTES)) >= 0:
            return file.seek(at + found + len(BOUNDARY_BYTES))
        at += 2**20 - len(BOUNDARY_BYTES)
    return size


def read_count(content: bytes, at: int = 0) -> tuple[int, int]:
    """A variable-width number, and the position after it."""
    width = content[at]
    if width not in (1, 4, 8):
        raise ValueError("not a count")
    return int.from_bytes(content[at + 1 : at + 1 + width], "little"), at + 1 + width


class SampleDecoder:
    """Decodes one stream's chunks in order, since a stamp may be left to follow from the last."""

    def __init__(self, stream: Stream) -> None:
        self._dtype, self._n_channels = np.dtype(FORMATS[stream.format]), stream.n_channels
        self._size = self._dtype.itemsize * stream.n_channels
        row = ("values", self._dtype, (stream.n_channels,))
        self._stamped = np.dtype([("flag", "u1"), ("stamp", "<f8"), row])
        self._unstamped = np.dtype([("flag", "u1"), row])
        self._period_s = 1 / stream.rate_hz if stream.rate_hz > 0 else 0.0
        self.last_s = np.nan

    def decode(self, content: bytes) -> tuple[FloatArray, NDArray[Any]] | None:
        """The stamps and values, or None for a chunk whose content does not add up."""
        try:
            n, at = read_count(content)
            if n > len(content):
                raise ValueError("more samples than bytes")
            stamps, values = (self._strings if self._dtype.hasobject else self._numbers)(
                content, n, at
            )
        except (ValueError, IndexError, struct.error):
            self.last_s = np.nan
            return None
        if n:
            self.last_s = stamps[-1]
        return stamps, values

    def _numbers(self, content: bytes, n: int, at: int) -> tuple[FloatArray, NDArray[Any]]:
        n_stamps, odd = divmod(len(content) - at - n * (1 + self._size), 8)
        if odd or not 0 <= n_stamps <= n:
            raise ValueError("wrong length")
        if n_stamps == n:
            rows = np.frombuffer(content, self._stamped, n, at)
            if content[at :: self._size + 9].count(8) != n:
                raise ValueError("wrong flags")
            return rows["stamp"].copy(), rows["values"]
        if n_stamps == 1 and content[at] == 8:
            if content[at + self._size + 9 :: self._size + 1].count(0) != n - 1:
                raise ValueError("wrong flags")
            stamps = _STAMP.unpack_from(content, at + 1)[0] + self._period_s * np.arange(n)
            return stamps, np.frombuffer(content, self._unstamped, n, at + 8)["values"]

        given, parts, size = [], [], self._size
        for _ in range(n):
            stamp, at = _read_stamp(content, at)
            given.append(stamp)
            parts.append(content[at : at + size])
            at += size
        if at != len(content):
            raise ValueError("wrong length")
        return self._filled(given), np.frombuffer(b"".join(parts), self._dtype).reshape(n, -1)

    def _strings(self, content: bytes, n: int, at: int) -> tuple[FloatArray, NDArray[Any]]:
        given, texts = [], []
        for _ in range(n):
            stamp, at = _read_stamp(content, at)
            given.append(stamp)
            for _ in range(self._n_channels):
                length, at = read_count(content, at)
                texts.append(content[at : at + length])
                at += length
        if at != len(content):
            raise ValueError("wrong length")
        return self._filled(given), np.array(texts, dtype=object).reshape(n, self._n_channels)

    def _filled(self, given: list[float | None]) -> FloatArray:
        stamps, anchor_s, since = [], self.last_s, 0
        for stamp in given:
            anchor_s, since = (anchor_s, since + 1) if stamp is None else (stamp, 0)
            stamps.append(anchor_s + since * self._period_s)
        return np.array(stamps, dtype=float)


def _read_stamp(content: bytes, at: int) -> tuple[float | None, int]:
    if content[at] == 8:
        return _STAMP.unpack_from(content, at + 1)[0], at + 9
    if content[at]:
        raise ValueError("wrong flag")
    return None, at + 1


def chunk(tag: int, content: bytes, number: int | None = None) -> bytes:
    head = struct.pack("<H", tag) if number is None else _HEAD.pack(tag, number)
    return _count(len(head) + len(content)) + head + content


def encode_samples(stream: Stream, stamps: FloatArray, values: NDArray[Any]) -> bytes:
    """A sample chunk's content. Every sample keeps its own stamp."""
    if stream.format == "string":
        rows = [
            b"\x08" + _STAMP.pack(stamp) + b"".join(_count(len(text)) + text for text in row)
            for stamp, row in zip(stamps, values, strict=True)
        ]
        return _count(len(stamps)) + b"".join(rows)
    row = ("values", FORMATS[stream.format], (stream.n_channels,))
    packed = np.empty(len(stamps), [("flag", "u1"), ("stamp", "<f8"), row])
    packed["flag"], packed["stamp"], packed["values"] = 8, stamps, values
    return _count(len(stamps)) + packed.tobytes()


def _count(n: int) -> bytes:
    width = 1 if n < 2**8 else 4 if n < 2**32 else 8
    return bytes([width]) + n.to_bytes(width, "little")

"""What a file or the network offers: streams, channels, and marker codes with their counts."""

import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from rtmmn.config.settings import Settings
from rtmmn.eeg.channels import described_channels
from rtmmn.eeg.labels import sensor_kind
from rtmmn.eeg.markers import TriggerReader, as_text
from rtmmn.log import Notice, Stream
from rtmmn.sources import choice, xdf
from rtmmn.sources.files import TABLE_SUFFIXES, is_xdf

MOST_CODES = 10_000  # distinct ones that are counted


@dataclass
class Offer:
    stream: Stream
    codes: dict[str, Counter[str]] = field(default_factory=dict)  # by channel
    _triggers: dict[int, TriggerReader] = field(default_factory=dict)

    def count(self, values: NDArray[Any], mask: int, columns: Iterable[int] | None = None) -> None:
        """Count the codes in these samples: a marker stream's own, or a trigger channel's."""
        channels = described_channels(self.stream)
        is_markers = choice.is_marker_like(self.stream)
        for at, column in enumerate(self.code_columns if columns is None else columns):
            found = values[:, column if columns is None else at]
            if not is_markers:
                found = self._triggers.setdefault(column, TriggerReader(mask)).read(found)[1]
            counts = self.codes.setdefault(channels[column].label, Counter())
            for text in map(as_text, found):
                if text in counts or len(counts) < MOST_CODES:
                    counts[text] += 1

    @property
    def code_columns(self) -> list[int]:
        stream = self.stream
        if stream.kind == choice.OWN_KIND:
            return []
        kinds = [sensor_kind(channel, stream.kind) for channel in described_channels(stream)]
        return [i for i, k in enumerate(kinds) if k == "trigger" or choice.is_marker_like(stream)]


def file_offers(path: Path, settings: Settings) -> tuple[list[Offer], list[Notice]]:
    mask = settings.markers.mask
    if is_xdf(path):
        entries, notices = xdf.survey(path)
        offers = [Offer(entry.stream) for entry in entries]
        for offer, entry in zip(offers, entries, strict=True):
            if offer.code_columns:
                for part in entry.markers or xdf.blocks(path, entry, entries, []):
                    offer.count(part.values, mask)
        return offers, notices
    if path.suffix.lower() in TABLE_SUFFIXES:
        from rtmmn.sources.muse_csv import load_csv

        stream, samples = load_csv(path)
        offer = Offer(stream)
        offer.count(samples.values, mask)
        return [offer], []

    from rtmmn.sources import bids, mne_files

    raw = mne_files.open_raw(path)
    signal = Offer(mne_files.describe(path, raw)[0])
    if columns := signal.code_columns:
        signal.count(raw.get_data(columns, verbose="error").T, mask, columns)
    stream, markers = bids.events(path, settings) or mne_files.annotations(raw)
    events = Offer(replace(stream, n_samples=len(markers.stamps)))
    events.count(markers.values, mask)
    return [signal, events], []


def network_offers(settings: Settings, listen_s: float) -> list[Offer]:
    """Codes cannot be asked for, so this listens for them."""
    from pylsl.util import LostError
    from pylsl.util import TimeoutError as LslTimeoutError

    from rtmmn.sources.lsl import Network, connect

    offers, inlets = [], []
    for seen, info in sorted(Network().visible().items(), key=lambda item: str(item[0])):
        try:
            inlet, stream = connect(info, listen=False)
            offers.append(Offer(stream))
            if offers[-1].code_columns and listen_s:
                inlet.open_stream(2)
                inlets.append((offers[-1], inlet))
        except (LostError, LslTimeoutError):
            offers.append(Offer(seen))
    until_s = time.monotonic() + listen_s
    while inlets and time.monotonic() < until_s:
        time.sleep(0.05)
        for offer, inlet in list(inlets):
            try:
                offer.count(inlet.pull_chunk(as_numpy=True)[0], settings.markers.mask)
            except LostError:
                inlets.remove((offer, inlet))
    return offers

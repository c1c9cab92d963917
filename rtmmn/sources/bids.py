"""The `events.tsv` and `channels.tsv` beside a BIDS recording."""

import re
from pathlib import Path

import numpy as np

from rtmmn.config.settings import Settings
from rtmmn.errors import InputError
from rtmmn.log import Channel, Samples, Stream
from rtmmn.sources.choice import stimulus_codes
from rtmmn.sources.tables import find_column, numbers, read_user_table, require_column

CODE_COLUMNS = ("value", "trial_type")


def sidecar(path: Path, suffix: str) -> Path | None:
    match = re.fullmatch(r"(.+?)(_split-\d+)?_(eeg|meg|ieeg)\.\w+", path.name)
    beside = path.with_name(f"{match[1]}_{suffix}.tsv") if match else None
    return beside if beside and beside.is_file() else None


def channel_table(path: Path) -> tuple[dict[str, str], list[str]]:
    """Each channel's type, and the bad channels."""
    if (beside := sidecar(path, "channels")) is None:
        return {}, []
    table = read_user_table(beside, ("name", "type"))
    names = table[require_column(table, "name", beside)]
    kinds = dict(zip(names, table[require_column(table, "type", beside)], strict=True))
    status = find_column(table, "status")
    # MNE knows MEG sensors better than BIDS's many names for them.
    kinds = {name: kind for name, kind in kinds.items() if not kind.upper().startswith("MEG")}
    return kinds, list(names[table[status].str.lower() == "bad"]) if status else []


def events(path: Path, settings: Settings) -> tuple[Stream, Samples] | None:
    """The events as a marker stream: the code, then any features."""
    if (beside := sidecar(path, "events")) is None:
        return None
    table = read_user_table(beside, ("onset",))
    onsets_s = numbers(table, require_column(table, "onset", beside), beside)
    if settings.markers.channel:
        column = require_column(table, settings.markers.channel, beside)
    else:
        book = stimulus_codes(settings)
        present = [given for name in CODE_COLUMNS if (given := find_column(table, name))]
        if not present:
            raise InputError(
                f"{beside.name} has neither a `value` nor a `trial_type` column. "
                "Name the one with the codes as markers.channel."
            )
        found = {name: list(map(book.find, table[name])) for name in present}
        n_codes = {name: len({*codes} - {None}) for name, codes in found.items()}
        column = max(present, key=n_codes.__getitem__)
        # MNE-BIDS numbers `value` by itself and keeps the real codes in `trial_type`.
        if any(n_codes[name] == n_codes[column] and found[name] != found[column] for name in found):
            raise InputError(
                f"In {beside.name} both `value` and `trial_type` have your codes, on different "
                "rows. Name the right column with --set markers.channel=trial_type (or value)."
            )

    cells = [table[column].tolist()]
    for name in () if settings.markers.field else settings.markers.features:
        cells.append(numbers(table, require_column(table, name, beside), beside).tolist())
    names = [column, *settings.markers.features][: len(cells)]
    stream = Stream(
        name=beside.name,
        kind="Markers",
        n_channels=len(cells),
        rate_hz=0,
        format="string",
        channels=tuple(map(Channel, names)),
        code_column=0,
    )
    values = np.array([[str(cell).encode() for cell in row] for row in cells], dtype=object).T
    order = np.argsort(onsets_s, kind="stable")[: np.isfinite(onsets_s).sum()]
    return stream, Samples("markers", onsets_s[order], values[order])

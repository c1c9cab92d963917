"""CSV and TSV tables, as people and spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rtmmn.arrays import FloatArray
from rtmmn.errors import InputError, did_you_mean

if TYPE_CHECKING:
    import pandas as pd

SEPARATORS = "\t;,|"
MISSING = frozenset({"", "n/a", "na", "nan", "#n/a", "null", "none", "-"})
_ROWS_TO_FIND_HEADER = 60
_NUMBER = re.compile(r"[+-]?(\d[\d.,]*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
# For each decimal mark: a number in that style, with or without marks between thousands.
_STYLES = {
    mark: re.compile(
        rf"[+-]?([1-9]\d{{0,2}}([{group} '’]\d{{3}})+|\d+|(?=[{mark}]\d))([{mark}]\d*)?"
        r"([eE][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}


def read_user_table(path: Path, expect: Iterable[str] = ()) -> "pd.DataFrame":
    """Read a table as stripped text cells, indexed by their line in the file.

    Titles above the header, empty rows and repeats of the header are left out. Naming some
    columns in `expect` finds the header even where a title is as wide as the table.
    """
    import pandas as pd

    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None
    wanted = set(map(_folded, expect))
    _, separator, header_line = max(
        (_find_header(text, separator, wanted) for separator in SEPARATORS), key=lambda c: c[0]
    )
    try:
        rows = dict(_rows(text, separator, header_line))
    except csv.Error as error:
        raise InputError(f"{path} cannot be read {error}. Check its quotation marks.") from None
    header = rows.pop(header_line, None)
    if header is None:
        raise InputError(f"{path} is empty. It needs a header, then one row per line.")
    while not header[-1]:
        header.pop()
    width = len(header)
    for line, row in rows.items():
        if len(row) != width:
            if any(row[width:]):
                raise InputError(
                    f"Line {line} of {path} has more cells than the header's {width}. "
                    f"Name every column, and quote any cell that holds {separator!r}."
                )
            row[:] = (row + [""] * width)[:width]
    rows = {line: row for line, row in rows.items() if row != header}
    table = pd.DataFrame(list(rows.values()), index=list(rows), columns=header, dtype=object)
    table.attrs["separator"] = separator
    return table


def find_column(table: "pd.DataFrame", name: str) -> str | None:
    """The column with this name; letter case, spaces and underscores do not count."""
    columns = list(table.columns)
    found = [c for c in columns if c == name] or [c for c in columns if _folded(c) == _folded(name)]
    if len(found) > 1:
        raise InputError(f"The table has {len(found)} columns called {name!r}. Rename all but one.")
    return found[0] if found else None


def require_column(table: "pd.DataFrame", name: str, path: Path) -> str:
    """Like `find_column`, for a column that must be there."""
    column = find_column(table, name)
    if column is None:
        raise InputError(f"{path} has no column {name!r}. {did_you_mean(name, table.columns)}")
    return column


def numbers(table: "pd.DataFrame", column: str, path: Path) -> FloatArray:
    """A column's finite numbers, with NaN for missing ones."""
    cells = table[column].to_numpy(dtype=object)
    semicolons = table.attrs.get("separator") == ";"
    try:
        values = cells.astype(float)
        if not semicolons and not np.isinf(values).any():
            return values
    except ValueError:
        pass

    lines = dict(zip(cells[::-1], table.index[::-1], strict=True))
    texts = {
        cell: " ".join(cell.replace("−", "-").split())
        for cell in dict.fromkeys(cells)
        if cell.casefold() not in MISSING
    }
    points, commas = (
        {cell: _number(text, mark) for cell, text in texts.items()} for mark in _STYLES
    )
    fitting = [style for style in (points, commas) if None not in style.values()]

    def refuse(cell: str, reason: str) -> InputError:
        return InputError(f"Line {lines[cell]} of {path} has {cell[:40]!r} in {column!r}, {reason}")

    if not fitting:
        likelier = min(points, commas, key=lambda style: list(style.values()).count(None))
        cell = next(cell for cell, value in likelier.items() if value is None)
        raise refuse(cell, "where a number is needed. Write one like 1189.5, with no unit, or n/a.")
    unclear = [cell for cell in texts if points[cell] != commas[cell]] if len(fitting) > 1 else []
    # Only a program that writes decimal commas puts points between thousands, and it then
    # separates cells with semicolons.
    if unclear and ("," in unclear[0] or (semicolons and _dwarfed(unclear, points))):
        raise refuse(
            unclear[0],
            f"which may be {points[unclear[0]]:g} or {commas[unclear[0]]:g}. "
            "Save the table with decimal points and no marks between thousands.",
        )
    return np.array([fitting[0].get(cell, np.nan) for cell in cells], dtype=float)


def _dwarfed(cells: list[str], values: dict[str, float | None]) -> bool:
    """Whether these cells are the column's smallest, as `1.189` would be beside `841`."""
    unclear = set(cells)
    others = [abs(value) for cell, value in values.items() if value and cell not in unclear]
    return bool(others) and min(others) > max(abs(values[cell] or 0) for cell in cells)


def _number(text: str, mark: str) -> float | None:
    if not _STYLES[mark].fullmatch(text):
        return None
    value = float(re.sub(rf"[^\deE+\-{mark}]", "", text).replace(",", "."))
    return value if np.isfinite(value) else None


def _folded(name: str) -> str:
    return re.sub(r"[\s_]", "", name).casefold()


def _rows(text: str, separator: str, first_line: int = 0) -> Iterator[tuple[int, list[str]]]:
    """Rows that hold anything, each with its first line's number."""
    skipped = max(first_line - 1, 0)
    reader = csv.reader(
        islice(io.StringIO(text), skipped, None),
        delimiter=separator,
        skipinitialspace=True,
        strict=first_line > 0,
    )
    line = skipped + 1
    try:
        for cells in reader:
            row = list(map(str.strip, cells))
            if any(row):
                yield line, row
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        if first_line:
            raise csv.Error(f"from line {line} ({error})") from None


def _find_header(text: str, separator: str, wanted: set[str]) -> tuple[tuple[int, ...], str, int]:
    """How well a separator fits, and the header's line if it is the right one."""
    rows = list(islice(_rows(text[:200_000], separator), _ROWS_TO_FIND_HEADER))
    if not rows:
        return (0,), separator, 1
    width = Counter(len(row) for _, row in rows[::-1]).most_common(1)[0][0]
    filled = max(sum(map(bool, row)) for _, row in rows if len(row) == width)

    def merit(row: list[str]) -> tuple[int, int]:
        names = [cell for cell in row if cell and not _NUMBER.fullmatch(cell)]
        return len(wanted.intersection(map(_folded, names))), min(len(names), filled)

    # The header is the fullest row of names above the first row of numbers.
    above = next((i for i, (_, row) in enumerate(rows) if merit(row)[1] == 0), len(rows))
    line, header = max(rows[: max(above, 1)], key=lambda item: merit(item[1]))
    return (*merit(header), width > 1 and len(header) > 1), separator, line

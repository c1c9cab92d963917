"""Results folders, and the tables and summaries in them."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import to_json

from rtmmn import __version__
from rtmmn.arrays import FloatArray
from rtmmn.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1
MISSING = "n/a"
ROWS_AT_ONCE = 2000
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_FORMULA = re.compile(r"\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def new_folder(out: Path | None, kind: str) -> Path:
    """Claim a folder for new results. One that holds anything is refused."""
    if out is not None:
        check_unused(out)
        out.mkdir(parents=True, exist_ok=True)
        return out
    stem = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{kind}"
    for number in count(1):
        folder = Path("rtmmn-results", stem if number == 1 else f"{stem}_{number}")
        try:
            folder.mkdir(parents=True)
            break
        except FileExistsError:
            continue
    return folder


def check_unused(out: Path | None) -> None:
    """Refuse an --out that is taken, before any long work."""
    if out is not None and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is not empty, and nothing is overwritten. Choose another --out.")


def cell(value: object) -> str:
    """A value as a table holds it. Text that a spreadsheet would run gets a leading apostrophe."""
    if not isinstance(value, str):
        return MISSING if value is None or value != value else str(value)
    text = _CONTROL.sub(" ", value)
    if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if '"' in text else text


def as_line(cells: Iterable[object]) -> str:
    return "\t".join(map(cell, cells))


def write_table(path: Path, table: "Mapping[str, Any] | pd.DataFrame") -> None:
    """Write equally long columns, with numbers at full precision."""
    columns = [_as_array(table[name]) for name in table]
    with path.open("x", encoding="utf-8", newline="") as file:
        file.write(as_line(table) + "\n")
        for first in range(0, max(map(len, columns), default=0), ROWS_AT_ONCE):
            cells = [_cells(column[first : first + ROWS_AT_ONCE]) for column in columns]
            file.writelines("\t".join(row) + "\n" for row in zip(*cells, strict=True))


def _as_array(column: Any) -> NDArray[Any]:
    is_float = isinstance(getattr(column, "dtype", None), np.dtype) and column.dtype.kind == "f"
    return np.asarray(column, dtype=float if is_float else object)


def _cells(column: NDArray[Any]) -> Iterable[str]:
    if column.dtype.kind == "f":
        return number_cells(column)
    return map(lru_cache(4096, typed=True)(cell), column.tolist())


def number_cells(values: FloatArray) -> list[str]:
    """At full precision, in a tenth of the time that `repr` takes."""
    text = to_json(values.tolist()).decode()[1:-1]
    return text.replace("NaN", MISSING).replace("Infinity", "inf").split(",")


def read_table(path: Path) -> "pd.DataFrame":
    """Read a table of ours. Only `n/a` is missing, since `null` is the name of a model."""
    import pandas as pd

    text = dict.fromkeys(["marker", "contrast", "bad_channels"], str)
    return pd.read_csv(
        path,
        sep="\t",
        keep_default_na=False,
        na_values=[MISSING],
        dtype=text,
    )


def plain(value: Any) -> Any:
    """A value as strict JSON holds it: NaN becomes null and infinity the text `inf`."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return str(value) if isinstance(value, Path) else value


def versioned(summary: Mapping[str, Any]) -> dict[str, Any]:
    return plain({"format_version": FORMAT_VERSION, "software_version": __version__, **summary})


def write_summary(folder: Path, summary: Mapping[str, Any]) -> None:
    """Write `summary.json` in one step, so that it is either whole or absent."""
    partial = folder / "summary.json.partial"
    text = json.dumps(versioned(summary), indent=2, ensure_ascii=False)
    partial.write_text(text + "\n", encoding="utf-8")
    partial.replace(folder / "summary.json")


def read_summary(folder: Path) -> dict[str, Any]:
    path = folder / "summary.json"
    try:
        summary = json.loads(path.read_text(encoding="utf-8"))
        version = int(summary["format_version"])
    except FileNotFoundError:
        raise InputError(f"{folder} is not a results folder: it has no summary.json.") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged, or was not written by rtmmn.") from None
    if version > FORMAT_VERSION:
        raise InputError(f"{folder} was written by a newer rtmmn. Upgrade to open it.")
    return summary

"""One self-contained HTML page from headings, text, tables and figures."""

import base64
import io
import math
import warnings
from collections.abc import Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rtmmn import __version__
from rtmmn.output.folder import MISSING
from rtmmn.output.style import styled

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MOST_ROWS = 500


class Report:
    """Blocks appear in the order added. All text is plain text, and is escaped."""

    def __init__(self, title: str, subtitle: str = "") -> None:
        self.title, self.subtitle = title, subtitle
        self._blocks: list[dict[str, Any]] = []

    def section(self, heading: str) -> None:
        """Start a section, which the page's menu lists."""
        self._add("section", text=heading)

    def heading(self, text: str) -> None:
        """A heading within a section."""
        self._add("heading", text=text)

    def text(self, paragraph: str) -> None:
        self._add("text", text=paragraph)

    def warning(self, text: str) -> None:
        """Something that the reader must know before trusting the results."""
        self._add("warning", text=text)

    def facts(self, facts: Mapping[str, object]) -> None:
        """A row of headline values, each under its label."""
        self._add("facts", facts={label: shown(value) for label, value in facts.items()})

    def code(self, text: str, caption: str) -> None:
        """Verbatim text, such as settings, folded under its caption."""
        self._add("code", text=text, caption=caption)

    def table(
        self, table: "Mapping[str, Any] | pd.DataFrame", caption: str = "", *, folded: bool = False
    ) -> None:
        """Equally long columns. Numbers get three significant digits; pass text for any other."""
        columns = [list(table[name]) for name in table]
        self._add(
            "table",
            header=list(table),
            numeric=[any(isinstance(value, Real) for value in column) for column in columns],
            rows=list(zip(*(map(shown, column[:MOST_ROWS]) for column in columns), strict=True)),
            left_out=max(0, max(map(len, columns), default=0) - MOST_ROWS),
            caption=caption,
            folded=folded,
        )

    def figure(self, figure: "Figure", caption: str = "") -> None:
        """Embed a figure as SVG. Give dense artists `rasterized=True` to keep the page small."""
        self._add("figure", svg=base64.b64encode(_svg(figure)).decode(), caption=caption)

    def html(self) -> str:
        from jinja2 import Environment, PackageLoader, StrictUndefined

        pages = Environment(
            loader=PackageLoader("rtmmn.output"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        return pages.get_template("report.html").render(
            title=self.title, subtitle=self.subtitle, blocks=self._blocks, version=__version__
        )

    def write(self, path: Path) -> None:
        """Write the page in one step, so that it is either whole or absent."""
        partial = path.with_name(path.name + ".partial")
        partial.write_text(self.html(), encoding="utf-8", errors="replace")
        partial.replace(path)

    def _add(self, kind: str, **content: Any) -> None:
        number = 1 + sum(block["kind"] == kind for block in self._blocks)
        self._blocks.append({"kind": kind, "number": number, **content})


def shown(value: object) -> str:
    """A value as a reader wants to see it."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Integral) or not isinstance(value, Real):
        return MISSING if value is None else str(value)
    number = float(value) + 0.0  # no negative zero
    if math.isnan(number):
        return MISSING
    text = f"{number:.0f}" if 100 <= abs(number) < 1e7 else f"{number:.3g}"
    return text.replace("inf", "∞").replace("-", "−")


@styled
def _svg(figure: "Figure") -> bytes:
    from matplotlib.text import Text
    from matplotlib.ticker import LogFormatterMathtext, NullFormatter

    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            # A log axis writes its labels as mathtext, which is switched off.
            if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
                axis.set_major_formatter("{x:g}")
            if isinstance(axis.get_minor_formatter(), LogFormatterMathtext):
                axis.set_minor_formatter(NullFormatter())
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    image = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text
        figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return image.getvalue()

"""Colours and figure style, shared by reports and the window. Importing this loads no library."""

import zlib
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

if TYPE_CHECKING:
    from matplotlib.figure import Figure

P = ParamSpec("P")
T = TypeVar("T")

INK, MUTED, GRID = "#1f2933", "#66727f", "#dde2e7"
# Okabe and Ito's colours, with some of Paul Tol's, which stay apart in colour blindness.
CYCLE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#882255", "#999933")
CONDITIONS = {
    "standard": "#0072b2",
    "deviant": "#d55e00",
    "difference": "#009e73",
    "context": "#999999",
}
FAMILIES = {
    "null": "#bbbbbb",
    "DD": "#707070",
    "control": "#999999",
    "SSA": "#0072b2",
    "BLsurp": "#e69f00",
    "BLpwpe": "#d55e00",
    "BLmadj": "#cc79a7",
    "IF": "#56b4e9",
    "AF": "#999933",
    "TP": "#009e73",
    "Kalman": "#882255",
    "kalman": "#882255",  # as its models begin
}
SEQUENTIAL, DIVERGING = "viridis", "RdBu_r"  # names of matplotlib colour maps
WIDTH_IN = 9.6  # fills a report's column

_RC: dict[Any, Any] = {
    "text.parse_math": False,  # a marker code may hold dollar signs
    "text.usetex": False,
    "svg.fonttype": "none",  # text stays editable, and the browser finds glyphs for any script
    "svg.hashsalt": "rtmmn",
    "savefig.dpi": 150,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": f"cycler('color', {list(CYCLE)})",
    "axes.xmargin": 0,
    "lines.linewidth": 1.5,
    "legend.frameon": False,
    "grid.color": GRID,
    "image.interpolation": "nearest",
    **dict.fromkeys(["axes.edgecolor", "xtick.color", "ytick.color"], MUTED),
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], INK),
}


def family_colour(name: str) -> str:
    """The colour of a family or of one of its models; always the same one for any other name."""
    spare = CYCLE[zlib.crc32(name.encode()) % len(CYCLE)]
    return FAMILIES.get(name.partition("_")[0], spare)


def styled(draw: Callable[P, T]) -> Callable[P, T]:
    """Run a function that draws in this style, and leave the user's own settings as they were."""

    @wraps(draw)
    def in_style(*args: P.args, **kwargs: P.kwargs) -> T:
        import matplotlib

        with matplotlib.rc_context(_RC):
            return draw(*args, **kwargs)

    return in_style


@styled
def new_figure(
    rows: int = 1,
    columns: int = 1,
    *,
    height_in: float = 3.0,
    width_in: float = WIDTH_IN,
    **subplots: Any,
) -> tuple["Figure", Any]:
    """Like `pyplot.subplots`, with no window and no global list of figures."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width_in, height_in), layout="constrained")
    return figure, figure.subplots(rows, columns, **subplots)

"""What all the figures share."""

import io
import warnings
from contextlib import AbstractContextManager

import matplotlib as mpl
from matplotlib.figure import Figure

INK, FAINT, GRID = "#12355b", "#9aa5b1", "#eceff3"
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#882255"]  # colour-blind safe

_STYLE = {
    "text.parse_math": False,  # a class may be called $x$
    "font.size": 9.5,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "skinfold",
}


def styled() -> AbstractContextManager[None]:
    return mpl.rc_context(_STYLE)  # type: ignore[arg-type]


def member_colour(number: int) -> str:
    """The first colour is too like the ensemble's, so members start from the second."""
    return COLOURS[(number + 1) % len(COLOURS)]


def short(name: str, most: int) -> str:
    flat = " ".join(name.split())
    return flat if len(flat) <= most else flat[: most - 1] + "…"


def to_svg(figure: Figure) -> bytes:
    svg = io.BytesIO()
    with styled(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, with its own fonts
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return svg.getvalue()

"""What all the figures share."""

import io
import warnings
from collections.abc import Iterable
from contextlib import AbstractContextManager
from itertools import takewhile

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from skinfold.results.types import Scores

INK, FAINT, GRID, GREY = "#12355b", "#9aa5b1", "#eceff3", "#6b7785"
# Both are colour-blind safe: Okabe and Ito's for models, and Tol's muted scheme for classes.
MODEL_COLOURS = ["#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#882255", "#0072b2"]
CLASS_COLOURS = ["#cc6677", "#332288", "#ddcc77", "#117733", "#88ccee", "#882255", "#44aa99", "#999933", "#aa4499"]
WIDE = 10.5  # inches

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


def model_colours(result: Scores) -> dict[str, str]:
    """No more colours can be told apart, so of many models only the best have one. The rest are grey."""
    auc = result.of_split(result.metrics).query("metric == 'auc'").set_index("model")["value"]
    best = auc.reindex(result.models[1:]).fillna(0).nlargest(len(MODEL_COLOURS)).index
    coloured = dict(zip((name for name in result.models if name in best), MODEL_COLOURS, strict=False))
    return dict.fromkeys(result.models, FAINT) | coloured | {result.lead: INK}


def square(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5, 5), layout="constrained")
    axes = figure.add_subplot(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=x_label, ylabel=y_label)
    axes.grid(color=GRID)
    return figure, axes


def panels(count: int, height: float) -> tuple[Figure, list[Axes]]:
    across = min(count, 4)
    down = -(-count // across)
    figure = Figure(figsize=(WIDE, height * down), layout="constrained")
    return figure, [figure.add_subplot(down, across, number + 1) for number in range(count)]


def short(name: str, most: int) -> str:
    """Long names often differ only at their ends."""
    flat, end = " ".join(name.split()), 2 * most // 5
    return flat if len(flat) <= most else f"{flat[: most - 1 - end]}…{flat[-end:]}"


def told_apart(names: Iterable[str], most: int) -> list[str]:
    """Each shortened, but where two would then be alike, what differs between them is kept."""
    full = [" ".join(name.split()) for name in names]
    found = [short(name, most) for name in full]

    def distinct(name: str, cut: str) -> str:
        alike = {other for other, own in zip(full, found, strict=True) if own == cut}
        if len(alike) == 1:
            return cut
        shared = sum(1 for _ in takewhile(lambda letters: len(set(letters)) == 1, zip(*alike, strict=False)))
        start = name.rfind(" ", 0, shared) + 1
        return f"{name[: most // 3]}…{name[start:][:most]}"

    return [distinct(name, cut) for name, cut in zip(full, found, strict=True)]


def rendered(figure: Figure) -> tuple[bytes, bytes]:
    """As SVG, and as PNG at 300 dpi."""
    svg, png = io.BytesIO(), io.BytesIO()
    with styled(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a browser draws the SVG's text with its own fonts
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
        figure.set_layout_engine("none")
        figure.savefig(png, format="png", dpi=300, metadata={"Software": None}, pil_kwargs={"compress_level": 2})
    return svg.getvalue(), png.getvalue()

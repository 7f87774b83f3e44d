"""The diagram of where the images went, with counts."""

import re

import pandas as pd
from matplotlib.figure import Figure

from skinfold.errors import counted
from skinfold.report.figures.style import FAINT, GREY, INK, WIDE, short, told_apart
from skinfold.report.sentences.audit import rejection_counts
from skinfold.results.names import split_title
from skinfold.results.types import Scores

_MOST_LINES = 7
_LINE, _GAP = 0.2, 0.25  # inches


def draw_flow(result: Scores) -> Figure:
    roles, splits = result.images["role"].value_counts(), result.predictions["split"].unique()[:4]
    reasons = [f"{count:,}: {short(why, 58)}" for why, count in rejection_counts(result.rejected)]
    untested = {
        "copy": "copies, counted once",
        "augmented": "augmented, never tested",
        "overlap": "overlap with the run's data",
    }
    given = f"{len(result.images) + len(result.rejected):,} files or rows given"
    set_aside = [f"{roles[role]:,}: {text}" for role, text in untested.items() if role in roles]
    steps = [(given, reasons), (f"{len(result.images):,} accepted", set_aside)]  # what is left, and what then leaves
    steps = [(left, leaving[:_MOST_LINES]) for left, leaving in steps if leaving]
    steps += [(_counts(result.originals), [])] * (len(splits) > 1 or not steps or result.unit != "image")
    ends = [
        [split_title(split), *_described(result.tested(split), result.class_names, result.unit)] for split in splits
    ]
    height = sum(_LINE * (len(leaving) + 1.7) + 2 * _GAP for _, leaving in steps) + _LINE * (max(map(len, ends)) + 2)
    figure = Figure(figsize=(WIDE, height))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 1), ylim=(height, -0.1))
    axes.set_axis_off()

    def box(x: float, top: float, lines: list[str], align: str = "center", colour: str = INK) -> None:
        frame = {"boxstyle": "round,pad=0.6", "facecolor": "#f3f6f9" if colour == INK else "white", "edgecolor": colour}
        axes.text(x, top + 0.09, "\n".join(lines), ha=align, va="top", bbox=frame, linespacing=1.5)

    def arrow(start: tuple[float, float], end: tuple[float, float]) -> None:
        axes.annotate(
            "", end, start, arrowprops={"arrowstyle": "-|>", "color": GREY, "shrinkA": 0, "shrinkB": 1}, zorder=1
        )

    middle, top = 0.4, 0.0
    for left, leaving in steps:
        box(middle, top, [left])
        bottom = top + 1.7 * _LINE
        if leaving:
            top = bottom + _LINE * len(leaving) + 2 * _GAP
            arrow((middle, bottom), (middle, top))
            arrow((middle, (bottom + top) / 2), (middle + 0.1, (bottom + top) / 2))
            box(middle + 0.108, bottom + _GAP - 0.08, leaving, "left", FAINT)
    for number, lines in enumerate(ends):
        x = (number + 0.5) / len(ends) if len(ends) > 2 else middle + (number - (len(ends) - 1) / 2) * 0.34
        if not leaving:
            arrow((middle, bottom), (x, top := bottom + 2 * _GAP))
        box(x, top, lines)
    return figure


def _described(rows: pd.DataFrame, classes: list[str], unit: str) -> list[str]:
    counts = rows["label"].value_counts().reindex(classes, fill_value=0)
    lines = [f"{name}: {count:,}" for name, count in zip(told_apart(classes, 18), counts, strict=True)]
    return [
        *re.split(" (?=in )", _counts(rows, unit)),
        *(lines if len(lines) <= _MOST_LINES else [f"{len(lines)} classes"]),
    ]


def _counts(rows: pd.DataFrame, unit: str = "image") -> str:
    return f"{counted(len(rows), unit)} in {counted(rows['group'].nunique(), 'group')}"

"""Estimates with their intervals, a row each: the models, and the subgroups."""

import pandas as pd
from matplotlib.figure import Figure

from skinfold.report.figures.style import FAINT, GREY, GRID, INK, WIDE, short, told_apart
from skinfold.results.names import TITLES
from skinfold.results.types import Scores

_MOST_ROWS = 60


def draw_ranking(result: Scores, colours: dict[str, str]) -> Figure:
    table = result.of_split(result.metrics).set_index(["metric", "model"])
    models = table.loc["auc"].loc[result.models, "value"].sort_values(ascending=False, kind="stable").index
    looks = [(shown, colours[name], True) for name, shown in zip(models, told_apart(models, 36), strict=True)]
    return _forest(result, {metric: table.loc[metric].loc[models] for metric in _metrics(result, "f1")}, looks)


def draw_subgroups(result: Scores) -> Figure:
    table = result.of_split(result.subgroups)
    rows = table.drop_duplicates(["column", "subgroup"])[:_MOST_ROWS]
    names = [f"{short(row.column, 16)}: {short(row.subgroup, 24)} ({row.groups:,})" for row in rows.itertuples()]
    looks = [(name, GREY if small else INK, not small) for name, small in zip(names, rows["small"], strict=True)]
    by_metric = {name: table[table["metric"].eq(name)][:_MOST_ROWS] for name in _metrics(result, "accuracy")}
    figure = _forest(result, by_metric, looks)
    for place, is_new in enumerate(rows["column"].ne(rows["column"].shift())):
        for axes in figure.axes if is_new and place else ():
            axes.axhline(place - 0.5, color=FAINT, linewidth=0.6)
    return figure


def _metrics(result: Scores, otherwise: str) -> list[str]:
    return ["auc", "recall", "specificity"] if len(result.class_names) == 2 else ["auc", otherwise, "recall"]


def _forest(result: Scores, tables: dict[str, pd.DataFrame], looks: list[tuple[str, str, bool]]) -> Figure:
    """`looks` has each row's name, its colour and whether its dot is filled. The line is the primary model."""
    names, colours, filled = zip(*looks, strict=True)
    figure, places = Figure(figsize=(WIDE, 0.8 + 0.25 * len(looks)), layout="constrained"), range(len(looks))
    faces = [colour if is_filled else "white" for colour, is_filled in zip(colours, filled, strict=True)]
    panels = figure.subplots(1, len(tables), gridspec_kw={"wspace": 0.08})
    for axes, (metric, rows) in zip(panels, tables.items(), strict=True):
        axes.hlines(places, rows["ci_low"], rows["ci_high"], colors=colours, linewidth=1.4)
        axes.scatter(rows["value"], places, 30, faces, edgecolors=colours, zorder=3)
        axes.axvline(result.metric(metric)["value"], color=INK, linestyle=":", linewidth=0.9)
        is_mean = len(result.class_names) > 2 and metric != "accuracy"
        title = "Mean " + TITLES[metric].replace("Sens", "sens") if is_mean else TITLES[metric]
        axes.set(title=title, ylim=(len(looks) - 0.4, -0.6), yticks=[])
        axes.locator_params("x", nbins=5)
        axes.spines["left"].set_visible(False)
        axes.grid(axis="x", color=GRID)
    figure.axes[0].set_yticks(places, names)
    figure.axes[0].tick_params("y", length=0)
    return figure

"""The figures of what the primary model would do in use, and of what more data would bring."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from skinfold.report.figures.style import FAINT, GREY, GRID, INK, panels, short, square
from skinfold.results.names import MALIGNANT
from skinfold.results.types import Scores

_MOST_PANELS = 12


def draw_use(result: Scores) -> dict[str, Figure]:
    """For the positive class or any cancer; else a panel for each class."""
    figures = {}
    for name, draw, labels in [
        ("predictive_values", _predictive_values, ("Prevalence", "Share of those answers that are right")),
        ("decision_curve", _decision_curve, ("Probability at which one would act", "Net benefit")),
    ]:
        targets = dict(list(result.of_split(getattr(result, name)).groupby("class", sort=False))[:_MOST_PANELS])
        if targets := {MALIGNANT: targets[MALIGNANT]} if MALIGNANT in targets else targets:
            figure, drawn = panels(len(targets), 2.6) if len(targets) > 1 else square(*labels)
            for axes, (target, rows) in zip(figure.axes, targets.items(), strict=True):
                draw(axes, rows)
                axes.set_title(short(target, 26), fontsize="medium")
                axes.grid(color=GRID)
            if isinstance(drawn, list):
                figure.supxlabel(labels[0], fontsize="medium")
                figure.supylabel(labels[1], fontsize="medium")
            place: Any = "outside upper center" if len(targets) > 1 else "outside lower center"
            figure.legend(*figure.axes[0].get_legend_handles_labels(), loc=place, ncols=3)
            figures[name] = figure
    return figures


def draw_learning_curve(curve: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(5, 3.6), layout="constrained")
    axes = figure.add_subplot(xlabel="Training groups in a fold", ylabel="AUC", xscale="log")
    axes.fill_between(curve["groups"], curve["ci_low"], curve["ci_high"], color=INK, alpha=0.12, linewidth=0)
    axes.plot(curve["groups"], curve["auc"], "o-", color=INK)
    axes.set_xticks(curve["groups"], [f"{count:,}" for count in curve["groups"]])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.grid(color=GRID)
    return figure


def _predictive_values(axes: Axes, rows: pd.DataFrame) -> None:
    rows = rows.sort_values("prevalence")
    for name, title, dashes in [("ppv", "Positive (PPV)", "o-"), ("npv", "Negative (NPV)", "s--")]:
        axes.fill_between(
            rows["prevalence"], rows[f"{name}_ci_low"], rows[f"{name}_ci_high"], color=INK, alpha=0.12, linewidth=0
        )
        axes.plot(rows["prevalence"], rows[name], dashes, color=INK, markersize=4, label=title)
    axes.set(xlim=(0.8 * rows["prevalence"].min(), 1.25 * rows["prevalence"].max()), xscale="log", ylim=(-0.02, 1.02))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
    axes.xaxis.set_minor_locator(NullLocator())


def _decision_curve(axes: Axes, rows: pd.DataFrame) -> None:
    axes.plot(rows["threshold"], rows["net_benefit"], color=INK, linewidth=2.2, label="The model", zorder=3)
    axes.plot(rows["threshold"], rows["act_on_all"], "--", color=GREY, label="Act on all")
    axes.axhline(0, color=FAINT, linewidth=1, label="Act on none")
    top = max(0.01, np.max(rows[["net_benefit", "act_on_all"]]))
    axes.set(xlim=(0, 1), ylim=(-0.15 * top, 1.1 * top))

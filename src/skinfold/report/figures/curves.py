"""The figures of how well the models tell the classes apart."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from skinfold.decisions.abstention import OK
from skinfold.report.figures.style import CLASS_COLOURS, FAINT, INK, short, square, told_apart
from skinfold.results.types import Scores
from skinfold.stats.curves import answered_curve, confusion, reliability_curve, roc_within, threshold_curve

_DASHES = ["-", "--", ":"]
_MOST_IN_LEGEND = len(CLASS_COLOURS) * len(_DASHES)  # no more can be told apart


@dataclass(frozen=True)
class _Curve:
    """`decided` is the class whose decision gets a dot."""

    name: str
    points: tuple[np.ndarray, ...]
    style: dict[str, Any]
    decided: int | None


def draw_figures(result: Scores, colours: dict[str, str]) -> dict[str, Figure]:
    """Curves are by model for two classes, and by class, for the primary model, for more. One class alone has none."""
    classes = result.class_names
    models = {
        str(name): (pd.Index(classes).get_indexer(rows["label"]), rows[[f"p_{c}" for c in classes]].to_numpy(float))
        for name, rows in result.of_split(result.predictions).groupby("model", sort=False)
    }
    labels, probabilities = models[result.lead]
    counts = confusion(labels, pd.Index(classes).get_indexer(result.tested()["predicted"]), len(classes))
    figures = {"confusion": _confusion(counts, classes), "reliability": _reliability(labels, probabilities, classes)}
    if len(present := np.unique(labels).tolist()) == 1:
        return figures
    curves, folds = [], result.tested()["fold"].fillna(0).to_numpy(int)
    is_within = result.is_within_folds and len(set(folds)) > 1

    def points_of(positive: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, ...]:
        false_rate, recall, precision = threshold_curve(positive, score)
        return *(roc_within(positive, score, folds) if is_within else (false_rate, recall)), recall, precision

    for name, colour in colours.items() if len(classes) == 2 else ():
        width, order = {INK: (2.2, 4), FAINT: (0.6, 2)}.get(colour, (1.2, 3))
        points, style = points_of(labels == 1, models[name][1][:, 1]), {"linewidth": width, "zorder": order}
        shown = "the others" if colour == FAINT else name
        curves.append(_Curve(shown, points, style | {"color": colour}, 1 if colour == INK else None))
    for number in present if len(classes) > 2 else ():
        cycle, place = divmod(number, len(CLASS_COLOURS))
        look = {"color": CLASS_COLOURS[place], "linestyle": _DASHES[cycle % len(_DASHES)], "linewidth": 1.4}
        curves.append(_Curve(classes[number], points_of(labels == number, probabilities[:, number]), look, number))
    return {"roc": _curves(curves, counts, True), "precision_recall": _curves(curves, counts, False)} | figures


def _curves(curves: list[_Curve], counts: np.ndarray, is_roc: bool) -> Figure:
    figure, axes = square(*(("1 − specificity", "Sensitivity") if is_roc else ("Recall (sensitivity)", "Precision")))
    hits, support, called = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
    precision_at = np.where(called > 0, hits / called.clip(1), np.nan)
    recall_at = hits / support.clip(1)
    dots = ((called - hits) / (counts.sum() - support), recall_at) if is_roc else (recall_at, precision_at)
    lines = {}
    for curve in curves:
        false_rate, true_rate, recall, precision = curve.points
        x, y = (false_rate, np.append(0, true_rate)) if is_roc else (recall, np.append(precision[0], precision))
        (lines[curve.name],) = axes.plot(
            np.append(0, x), y, drawstyle="default" if is_roc else "steps-pre", **curve.style
        )
        if curve.decided is not None:
            place = dots[0][curve.decided], dots[1][curve.decided]
            axes.plot(*place, "o", color=curve.style["color"], markeredgecolor="white", markersize=8, zorder=5)
    if is_roc or len(counts) == 2:
        axes.plot([0, 1], [0, 1] if is_roc else [support[1] / counts.sum()] * 2, ":", color=FAINT)
    if len(lines) <= _MOST_IN_LEGEND:
        names = told_apart(lines, 34)
        columns = max(1, min(4, 80 // (max(map(len, names)) + 6)))
        figure.set_figheight(5 + 0.19 * max(0, -(-len(names) // columns) - 4))
        figure.legend(
            lines.values(), names, loc="outside lower center", ncols=columns, columnspacing=1, handlelength=1.5
        )
    return figure


def _confusion(counts: np.ndarray, classes: list[str]) -> Figure:
    figure = Figure(figsize=(min(max(5, 0.45 * len(classes)), 14),) * 2, layout="constrained")
    draw_confusion(figure.add_subplot(), counts, classes)
    return figure


def draw_confusion(axes: Axes, counts: np.ndarray, classes: list[str]) -> None:
    size = len(classes)
    axes.set(xlabel="Predicted", ylabel="True class", aspect="equal")
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    edges = np.arange(size + 1) - 0.5
    axes.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1, rasterized=size > 30)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    names = told_apart(classes, 20)
    is_slanted = max(map(len, names)) * size > 45
    axes.set_xticks(range(size), names, rotation=40 * is_slanted, ha="right" if is_slanted else "center")
    axes.set_yticks(range(size), names, rotation=90 * (size == 2), va="center")
    axes.tick_params(length=0)
    for (row, column), count in np.ndenumerate(counts) if size <= 30 else ():
        text = f"{count:,}\n{shares[row, column]:.0%}" if size <= 4 else f"{count:,}"
        colour = "white" if shares[row, column] > 0.55 else INK
        axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=12 if size <= 4 else 9)


def _reliability(labels: np.ndarray, probabilities: np.ndarray, classes: list[str]) -> Figure:
    if len(classes) == 2:
        name = short(classes[1], 24)
        figure, axes = square(f"Predicted probability of {name}", f"Share that were {name}")
    else:
        figure, axes = square("Predicted probability of the most likely class", "Share where that class was right")
    stated, observed, counts = reliability_curve(labels, probabilities)
    axes.plot([0, 1], [0, 1], ":", color=FAINT)
    axes.scatter(stated, observed, 12 + 330 * counts / counts.max(), color=INK, alpha=0.75, zorder=3, clip_on=False)
    axes.plot(stated, observed, color=INK, linewidth=0.6, alpha=0.5)
    return figure


def draw_answered(rows: pd.DataFrame, outcomes: pd.DataFrame) -> Figure:
    """The ensemble's accuracy if it answered only its most confident images, and what its own rule gives."""
    confidence = rows.to_numpy()[np.arange(len(rows)), rows.columns.get_indexer("p_" + rows["predicted"])].astype(float)
    share, accuracy = answered_curve(rows["label"].eq(rows["predicted"]).to_numpy(), confidence)
    answered = outcomes[outcomes["status"].eq(OK)]
    figure, axes = square("Share of the images answered", "Accuracy on those")
    axes.plot(share[share >= 0.05], accuracy[share >= 0.05], color=INK, linewidth=2.2, marker=".", markevery=[-1])
    own = answered["label"].eq(answered["predicted"]).mean()
    axes.plot(
        len(answered) / len(outcomes), own, "o", color="white", markeredgecolor=INK, markeredgewidth=2, markersize=9
    )
    axes.set_ylim(np.nanmin([0.8, own - 0.05, accuracy[share >= 0.05].min() - 0.05]), 1.005)
    return figure

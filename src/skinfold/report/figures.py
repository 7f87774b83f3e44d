"""The report's figures, from the table of predictions."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from skinfold.decisions.abstention import OK
from skinfold.report.results import ENSEMBLE
from skinfold.report.style import COLOURS, FAINT, GRID, INK, member_colour, short, styled
from skinfold.stats.curves import answered_curve, confusion, reliability_curve, threshold_curve

_DASHES = ["-", "--", ":"]
_MOST_IN_LEGEND = 16


def draw_figures(predictions: pd.DataFrame, classes: list[str]) -> dict[str, Figure]:
    """Curves are by model for two classes, and by class, for the ensemble, for more. One class alone has none."""
    models = {
        str(name): (pd.Index(classes).get_indexer(rows["label"]), rows[[f"p_{c}" for c in classes]].to_numpy(float))
        for name, rows in predictions.groupby("model", sort=False)
    }
    labels, probabilities = models[ENSEMBLE] = models.pop(ENSEMBLE)
    predicted = pd.Index(classes).get_indexer(predictions["predicted"][predictions["model"].eq(ENSEMBLE)])
    counts, present = confusion(labels, predicted, len(classes)), np.unique(labels)
    with styled():
        figures = {
            "confusion": _confusion(counts, classes),
            "reliability": _reliability(labels, probabilities, classes),
        }
        if len(present) == 1:
            return figures
        if len(classes) == 2:
            curves = {n: (name, threshold_curve(y == 1, p[:, 1])) for n, (name, (y, p)) in enumerate(models.items())}
        else:
            curves = {c: (classes[c], threshold_curve(labels == c, probabilities[:, c])) for c in present.tolist()}
        return {"roc": _curves(curves, counts, True), "precision_recall": _curves(curves, counts, False)} | figures


def _square(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5, 5), layout="constrained")
    axes = figure.add_subplot(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=x_label, ylabel=y_label)
    axes.grid(color=GRID)
    return figure, axes


def _curves(curves: Mapping[int, tuple[str, tuple[np.ndarray, ...]]], counts: np.ndarray, is_roc: bool) -> Figure:
    figure, axes = _square(*(("1 − specificity", "Sensitivity") if is_roc else ("Recall (sensitivity)", "Precision")))
    hits, support, called = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
    precision_at = np.where(called > 0, hits / called.clip(1), np.nan)
    recall_at = hits / support.clip(1)
    dots = ((called - hits) / (counts.sum() - support), recall_at) if is_roc else (recall_at, precision_at)
    is_binary, lines = len(counts) == 2, []
    for number, (_, (false_rate, recall, precision)) in curves.items():
        is_ensemble = is_binary and number == len(curves) - 1
        colour = INK if is_ensemble else member_colour(number) if is_binary else COLOURS[number % len(COLOURS)]
        points = (
            (np.append(0, false_rate), np.append(0, recall))
            if is_roc
            else (np.append(0, recall), np.append(precision[0], precision))
        )
        lines += axes.plot(
            *points,
            color=colour,
            linewidth=2.2 if is_ensemble else 1.2,
            linestyle=_DASHES[number // len(COLOURS) % len(_DASHES)],
            drawstyle="default" if is_roc else "steps-pre",
        )
        if is_ensemble or not is_binary:
            shown = 1 if is_binary else number
            axes.plot(
                dots[0][shown], dots[1][shown], "o", color=colour, markeredgecolor="white", markersize=8, zorder=5
            )
    if is_roc or is_binary:
        axes.plot([0, 1], [0, 1] if is_roc else [support[1] / counts.sum()] * 2, ":", color=FAINT)
    if len(curves) <= _MOST_IN_LEGEND:
        names = [short(name, 34) for name, _ in curves.values()]
        columns = max(1, min(4, 62 // (max(map(len, names)) + 6))) if not is_binary else 2
        figure.legend(lines, names, loc="outside lower center", ncols=columns, columnspacing=1, handlelength=1.5)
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
    names = [short(name, 20) for name in classes]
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
        figure, axes = _square(f"Stated probability of {name}", f"Share that were {name}")
    else:
        figure, axes = _square("Stated probability of the most likely class", "Share where that class was right")
    stated, observed, counts = reliability_curve(labels, probabilities)
    axes.plot([0, 1], [0, 1], ":", color=FAINT)
    axes.scatter(stated, observed, 12 + 330 * counts / counts.max(), color=INK, alpha=0.75, zorder=3, clip_on=False)
    axes.plot(stated, observed, color=INK, linewidth=0.6, alpha=0.5)
    return figure


def draw_answered(predictions: pd.DataFrame, outcomes: pd.DataFrame) -> Figure:
    """The ensemble's accuracy if it answered only its surest images, and what its own rule gives."""
    rows = predictions[predictions["model"].eq(ENSEMBLE)]
    sureness = rows.to_numpy()[np.arange(len(rows)), rows.columns.get_indexer("p_" + rows["predicted"])].astype(float)
    share, accuracy = answered_curve(rows["label"].eq(rows["predicted"]).to_numpy(), sureness)
    answered = outcomes[outcomes["status"].eq(OK)]
    with styled():
        figure, axes = _square("Share of the images answered", "Accuracy on those")
        axes.plot(share[share >= 0.05], accuracy[share >= 0.05], color=INK, linewidth=2.2, marker=".", markevery=[-1])
        own = answered["label"].eq(answered["predicted"]).mean()
        axes.plot(len(answered) / len(outcomes), own, "o", color=COLOURS[1], markeredgecolor="white", markersize=10)
        axes.set_ylim(np.nanmin([0.8, own - 0.05, accuracy[share >= 0.05].min() - 0.05]), 1.005)
    return figure

"""The figures of a study with fine-tuned members, fold by fold."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from skinfold.report.figures.curves import draw_confusion
from skinfold.report.figures.style import GRID, INK, WIDE, panels, short, told_apart
from skinfold.results.names import CV, TITLES
from skinfold.results.types import Study
from skinfold.stats.curves import confusion


def draw_fine_tuning(study: Study, colours: dict[str, str]) -> dict[str, Figure]:
    figures = {"models": _whiskers(study.of_split(study.metrics, CV), colours), "training": _training(study, colours)}
    if len(study.class_names) == 2:
        figures["confusions"] = _confusions(study.of_split(study.predictions, CV), study.class_names)
    return figures


def _whiskers(metrics: pd.DataFrame, colours: dict[str, str]) -> Figure:
    means, spreads = (metrics.pivot(index="model", columns="metric", values=name) for name in ("fold_mean", "fold_sd"))
    models = means.loc[list(colours), "f1"].sort_values().index
    figure = Figure(figsize=(WIDE, 1.3 + 0.5 * len(models)), layout="constrained")
    shown = ["f1", "auc", "accuracy", "recall", "specificity", "precision"]
    for axes, metric in zip(figure.subplots(2, 3, sharex=True, sharey=True).flat, shown, strict=True):
        for place, model in enumerate(models):
            mean, spread = means.loc[model, metric], spreads.loc[model, metric]
            axes.errorbar(mean, place, xerr=spread, fmt="o", color=colours[model], capsize=3, markersize=5)
        axes.set(title=TITLES[metric], ylim=(-0.6, len(models) - 0.4))
        axes.set_yticks(range(len(models)), told_apart(models, 34))
        axes.grid(axis="x", color=GRID)
    return figure


def _training(study: Study, colours: dict[str, str]) -> Figure:
    tuned, best = study.provenance["fine_tuned"], study.choices.set_index(["fit", "model"])["best_epoch"]
    figure, drawn = panels(len(tuned), 2.5)
    for axes, model in zip(drawn, tuned, strict=True):
        for fit, epochs in study.epochs[study.epochs["model"].eq(model)].groupby("fit"):
            first, second = (epochs[epochs["stage"].eq(stage)] for stage in (1, 2))
            chosen = first[first["epoch"].eq(best[fit, model])]
            axes.plot(first["epoch"], first["auc"], color=colours[model], linewidth=1, alpha=0.7)
            axes.plot(chosen["epoch"], chosen["auc"], "o", color=colours[model], markeredgecolor="white", zorder=3)
            onward = np.concatenate([chosen["auc"], second["auc"]])
            axes.plot(best[fit, model] + np.arange(len(onward)), onward, ":", color=INK, linewidth=1)
        axes.set(title=short(model, 26), xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.grid(color=GRID)
        if axes is not drawn[0]:
            axes.sharey(drawn[0])
    figure.supylabel("Validation AUC", fontsize="medium")
    return figure


def _confusions(predictions: pd.DataFrame, classes: list[str]) -> Figure:
    models = predictions.groupby("model", sort=False)
    figure, drawn = panels(len(models), 2.7)
    for axes, (model, rows) in zip(drawn, models, strict=True):
        labels, predicted = (pd.Index(classes).get_indexer(rows[column]) for column in ("label", "predicted"))
        draw_confusion(axes, confusion(labels, predicted, 2), told_apart(classes, 12))
        axes.set_title(short(str(model), 26))
    return figure

"""Cross-validating by group, and again by image to show what leakage would have claimed."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from skinfold.decisions.rule import threshold
from skinfold.images.store import ImageStore
from skinfold.leakage.groups import COPY
from skinfold.leakage.splits import assign_folds
from skinfold.progress import Progress
from skinfold.report.results import ENSEMBLE
from skinfold.stats.intervals import difference
from skinfold.stats.metrics import Predictions
from skinfold.study.cohort import Cohort
from skinfold.study.fitting import Ensemble, Fitter, make_splits
from skinfold.study.recipe import Recipe
from skinfold.study.scoring import prediction_table
from skinfold.training.features import Extractor


def cross_validate(
    cohort: Cohort, recipe: Recipe, extractors: list[Extractor], store: ImageStore, folder: Path, progress: Progress
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Fit and save the fold models and the final one. Returns the tables of predictions, choices and naive metrics."""
    # Rows are numbered over originals and then copies, which only the naive split trains on.
    originals = cohort.originals
    rows = pd.concat([originals, cohort.images[cohort.images["role"].eq(COPY)]])
    fitter = Fitter(folder, recipe, cohort.classes, extractors, store, rows["key"].tolist(), progress)
    labels, groups = cohort.class_numbers(originals), originals["group"].to_numpy(str)
    splits = make_splits(labels, groups, originals["fold"].to_numpy(int), recipe.seed)
    *by_fold, final = fitter.fit(splits, "models", "Training heads")

    probabilities, predicted = _out_of_fold(by_fold)
    honest = Predictions(labels, predicted[-1], probabilities[-1], np.unique(groups, return_inverse=True)[1])
    compared = {} if rows["group"].is_unique else _against_naive(honest, cohort.class_numbers(rows), fitter)
    naive = [(metric, *values) for metric, values in compared.items()]
    models = [*recipe.backbones, ENSEMBLE]
    return (
        prediction_table(originals, models, cohort.classes, probabilities, predicted),
        _choices([*by_fold, final], models, cohort.classes),
        pd.DataFrame(naive, columns=["metric", "honest", "naive", "gain_ci_low", "gain_ci_high"]),
    )


def _out_of_fold(by_fold: list[Ensemble]) -> tuple[np.ndarray, np.ndarray]:
    """Every row's probabilities and predicted class, by model, from the fold that tested it."""
    probabilities, predicted = zip(*(each.decider.apply(each.test_logits) for each in by_fold), strict=True)
    order = np.argsort(np.concatenate([each.split.test for each in by_fold]))
    return np.concatenate(probabilities, axis=1)[:, order], np.concatenate(predicted, axis=1)[:, order]


def _against_naive(honest: Predictions, labels: np.ndarray, fitter: Fitter) -> dict[str, tuple[float, ...]]:
    """The same procedure with every image, copies too, as its own group; tested on the same originals."""
    recipe, alone = fitter.recipe, np.arange(len(labels))
    splits = make_splits(labels, alone, 1 + assign_folds(labels, alone, recipe.folds, recipe.seed), recipe.seed)[:-1]
    splits = [replace(split, test=split.test[split.test < len(honest.labels)]) for split in splits]
    probabilities, predicted = _out_of_fold(fitter.fit(splits, "naive", "Training on a naive split"))
    naive = replace(honest, predicted=predicted[-1], probabilities=probabilities[-1])
    with fitter.progress.timed("metrics"):
        return difference(honest, naive, recipe.resamples, recipe.seed)


def _choices(ensembles: list[Ensemble], models: list[str], classes: list[str]) -> pd.DataFrame:
    """What each training side chose for each model."""
    rows = []
    for ensemble in ensembles:
        decider = ensemble.decider
        for number, model in enumerate(models):
            row: dict[str, object] = {"fit": ensemble.split.name, "model": model}
            if model != ENSEMBLE:
                head = ensemble.heads[number]
                row |= {"weight": decider.weights[number], "epochs": head.epochs, "dropout": head.dropout}
            weights = decider.class_weights[number]
            row["logit_scale"] = decider.calibrations[number].scale
            if len(classes) == 2:
                row["threshold"] = threshold(weights)
            else:
                row |= {f"class_weight_{name}": weight for name, weight in zip(classes, weights, strict=True)}
            rows.append(row)
    return pd.DataFrame(rows)

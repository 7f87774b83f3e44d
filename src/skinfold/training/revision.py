"""The results on the labels as they were given, beside those on the labels that a review has revised."""

from collections.abc import Callable
from dataclasses import astuple

import numpy as np
import pandas as pd

from skinfold.recipe.settings import Recipe
from skinfold.results.names import CV, ENSEMBLE, HOLDOUT
from skinfold.results.predictions import Tested, as_arrays, prediction_table, strata_of
from skinfold.results.types import REVISION_COLUMNS
from skinfold.splits.cohort import Cohort
from skinfold.splits.folds import HOLDOUT_FOLD
from skinfold.stats.intervals import estimate

_METRICS = "auc", "accuracy", "balanced_accuracy", "f1"


def revision_table(
    predictions: pd.DataFrame, cohort: Cohort, recipe: Recipe, apply: Callable[[Cohort, pd.DataFrame], Tested]
) -> pd.DataFrame:
    """Of the hardest test. A case that the review left out is answered by a model that never trained on its group."""
    if not cohort.unrevised:
        return pd.DataFrame(columns=REVISION_COLUMNS)
    split, cases = HOLDOUT if len(cohort.holdout) else CV, cohort.unrevised.cases
    cases = cases[
        cases["fold"].eq(HOLDOUT_FOLD).fillna(False).eq(split == HOLDOUT) & cases["label"].isin(cohort.classes)
    ]
    revised = predictions[predictions["model"].eq(ENSEMBLE) & predictions["split"].eq(split)]
    answers = [revised[revised["path"].isin(cases["path"])]]
    if len(left_out := cases[~cases["path"].isin(revised["path"])]):
        tested = apply(cohort.unrevised, left_out)
        folds = left_out["fold"].fillna(HOLDOUT_FOLD).to_numpy(int)
        for fold in np.unique(folds):
            own = prediction_table([tested, *tested.by_fold][fold].only(folds == fold))
            answers.append(own[own["model"].eq(ENSEMBLE)].assign(fold=fold))
    original = pd.concat(answers).assign(label=lambda rows: rows["path"].map(cases.set_index("path")["label"]))
    table = []
    for name, rows in {"original": original, "revised": revised}.items():
        arrays = as_arrays(rows, cohort.classes, strata_of(rows, recipe.analysis) if split == CV else None)
        found = estimate(arrays, 0 * arrays.labels, recipe.resamples)
        table += [(name, len(rows), metric, *astuple(found[metric, None])[:3]) for metric in _METRICS]
    return pd.DataFrame(table, columns=REVISION_COLUMNS)

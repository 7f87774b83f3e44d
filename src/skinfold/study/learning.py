"""The learning curve: each fold's heads again, on fewer of its training groups."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from skinfold.analysis.cases import group_numbers, strata_of
from skinfold.leakage.splits import assign_folds
from skinfold.stats.intervals import estimate
from skinfold.stats.metrics import Predictions
from skinfold.study.cohort import Cohort
from skinfold.study.fitting import Ensemble, Results, out_of_fold
from skinfold.study.frozen import FrozenMembers

COLUMNS = ["share", "images", "groups", "auc", "ci_low", "ci_high"]

_PARTS, _TAKEN = 8, (1, 2, 4)


def learning_curve(
    by_fold: list[Ensemble], results: Results, cohort: Cohort, frozen: FrozenMembers, folder: Path
) -> pd.DataFrame:
    """Each fold keeps its test rows, settings and weights. A share that lacks a class is left out."""
    labels, groups, recipe = cohort.class_numbers(cohort.folded), group_numbers(cohort.folded), frozen.recipe
    splits, keys = [each.split for each in by_fold], cohort.group_keys(cohort.folded)
    parts = [assign_folds(split.side.labels, keys[split.side.rows], _PARTS, recipe.seed) for split in splits]
    rows = {
        taken: [split.side.rows[part < taken] for split, part in zip(splits, parts, strict=True)]
        for taken in (*_TAKEN, _PARTS)
    }
    shares = [taken for taken in _TAKEN if all(len(set(labels[each])) == len(cohort.classes) for each in rows[taken])]
    subsets = [[rows[taken][number] for taken in shares] for number in range(len(splits))]
    logits = frozen.refit(splits, subsets, results, folder) if shares else []
    table = []
    for place, taken in enumerate([*shares, _PARTS]):
        tested = (
            [replace(each, test_logits=own[:, place]) for each, own in zip(by_fold, logits, strict=True)]
            if taken in shares
            else by_fold
        )
        probabilities, predicted = out_of_fold(tested)
        ensemble = Predictions(
            labels, predicted[-1], probabilities[-1], groups, strata_of(cohort.folded, recipe.analysis)
        )
        auc = estimate(ensemble, 0 * labels, recipe.resamples)["auc", None]
        sizes = np.mean([(len(each), len(set(groups[each]))) for each in rows[taken]], axis=0).round().astype(int)
        table.append((taken / _PARTS, *sizes, auc.value, auc.ci_low, auc.ci_high))
    return pd.DataFrame(table, columns=COLUMNS)

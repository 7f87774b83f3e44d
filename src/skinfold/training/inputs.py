"""What each input is worth: each kind of photograph alone, and the columns alone, beside all of them together."""

from dataclasses import astuple, replace

import numpy as np
import pandas as pd

from skinfold.decisions.cases import COLUMNS, PHOTOGRAPHS
from skinfold.decisions.ensemble import Ensemble
from skinfold.recipe.settings import Recipe
from skinfold.results.predictions import group_numbers, strata_of
from skinfold.results.types import INPUT_COLUMNS
from skinfold.splits.cohort import Cohort
from skinfold.stats.differences import paired_difference
from skinfold.stats.intervals import estimates_from, groups_behind, resampled_metrics
from skinfold.stats.metrics import Predictions
from skinfold.training.ensembles import FittedSplit, out_of_fold

_METRICS = "auc", "f1", "accuracy", "log_loss"


def input_table(by_fold: list[FittedSplit], cohort: Cohort, recipe: Recipe) -> pd.DataFrame:
    """The members of each are combined and calibrated again in every fold, and scored on the cases that have it."""
    inputs, cases, table = list(dict.fromkeys(part.input for part in by_fold[0].parts)), cohort.folded, []
    chosen = {name: [name] for name in inputs if len(inputs) > 1}
    if COLUMNS in inputs and len(inputs) > 2:
        chosen[PHOTOGRAPHS] = inputs[:-1]
    together = out_of_fold(by_fold)
    for name, own in chosen.items():
        stated, predicted = np.full(together.probabilities.shape, np.nan), 0 * together.predicted
        for fitted in by_fold:
            _add_answers(fitted, own, recipe, stated, predicted)
        if not (rows := ~np.isnan(stated[:, 0])).any():
            continue
        known = cohort.class_numbers(cases[rows]), group_numbers(cases[rows]), strata_of(cases[rows], recipe.analysis)
        alone = Predictions(known[0], predicted[rows], stated[rows], *known[1:])
        both = replace(alone, predicted=together.predicted[rows], probabilities=together.probabilities[rows])
        of_alone, of_both = (resampled_metrics(each, recipe.resamples) for each in (alone, both))
        estimates = estimates_from(of_alone, alone, 0 * alone.labels)
        for key in ((metric, None) for metric in _METRICS):
            gain = paired_difference(of_both[key], of_alone[key], groups_behind(alone, *key))
            table.append((name, rows.sum(), key[0], *astuple(estimates[key])[:3], of_both[key][0], *astuple(gain)[1:3]))
    return pd.DataFrame(table, columns=INPUT_COLUMNS)


def _add_answers(
    fitted: FittedSplit, inputs: list[str], recipe: Recipe, stated: np.ndarray, predicted: np.ndarray
) -> None:
    every = np.array([part.input for part in fitted.parts])
    is_used, split = np.isin(every, inputs), fitted.split
    held_out, test = fitted.held_out.logits[is_used], fitted.test.logits[is_used]
    fitting, tested = (~np.isnan(each[..., 0]).all(axis=0) for each in (held_out, test))
    if fitting.any() and tested.any():
        labels, own = split.held_out.labels[fitting], every[is_used].tolist()
        ensemble = Ensemble.fit(held_out[:, fitting], labels, recipe.policy, recipe.seed, own)
        stated[split.test[tested]], predicted[split.test[tested]] = ensemble.decide(test[:, tested])

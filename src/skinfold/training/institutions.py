"""An early warning of how a model will travel: each institution left out, and how easily they are told apart."""

from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
import pandas as pd

from skinfold.datasets.institutions import institution_column
from skinfold.datasets.labels.classes import natural_order
from skinfold.decisions.ensemble import Ensemble, Policy
from skinfold.members.base import Images, Output, Work
from skinfold.results.predictions import group_numbers
from skinfold.results.types import INSTITUTION_COLUMNS
from skinfold.splits.stratify import assign_folds
from skinfold.splits.training_sets import Split, TrainingSet
from skinfold.stats.intervals import estimate
from skinfold.stats.metrics import Predictions
from skinfold.training.ensembles import out_of_fold
from skinfold.training.repeats import Repeats

_FEWEST_GROUPS, _MOST = 20, 6  # so that this stays a small part of a study's time


def institution_table(study: Repeats, folder: Path) -> pd.DataFrame:
    """The AUC on each institution when it is left out of training, and in the cross-validation.

    They are numbered in the order of their names, which may be the user's. A last row, with no name, has the AUC of the
    same members when they are trained to name the institution.
    """
    cohort, images, table = study.cohort, study.cohort.folded, []
    where = institution_column(cohort.attributes.loc[images["path"]])
    if where is None or study.recipe.folds_by or not study.members.are_cross_fitted:
        return pd.DataFrame(columns=INSTITUTION_COLUMNS)
    labels, groups = cohort.class_numbers(images), group_numbers(images)
    sizes = pd.Series(groups).groupby(where.to_numpy()).nunique().drop("", errors="ignore").nlargest(_MOST)
    names = sorted(sizes.index[sizes >= _FEWEST_GROUPS], key=natural_order)
    numbers, usual = pd.Index(names).get_indexer(where), out_of_fold(study.by_fold).probabilities

    def auc(stated: np.ndarray, targets: np.ndarray, test: np.ndarray) -> tuple[float, ...]:
        rows = Predictions(targets[test], stated.argmax(axis=1), stated, group_numbers(images[test]))
        return astuple(estimate(rows, 0 * rows.labels, study.recipe.resamples)["auc", None])[:3]

    for number in range(len(names)):
        test, train = numbers == number, ~np.isin(groups, groups[numbers == number])
        by_class = pd.Series(groups[train]).groupby(labels[train]).nunique()
        if len(set(labels[test])) > 1 and (by_class >= 4).sum() == len(cohort.classes):
            stated = _tested(study, study.images, labels, train, test, folder / str(number + 1))
            if stated is None:
                continue
            scores = *auc(stated, labels, test), auc(usual[test], labels, test)[0]
            table.append(
                (
                    names[number] if names[number] in cohort.source_titles else f"no. {number + 1}",
                    test.sum(),
                    len(set(groups[test])),
                    *scores,
                )
            )
    if len(names) > 1:
        test = (numbers >= 0) & images["fold"].eq(1).to_numpy(bool)
        named = replace(study.images, classes=names, own_labels=None)
        if (stated := _tested(study, named, numbers, (numbers >= 0) & ~test, test, folder / "which")) is not None:
            table.append(("", test.sum(), len(set(groups[test])), *auc(stated, numbers, test), np.nan))
    return pd.DataFrame(table, columns=INSTITUTION_COLUMNS)


def _tested(
    study: Repeats, images: Images, targets: np.ndarray, train: np.ndarray, test: np.ndarray, folder: Path
) -> np.ndarray | None:
    """The probabilities of an ensemble that is fitted on the `train` rows alone, with only two inner folds.

    None if those rows lack a kind of photograph.
    """
    inner = assign_folds(targets[train], study.cohort.group_keys(study.cohort.folded)[train], 2, study.recipe.seed)
    training = TrainingSet(np.flatnonzero(train), targets[train], targets[train], inner)
    if not study.members.can_train(training, images):
        return None
    split = Split("", training, np.flatnonzero(test), with_ood=False)
    (fits,) = study.members.fit([split], Work(images, folder, study.executor, "Comparing institutions")).values()
    held_out, tested = (Output.stack([Output.read(fit, name) for fit in fits]).logits for name in ("held_out", "test"))
    inputs = [part.input for part in study.by_fold[0].parts]
    return Ensemble.fit(held_out, training.labels, Policy("accuracy"), inputs=inputs).decide(tested).probabilities

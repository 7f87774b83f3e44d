"""Cross-validating by group, and again by image to show what leakage would have claimed."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from skinfold.analysis.cases import group_numbers, strata_of
from skinfold.images.store import ImageStore
from skinfold.leakage.groups import COPY
from skinfold.leakage.splits import assign_folds
from skinfold.stats.differences import compare
from skinfold.stats.metrics import Predictions
from skinfold.study import learning
from skinfold.study.cohort import Cohort
from skinfold.study.executor import Executor
from skinfold.study.fits import SavedFits
from skinfold.study.fitting import Ensemble, Results, best_on_validation, fit_ensemble, out_of_fold, with_abstention
from skinfold.study.frozen import FrozenMembers
from skinfold.study.members import Members
from skinfold.study.recipe import Recipe
from skinfold.study.sides import Split, for_tuning, make_splits
from skinfold.study.tuned import Fit, TunedMembers, plan_fits


@dataclass
class Fitted:
    """`final` is a refit on all the data if every member is frozen, else the best of `by_fold` on validation."""

    results: Results
    by_fold: list[Ensemble]
    final: Ensemble
    fits: list[Fit] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    naive: dict[str, tuple[float, ...]] = field(default_factory=dict)
    learning_curve: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=learning.COLUMNS))


def plan_training(
    cohort: Cohort, recipe: Recipe, members: Members, store: ImageStore, executor: Executor
) -> tuple[list[Split], TunedMembers | None]:
    """Rows are numbered over the originals, and then any augmented files."""
    originals = cohort.folded
    labels, groups = cohort.class_numbers(originals), cohort.group_keys(originals)
    splits = make_splits(
        labels, cohort.subclass_numbers(originals), groups, originals["fold"].to_numpy(int), recipe.seed
    )
    if not members.tuned:
        return splits, None
    files = cohort.trainable_augmented
    augmented = files.assign(
        row=len(originals) + np.arange(len(files)), label=cohort.class_numbers(files), group=cohort.group_keys(files)
    )
    splits = for_tuning(splits, groups, augmented, cohort.classes, recipe)
    fits, keys = plan_fits(members.tuned, splits, recipe), [*originals["key"], *files["key"]]
    return splits, TunedMembers(fits, recipe, len(cohort.classes), members.device, store, keys, executor)


def cross_validate(
    cohort: Cohort, recipe: Recipe, members: Members, store: ImageStore, folder: Path, executor: Executor
) -> Fitted:
    """Fit and save the models."""
    splits, tuned = plan_training(cohort, recipe, members, store, executor)
    # Copies are numbered after the originals. Only the naive split trains on them.
    copies = cohort.images[cohort.images["role"].eq(COPY) & cohort.images["group"].isin(cohort.folded["group"])]
    rows = cohort.folded if tuned else pd.concat([cohort.folded, copies])
    frozen = FrozenMembers(recipe, cohort.classes, members.frozen, store, rows["key"].tolist(), executor)
    results = frozen.fit(splits, folder / "models", "Training heads") if members.frozen else {}
    results |= tuned.fit(folder) if tuned else {}

    with executor.progress.timed("ensembles"):
        ensembles = [fit_ensemble(split, results, recipe) for split in splits]
        ensembles = [with_abstention(each, results, cohort.folded["group"].to_numpy(str), recipe) for each in ensembles]
    for ensemble in ensembles:
        ensemble.save(SavedFits(folder), group_numbers(cohort.folded), recipe, cohort.classes)
    if tuned:  # a naive split would double hours of training
        return Fitted(results, ensembles, best_on_validation(ensembles, recipe), tuned.fits, tuned.notes)
    fitted = Fitted(results, ensembles[:-1], ensembles[-1])
    fitted.learning_curve = learning.learning_curve(fitted.by_fold, results, cohort, frozen, folder / "curve")
    if not rows["group"].is_unique:
        fitted.naive = _against_naive(fitted, cohort, rows, frozen, folder / "naive")
    return fitted


def _against_naive(
    fitted: Fitted, cohort: Cohort, rows: pd.DataFrame, frozen: FrozenMembers, folder: Path
) -> dict[str, tuple[float, ...]]:
    """The same procedure with every image, copies too, as its own group; tested on the same originals."""
    recipe, labels = frozen.recipe, cohort.class_numbers(rows)
    alone, groups = np.arange(len(rows)), cohort.folded["group"].factorize(sort=True)[0]
    folds = 1 + assign_folds(labels, alone, recipe.folds, recipe.seed)
    splits = make_splits(labels, cohort.subclass_numbers(rows), alone, folds, recipe.seed)[:-1]
    splits = [replace(split, test=split.test[split.test < len(groups)]) for split in splits]
    results = frozen.fit(splits, folder, "Training on a naive split", novelty=False)

    strata = strata_of(cohort.folded, recipe.analysis)

    def tested(by_fold: list[Ensemble]) -> Predictions:
        probabilities, predicted = out_of_fold(by_fold)
        return Predictions(labels[: len(groups)], predicted[-1], probabilities[-1], groups, strata)

    with frozen.executor.progress.timed("metrics"):
        naive = tested([fit_ensemble(split, results, recipe) for split in splits])
        found = compare(naive, tested(fitted.by_fold), recipe.resamples)
    return {metric: (honest, claimed, gain.ci_low, gain.ci_high) for metric, (claimed, honest, gain) in found.items()}

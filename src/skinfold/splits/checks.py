"""Refusing data that no study could be trained on, with the remedy."""

import pandas as pd

from skinfold.errors import InputError, counted, quoted
from skinfold.recipe.settings import Recipe
from skinfold.splits.cohort import Cohort

MAX_CLASSES = 200
_LEAST_GROUPS = 4  # two in each training set, to cross-fit


def check_classes(labels: pd.Series, recipe: Recipe) -> None:
    """What can be refused before any image is opened."""
    classes = labels.unique()
    if len(classes) < 2:
        raise InputError(
            f"All the images are of one class, {quoted(classes)}, and a study needs two. "
            "Give the folder that holds the class folders, or choose the labels with --label-column NAME."
        )
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"There are {len(classes):,} classes ({quoted(classes, 3)}), over the limit of {MAX_CLASSES}. "
            "If these are patients or files rather than diagnoses, give a table with --label-column NAME."
        )
    if len(classes) > 2 and recipe.policy.targets:
        raise InputError(
            f"This recipe decides by F1-at-precision, which needs two classes, and there are {len(classes)} "
            f"({quoted(sorted(classes), 6)}). Name the one to detect with --positive CLASS."
        )


def check_trainable(cohort: Cohort, recipe: Recipe) -> None:
    """Every fold must be able to test, and train on, every class."""
    check_classes(cohort.images["label"], recipe)
    originals, folds = cohort.folded, recipe.folds
    if originals.empty and len(cohort.holdout):
        raise InputError("Every group has an image in the holdout, which leaves none to train on. Narrow --holdout.")
    if originals.empty:
        raise InputError(
            "No original is left: every image is augmented, or a copy under two labels. Add the originals."
        )
    per_class = originals.groupby("label")["group"].nunique().reindex(cohort.classes, fill_value=0)
    name, fewest = per_class.idxmin(), per_class.min()
    if not fewest and recipe.holdout_by and cohort.holdout["label"].eq(name).any():
        raise InputError(f'Every group with "{name}" is in the holdout, so none could be learnt. Change --holdout.')
    if fewest < folds and not recipe.folds_by:
        remedies = [f"Use --folds {fewest}"] if fewest > 1 else ["Add patients"]
        if len(per_class) > 2:
            remedies += [f'merge it with --set "labels.{name}=other"', f'leave it out with --set "labels.{name}="']
        raise InputError(
            f'Class "{name}" has {counted(fewest, "independent group")} (patients, lesions or sets of related '
            f"photographs){' outside the holdout' * bool(len(cohort.holdout))}, too few for {folds} folds. "
            f"{', or '.join(remedies)}."
        )
    if originals["group"].nunique() < _LEAST_GROUPS:
        raise InputError(f"There are fewer than {_LEAST_GROUPS} independent groups, too few to fit on. Add patients.")
    remedy = "Choose another --folds-by" if recipe.folds_by else "Use fewer --folds"
    for fold in range(1, folds + 1):
        for name in set(cohort.classes) - set(originals["label"][originals["fold"].ne(fold)]):
            raise InputError(f'Every group with "{name}" falls in fold {fold}. {remedy}, or add patients.')

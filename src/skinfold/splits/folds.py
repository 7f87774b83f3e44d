"""Assigning whole groups to the holdout and the folds: at random, or by a column."""

import numpy as np
import pandas as pd

from skinfold.datasets.labels.classes import natural_order
from skinfold.datasets.manifest import attributes
from skinfold.datasets.tables.columns import named
from skinfold.datasets.tables.conditions import matching
from skinfold.datasets.tables.values import as_levels
from skinfold.errors import InputError, counted, quoted
from skinfold.leakage.groups import ORIGINAL
from skinfold.recipe.settings import Recipe
from skinfold.splits.stratify import assign_folds, assign_parts

HOLDOUT_FOLD = 0

_MOST_FOLDS = 30


def check_columns(images: pd.DataFrame, recipe: Recipe) -> None:
    """What can be refused before any image is opened."""
    own = images[~images["augmented"]]
    if recipe.holdout_by:
        own = own[~_reserved(own, recipe.holdout_by)]
    if recipe.folds_by:
        _fold_levels(own, recipe.folds_by)


def group_keys(originals: pd.DataFrame) -> pd.Series:
    """A name for each group that comes from its own content alone, where its number depends on all the others."""
    return originals.groupby("group")["key"].min()


def cohort_folds(images: pd.DataFrame, recipe: Recipe, kept: pd.Series, notes: list[str]) -> pd.Series:
    """Each image's fold, from 1, or `HOLDOUT_FOLD`; none for a group with no original. Adds to `notes`.

    `kept` has the folds that the study gave earlier. A group stays where most of it was, or in the holdout if any was.
    """
    originals = images[images["role"].eq(ORIGINAL)]
    labels, groups = originals["label"].to_numpy(str), originals["group"].map(group_keys(originals)).to_numpy(str)
    before = _earlier_folds(images["group"], kept).reindex(originals["group"]).to_numpy(float)
    is_folded = np.ones(len(labels), bool)
    if recipe.holdout_by:
        own = images[~images["augmented"]]  # a copy that meets the condition reserves its original too
        meets = _reserved(own, recipe.holdout_by)
        is_folded = ~originals["group"].isin(own["group"][meets]).to_numpy() & (before != HOLDOUT_FOLD)
        if joined := (~is_folded & ~meets[originals.index]).sum():
            notes.append(f"The holdout also has {counted(joined, 'other original')} from the same groups.")
    elif recipe.holdout:
        parts = assign_parts(labels, groups, [1 - recipe.holdout, recipe.holdout], recipe.seed + 2)
        is_folded = np.where(np.isnan(before), parts == 0, before != HOLDOUT_FOLD)

    folds = np.full(len(labels), HOLDOUT_FOLD)
    if recipe.folds_by:
        folds[is_folded] = _by_column(originals[is_folded], recipe.folds_by, notes)
    else:
        fresh = 1 + assign_folds(labels[is_folded], groups[is_folded], recipe.folds, recipe.seed)
        staying = np.where(np.isnan(before[is_folded]), fresh, before[is_folded])
        folds[is_folded] = staying if set(staying) == set(fresh) else fresh  # merges may have emptied a fold
    return images["group"].map(dict(zip(originals["group"], folds, strict=True))).astype("Int64")


def _earlier_folds(groups: pd.Series, kept: pd.Series) -> pd.Series:
    counts = pd.DataFrame({"group": groups, "fold": kept}).dropna().value_counts().reset_index()
    ranked = counts.assign(is_folded=counts["fold"].ne(HOLDOUT_FOLD), fewer=-counts["count"])
    return ranked.sort_values(["is_folded", "fewer", "fold"]).groupby("group")["fold"].first().astype(float)


def _reserved(images: pd.DataFrame, condition: str) -> pd.Series:
    meets = matching(attributes(images), condition, "--holdout")
    if meets.all():
        raise InputError(f'--holdout: every image meets "{condition}", which leaves none to train on.')
    return meets


def _by_column(originals: pd.DataFrame, column: str, notes: list[str]) -> np.ndarray:
    """A group with several values goes with its commonest."""
    levels = _fold_levels(originals, column)
    usual = levels.groupby(originals["group"]).transform(lambda own: own.mode().iloc[0])
    if moved := levels.ne(usual).sum():
        notes.append(
            f'{counted(moved, "original goes", "originals go")} with a group to the fold of another "{column}".'
        )
    names = sorted(set(usual), key=natural_order)
    if len(names) < 2:
        raise InputError(f'--folds-by: related images join all the values of "{column}", so none can be left out.')
    notes.append(f"The folds are, in order: {quoted(names, _MOST_FOLDS)}.")
    return 1 + pd.Index(names).get_indexer(usual)


def _fold_levels(images: pd.DataFrame, column: str) -> pd.Series:
    table = attributes(images)
    levels = as_levels(table[named(table, column, "--folds-by")])
    if len(blank := images["path"][levels.eq("")]):
        raise InputError(
            f'--folds-by: "{column}" is blank for {counted(len(blank), "image")}, such as {blank.iloc[0]}. '
            'Fill it in, if only with "elsewhere".'
        )
    if not 2 <= levels.nunique() <= _MOST_FOLDS:
        raise InputError(
            f'--folds-by needs a column of 2 to {_MOST_FOLDS} values, and outside any holdout "{column}" has '
            f"{levels.nunique():,}. For patients, use --group-column."
        )
    return levels

"""Dividing the rows: what each fit may learn from, and what it is tested on."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from skinfold.errors import InputError
from skinfold.recipe.settings import AugmentedRecipe, Recipe
from skinfold.splits.stratify import assign_parts, inner_folds

FINAL = "final"  # the split that trains on every row


@dataclass(frozen=True)
class TrainingSet:
    """All that fitting may know: its own rows, their labels and their inner folds. No test label is here.

    `subclasses` are the labels before any were merged against a positive class.
    """

    rows: np.ndarray
    labels: np.ndarray
    subclasses: np.ndarray
    inner: np.ndarray

    def only(self, wanted: np.ndarray) -> "TrainingSet":
        return TrainingSet(*(each[wanted] for each in vars(self).values()))


@dataclass(frozen=True)
class Examples:
    rows: np.ndarray
    labels: np.ndarray

    def __add__(self, other: "Examples") -> "Examples":
        return Examples(np.concatenate([self.rows, other.rows]), np.concatenate([self.labels, other.labels]))


@dataclass(frozen=True)
class TuningSet:
    """All that fine-tuning may know. No test label is here."""

    originals: Examples
    augmented: Examples
    validation: Examples
    seed: int


@dataclass(frozen=True)
class Split:
    """Where any member needs a validation set, `tuning` divides the training set once more."""

    name: str
    training: TrainingSet
    test: np.ndarray
    tuning: TuningSet | None = None
    with_ood: bool = True  # whether the members should give out-of-distribution scores

    @property
    def held_out(self) -> Examples:
        """The rows that every member has held-out logits for, on which the ensemble is fitted."""
        return self.tuning.validation if self.tuning else Examples(self.training.rows, self.training.labels)


def make_splits(
    labels: np.ndarray, subclasses: np.ndarray, groups: np.ndarray, folds: np.ndarray, seed: int
) -> list[Split]:
    """A split for each fold and, last, the final model's, which trains on every row and tests none."""
    rows, splits = np.arange(len(labels)), []
    for name, is_test in [*((f"fold-{k}", folds == k) for k in np.unique(folds)), (FINAL, np.zeros(len(rows), bool))]:
        train = ~is_test
        inner = inner_folds(folds[train], labels[train], groups[train], seed)
        splits.append(Split(name, TrainingSet(rows[train], labels[train], subclasses[train], inner), rows[is_test]))
    return splits


def for_tuning(
    splits: list[Split], groups: np.ndarray, augmented: pd.DataFrame, classes: list[str], recipe: Recipe
) -> list[Split]:
    """The folds' splits, each with a validation part and its augmented files, which have a row, label and group."""
    tuned = []
    for seed, split in enumerate(splits[:-1], recipe.seed):
        rows, labels = split.training.rows, split.training.labels
        others = max(1, min(round(1 / recipe.validation), len(set(groups[rows]))) - 1)  # frozen members' inner folds
        shares = [recipe.validation, *[(1 - recipe.validation) / others] * others]
        parts = assign_parts(labels, groups[rows], shares, seed)
        is_validation = _with_every_class(parts == 0, labels, groups[rows])
        for number in sorted(set(labels) - (set(labels[is_validation]) & set(labels[~is_validation]))):
            raise InputError(
                f'Class "{classes[number]}" has too few groups to both train and validate a fine-tuned model in '
                f"{split.name.replace('-', ' ')}. Use more --folds, merge it with another class, or add patients."
            )
        training = rows[~is_validation]
        mix = _mix(augmented[augmented["group"].isin(groups[training])], len(training), recipe.augmented, seed)
        own = TuningSet(
            originals=Examples(training, labels[~is_validation]),
            augmented=Examples(mix["row"].to_numpy(int), mix["label"].to_numpy(int)),
            validation=Examples(rows[is_validation], labels[is_validation]),
            seed=seed,
        )
        inner = np.where(is_validation, 0, parts + 1)
        tuned.append(replace(split, training=replace(split.training, inner=inner), tuning=own))
    return tuned


def _with_every_class(mask: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """`mask`, and a group of each class that it lacks where training can spare one."""
    for lacking in np.unique(labels):
        wider = (mask | (groups == group) for group in np.unique(groups[labels == lacking]))
        if lacking not in labels[mask]:
            mask = next((each for each in wider if set(labels[~each]) == set(labels)), mask)
    return mask


def _mix(augmented: pd.DataFrame, originals: int, limits: AugmentedRecipe, seed: int) -> pd.DataFrame:
    shuffled = augmented.iloc[np.random.default_rng(seed).permutation(len(augmented))]
    capped = shuffled.groupby("group").head(limits.per_group)
    most = int(originals * (1 - limits.original_share) / limits.original_share + 1e-9)
    return capped.iloc[np.sort(np.random.default_rng(seed).permutation(len(capped))[:most])].sort_values("row")

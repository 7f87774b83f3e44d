"""The cross-validation again: on fewer groups for the learning curve, and by image to show what leakage claims."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from skinfold.jobs.executor import Executor
from skinfold.members.base import Images, Output, Work
from skinfold.members.collection import Members
from skinfold.recipe.settings import Recipe
from skinfold.results.predictions import group_numbers, strata_of
from skinfold.splits.cohort import Cohort
from skinfold.splits.stratify import assign_folds
from skinfold.splits.training_sets import TrainingSet, make_splits
from skinfold.stats.differences import compare
from skinfold.stats.intervals import estimate
from skinfold.stats.metrics import Predictions
from skinfold.training.ensembles import FittedSplit, out_of_fold

_PARTS, _TAKEN = 8, (1, 2, 4)


@dataclass(frozen=True)
class Repeats:
    """The tables are empty where a member is too slow to fit again."""

    by_fold: list[FittedSplit]
    cohort: Cohort
    recipe: Recipe
    members: Members
    images: Images
    executor: Executor

    def learning_curve(self, folder: Path) -> pd.DataFrame:
        """Each fold keeps its test rows, settings and weights. A share that lacks a class or a kind is left out."""
        table, groups, keys = [], group_numbers(self.cohort.folded), self.cohort.group_keys(self.cohort.folded)
        sets = {taken: list[TrainingSet]() for taken in (*_TAKEN, _PARTS)}
        for training in (each.split.training for each in self.by_fold):
            parts = assign_folds(training.labels, keys[training.rows], _PARTS, self.recipe.seed)
            for taken, own in sets.items():
                part = training.only(parts < taken)  # it may lie in one of the training set's inner folds
                own.append(replace(part, inner=assign_folds(part.labels, keys[part.rows], 2, self.recipe.seed)))
        shares = [taken for taken in _TAKEN if all(map(self._is_enough, sets[taken]))]
        tested = self._refitted({taken: sets[taken] for taken in shares}, folder) | {_PARTS: self.by_fold}
        for taken, by_fold in tested.items() if self.members.are_cross_fitted else ():
            auc = estimate(self._tested(by_fold), 0 * groups, self.recipe.resamples)["auc", None]
            sizes = np.mean([(len(each.rows), len(set(groups[each.rows]))) for each in sets[taken]], axis=0)
            table.append((taken / _PARTS, *sizes.round().astype(int), auc.value, auc.ci_low, auc.ci_high))
        return pd.DataFrame(table, columns=["share", "images", "groups", "auc", "ci_low", "ci_high"])

    def naive_split(self, folder: Path) -> pd.DataFrame:
        """The same procedure with every image, copies too, as its own group; tested on the same originals."""
        cohort, recipe, found = self.cohort, self.recipe, {}
        rows = pd.concat([cohort.folded, cohort.folded_copies])
        if self.members.are_cross_fitted and not rows["group"].is_unique and cohort.spec.unit == "image":
            labels, alone, originals = cohort.class_numbers(rows), np.arange(len(rows)), len(cohort.folded)
            folds = 1 + assign_folds(labels, alone, recipe.folds, recipe.seed)
            splits = make_splits(labels, cohort.subclass_numbers(rows), alone, folds, recipe.seed)[:-1]
            splits = [replace(each, test=each.test[each.test < originals], with_ood=False) for each in splits]
            fits = self.members.fit(splits, Work(self.images, folder, self.executor, "Training on a naive split"))
            with self.executor.progress.timed("metrics"):
                naive = self._tested([FittedSplit.of(each, fits[each.name], recipe, cohort.spec) for each in splits])
                found = compare(naive, self._tested(self.by_fold), recipe.resamples)
        table = [(name, honest, naive, gain.ci_low, gain.ci_high) for name, (naive, honest, gain) in found.items()]
        return pd.DataFrame(table, columns=["metric", "honest", "naive", "gain_ci_low", "gain_ci_high"])

    def _is_enough(self, training: TrainingSet) -> bool:
        return len(set(training.labels)) == len(self.cohort.classes) and self.members.can_train(training, self.images)

    def _refitted(self, sets: dict[int, list[TrainingSet]], folder: Path) -> dict[int, list[FittedSplit]]:
        if not (sets and self.members.are_cross_fitted):
            return {}
        fits = {each.split.name: each.fits for each in self.by_fold}
        smaller = {
            each.split.name: [replace(each.split, training=own[number], with_ood=False) for own in sets.values()]
            for number, each in enumerate(self.by_fold)
        }
        logits = self.members.refit(fits, smaller, Work(self.images, folder, self.executor, "Learning curve"))
        return {
            taken: [replace(each, test=Output(logits[each.split.name][place])) for each in self.by_fold]
            for place, taken in enumerate(sets)
        }

    def _tested(self, by_fold: list[FittedSplit]) -> Predictions:
        found, images = out_of_fold(by_fold), self.cohort.folded
        labels, strata = self.cohort.class_numbers(images), strata_of(images, self.recipe.analysis)
        return Predictions(labels, found.predicted, found.probabilities, group_numbers(images), strata)

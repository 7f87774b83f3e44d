"""Training a study's models, and testing them on the folds and on any holdout."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from skinfold.jobs.executor import Executor
from skinfold.members.base import Images, Work
from skinfold.members.collection import Members
from skinfold.model.bundle import MemberFiles
from skinfold.recipe.settings import Recipe
from skinfold.results.fits import HeldOut, SavedFits
from skinfold.results.names import HOLDOUT
from skinfold.results.predictions import group_numbers, prediction_table
from skinfold.results.provenance import FORMAT, Provenance, hardware
from skinfold.splits.cohort import Cohort
from skinfold.splits.training_sets import FINAL, Split, for_tuning, make_splits
from skinfold.training.ensembles import FittedSplit, best_on_validation
from skinfold.training.inputs import input_table
from skinfold.training.institutions import institution_table
from skinfold.training.repeats import Repeats
from skinfold.training.revision import revision_table
from skinfold.training.saved import SavedModels
from skinfold.training.tables import training_tables


@dataclass(frozen=True)
class Trained:
    """What training leaves for the report, whether it has just run or finished earlier.

    `spread` has the fold models' mean and SD on the holdout. `graphs` are those of `model/`, if they need no export.
    Without `members`, the networks cannot be built here.
    """

    predictions: pd.DataFrame
    outcomes: pd.DataFrame
    spread: pd.DataFrame | None
    tables: dict[str, pd.DataFrame]
    provenance: Provenance
    members: Members | None
    graphs: list[MemberFiles] | None = None


def plan_training(cohort: Cohort, recipe: Recipe, members: Members) -> tuple[list[Split], Images]:
    """Rows are numbered over the cases. Then come the copies, for the naive split, or the augmented files."""
    cases, copies = cohort.folded, cohort.folded_copies[: None if members.are_cross_fitted else 0]
    labels, groups, folds = cohort.class_numbers(cases), cohort.group_keys(cases), cases["fold"].to_numpy(int)
    splits = make_splits(labels, cohort.subclass_numbers(cases), groups, folds, recipe.seed)
    photographs = cohort.photographs(pd.concat([cases, copies]))
    images = Images.of(photographs, cohort.classes, cohort.spec)
    if cohort.spec.unit == "patient":  # a member learns a patient's mole as a mole, whatever else they have
        images.own_labels = np.column_stack([cohort.class_numbers(photographs), cohort.subclass_numbers(photographs)])
    if members.are_cross_fitted:
        return splits, images
    files = cohort.trainable_augmented
    augmented = files.assign(
        row=len(images.keys) + np.arange(len(files)), label=cohort.class_numbers(files), group=cohort.group_keys(files)
    )
    images.augmented, images.kinds = (
        files["key"].tolist(),
        np.append(images.kinds, np.array(files.get("kind", []), str)),
    )
    return for_tuning(splits, groups, augmented, cohort.classes, recipe), images


def train(cohort: Cohort, recipe: Recipe, members: Members, root: Path, executor: Executor) -> Trained:
    """The final model is fitted on all the folds or, if the members are too slow for that, is the best fold's."""
    splits, images = plan_training(cohort, recipe, members)
    fits, saved = members.fit(splits, Work(images, root / "models", executor, "Training heads")), SavedFits(root)
    with executor.progress.timed("ensembles"):
        groups, numbers = cohort.folded["group"].to_numpy(str), group_numbers(cohort.folded)
        fitted = [
            FittedSplit.of(each, fits[each.name], recipe, cohort.spec).with_abstention(groups, recipe)
            for each in splits
        ]
    for each in fitted:
        held_out, name = each.split.held_out, each.split.name
        saved.save_held_out(name, HeldOut(each.held_out_probabilities, held_out.labels, numbers[held_out.rows]))
        saved.save_ensemble(name, each.ensemble, cohort.classes, recipe.backbones)
    by_fold = [each for each in fitted if each.split.name != FINAL]
    final = FINAL if FINAL in fits else best_on_validation(by_fold, recipe).split.name
    repeats = Repeats(by_fold, cohort, recipe, members, images, executor)
    tables = {"learning_curve": repeats.learning_curve(root / "curve"), "naive": repeats.naive_split(root / "naive")}
    tables["institutions"] = institution_table(repeats, root / "institutions")
    tables["inputs"] = input_table(by_fold, cohort, recipe)

    tested = [each.tested(cohort) for each in by_fold]
    predictions, holdout = [prediction_table(*tested)], None
    models = SavedModels(root, members, cohort.classes, final, recipe.folds)
    if len(cohort.holdout):  # only now that the final model is chosen and saved
        with executor.progress.timed("holdout"):
            holdout = models.apply(cohort, cohort.holdout, HOLDOUT, root / HOLDOUT, executor)
        predictions, tested = [*predictions, prediction_table(holdout)], [*tested, holdout]
    apply = partial(models.apply, split=HOLDOUT, folder=root / HOLDOUT / "excluded", executor=executor)
    tables["revised_labels"] = revision_table(pd.concat(predictions), cohort, recipe, apply)
    own = Provenance(
        hardware=hardware() | members.context.device.describe() | executor.describe(),
        subclasses=int(cohort.folded["subclass"].nunique()),
        final_model=final,
        trained_in_format=FORMAT,
    )
    return Trained(
        predictions=pd.concat(predictions, ignore_index=True),
        outcomes=pd.concat([each.outcomes() for each in tested]).sort_values(["split", "path"], ignore_index=True),
        spread=holdout.spread() if holdout else None,
        tables=tables | training_tables(fitted, cohort, recipe, members),
        provenance=members.provenance() | own,
        members=members,
    )

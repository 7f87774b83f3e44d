"""Training a study's models, and testing them on the folds and on any holdout."""

import pandas as pd

from skinfold.images.store import ImageStore
from skinfold.report.results import CV, ENSEMBLE, HOLDOUT
from skinfold.study import choices, comparing, folder
from skinfold.study.cohort import Cohort
from skinfold.study.crossvalidation import Fitted, cross_validate
from skinfold.study.evidence import Evidence
from skinfold.study.fitting import by_member, out_of_fold
from skinfold.study.members import Members
from skinfold.study.outcomes import outcome_rows
from skinfold.study.provenance import hardware
from skinfold.study.recipe import Recipe
from skinfold.study.request import Request
from skinfold.study.saved import SavedModels
from skinfold.study.scoring import prediction_table
from skinfold.study.unseen import apply_models


def train(request: Request, cohort: Cohort, members: Members, store: ImageStore) -> Evidence:
    recipe, progress, root, holdout = request.recipe, request.progress, request.out, None
    assert root
    with request.placement.open(members, [root, store.cache.create()], progress) as executor:
        fitted = cross_validate(cohort, recipe, members, store, root, executor)
        models, final = SavedModels(root, recipe, cohort.classes, members, store, executor), fitted.final.split.name
        if len(cohort.holdout):  # only now that the final model is chosen and saved
            with progress.timed("holdout"):
                holdout = apply_models(models, final, cohort.holdout, HOLDOUT, root / HOLDOUT)

    images, classes = cohort.folded, cohort.classes
    predictions = [prediction_table(images, CV, [*recipe.backbones, ENSEMBLE], classes, *out_of_fold(fitted.by_fold))]
    outcomes = []
    for each in fitted.by_fold:
        found = each.decider.outcomes(each.test_logits, by_member(fitted.results, each.split, "test_novelty", recipe))
        outcomes.append(outcome_rows(images.iloc[each.split.test], CV, found, classes))
    if holdout:
        predictions.append(holdout.predictions())
        outcomes.append(holdout.outcomes())
    return Evidence(
        predictions=pd.concat(predictions, ignore_index=True),
        outcomes=pd.concat(outcomes).sort_values(["split", "path"], ignore_index=True),
        spread=holdout.spread() if holdout else None,
        tables=_training_tables(fitted, cohort, recipe),
        provenance={
            "hardware": hardware() | members.device.describe() | executor.describe(),
            "weights": {each.name: {"timm": each.tag, "sha256": each.sha256} for each in members.backbones},
            "fine_tuned": {name: recipe.tuning_of(name).model_dump() for name in recipe.fine_tuned},
            "frozen_views": {each.backbone.name: each.views for each in members.frozen},
            "subclasses": int(images["subclass"].nunique()),
            "final_model": final,
            "trained_in_format": folder.FORMAT,
            "notes": members.notes + fitted.notes,
        },
        models=models,
    )


def _training_tables(fitted: Fitted, cohort: Cohort, recipe: Recipe) -> dict[str, pd.DataFrame]:
    naive = [(metric, *values) for metric, values in fitted.naive.items()]
    return {
        "learning_curve": fitted.learning_curve,
        "fold_metrics": comparing.fold_table(fitted, cohort.class_numbers(cohort.folded), recipe),
        "choices": choices.choice_table(fitted, recipe, cohort.classes),
        "epochs": choices.epoch_table(fitted),
        "trials": choices.trial_table(fitted, recipe),
        "networks": choices.network_table(fitted, recipe, len(cohort.classes)),
        "naive": pd.DataFrame(naive, columns=["metric", "honest", "naive", "gain_ci_low", "gain_ci_high"]),
    }

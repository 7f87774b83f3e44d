"""Gathering a study's tables from what was fitted."""

import pandas as pd

from skinfold.analysis.tables import joined
from skinfold.report.results import CV, ENSEMBLE
from skinfold.study import choices, comparing
from skinfold.study.cohort import Cohort
from skinfold.study.crossvalidation import Fitted
from skinfold.study.fitting import by_member, out_of_fold
from skinfold.study.outcomes import outcome_rows
from skinfold.study.recipe import Recipe
from skinfold.study.scoring import analyse_cohort, prediction_table, referral_rows


def study_tables(cohort: Cohort, fitted: Fitted, recipe: Recipe) -> dict[str, pd.DataFrame]:
    classes, images, labels = cohort.classes, cohort.folded, cohort.class_numbers(cohort.folded)
    predictions = [prediction_table(images, CV, [*recipe.backbones, ENSEMBLE], classes, *out_of_fold(fitted.by_fold))]
    referrals, outcomes = [], []
    for each in fitted.by_fold:
        found = each.decider.outcomes(each.test_logits, by_member(fitted.results, each.split, "test_novelty", recipe))
        outcomes.append(outcome_rows(images.iloc[each.split.test], CV, found, classes))
        referrals.append(referral_rows(images.iloc[each.split.test], CV, each.decider, each.test_logits, classes))
    if fitted.holdout:
        predictions.append(fitted.holdout.predictions())
        outcomes.append(fitted.holdout.outcomes())
        referrals.append(fitted.holdout.referrals())
    referred, answered = (
        pd.concat(each).sort_values(["split", "path"], ignore_index=True) for each in (referrals, outcomes)
    )
    tables = analyse_cohort(pd.concat(predictions, ignore_index=True), referred, answered, cohort, classes, recipe)
    tables = fitted.holdout.with_fold_models(tables) if fitted.holdout else tables
    by_fold = comparing.comparison_table(fitted, labels, recipe).astype({"fold": str}).assign(split=CV)
    naive = [(metric, *values) for metric, values in fitted.naive.items()]
    return tables | {
        "comparisons": joined([tables["comparisons"], by_fold]),
        "learning_curve": fitted.learning_curve,
        "fold_metrics": comparing.fold_table(fitted, labels, recipe, classes),
        "choices": choices.choice_table(fitted, recipe, classes),
        "epochs": choices.epoch_table(fitted),
        "trials": choices.trial_table(fitted, recipe),
        "networks": choices.network_table(fitted, recipe, len(classes)),
        "naive": pd.DataFrame(naive, columns=["metric", "honest", "naive", "gain_ci_low", "gain_ci_high"]),
    }

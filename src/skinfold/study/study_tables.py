"""Gathering a study's tables from what was fitted."""

import pandas as pd

from skinfold.report.results import CV, ENSEMBLE
from skinfold.study import choices, comparing
from skinfold.study.cohort import Cohort
from skinfold.study.crossvalidation import Fitted
from skinfold.study.fitting import by_member, out_of_fold
from skinfold.study.outcomes import outcome_rows, outcome_table
from skinfold.study.recipe import Recipe
from skinfold.study.scoring import metric_tables, prediction_table, referral_rows, referral_table


def study_tables(cohort: Cohort, fitted: Fitted, recipe: Recipe) -> dict[str, pd.DataFrame]:
    classes, images, labels = cohort.classes, cohort.folded, cohort.class_numbers(cohort.folded)
    predictions = [prediction_table(images, CV, [*recipe.backbones, ENSEMBLE], classes, *out_of_fold(fitted.by_fold))]
    metrics = [metric_tables(predictions[0], classes, recipe.resamples, recipe.seed)]
    referrals = [
        referral_rows(images.iloc[each.split.test], CV, each.decider, each.test_logits, classes)
        for each in fitted.by_fold
    ]
    outcomes = []
    for each in fitted.by_fold:
        found = each.decider.outcomes(each.test_logits, by_member(fitted.results, each.split, "test_novelty", recipe))
        outcomes.append(outcome_rows(images.iloc[each.split.test], CV, found, classes))
    if fitted.holdout:
        outcomes.append(fitted.holdout.outcomes())
        predictions.append(fitted.holdout.predictions())
        metrics.append(fitted.holdout.metrics(recipe.resamples, recipe.seed))
        referrals.append(fitted.holdout.referrals())
    referred, answered = (
        pd.concat(each).sort_values(["split", "path"], ignore_index=True) for each in (referrals, outcomes)
    )
    naive = [(metric, *values) for metric, values in fitted.naive.items()]
    return {
        "predictions": pd.concat(predictions, ignore_index=True),
        "metrics": pd.concat([overall for overall, _ in metrics], ignore_index=True),
        "class_metrics": pd.concat([by_class for _, by_class in metrics], ignore_index=True),
        "referrals": referred,
        "referral_metrics": referral_table(referred, recipe.resamples, recipe.seed),
        "outcomes": answered,
        "outcome_metrics": outcome_table(answered, classes, recipe.resamples, recipe.seed),
        "comparisons": comparing.comparison_table(fitted, labels, recipe),
        "fold_metrics": comparing.fold_table(fitted, labels, recipe, classes),
        "choices": choices.choice_table(fitted, recipe, classes),
        "epochs": choices.epoch_table(fitted),
        "trials": choices.trial_table(fitted, recipe),
        "networks": choices.network_table(fitted, recipe, len(classes)),
        "naive": pd.DataFrame(naive, columns=["metric", "honest", "naive", "gain_ci_low", "gain_ci_high"]),
    }

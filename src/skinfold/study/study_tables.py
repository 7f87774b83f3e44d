"""From a study's predictions to its tables. The referral rule is fitted here, so it can change without training."""

from dataclasses import replace

import pandas as pd

from skinfold.decisions.referral import Referral, Scope
from skinfold.report.results import CV, ENSEMBLE, HOLDOUT
from skinfold.study.cohort import Cohort
from skinfold.study.evidence import Evidence
from skinfold.study.fits import SavedFits
from skinfold.study.recipe import Recipe
from skinfold.study.scoring import analyse_cohort, referral_rows, with_spread


def study_tables(
    evidence: Evidence, cohort: Cohort, recipe: Recipe, scope: Scope, fits: SavedFits
) -> dict[str, pd.DataFrame]:
    classes, choices, outcomes = cohort.classes, evidence.tables["choices"], evidence.outcomes
    rules = {fit: _fit_referral(fits, fit, scope, classes, recipe) for fit in choices["fit"].unique()}
    tested_by = ("fold-" + outcomes["fold"].astype(str)).where(
        outcomes["split"].eq(CV), evidence.provenance["final_model"]
    )
    referrals = [
        referral_rows(evidence.predictions, rows, rules[fit], classes) for fit, rows in outcomes.groupby(tested_by)
    ]
    referred = pd.concat(referrals).sort_values(["split", "path"], ignore_index=True)
    tables = analyse_cohort(evidence.predictions, referred, outcomes, cohort, classes, recipe)
    if evidence.provenance["trained_in_format"] == 1:  # its members' rows are means over folds, the ensemble's is not
        pairs = tables["comparisons"]
        tables["comparisons"] = pairs[pairs["split"].ne(HOLDOUT) | ~pairs["model_b"].isin(recipe.backbones)]

    choices = choices.drop(columns="referral_threshold", errors="ignore")
    if thresholds := {fit: rule.threshold for fit, rule in rules.items() if rule}:
        choices["referral_threshold"] = choices["fit"].map(thresholds).where(choices["model"].eq(ENSEMBLE))
    return with_spread(tables, HOLDOUT, evidence.spread) | evidence.tables | {"choices": choices}


def _fit_referral(fits: SavedFits, fit: str, scope: Scope, classes: list[str], recipe: Recipe) -> Referral | None:
    """It is saved with the fit's decider."""
    held_out, covered, rule = fits.held_out(fit), [classes.index(name) for name in scope.classes], None
    if covered:
        rule = Referral.fit(
            held_out.probabilities, held_out.labels, held_out.groups, covered, recipe.referral.sensitivity
        )
    fits.save_decider(fit, replace(fits.decider(fit), referral=rule), classes, recipe.backbones)
    return rule

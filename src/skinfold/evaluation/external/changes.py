"""Before and after adapting, on the same held-out cases."""

from collections.abc import Callable
from dataclasses import astuple, replace

import numpy as np
import pandas as pd
from scipy.special import softmax

from skinfold.datasets.tables.columns import Role, role_of
from skinfold.decisions.abstention import OK, UNLIKE
from skinfold.evaluation.referral import referral_rows
from skinfold.evaluation.subgroups.levels import levels_of
from skinfold.evaluation.tables import evaluate
from skinfold.recipe.settings import Recipe
from skinfold.results.names import ADAPTED, ORIGINAL_MODEL
from skinfold.results.predictions import KNOWN, Tested, as_arrays, group_numbers, prediction_table
from skinfold.splits.cohort import Cohort
from skinfold.stats.differences import compare, paired_difference
from skinfold.stats.intervals import bootstrap, wilson

_COLUMNS = ["metric", "subgroup", "images", "before", "after", "difference", "ci_low", "ci_high", "p"]


def adaptation_tables(
    before: Tested, by_fold: list[Tested], cohort: Cohort, recipe: Recipe, is_cancer: Callable[[str], bool]
) -> dict[str, pd.DataFrame]:
    """Decisions are those of the adapted model as it would be used. Probabilities are for the mix of these images."""
    classes, stated = by_fold[0].classes, [f"p_{name}" for name in by_fold[0].classes]

    def answers(part: Tested, probabilities: np.ndarray) -> pd.DataFrame:
        outcomes, table = part.outcomes(), part.known.join(pd.DataFrame(probabilities).add_prefix("p"))
        table = outcomes.merge(table.set_axis([*KNOWN, *stated], axis=1)[["path", *stated]])
        referrals = referral_rows(prediction_table(part), outcomes, part.ensemble.referral, part.classes, is_cancer)
        return table.merge(referrals.drop(columns=KNOWN[1:])) if len(referrals) else table

    after = pd.concat(answers(part, softmax(part.logits[0], axis=1)) for part in by_fold).sort_values(
        "path", ignore_index=True
    )
    own = before.ensemble.decide(before.logits).probabilities
    was = answers(before, np.pad(own, ((0, 0), (0, len(classes) - own.shape[1]))))
    if "refer" in after and "refer" not in was:  # the original had no referral rule
        was = was.assign(refer=0)
    scored = {name: each[each["label"].isin(classes)] for name, each in {ADAPTED: after, ORIGINAL_MODEL: was}.items()}
    predictions = pd.concat(
        [each.assign(model=name)[[*KNOWN, "model", "predicted", *stated]] for name, each in scored.items()],
        ignore_index=True,
    )
    outcomes = scored[ADAPTED][[*KNOWN, "predicted", "status", "set_size", "covered"]].reset_index(drop=True)
    referrals = after[: None if "refer" in after else 0].reindex(
        columns=[*KNOWN, "malignant", "risk", "refer", "predicted_malignant"]
    )
    tables = evaluate(predictions, cohort.attributes, classes, recipe, ADAPTED, outcomes=outcomes, referrals=referrals)
    return tables | {"changes": _changes(was, after, classes, before.classes, cohort.attributes, recipe.resamples)}


def _changes(
    before: pd.DataFrame,
    after: pd.DataFrame,
    classes: list[str],
    old: list[str],
    attributes: pd.DataFrame,
    resamples: int,
) -> pd.DataFrame:
    """Each has every image's probabilities, outcome and referral. Scores are of the images of `old` classes."""
    is_old, rows = after["label"].isin(old).to_numpy(), []
    arrays = [as_arrays(each[is_old], classes) for each in (after, before)]
    adapted, original = (replace(each, predicted=each.probabilities.argmax(axis=1)) for each in arrays)
    found = compare(adapted, original, resamples=resamples)
    for metric in ("log_loss", "accuracy", "auc", "ece"):
        new, was, gap = found[metric]
        rows.append((metric, "", is_old.sum(), was, new, *astuple(gap)))

    every, parts = np.ones(len(after), bool), {}
    for column in [name for name in attributes if role_of(name) is Role.SKIN_TYPE][:1]:
        levels = levels_of(attributes[column].loc[after["path"]].set_axis(after.index), after["group"])
        parts = {str(level): levels.eq(level).to_numpy() for level in levels.cat.categories}
    rates = {"unlike": (lambda table: table["status"].eq(UNLIKE), every)}
    if "refer" in after:
        is_cancer = after["malignant"].eq(1).to_numpy()
        rates = {
            "referral_recall": (lambda table: table["refer"].eq(1), is_cancer),
            "referral_specificity": (lambda table: table["refer"].eq(0), ~is_cancer),
        } | rates
    overall = rates | {"answered": (lambda table: table["status"].eq(OK), every)}
    overall["coverage"] = lambda table: table["covered"].eq(1), is_old
    for subgroup, part in ({"": every} | parts).items():
        for metric, (holds, among) in (rates if subgroup else overall).items():
            if (wanted := among & part).any():
                hits = np.array([holds(each)[wanted] for each in (before, after)])
                rows.append((metric, subgroup, wanted.sum(), *_paired(hits, group_numbers(after[wanted]), resamples)))
    return pd.DataFrame(rows, columns=_COLUMNS)


def _paired(hits: np.ndarray, groups: np.ndarray, resamples: int) -> tuple[float, ...]:
    sizes, tops = np.bincount(groups), np.array([np.bincount(groups, each) for each in hits])
    drawn = bootstrap(lambda weights: dict(enumerate((tops @ weights) / (sizes @ weights))), groups, resamples)
    difference, low, high, p = astuple(paired_difference(drawn[1], drawn[0], [sizes]))
    if (hits[0] == hits[1]).all():  # no resample differs, but a few new cases might
        low, high = np.array([-1, 1]) * wilson(0, len(sizes))[1]
    return drawn[0][0], drawn[1][0], difference, max(-1, low), min(1, high), p

"""The tables of predictions and referrals."""

from dataclasses import asdict, fields

import numpy as np
import pandas as pd

from skinfold.analysis.cases import folds_of, group_numbers, strata_of
from skinfold.analysis.tables import analyse
from skinfold.datasets.diagnoses import cancer_name, is_cancer
from skinfold.datasets.manifest import attributes
from skinfold.decisions.referral import Referral
from skinfold.report.results import ENSEMBLE, Scores
from skinfold.stats.intervals import Estimate, estimate
from skinfold.stats.metrics import Predictions
from skinfold.study.cohort import Cohort
from skinfold.study.outcomes import outcome_table
from skinfold.study.recipe import Recipe

_KNOWN = ["path", "group", "split", "fold", "label"]
_SPREAD_BY, _SPREAD = ["model", "class", "metric"], ["fold_mean", "fold_sd"]


def analyse_cohort(
    predictions: pd.DataFrame,
    referrals: pd.DataFrame,
    outcomes: pd.DataFrame,
    cohort: Cohort,
    classes: list[str],
    recipe: Recipe,
) -> dict[str, pd.DataFrame]:
    """The tables that a study and a validation share. Sources go by numbers, since their names are the user's."""
    numbers = {name: f"no. {number}" for number, name in enumerate(cohort.manifest.sources, 1)}
    known = attributes(cohort.images.assign(source=cohort.images["source"].map(numbers))).set_axis(
        cohort.images["path"]
    )
    settings = recipe.analysis.model_copy(
        update={"subgroups": [*filter(None, [recipe.folds_by]), *recipe.analysis.subgroups]}
    )
    return analyse(predictions, known, classes, ENSEMBLE, settings, recipe.resamples, referrals) | {
        "referrals": referrals,
        "referral_metrics": referral_table(referrals, classes, recipe),
        "outcomes": outcomes,
        "outcome_metrics": outcome_table(outcomes, classes, recipe.resamples),
    }


def prediction_table(
    images: pd.DataFrame,
    split: str,
    models: list[str],
    classes: list[str],
    probabilities: np.ndarray,
    predicted: np.ndarray,
) -> pd.DataFrame:
    """A row for each image and model, from arrays of models x images (x classes)."""
    known = images.assign(split=split)[_KNOWN].reset_index(drop=True)
    tables = [
        known.assign(model=model, predicted=np.array(classes)[chosen]).join(
            pd.DataFrame(p, columns=[f"p_{name}" for name in classes])
        )
        for model, p, chosen in zip(models, probabilities, predicted, strict=True)
    ]
    return pd.concat([table.sort_values("path") for table in tables], ignore_index=True)


def referral_rows(
    predictions: pd.DataFrame, outcomes: pd.DataFrame, rule: Referral | None, classes: list[str]
) -> pd.DataFrame:
    """The ensemble's risk and referral for each row of `outcomes`; no rows without a `rule`."""
    table = outcomes[_KNOWN]
    if not rule:
        return table[:0].assign(malignant=0, risk=0.0, refer=0, predicted_malignant=0)
    stated = predictions[predictions["model"].eq(ENSEMBLE)].set_index("path").loc[table["path"]]
    probabilities, covered = stated[[f"p_{name}" for name in classes]].to_numpy(), [classes[n] for n in rule.classes]
    return table.assign(
        malignant=[int(label in covered if label in classes else is_cancer(label)) for label in table["label"]],
        risk=rule.risk(probabilities),
        refer=rule.refers(probabilities, outcomes["status"].to_numpy()).astype(int),
        predicted_malignant=outcomes["predicted"].isin(covered).astype(int),
    )


def referral_table(referrals: pd.DataFrame, classes: list[str], recipe: Recipe) -> pd.DataFrame:
    """Each rule's metrics over all the images, and its sensitivity for each cancer."""
    rows = []
    for split, table in referrals.groupby("split", sort=False):
        cancers = table[table["malignant"].eq(1)]
        names = [label if label in classes else cancer_name(label) for label in cancers["label"]]
        parts = {"": table} | dict(iter(cancers.groupby(np.array(names, str))))
        for rule, column in {"referral": "refer", "predicted_class": "predicted_malignant"}.items():
            for name, part in parts.items():
                p, strata = np.column_stack([1 - part["risk"], part["risk"]]), strata_of(part, recipe.analysis)
                binary = Predictions(
                    part["malignant"].to_numpy(), part[column].to_numpy(), p, group_numbers(part), strata
                )
                found = estimate(binary, folds_of(part), recipe.resamples)
                metrics = ["recall"] if name else ["recall", "specificity", "precision", "auc"]
                rows += [(split, rule, name, len(part), each, *asdict(found[each, None]).values()) for each in metrics]
    columns = ["split", "rule", "class", "images", "metric", *(field.name for field in fields(Estimate))]
    return pd.DataFrame(rows, columns=columns)


def with_spread(tables: dict[str, pd.DataFrame], split: str, spread: pd.DataFrame | None) -> dict[str, pd.DataFrame]:
    """`tables`, where a held-out split's `fold_mean` and `fold_sd` are those of the fold models in `spread`."""

    def changed(table: pd.DataFrame) -> pd.DataFrame:
        table, is_own = table.copy(), table["split"].eq(split)
        names = pd.MultiIndex.from_frame(table[is_own].reindex(columns=_SPREAD_BY, fill_value=""))
        table.loc[is_own, _SPREAD] = np.nan if spread is None else spread.reindex(names).to_numpy()
        return table

    return tables | {name: changed(tables[name]) for name in ("metrics", "class_metrics")}


def spread_in(result: Scores, split: str) -> pd.DataFrame:
    """What `with_spread` put in."""
    rows = pd.concat([result.metrics.assign(**{"class": ""}), result.class_metrics])
    return result.of_split(rows, split).set_index(_SPREAD_BY)[_SPREAD]

"""The tables of predictions and referrals."""

from dataclasses import asdict, fields

import numpy as np
import pandas as pd

from skinfold.analysis.tables import analyse
from skinfold.datasets.diagnoses import is_cancer
from skinfold.datasets.manifest import attributes
from skinfold.decisions.decider import Decider
from skinfold.report.results import ENSEMBLE
from skinfold.stats.intervals import Estimate, estimate
from skinfold.stats.metrics import Predictions
from skinfold.study.cohort import Cohort
from skinfold.study.outcomes import outcome_table
from skinfold.study.recipe import Recipe

_KNOWN = ["path", "group", "split", "fold", "label"]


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
        "referral_metrics": referral_table(referrals, recipe.resamples),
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
    images: pd.DataFrame, split: str, decider: Decider, logits: np.ndarray, classes: list[str]
) -> pd.DataFrame:
    """The ensemble's risk and referral for each image; no rows if it has no referral rule."""
    table = images.assign(split=split)[_KNOWN].astype({"fold": "Int64"})
    if not decider.referral:
        return table[:0].assign(malignant=0, risk=0.0, refer=0, predicted_malignant=0)
    probabilities, predicted = decider.apply(logits)
    risk, malignant = decider.referral.risk(probabilities[-1]), [classes[each] for each in decider.referral.classes]
    return table.assign(
        malignant=[int(label in malignant if label in classes else is_cancer(label)) for label in table["label"]],
        risk=risk,
        refer=(risk >= decider.referral.threshold).astype(int),
        predicted_malignant=np.isin(predicted[-1], decider.referral.classes).astype(int),
    ).sort_values("path", ignore_index=True)


def referral_table(referrals: pd.DataFrame, resamples: int) -> pd.DataFrame:
    """Each rule's metrics over all the images, and its sensitivity for each cancer."""
    rows = []
    for split, table in referrals.groupby("split", sort=False):
        parts = {"": table} | dict(iter(table[table["malignant"].eq(1)].groupby("label")))
        for rule, column in {"referral": "refer", "predicted_class": "predicted_malignant"}.items():
            for name, part in parts.items():
                p, groups = np.column_stack([1 - part["risk"], part["risk"]]), part["group"].factorize(sort=True)[0]
                binary = Predictions(part["malignant"].to_numpy(), part[column].to_numpy(), p, groups)
                found = estimate(binary, part["fold"].fillna(0).to_numpy(), resamples)
                metrics = ["recall"] if name else ["recall", "specificity", "precision", "auc"]
                rows += [(split, rule, name, len(part), each, *asdict(found[each, None]).values()) for each in metrics]
    columns = ["split", "rule", "class", "images", "metric", *(field.name for field in fields(Estimate))]
    return pd.DataFrame(rows, columns=columns)

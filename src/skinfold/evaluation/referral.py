"""Who the referral rule refers, and how well it does."""

from collections.abc import Callable
from dataclasses import asdict, fields

import numpy as np
import pandas as pd

from skinfold.datasets.labels.diagnoses import cancer_name, is_cancer
from skinfold.decisions.referral import Referral
from skinfold.recipe.settings import Recipe
from skinfold.results.names import ENSEMBLE
from skinfold.results.predictions import KNOWN, folds_of, group_numbers, strata_of
from skinfold.stats.intervals import Estimate, estimate
from skinfold.stats.metrics import Predictions


def referral_rows(
    predictions: pd.DataFrame,
    outcomes: pd.DataFrame,
    rule: Referral | None,
    classes: list[str],
    is_cancer: Callable[[str], bool] = is_cancer,
) -> pd.DataFrame:
    """The ensemble's risk and referral for each row of `outcomes`; no rows without a `rule`."""
    table = outcomes[KNOWN]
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
                truth, called = part["malignant"].to_numpy(), part[column].to_numpy()
                binary = Predictions(truth, called, p, group_numbers(part), strata)
                found = estimate(binary, folds_of(part), recipe.resamples)
                metrics = ["recall"] if name else ["recall", "specificity", "precision", "auc"]
                rows += [(split, rule, name, len(part), each, *asdict(found[each, None]).values()) for each in metrics]
    columns = ["split", "rule", "class", "images", "metric", *(field.name for field in fields(Estimate))]
    return pd.DataFrame(rows, columns=columns)

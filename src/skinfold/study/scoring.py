"""The tables of predictions, referrals and metrics."""

from dataclasses import asdict, fields

import numpy as np
import pandas as pd

from skinfold.datasets.diagnoses import is_cancer
from skinfold.decisions.decider import Decider
from skinfold.report.results import ENSEMBLE, MAJORITY
from skinfold.stats.intervals import Estimate, estimate
from skinfold.stats.metrics import Predictions
from skinfold.threads import in_threads

_KNOWN = ["path", "group", "split", "fold", "label"]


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


def metric_tables(
    predictions: pd.DataFrame, classes: list[str], resamples: int, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """For one split, the metrics of each model and of the majority baseline: overall, and by class."""
    tables = dict(iter(predictions.groupby("model", sort=False)))
    shares = tables[ENSEMBLE]["label"].value_counts(normalize=True).reindex(classes, fill_value=0)
    tables[MAJORITY] = tables[ENSEMBLE].assign(predicted=shares.idxmax(), **shares.add_prefix("p_"))

    def rows_of(model: str) -> list[dict[str, object]]:
        table = tables[model]
        estimates = estimate(as_arrays(table, classes), table["fold"].fillna(0).to_numpy(), resamples, seed)
        split = table["split"].iloc[0]
        return [
            {"model": model, "split": split, "class": None if of is None else classes[of], "metric": metric}
            | asdict(each)
            for (metric, of), each in estimates.items()
        ]

    metrics = pd.DataFrame([row for rows in in_threads(rows_of, tables) for row in rows])
    is_overall = metrics["class"].isna()
    return metrics[is_overall].drop(columns="class").reset_index(drop=True), metrics[~is_overall].reset_index(drop=True)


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


def referral_table(referrals: pd.DataFrame, resamples: int, seed: int) -> pd.DataFrame:
    """Each rule's metrics over all the images, and its sensitivity for each cancer."""
    rows = []
    for split, table in referrals.groupby("split", sort=False):
        parts = {"": table} | dict(iter(table[table["malignant"].eq(1)].groupby("label")))
        for rule, column in {"referral": "refer", "predicted_class": "predicted_malignant"}.items():
            for name, part in parts.items():
                p, groups = np.column_stack([1 - part["risk"], part["risk"]]), part["group"].factorize(sort=True)[0]
                binary = Predictions(part["malignant"].to_numpy(), part[column].to_numpy(), p, groups)
                found = estimate(binary, part["fold"].fillna(0).to_numpy(), resamples, seed)
                metrics = ["recall"] if name else ["recall", "specificity", "precision", "auc"]
                rows += [(split, rule, name, len(part), each, *asdict(found[each, None]).values()) for each in metrics]
    columns = ["split", "rule", "class", "images", "metric", *(field.name for field in fields(Estimate))]
    return pd.DataFrame(rows, columns=columns)


def as_arrays(table: pd.DataFrame, classes: list[str]) -> Predictions:
    labels, predicted = (pd.Index(classes).get_indexer(table[column]) for column in ("label", "predicted"))
    probabilities = table[[f"p_{name}" for name in classes]].to_numpy(float)
    return Predictions(labels, predicted, probabilities, table["group"].factorize(sort=True)[0])

"""The tables of predictions and metrics."""

from dataclasses import asdict

import numpy as np
import pandas as pd

from skinfold.report.results import ENSEMBLE, MAJORITY
from skinfold.stats.intervals import estimate
from skinfold.stats.metrics import Predictions
from skinfold.threads import in_threads


def prediction_table(
    images: pd.DataFrame, models: list[str], classes: list[str], probabilities: np.ndarray, predicted: np.ndarray
) -> pd.DataFrame:
    """A row for each image and model, from arrays of models x images (x classes)."""
    known = images[["path", "group", "fold", "label"]].reset_index(drop=True)
    known.insert(2, "split", "cv")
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
    """Metrics of each model and of the majority baseline: overall, and by class."""
    tables = dict(iter(predictions.groupby("model", sort=False)))
    shares = tables[ENSEMBLE]["label"].value_counts(normalize=True).reindex(classes)
    tables[MAJORITY] = tables[ENSEMBLE].assign(predicted=shares.idxmax(), **shares.add_prefix("p_"))

    def rows_of(model: str) -> list[dict[str, object]]:
        table = tables[model]
        estimates = estimate(as_arrays(table, classes), table["fold"].to_numpy(), resamples, seed)
        return [
            {"model": model, "split": "cv", "class": None if of is None else classes[of], "metric": metric}
            | asdict(each)
            for (metric, of), each in estimates.items()
        ]

    metrics = pd.DataFrame([row for rows in in_threads(rows_of, tables) for row in rows])
    is_overall = metrics["class"].isna()
    return metrics[is_overall].drop(columns="class").reset_index(drop=True), metrics[~is_overall].reset_index(drop=True)


def as_arrays(table: pd.DataFrame, classes: list[str]) -> Predictions:
    labels, predicted = (pd.Index(classes).get_indexer(table[column]) for column in ("label", "predicted"))
    probabilities = table[[f"p_{name}" for name in classes]].to_numpy(float)
    return Predictions(labels, predicted, probabilities, table["group"].factorize(sort=True)[0])

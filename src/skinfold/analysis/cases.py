"""The predictions of one split, with what else is known of each image."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from skinfold.analysis.settings import AnalysisSettings
from skinfold.stats.metrics import Predictions


@dataclass(frozen=True)
class Cases:
    """`predictions` has every model's rows, in one order. `lead` is the model that is looked at in depth.

    `attributes` (all text) and `groups` are of every split, by path. `cancers` are the classes that are referred.
    """

    split: str
    classes: list[str]
    predictions: pd.DataFrame
    attributes: pd.DataFrame
    groups: pd.Series
    lead: str
    settings: AnalysisSettings
    resamples: int
    cancers: Sequence[str] = ()

    @cached_property
    def by_model(self) -> dict[str, pd.DataFrame]:
        return {str(name): rows.reset_index(drop=True) for name, rows in self.predictions.groupby("model", sort=False)}

    @property
    def rows(self) -> pd.DataFrame:
        return self.by_model[self.lead]

    @cached_property
    def arrays(self) -> Predictions:
        return self.arrays_of(self.rows)

    def arrays_of(self, table: pd.DataFrame) -> Predictions:
        return as_arrays(table, self.classes, strata_of(table, self.settings))

    @cached_property
    def known(self) -> pd.DataFrame:
        """The attributes, row for row."""
        return self.attributes.loc[self.rows["path"]].reset_index(drop=True)


def as_arrays(table: pd.DataFrame, classes: list[str], strata: np.ndarray | None = None) -> Predictions:
    labels, predicted = (pd.Index(classes).get_indexer(table[column]) for column in ("label", "predicted"))
    probabilities = table[[f"p_{name}" for name in classes]].to_numpy(float)
    return Predictions(labels, predicted, probabilities, group_numbers(table), strata)


def strata_of(table: pd.DataFrame, settings: AnalysisSettings) -> np.ndarray | None:
    """Where folds differ in their mix of classes, so do their models' scores, and ranking across folds misleads."""
    return folds_of(table) if settings.within_folds and table["fold"].nunique() > 1 else None


def group_numbers(table: pd.DataFrame) -> np.ndarray:
    return table["group"].factorize(sort=True)[0]


def folds_of(table: pd.DataFrame) -> np.ndarray:
    return table["fold"].fillna(0).to_numpy(int)

"""The predictions of one split, with what else is known of each image."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from skinfold.recipe.settings import AnalysisSettings
from skinfold.results.names import BASELINE, ENSEMBLE
from skinfold.results.predictions import as_arrays, strata_of
from skinfold.stats.metrics import Predictions


@dataclass(frozen=True)
class Cases:
    """`predictions` has every model's rows, in one order. `primary` is the model that is looked at in depth.

    `attributes` (all text) and `groups` are of every split, by path. `cancers` are the classes that are referred.
    """

    split: str
    classes: list[str]
    predictions: pd.DataFrame
    attributes: pd.DataFrame
    groups: pd.Series
    primary: str
    settings: AnalysisSettings
    resamples: int
    cancers: Sequence[str] = ()
    is_own: bool = False  # whether the other models are the primary one's members

    @cached_property
    def by_model(self) -> dict[str, pd.DataFrame]:
        return {str(name): rows.reset_index(drop=True) for name, rows in self.predictions.groupby("model", sort=False)}

    @property
    def compared(self) -> list[str]:
        """The models to test against each other. An ensemble of one member is that member."""
        members = [name for name in self.by_model if name not in (self.primary, BASELINE)]
        is_alone = self.is_own and self.primary == ENSEMBLE and len(members) == 1
        return [name for name in self.by_model if not (is_alone and name in members)]

    @property
    def rows(self) -> pd.DataFrame:
        return self.by_model[self.primary]

    @cached_property
    def arrays(self) -> Predictions:
        return self.arrays_of(self.rows)

    def arrays_of(self, table: pd.DataFrame) -> Predictions:
        return as_arrays(table, self.classes, strata_of(table, self.settings))

    @cached_property
    def known(self) -> pd.DataFrame:
        """The attributes, row for row."""
        return self.attributes.loc[self.rows["path"]].reset_index(drop=True)

"""What training leaves for the report, whether it has just run or finished earlier."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from skinfold.model.bundle import Member

if TYPE_CHECKING:
    from skinfold.study.saved import SavedModels

TRAINING_TABLES = ("fold_metrics", "choices", "epochs", "trials", "networks", "naive", "learning_curve")


@dataclass(frozen=True)
class Evidence:
    """`spread` has the fold models' mean and SD on the holdout, and `tables` has each of `TRAINING_TABLES`.

    `graphs` are those of `model/`, if they need no export. Without `models`, the networks cannot be built here.
    """

    predictions: pd.DataFrame
    outcomes: pd.DataFrame
    spread: pd.DataFrame | None
    tables: dict[str, pd.DataFrame]
    provenance: dict[str, Any]
    models: "SavedModels | None"
    graphs: list[Member] | None = None

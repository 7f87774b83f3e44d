"""A set being merged: its rows, a ledger of those dropped, and its counts along the way."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd


@dataclass
class Merge:
    """`rows` has at least image, label and dataset. `absent` counts those whose image was not found."""

    rows: pd.DataFrame
    notes: list[str]
    absent: int = 0
    dropped: list[pd.DataFrame] = field(default_factory=list)
    counts: dict[str, dict[str, int]] = field(default_factory=dict)

    def drop(self, which: pd.Series, reason: str) -> None:
        self.dropped.append(self.rows.loc[which, ["image", "dataset", "label"]].assign(reason=reason))
        self.rows = self.rows[~which]

    def count(self, stage: str, classes: Sequence[str], which: pd.Series | None = None) -> None:
        labels = self.rows["label"] if which is None else self.rows["label"][which]
        self.counts[stage] = labels.value_counts().reindex(classes, fill_value=0).to_dict()

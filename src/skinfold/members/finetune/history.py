"""A fit's record of epochs, from which its schedule, its best epoch and its end all follow."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from skinfold.decisions.scores import SCORES, merit
from skinfold.recipe.tuning import Tuning

COLUMNS = ("stage", "rate", "loss", *SCORES)


@dataclass
class History:
    """A row of COLUMNS for each epoch. An epoch that diverged has no scores."""

    tuning: Tuning
    rows: list[dict[str, float]] = field(default_factory=list)

    @classmethod
    def from_array(cls, tuning: Tuning, array: np.ndarray) -> Self:
        return cls(tuning, [dict(zip(COLUMNS, row, strict=True)) for row in array.tolist()])

    def to_array(self) -> np.ndarray:
        return np.array([[row[name] for name in COLUMNS] for row in self.rows])

    def epochs_of(self, stage: int) -> int:
        return sum(row["stage"] == stage for row in self.rows)

    @property
    def best(self) -> int:
        """The first stage's best epoch, from 0."""
        return self.epochs_of(1) - 1 - self._stale()[-1]

    @property
    def best_scores(self) -> dict[str, float]:
        return {name: self.rows[self.best][name] for name in SCORES}

    @property
    def has_diverged(self) -> bool:
        return bool(self.rows and np.isnan(self.rows[-1]["log_loss"]))

    @property
    def next_stage(self) -> int | None:
        """1 or 2, or None when training is over."""
        tuning, first, second = self.tuning, self.epochs_of(1), self.epochs_of(2)
        if self.has_diverged and (second or first == 1):
            return None
        is_stale = bool(first) and 0 < tuning.patience <= self._stale()[-1]
        if not (second or first == tuning.epochs or is_stale or self.has_diverged):
            return 1
        return 2 if second < tuning.most_epochs - tuning.epochs else None

    @property
    def rate_scale(self) -> float:
        """The plateau schedule: the rate falls after every so many epochs in a row that bring no gain."""
        if self.tuning.schedule != "plateau":
            return 1
        falls = sum(stale > 0 and stale % self.tuning.plateau_epochs == 0 for stale in self._stale())
        return float(self.tuning.plateau_factor**falls)

    def _stale(self) -> list[int]:
        """For each epoch of the first stage, how many have passed since the best so far."""
        merits = [merit(row, self.tuning.monitor) for row in self.rows if row["stage"] == 1]
        stale, best = [], 0
        for epoch, each in enumerate(merits):
            best = epoch if each > merits[best] else best
            stale.append(epoch - best)
        return stale

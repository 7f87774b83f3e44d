"""The settings of fine-tuning and of its search. The default recipe explains each."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from skinfold.decisions.scores import Score
from skinfold.settings import Table


class Tuning(Table):
    epochs: int = Field(ge=1, le=10_000)
    batch_size: int = Field(ge=2, le=1024)
    freeze: float = Field(ge=0, le=1)
    normalise: Literal["own", "imagenet"]
    sampler: Literal["balanced", "shuffle"]
    augment: bool
    optimiser: Literal["adam", "adamw"]
    learning_rate: float = Field(gt=0, le=0.1)
    head_learning_rate: float = Field(gt=0, le=0.1)
    weight_decay: float = Field(ge=0, le=10)
    clip: float = Field(ge=0)
    schedule: Literal["none", "plateau", "cosine"]
    warm_up_epochs: float = Field(ge=0)
    plateau_epochs: int = Field(ge=1)
    plateau_factor: float = Field(gt=0, le=1)
    loss: Literal["cross_entropy", "focal"]
    focal_alpha: float = Field(gt=0, lt=1)
    focal_gamma: float = Field(ge=0, le=10)
    label_smoothing: float = Field(ge=0, lt=1)
    mixup: float = Field(ge=0, le=10)
    cutmix: float = Field(ge=0, le=10)
    drop_path: float = Field(ge=0, le=0.9)
    monitor: Score
    patience: int = Field(ge=0)
    final_epochs: int = Field(ge=0, le=10_000)
    final_learning_rate: float = Field(gt=0, le=0.1)
    views: Literal[1, 2, 4, 8, 16]

    def but(self, changes: Mapping[str, Any]) -> "Tuning":
        return Tuning.model_validate(self.model_dump() | dict(changes))

    @property
    def final_stage(self) -> "Tuning":
        """The second stage: one small, constant rate, and no mixing."""
        rates = dict.fromkeys(["learning_rate", "head_learning_rate"], self.final_learning_rate)
        return self.but(rates | {"schedule": "none", "mixup": 0, "cutmix": 0})

    @property
    def most_epochs(self) -> int:
        return self.epochs + min(self.final_epochs, self.epochs)


class Range(Table):
    low: float
    high: float
    log: bool = False


class SearchSettings(Table):
    trials: int = Field(ge=0, le=10_000)
    population: int = Field(ge=2, le=1000)
    epochs: int = Field(ge=1, le=10_000)
    floors: dict[Literal["precision", "auc", "f1", "accuracy"], float]
    space: dict[str, Range | list[bool | int | float | str]]

    def for_trial(self, tuning: Tuning) -> Tuning:
        """A trial is a short first stage alone."""
        return tuning.but({"epochs": min(self.epochs, tuning.epochs), "final_epochs": 0})

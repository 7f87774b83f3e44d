"""Referral: a risk of malignancy for each image, and the threshold that reaches a target sensitivity."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skinfold.decisions.abstention import floor_for


@dataclass(frozen=True)
class Referral:
    """An image is referred when its risk, the probability of any of `classes`, is at least `threshold`."""

    classes: list[int]
    threshold: float

    @classmethod
    def fit(cls, probabilities: np.ndarray, labels: np.ndarray, classes: list[int], sensitivity: float) -> Self:
        """From held-out rows. With too few cancers for that sensitivity, every image is referred."""
        risks = cls(classes, 0).risk(probabilities)[np.isin(labels, classes)]
        return cls(classes, floor_for(risks, 1 - sensitivity))

    def risk(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities[:, self.classes].sum(axis=1).clip(max=1)

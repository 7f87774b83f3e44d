"""Referral: a risk of malignancy for each image, and the threshold that reaches a target sensitivity."""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Referral:
    """An image is referred when its risk, the probability of any of `classes`, is at least `threshold`."""

    classes: list[int]
    threshold: float

    @classmethod
    def fit(cls, probabilities: np.ndarray, labels: np.ndarray, classes: list[int], sensitivity: float) -> Self:
        """A new cancer falls below the k-th lowest of n held-out ones k times in n + 1, so k is chosen by that.

        With too few cancers for any k, every image is referred.
        """
        risks = np.sort(cls(classes, 0).risk(probabilities)[np.isin(labels, classes)])
        lowest = min(len(risks), int((1 - sensitivity) * (len(risks) + 1) + 1e-9))
        return cls(classes, float(risks[lowest - 1]) if lowest else 0.0)

    def risk(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities[:, self.classes].sum(axis=1).clip(max=1)

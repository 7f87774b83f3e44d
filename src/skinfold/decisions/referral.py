"""Referral: a risk of malignancy for each image, and the threshold that reaches a target sensitivity."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field

from skinfold.decisions.abstention import UNLIKE, conformal_quantile, one_of_each
from skinfold.errors import quoted
from skinfold.settings import Table


class Scope(Table):
    """The `classes` that a referral rule covers; there is no rule without any.

    `uncovered` names the data's other cancers, and `rest` is a class, such as "other", that any cancer could fall in.
    """

    classes: list[str]
    uncovered: list[str] = Field(default_factory=list)
    rest: str = ""
    precancers: list[str] = Field(default_factory=list)

    @property
    def is_partial(self) -> bool:
        return bool(self.classes and (self.uncovered or self.rest))

    @property
    def sentences(self) -> list[str]:
        others = ", ".join(self.uncovered)
        if not self.classes:
            return [f"There is no referral rule, though the data have cancers ({others})."] * bool(others)
        found = [f"The referral rule covers {quoted(self.classes, 20)}{' only' * self.is_partial}."]
        found += [f"It is not set to find the other cancers in the data ({others})."] * bool(others)
        found += [f'Any other cancer counts as "{self.rest}", and may not be referred.'] * bool(self.rest)
        return found + [f"It does not cover precancers ({quoted(self.precancers)})."] * bool(self.precancers)


@dataclass(frozen=True)
class Referral:
    """An image's risk is its probability of any of `classes`."""

    classes: list[int]
    threshold: float

    @classmethod
    def fit(
        cls, probabilities: np.ndarray, labels: np.ndarray, groups: np.ndarray, classes: list[int], sensitivity: float
    ) -> Self:
        """From one held-out cancer of each group. With too few for that sensitivity, every image is referred."""
        is_cancer = np.isin(labels, classes)
        risks = cls(classes, 0).risk(probabilities)[is_cancer]
        chosen = one_of_each(groups[is_cancer], 0 * labels[is_cancer], 0)
        return cls(classes, conformal_quantile(risks[chosen], 1 - sensitivity))

    def risk(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities[:, self.classes].sum(axis=1).clip(max=1)

    def refers(self, probabilities: np.ndarray, statuses: np.ndarray) -> np.ndarray:
        """The risk of an image that is unlike the training images means nothing, so it is referred whatever that is."""
        return (self.risk(probabilities) >= self.threshold) | (statuses == UNLIKE)

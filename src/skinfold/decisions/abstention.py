"""When not to answer: class-conditional conformal sets (Vovk 2012), and thresholds on out-of-distribution scores."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field

from skinfold.settings import Table

OK, UNCERTAIN, UNLIKE = "ok", "uncertain", "unlike"

_LOWEST_THRESHOLDS = (-np.inf, 0.06)  # a smaller step towards the decoys tells nothing, and a cleaner file can cause it


class AbstentionSettings(Table):
    coverage: float = Field(default=0.9, gt=0, lt=1)
    unlike: float = Field(default=0.03, gt=0, le=0.5)


@dataclass(frozen=True)
class Abstention:
    """A class is in the prediction set if its probability reaches its threshold. A high OOD score is "unlike"."""

    conformal_thresholds: list[float]
    ood_thresholds: list[float]

    @classmethod
    def fit(
        cls,
        probabilities: np.ndarray,
        ood: np.ndarray,
        labels: np.ndarray,
        groups: np.ndarray,
        settings: AbstentionSettings,
        seed: int,
    ) -> Self:
        """From held-out rows. A class with too few groups for the coverage is in every set."""
        chosen = one_of_each(groups, labels, seed)
        own = [probabilities[chosen[labels[chosen] == each], each] for each in range(probabilities.shape[1])]
        return cls(
            conformal_thresholds=[conformal_quantile(scores, 1 - settings.coverage) for scores in own],
            ood_thresholds=ood_thresholds(np.maximum(ood, _LOWEST_THRESHOLDS), settings.unlike).tolist(),
        )

    def sets(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities >= self.conformal_thresholds

    def statuses(self, probabilities: np.ndarray, predicted: np.ndarray, ood: np.ndarray) -> np.ndarray:
        """An answer needs a set that holds the predicted class and no other."""
        is_alone = (self.sets(probabilities) == np.eye(probabilities.shape[1], dtype=bool)[predicted]).all(axis=1)
        return np.where((ood <= self.ood_thresholds).all(axis=1), np.where(is_alone, OK, UNCERTAIN), UNLIKE)


def conformal_quantile(scores: np.ndarray, share: float, otherwise: float = 0) -> float:
    """The highest of `scores` that a new one falls below at most `share` of the time; if too few, `otherwise`.

    A new score falls below the k-th lowest of n, k times in n + 1.
    """
    rank = min(len(scores), int(share * (len(scores) + 1) + 1e-9))
    return float(np.sort(scores)[rank - 1] if rank else otherwise)


def ood_thresholds(ood: np.ndarray, share: float) -> np.ndarray:
    """One rank from the top for all the scores: the lowest at which any of them flags at most `share` of new rows."""
    descending = -np.sort(-ood, axis=0)
    ranks = np.array(
        [np.searchsorted(-own, -scores, "right") - 1 for own, scores in zip(descending.T, ood.T, strict=True)]
    )
    allowed = min(int(share * (len(ood) + 1) + 1e-9), len(ood) - 1)
    return descending[max(0, np.sort(ranks.min(axis=0))[allowed] - 1)]


def one_of_each(groups: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    """One random row of each group and class, since a group's images are not independent."""
    order = np.random.default_rng(seed).permutation(len(labels))
    cells = np.unique(groups, return_inverse=True)[1] * (labels.max() + 1) + labels
    return np.sort(order[np.unique(cells[order], return_index=True)[1]])


def fewest_for(share: float) -> int:
    """The fewest scores from which `conformal_quantile` can hold misses to `share`."""
    return int(np.ceil(1 / share - 1e-9)) - 1 if share else 2**62

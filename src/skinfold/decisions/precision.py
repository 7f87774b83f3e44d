"""F1-at-precision: the best F1 among thresholds that meet floors on precision and recall."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from skinfold.settings import Table

CASES = ("precision and recall", "precision only", "neither")  # which floors a chosen threshold met


class Targets(Table):
    precision: float = Field(ge=0, le=1)
    recall: float = Field(ge=0, le=1)


@dataclass(frozen=True)
class Operating:
    """An entry for each row of scores. `case` is a position in CASES."""

    threshold: np.ndarray
    f1: np.ndarray
    precision: np.ndarray
    case: np.ndarray


def f1_at_precision(scores: np.ndarray, positive: np.ndarray, targets: Targets) -> Operating:
    """The threshold for each row of `scores` (models x images), midway between two scores.

    If none meets both floors, the recall floor is dropped. If still none does, the most precise is taken.
    """
    order = np.argsort(-scores, axis=1)
    ranked = np.take_along_axis(scores, order, axis=1)
    below = np.pad(ranked[:, 1:], ((0, 0), (0, 1)))
    is_cut = ranked > below
    is_cut[:, -1] = True
    hits, called = positive[order].cumsum(axis=1), np.arange(1, len(positive) + 1)
    precision, f1 = hits / called, 2 * hits / (called + positive.sum())

    precise = is_cut & (precision >= targets.precision)
    both = precise & (hits / positive.sum() >= targets.recall)
    most_precise = is_cut & (precision == (precision * is_cut).max(axis=1, keepdims=True))
    case = np.where(both.any(axis=1), 0, np.where(precise.any(axis=1), 1, 2))
    best = np.arange(len(scores)), np.where(np.choose(case[:, None], [both, precise, most_precise]), f1, -1).argmax(1)
    # The rule is "above the threshold", so where two scores are adjacent numbers it must stay on the lower.
    threshold = np.minimum((ranked[best] + below[best]) / 2, np.nextafter(ranked[best], 0))
    return Operating(threshold, f1[best], precision[best], case)

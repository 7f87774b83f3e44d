"""Classification metrics under many weightings of the groups at once.

One row of weights gives the plain value, a row of zeros and ones gives a fold's, and rows of counts give
bootstrap resamples, so each metric is written once. An undefined value is NaN.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

ECE_BINS = 15


@dataclass(frozen=True)
class Predictions:
    """Rows of class numbers, probabilities and group numbers. Of two classes, 1 is the positive one.

    With `strata`, AUC and average precision rank only rows of one stratum against each other.
    """

    labels: np.ndarray
    predicted: np.ndarray
    probabilities: np.ndarray
    groups: np.ndarray
    strata: np.ndarray | None = None

    @property
    def classes(self) -> int:
        return self.probabilities.shape[1]


def measure(rows: Predictions, weights: np.ndarray) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """For `weights` of groups x weightings: each metric by weighting, and each by class and weighting."""
    classes, labels, probabilities = rows.classes, rows.labels, rows.probabilities

    def totals(cell: np.ndarray, cells: int, value: np.ndarray | None = None) -> np.ndarray:
        return _totals(cell, cells, rows.groups, weights, value)

    support, called = totals(labels, classes), totals(rows.predicted, classes)
    hits = totals(labels, classes, labels == rows.predicted)
    count = support.sum(axis=0)
    ranking = np.array([_ranking_within(rows, c, weights) for c in range(classes)])
    by_class = {
        "precision": ratio(hits, called),
        "recall": ratio(hits, support),
        "specificity": ratio(count - support - called + hits, count - support),
        "f1": ratio(2 * hits, support + called),
        "auc": ranking[:, 0],
        "average_precision": ranking[:, 1],
    }

    def macro(values: np.ndarray, by: np.ndarray | int = 1) -> np.ndarray:
        counts = by * ((support > 0) & ~np.isnan(values))
        return ratio((counts * np.nan_to_num(values)).sum(axis=0), counts.sum(axis=0))

    # A class that is present and never predicted has no precision. Leaving it out of a mean would reward that.
    averaged = by_class | {"precision": np.nan_to_num(by_class["precision"])}

    def mean(value: np.ndarray) -> np.ndarray:
        return ratio(totals(np.zeros_like(labels), 1, value)[0], count)

    confidence, outcome = confidence_and_outcome(labels, probabilities)
    squared = ((probabilities - np.eye(classes)[labels]) ** 2).sum(axis=1)
    overall = {
        "accuracy": ratio(hits.sum(axis=0), count),
        "balanced_accuracy": macro(by_class["recall"]),
        **{name: values[1] if classes == 2 else macro(averaged[name]) for name, values in by_class.items()},
        "ece": ratio(np.abs(totals(ece_bin(confidence), ECE_BINS, outcome - confidence)).sum(axis=0), count),
        "brier": mean(squared / 2 if classes == 2 else squared),
        "log_loss": mean(-np.log(probabilities[np.arange(len(labels)), labels].clip(np.finfo(float).eps))),
    }
    if classes > 2:  # weighted recall is accuracy
        for name in ("precision", "f1"):
            overall[f"weighted_{name}"] = macro(averaged[name], support)
    return overall, by_class


def confidence_and_outcome(labels: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What calibration is judged on: the positive class of two, else the most likely class."""
    if probabilities.shape[1] == 2:
        return probabilities[:, 1], (labels == 1).astype(float)
    return probabilities.max(axis=1), (probabilities.argmax(axis=1) == labels).astype(float)


def ece_bin(confidence: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.linspace(0, 1, ECE_BINS + 1)[1:-1], confidence)


def ranked_counts(
    positive: np.ndarray, score: np.ndarray, groups: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The positives' distinct scores from the highest down, and the weight of the positives at each.

    Then that of the negatives, which are summed between those scores (even rows) and at them (odd rows).
    """
    levels, level_of = np.unique(-score[positive], return_inverse=True)
    others = -score[~positive]
    slot = np.searchsorted(levels, others, "left") + np.searchsorted(levels, others, "right")
    true = _totals(level_of, len(levels), groups[positive], weights)
    return -levels, true, _totals(slot, 2 * len(levels) + 1, groups[~positive], weights)


def stratum_weight(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """As in van Elteren's test. A stratum that is small, or lacks either side, counts for little or nothing."""
    return positives * negatives / np.maximum(positives + negatives, 1e-300)


def _ranking_within(rows: Predictions, of_class: int, weights: np.ndarray) -> np.ndarray:
    positive, score = rows.labels == of_class, rows.probabilities[:, of_class]
    if rows.strata is None:
        return _ranking(positive, score, rows.groups, weights)[:2]
    strata = (rows.strata == each for each in np.unique(rows.strata))
    found = np.array([_ranking(positive[own], score[own], rows.groups[own], weights) for own in strata])
    weight = found[:, 2:].repeat(2, axis=1)
    return ratio((weight * np.nan_to_num(found[:, :2])).sum(axis=0), weight.sum(axis=0))


def _ranking(positive: np.ndarray, score: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """ROC AUC, average precision, and the weight of these rows as a stratum."""
    _, true, false = ranked_counts(positive, score, groups, weights)
    false_so_far, true_so_far = false.cumsum(axis=0), true.cumsum(axis=0)
    positives, negatives = true.sum(axis=0), false_so_far[-1]
    outranked = (true * (false_so_far[1::2] - false[1::2] / 2)).sum(axis=0)
    precision = true_so_far / np.maximum(true_so_far + false_so_far[1::2], 1e-300)
    auc, average_precision = 1 - ratio(outranked, positives * negatives), ratio((true * precision).sum(0), positives)
    return np.array([auc, average_precision, stratum_weight(positives, negatives)])


def _totals(
    cell: np.ndarray, cells: int, groups: np.ndarray, weights: np.ndarray, value: np.ndarray | None = None
) -> np.ndarray:
    """The weighted sum of `value` (or the count) in each cell: cells x weightings."""
    values = np.ones(len(cell)) if value is None else value.astype(float)
    return sparse.csr_array((values, (cell, groups)), shape=(cells, len(weights))) @ weights


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(top.shape, np.nan), where=bottom > 0)

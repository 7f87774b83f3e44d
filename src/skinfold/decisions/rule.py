"""The decision rule: the class with the highest probability times weight. For two classes, a threshold."""

from typing import Literal

import numpy as np

Goal = Literal["f1", "balanced_accuracy", "accuracy"]

_LOG_WEIGHTS = np.linspace(-4, 4, 161)
_ROUNDS = 3


def fit_class_weights(probabilities: np.ndarray, labels: np.ndarray, goal: Goal) -> np.ndarray:
    """Weights for calibrated probabilities. They change what is predicted, never the probabilities."""
    classes = probabilities.shape[1]
    if goal == "accuracy":
        return np.ones(classes)
    if goal == "balanced_accuracy":
        return len(labels) / (classes * np.bincount(labels, minlength=classes).clip(1))
    # Macro F1 is scored against the probabilities themselves. That is smooth where a rare class's few
    # labels would make the best weight a matter of chance.
    log_p, log_weights = np.log(probabilities.clip(1e-300)), np.zeros(classes)
    for _ in range(_ROUNDS):
        for each in range(classes):
            scores = _macro_f1_by_weight(probabilities, log_p + log_weights, each, log_p[:, each])
            best = _LOG_WEIGHTS[scores >= scores.max() - 1e-12]
            log_weights[each] = best[np.abs(best - log_weights[each]).argmin()]
    return np.exp(log_weights - log_weights.min())


def decide(probabilities: np.ndarray, class_weights: np.ndarray) -> np.ndarray:
    return (probabilities * class_weights).argmax(axis=1)


def threshold(class_weights: np.ndarray) -> float:
    """The probability of the second of two classes above which it is predicted."""
    return float(class_weights[0] / class_weights.sum())


def _macro_f1_by_weight(truth: np.ndarray, scores: np.ndarray, moved: int, own: np.ndarray) -> np.ndarray:
    """Macro F1 at each of class `moved`'s possible weights, from one pass over the rows."""
    rows, classes = np.arange(len(truth)), truth.shape[1]
    scores[:, moved] = -np.inf
    rival = scores.argmax(axis=1)
    switch = np.searchsorted(_LOG_WEIGHTS, scores[rows, rival] - own, "right")  # from here on, `moved` wins

    def totals(for_rival: np.ndarray, for_moved: np.ndarray) -> np.ndarray:
        steps = len(_LOG_WEIGHTS) + 1
        lost = np.bincount(switch * classes + rival, for_rival, steps * classes).reshape(steps, classes).cumsum(axis=0)
        held = lost[-1] - lost
        held[:, moved] = np.bincount(switch, for_moved, steps).cumsum()
        return held[:-1]

    hits, called = totals(truth[rows, rival], truth[:, moved]), totals(np.ones(len(rows)), np.ones(len(rows)))
    return (2 * hits / (called + truth.sum(axis=0) + 1e-12)).mean(axis=1)

"""The points of ROC, precision-recall and reliability curves, and the confusion matrix."""

import numpy as np

from skinfold.stats.metrics import ECE_BINS, confidence_and_outcome, ece_bin, stratum_weight


def threshold_curve(positive: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """False-positive rate, recall and precision at each distinct score, from the highest down."""
    _, level = np.unique(-score, return_inverse=True)
    true, called = np.bincount(level, positive).cumsum(), np.bincount(level).cumsum()
    false = called - true
    return false / false[-1], true / true[-1], true / called


def roc_within(positive: np.ndarray, score: np.ndarray, strata: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The strata's mean sensitivity at each false-positive rate, so that the area is the stratified AUC."""
    rates, total, weights = np.linspace(0, 1, 1001), 0.0, 0.0
    for own in (strata == each for each in np.unique(strata)):
        if weight := float(stratum_weight(positive[own].sum(), (~positive[own]).sum())):
            false, true, _ = threshold_curve(positive[own], score[own])
            total, weights = total + weight * np.interp(rates, [0, *false], [0, *true]), weights + weight
    return rates, total / np.full(len(rates), weights or np.nan)


def reliability_curve(labels: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Mean confidence, observed frequency and row count of each bin of the ECE that has rows."""
    confidence, outcome = confidence_and_outcome(labels, probabilities)
    bins = ece_bin(confidence)
    counts, stated, observed = (np.bincount(bins, each, ECE_BINS) for each in (None, confidence, outcome))
    used = counts > 0
    return stated[used] / counts[used], observed[used] / counts[used], counts[used]


def answered_curve(is_right: np.ndarray, sureness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The share of rows that are at least so sure, and the accuracy on them, from the surest down."""
    _, level = np.unique(-sureness, return_inverse=True)
    answered = np.bincount(level).cumsum()
    return answered / len(level), np.bincount(level, is_right).cumsum() / answered


def confusion(labels: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Counts with a row for each true class and a column for each predicted one."""
    return np.bincount(labels * classes + predicted, minlength=classes**2).reshape(classes, classes)

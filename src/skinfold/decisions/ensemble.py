"""Combining calibrated members by a weighted mean of their log-probabilities."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from skinfold.decisions.calibration import soft_targets

_PULL_TO_EQUAL = 10.0  # in cases' worth of log loss; a small study keeps nearly equal weights


def fit_weights(members: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Weights that sum to 1, for `members` of members x rows x classes, with the least log loss."""
    count, rows, classes = members.shape
    targets = soft_targets(labels, classes)

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights, offsets = parameters[:count], parameters[count:]
        log_p = log_softmax(combine(members, weights) + offsets, axis=1)
        residual, uneven = np.exp(log_p) - targets, weights - weights.mean()
        gradient = np.append((members * residual).sum(axis=(1, 2)) + 2 * _PULL_TO_EQUAL * uneven, residual.sum(axis=0))
        return (_PULL_TO_EQUAL * uneven @ uneven - (targets * log_p).sum()) / rows, gradient / rows

    start = np.append(np.full(count, 1 / count), np.zeros(classes))
    bounds = [(1e-9, None)] * count + [(None, None)] * classes
    weights = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-12}).x[:count]
    return weights / weights.sum()


def combine(members: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (members * weights[:, None, None]).sum(axis=0)

"""Calibration's slope and intercept (Cox 1958), with intervals that respect groups."""

import numpy as np
from scipy.special import expit, logit

from skinfold.stats.intervals import critical_value
from skinfold.stats.operating import Interval

_EDGE = 1e-6  # a stated 0 or 1 has no logit
_UNDEFINED = (np.nan, np.nan, np.nan)


def slope_and_intercept(positive: np.ndarray, stated: np.ndarray, groups: np.ndarray) -> tuple[Interval, Interval]:
    """Ideally 1 and 0. The intercept is with the slope held at 1. Scores that separate the classes have no slope."""
    logits = logit(stated.clip(_EDGE, 1 - _EDGE))
    own, others, ones = logits[positive], logits[~positive], np.ones_like(logits)
    if not len(own) or not len(others) or groups.max() < 2:
        return _UNDEFINED, _UNDEFINED
    overlaps = own.min() < others.max() and others.min() < own.max()
    slope = _last_coefficient(np.column_stack([ones, logits]), 0 * ones, positive, groups) if overlaps else _UNDEFINED
    return slope, _last_coefficient(ones[:, None], logits, positive, groups)


def _last_coefficient(inputs: np.ndarray, offset: np.ndarray, positive: np.ndarray, groups: np.ndarray) -> Interval:
    """Of a logistic regression, with the sandwich variance of Liang and Zeger (1986)."""
    coefficients = np.zeros(inputs.shape[1])
    for _ in range(200):
        fitted = expit(inputs @ coefficients + offset)
        bread = np.linalg.pinv((inputs.T * (fitted * (1 - fitted))) @ inputs)
        step = bread @ (inputs.T @ (positive - fitted))
        coefficients += step / max(1, np.abs(step).max())  # Newton's method can overshoot
        if np.abs(step).max() < 1e-9:
            influence = np.bincount(groups, (positive - fitted) * (inputs @ bread[-1]))
            error = np.sqrt((influence**2).sum() * len(influence) / (len(influence) - 1))
            reach = critical_value(np.bincount(groups[positive]), np.bincount(groups[~positive])) * error
            return coefficients[-1], coefficients[-1] - reach, coefficients[-1] + reach
    return _UNDEFINED

"""Whether two models differ on the same cases, with groups respected."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from skinfold.stats.intervals import critical_value, degrees_of_freedom, groups_behind, narrowness, resampled_metrics
from skinfold.stats.metrics import Predictions


@dataclass(frozen=True)
class Difference:
    """The first model's value minus the second's."""

    difference: float
    ci_low: float
    ci_high: float
    p: float


def paired_difference(a: np.ndarray, b: np.ndarray, parts: list[np.ndarray]) -> Difference:
    """From two models' values in the same resamples, by a t test on the spread of their differences.

    Counting the resamples beyond zero could give no p small enough to survive a correction over hundreds of pairs.
    """
    gaps = a - b
    drawn = gaps[1:][~np.isnan(gaps[1:])]
    if np.isnan(gaps[0]) or len(drawn) < 2 or max(int((sizes > 0).sum()) for sizes in parts) < 2:
        return Difference(gaps[0], np.nan, np.nan, np.nan)
    error = drawn.std(ddof=1) * narrowness(*parts)
    reach, p = critical_value(*parts) * error, 2 * stdtr(degrees_of_freedom(*parts), -abs(gaps[0]) / max(error, 1e-9))
    return Difference(gaps[0], gaps[0] - reach, gaps[0] + reach, float(p))


def compare(
    a: Predictions, b: Predictions, resamples: int, seed: int = 0
) -> dict[str, tuple[float, float, Difference]]:
    """For two sets of predictions of the same rows: each metric of a, of b, and their difference."""
    of_a, of_b = (resampled_metrics(each, resamples, seed) for each in (a, b))
    return {
        key[0]: (of_a[key][0], of_b[key][0], paired_difference(of_a[key], of_b[key], groups_behind(a, *key)))
        for key in of_a
        if key[1] is None
    }


def holm(p: np.ndarray) -> np.ndarray:
    """Holm's correction. An undefined p is no test."""
    order = np.argsort(p)  # NaN last
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * ((~np.isnan(p)).sum() - np.arange(len(p))))
    return adjusted.clip(max=1)

"""A score for one class against the rest, put to use: operating points, predictive values and net benefit."""

from collections.abc import Sequence

import numpy as np
from scipy.special import bdtr

from skinfold.stats.intervals import Z, clopper_pearson
from skinfold.stats.metrics import ranked_counts, ratio

Interval = tuple[float, float, float]  # a value, and its low and high ends


def roc_points(
    positive: np.ndarray, score: np.ndarray, groups: np.ndarray, levels: Sequence[float], weights: np.ndarray
) -> dict[tuple[str, float, str], np.ndarray]:
    """The best sensitivity at each level of specificity or more, and the reverse, for each weighting of the groups.

    Keys are what is held fixed, its level, and "value" or "threshold". A score at or above a threshold is positive.
    """
    scores, true, false = ranked_counts(positive, score, groups, weights)
    true, false = true.cumsum(axis=0), false.cumsum(axis=0)
    start = np.zeros((1, weights.shape[1]))  # at a threshold above every score
    hits, alarms, thresholds = np.vstack([start, true]), np.vstack([start, false[1::2]]), np.append(np.nan, scores)
    found, columns = {}, np.arange(weights.shape[1])
    undefined = np.where((hits[-1] > 0) & (false[-1] > 0), 0, np.nan)
    for level in levels:
        lowest = (alarms <= (1 - level + 1e-9) * false[-1]).sum(axis=0) - 1
        highest = (hits < (level - 1e-9) * hits[-1]).sum(axis=0)
        found["specificity", level, "value"] = ratio(hits[lowest, columns], hits[-1]) + undefined
        found["sensitivity", level, "value"] = 1 - ratio(alarms[highest, columns], false[-1]) + undefined
        found["specificity", level, "threshold"] = thresholds[lowest]
        found["sensitivity", level, "threshold"] = thresholds[highest]
    return found


def assured_threshold(scores: np.ndarray, sensitivity: float, confidence: float) -> float | None:
    """The highest of independent positives' scores that holds `sensitivity` with `confidence`; None if too few.

    The k-th lowest fails only if fewer than k of them fell among the lowest 1 - `sensitivity` (Wilks 1941).
    """
    rank = int((bdtr(np.arange(len(scores)), len(scores), 1 - sensitivity) <= 1 - confidence).sum())
    return float(np.sort(scores)[rank - 1]) if rank else None


def fewest_to_assure(sensitivity: float, confidence: float) -> int:
    return int(np.ceil(np.log(1 - confidence) / np.log(sensitivity)))


def predictive_values(sensitivity: Interval, specificity: Interval, prevalence: float) -> tuple[Interval, Interval]:
    """PPV and NPV."""
    missed, alarmed = ((1 - value, 1 - high, 1 - low) for value, low, high in (sensitivity, specificity))
    return _chance(sensitivity, alarmed, prevalence), _chance(specificity, missed, 1 - prevalence)


def net_benefit(positive: np.ndarray, score: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """True positives less weighted false ones, for each case, if those at or above a threshold are acted on."""
    true, false = (
        len(part) - np.searchsorted(np.sort(part), thresholds) for part in (score[positive], score[~positive])
    )
    return (true - false * thresholds / (1 - thresholds)) / len(score)


def groups_to_pin(sensitivity: Interval, groups: int, margin: float) -> int:
    """How many groups like these would give an interval of plus or minus `margin`."""
    value, low, high = sensitivity
    if is_extreme := value in (0, 1):  # the width then says nothing of the spread, and the truth is likely less extreme
        value = (value * groups + Z**2 / 2) / (groups + Z**2)
    cases = np.geomspace(1e7, 0.01, 1000)
    lows, highs = clopper_pearson(value, cases)
    now, needed = np.interp([high - low, 2 * margin], highs - lows, cases)
    return int(np.ceil(needed if is_extreme else groups * needed / now))


def _chance(right: Interval, wrong: Interval, prior: float) -> Interval:
    """Bayes' rule, with the likelihood ratio's interval recovered from those of its parts (Donner and Zou 2012)."""

    def least_ratio(top: Interval, bottom: Interval) -> float:
        (a, low, _), (b, _, high) = top, bottom
        root = np.sqrt(max(0.0, (a * b) ** 2 - low * high * (2 * a - low) * (2 * b - high)))
        return low * (2 * a - low) / (a * b + root) if low else 0.0

    def chance(for_it: float, against: float) -> float:
        total = prior * for_it + (1 - prior) * against
        return prior * for_it / total if total else np.nan

    if not right[0] + wrong[0]:
        return np.nan, np.nan, np.nan
    return chance(right[0], wrong[0]), chance(least_ratio(right, wrong), 1), chance(1, least_ratio(wrong, right))

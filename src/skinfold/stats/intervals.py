"""95% intervals that resample groups, because a patient's images are not independent."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri, stdtrit

from skinfold.stats.metrics import Predictions, measure, ratio

Key = tuple[str, int | None]  # a metric and a class, which is None for the model as a whole

Z = float(ndtri(0.975))
LEAST_IN_A_FOLD, LEAST_OF_A_CLASS = 10, 3  # groups

_CELLS = 2**21  # rows x resamples worked on at once, which bounds memory
_TOO_MANY_FOR_CHANCE = 10  # groups that all give the same value
_NOT_PROPORTIONS = {"ece", "brier", "log_loss"}


@dataclass(frozen=True)
class Estimate:
    """A metric over all rows, its interval, and its mean and standard deviation over folds."""

    value: float
    ci_low: float
    ci_high: float
    fold_mean: float
    fold_sd: float


def bootstrap[Name: Hashable](
    statistics: Callable[[np.ndarray], Mapping[Name, np.ndarray]], groups: np.ndarray, resamples: int, seed: int = 0
) -> dict[Name, np.ndarray]:
    """Each statistic's value, then its value in each resample. `statistics` takes weights of groups x weightings.

    The same groups always get the same resamples, so two models' values are paired.
    """
    plain = np.ones((groups.max() + 1, 1))
    parts = [statistics(weights) for weights in chain([plain], _resampled(groups, resamples, seed))]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def resampled_metrics(rows: Predictions, resamples: int, seed: int = 0) -> dict[Key, np.ndarray]:
    return bootstrap(partial(_flat, rows), rows.groups, resamples, seed)


def estimate(rows: Predictions, folds: np.ndarray, resamples: int, seed: int = 0) -> dict[Key, Estimate]:
    return estimates_from(resampled_metrics(rows, resamples, seed), rows, folds)


def estimates_from(drawn: dict[Key, np.ndarray], rows: Predictions, folds: np.ndarray) -> dict[Key, Estimate]:
    names, fold_of = np.unique(folds, return_inverse=True)
    by_fold, estimates = _flat(replace(rows, groups=fold_of), np.eye(len(names))), {}
    is_scored = ~np.isin(names, [] if rows.strata is None else small_folds(rows, folds))
    for key, values in drawn.items():
        parts, value = groups_behind(rows, *key), values[0]
        low, high = percentiles(values, *parts) if key[0] in _NOT_PROPORTIONS else proportion_interval(values, *parts)
        if key[0] == "ece":
            # Noise only adds to ECE, so the lower percentile can lie above the value. The upper one is mirrored.
            low, high = max(0.0, min(low, 2 * value - high)), max(high, value)
        per_fold = _defined(by_fold[key][is_scored])
        mean = per_fold.mean() if len(per_fold) else np.nan
        estimates[key] = Estimate(value, low, high, mean, per_fold.std(ddof=1) if len(per_fold) > 1 else np.nan)
    return estimates


def small_folds(rows: Predictions, folds: np.ndarray) -> list[int]:
    """Those too small to score, where folds follow a column: one image there could move a mean by several points."""

    def is_small(own: np.ndarray) -> bool:
        by_class = [len(set(rows.groups[own & (rows.labels == each)])) for each in np.unique(rows.labels[own])]
        is_thin = rows.classes == 2 and min(by_class) < LEAST_OF_A_CLASS
        return is_thin or len(set(rows.groups[own])) < LEAST_IN_A_FOLD

    return [int(fold) for fold in np.unique(folds) if is_small(folds == fold)]


def shares(hits: np.ndarray, among: np.ndarray, groups: np.ndarray, resamples: int, seed: int = 0) -> np.ndarray:
    """For masks of proportions x rows: the share of `among` that are `hits`, and its interval, as proportions x 3."""
    tops, bottoms = (np.array([np.bincount(groups, row) for row in mask]) for mask in (hits & among, among))
    drawn = bootstrap(
        lambda weights: dict(enumerate(ratio(tops @ weights, bottoms @ weights))), groups, resamples, seed
    )
    return np.array([(drawn[n][0], *proportion_interval(drawn[n], sizes)) for n, sizes in enumerate(bottoms)])


def proportion_interval(values: np.ndarray, *parts: np.ndarray) -> tuple[float, float]:
    """Clopper and Pearson's interval, on as many cases as the resamples' spread implies (Korn and Graubard 1998).

    `values` are as `bootstrap` gives them. Each of `parts` has the groups' sizes in one proportion that the value is a
    mean of. Percentiles would be too narrow: a sample that happens to lack a hard patient cannot resample one.
    """
    value, drawn = float(np.clip(values[0], 0, 1)), _defined(values[1:])
    if np.isnan(value):
        return np.nan, np.nan
    fewest, is_constant = min(int((sizes > 0).sum()) for sizes in parts), not len(drawn) or drawn.std() < 1e-12
    if not 1e-12 < value < 1 - 1e-12 or (is_constant and fewest < _TOO_MANY_FOR_CHANCE):
        return wilson(round(value, 12), fewest)
    if is_constant:  # as is the AUC of a model that always says the same
        return value, value
    cases = value * (1 - value) / drawn.var() * (Z / bootstrap_reach(*parts)) ** 2
    return clopper_pearson(value, cases)


def clopper_pearson(share: float, cases: Any) -> tuple[Any, Any]:
    """`cases` is a number, which need not be whole, or an array of them."""
    hits, misses = share * cases, (1 - share) * cases
    return betaincinv(hits, misses + 1, 0.025), betaincinv(hits + 1, misses, 0.975)


def percentiles(values: np.ndarray, *parts: np.ndarray) -> tuple[float, float]:
    """Of the resamples, a little wider than the middle 95% where groups are few (Hesterberg 2015)."""
    drawn, tail = _defined(values[1:]), ndtr(-bootstrap_reach(*parts))
    return tuple(np.quantile(drawn, [tail, 1 - tail])) if len(drawn) else (np.nan, np.nan)


def bootstrap_reach(*parts: np.ndarray) -> float:
    """Half of a 95% interval, in standard deviations of the resamples."""
    return critical_value(*parts) * narrowness(*parts)


def narrowness(*parts: np.ndarray) -> float:
    """√(n / (n - 1)): resamples of n groups spread by that factor less than new samples would (Hesterberg 2015)."""
    effective = _effective_groups(parts).clip(2)
    return float(np.sqrt((1 / (effective - 1)).sum() / (1 / effective).sum()))


def _effective_groups(parts: tuple[np.ndarray, ...]) -> np.ndarray:
    return np.array([sizes.sum() ** 2 / (sizes**2).sum() for sizes in parts])


def critical_value(*parts: np.ndarray) -> float:
    return float(stdtrit(degrees_of_freedom(*parts), 0.975))


def degrees_of_freedom(*parts: np.ndarray) -> float:
    """Of a mean of proportions. Groups of unequal sizes count as fewer (Kish 1965), and thin parts count for most."""
    effective = _effective_groups(parts)
    return max(2.0, float((1 / effective).sum() ** 2 / (1 / effective**2 / (effective - 1).clip(1)).sum()))


def wilson(share: float, count: int) -> tuple[float, float]:
    """Wilson's score interval for a proportion of `count` independent cases."""
    centre = share + Z**2 / (2 * count)
    spread = Z * np.sqrt(share * (1 - share) / count + Z**2 / (4 * count**2))
    low, high = np.array([centre - spread, centre + spread]) / (1 + Z**2 / count)
    return (0.0 if share == 0 else float(low)), (1.0 if share == 1 else float(high))


def groups_behind(rows: Predictions, metric: str, of_class: int | None) -> list[np.ndarray]:
    """The groups' sizes in each denominator of a metric."""
    if metric in ("accuracy", *_NOT_PROPORTIONS):
        return [np.bincount(rows.groups)]
    if of_class is None and rows.classes == 2 and metric != "balanced_accuracy":
        of_class = 1
    masks = []
    for each in np.unique(rows.labels) if of_class is None else [of_class]:
        actual, called = rows.labels == each, rows.predicted == each
        denominators = {
            "precision": [called],
            "specificity": [~actual],
            "f1": [actual | called],
            "auc": [actual, ~actual],
        }
        masks += denominators.get(metric, [actual])
    return [np.bincount(rows.groups[mask]) for mask in masks if mask.any()] or [np.bincount(rows.groups)]


def _resampled(of_rows: np.ndarray, resamples: int, seed: int) -> Iterator[np.ndarray]:
    """How often each group is drawn, as groups x resamples, a few resamples at a time."""
    random = np.random.default_rng(seed)
    groups, chunk = int(of_rows.max()) + 1, max(1, _CELLS // len(of_rows))
    for start in range(0, resamples, chunk):
        count = min(chunk, resamples - start)
        cells = random.integers(groups, size=(count, groups)) * count + np.arange(count)[:, None]
        yield np.bincount(cells.ravel(), minlength=groups * count).reshape(groups, count).astype(float)


def _flat(rows: Predictions, weights: np.ndarray) -> dict[Key, np.ndarray]:
    overall, by_class = measure(rows, weights)
    flat: dict[Key, np.ndarray] = {(name, None): values for name, values in overall.items()}
    return flat | {(name, c): values[c] for c in range(rows.classes) for name, values in by_class.items()}


def _defined(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)]

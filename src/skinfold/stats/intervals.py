"""95% intervals that resample groups, because a patient's images are not independent."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from skinfold.stats.metrics import Predictions, measure, ratio

_Z = 1.959963984540054
_CELLS = 2**21  # rows x resamples worked on at once, which bounds memory
_NOT_PROPORTIONS = {"ece", "brier", "log_loss"}


@dataclass(frozen=True)
class Estimate:
    """A metric over all rows, its interval, and its mean and standard deviation over folds."""

    value: float
    ci_low: float
    ci_high: float
    fold_mean: float
    fold_sd: float


def estimate(rows: Predictions, folds: np.ndarray, resamples: int, seed: int) -> dict[tuple[str, int | None], Estimate]:
    """Estimates keyed by metric and class; the class is None for the model as a whole."""
    groups = int(rows.groups.max()) + 1
    _, fold_of = np.unique(folds, return_inverse=True)
    exact = np.zeros((groups, fold_of.max() + 2))
    exact[:, 0] = exact[rows.groups, fold_of + 1] = 1
    measured = [_flat(rows, weights) for weights in chain([exact], resampled(rows.groups, resamples, seed))]

    estimates = {}
    for key, (value, *by_fold) in measured[0].items():
        low, high = _percentiles([each[key] for each in measured[1:]])
        if key[0] == "ece":
            # Noise only adds to ECE, so the lower percentile can lie above the value. The upper one is mirrored.
            low, high = max(0.0, min(low, 2 * value - high)), max(high, value)
        if value in (0, 1) and key[0] not in _NOT_PROPORTIONS:
            low, high = wilson(value, _groups_behind(rows, *key))
        per_fold = _defined(np.array(by_fold))
        mean = per_fold.mean() if len(per_fold) else np.nan
        estimates[key] = Estimate(value, low, high, mean, per_fold.std(ddof=1) if len(per_fold) > 1 else np.nan)
    return estimates


def difference(a: Predictions, b: Predictions, resamples: int, seed: int) -> dict[str, tuple[float, ...]]:
    """For two sets of predictions of the same rows: each metric of a, of b, and the interval of b minus a."""
    weightings = chain([np.ones((a.groups.max() + 1, 1))], resampled(a.groups, resamples, seed))
    (of_a, of_b), *drawn = ((measure(a, weights)[0], measure(b, weights)[0]) for weights in weightings)
    return {name: (*of_a[name], *of_b[name], *_percentiles([y[name] - x[name] for x, y in drawn])) for name in of_a}


def shares(hits: np.ndarray, among: np.ndarray, groups: np.ndarray, resamples: int, seed: int) -> np.ndarray:
    """For masks of proportions x rows: the share of `among` that are `hits`, and its interval, as proportions x 3."""
    tops, bottoms = (np.array([np.bincount(groups, row) for row in mask]) for mask in (hits & among, among))
    weightings = chain([np.ones((tops.shape[1], 1))], resampled(groups, resamples, seed))
    values = np.concatenate([ratio(tops @ weights, bottoms @ weights) for weights in weightings], axis=1)
    return np.array(
        [
            (value, *(wilson(value, int((bottom > 0).sum())) if value in (0, 1) else _percentiles([np.array(drawn)])))
            for (value, *drawn), bottom in zip(values, bottoms, strict=True)
        ]
    )


def resampled(of_rows: np.ndarray, resamples: int, seed: int) -> Iterator[np.ndarray]:
    """How often each group is drawn, as groups x resamples, a few resamples at a time."""
    random = np.random.default_rng(seed)
    groups, chunk = int(of_rows.max()) + 1, max(1, _CELLS // len(of_rows))
    for start in range(0, resamples, chunk):
        counts = [
            np.bincount(random.integers(groups, size=groups), minlength=groups)
            for _ in range(min(chunk, resamples - start))
        ]
        yield np.ascontiguousarray(np.transpose(counts), dtype=float)


def wilson(share: float, count: int) -> tuple[float, float]:
    """Wilson's score interval for a proportion of `count` independent cases."""
    centre = share + _Z**2 / (2 * count)
    spread = _Z * np.sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2))
    low, high = np.array([centre - spread, centre + spread]) / (1 + _Z**2 / count)
    return (0.0 if share == 0 else float(low)), (1.0 if share == 1 else float(high))


def _flat(rows: Predictions, weights: np.ndarray) -> dict[tuple[str, int | None], np.ndarray]:
    overall, by_class = measure(rows, weights)
    flat: dict[tuple[str, int | None], np.ndarray] = {(name, None): values for name, values in overall.items()}
    return flat | {(name, c): values[c] for c in range(rows.classes) for name, values in by_class.items()}


def _groups_behind(rows: Predictions, metric: str, of_class: int | None) -> int:
    """The independent cases that a proportion rests on; for an average, those of its thinnest part."""
    if of_class is None and rows.classes == 2 and metric != "balanced_accuracy":
        of_class = 1
    counts = []
    for each in np.unique(rows.labels) if of_class is None else [of_class]:
        actual, called = rows.labels == each, rows.predicted == each
        denominators = {
            "accuracy": [np.ones_like(actual)],
            "precision": [called],
            "specificity": [~actual],
            "f1": [actual | called],
            "auc": [actual, ~actual],
        }.get(metric, [actual])
        counts += [len(np.unique(rows.groups[mask])) for mask in denominators]
    return min(count for count in counts if count)


def _percentiles(drawn: list[np.ndarray]) -> tuple[float, float]:
    values = _defined(np.concatenate(drawn))
    return tuple(np.quantile(values, [0.025, 0.975])) if len(values) else (np.nan, np.nan)


def _defined(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)]

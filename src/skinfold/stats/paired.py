"""Paired tests of two models on the same images. Each gives a statistic and a two-sided p.

They treat images as independent, as published benchmarks do, so they overstate the evidence on grouped data.
"""

import numpy as np
from scipy import stats

from skinfold.stats.metrics import Predictions

PERMUTATIONS = 2000

Outcome = tuple[float, float]


def mcnemar(a: Predictions, b: Predictions) -> Outcome:
    """The exact test. The statistic is the smaller count of images that only one model got right."""
    a_right, b_right = a.predicted == a.labels, b.predicted == b.labels
    fewer, more = sorted([int((a_right & ~b_right).sum()), int((b_right & ~a_right).sum())])
    return fewer, min(1.0, 2 * float(stats.binom.cdf(fewer, fewer + more, 0.5)))


def permutation_f1(a: Predictions, b: Predictions, seed: int) -> Outcome:
    """The statistic is a's F1 minus b's. Each permutation swaps the two answers for a random half of the images."""
    classes, support = np.eye(a.classes), np.bincount(a.labels, minlength=a.classes)
    scored = np.array([1]) if a.classes == 2 else np.flatnonzero(support)
    if not support[scored].all():
        return np.nan, np.nan

    def counts(rows: Predictions) -> np.ndarray:
        """Images x (hits, calls) x scored classes."""
        called = classes[rows.predicted][:, scored]
        return np.stack([called * (rows.predicted == rows.labels)[:, None], called], axis=1)

    def f1(totals: np.ndarray) -> np.ndarray:
        return (2 * totals[:, 0] / (totals[:, 1] + support[scored])).mean(axis=1)

    of_a, of_b, differs = counts(a), counts(b), a.predicted != b.predicted
    swaps = np.random.default_rng(seed).integers(2, size=(1 + PERMUTATIONS, differs.sum()), dtype=np.uint8)
    swaps[0] = 0
    moved = np.tensordot(swaps.astype(np.float32), (of_b - of_a)[differs].astype(np.float32), 1)
    gaps = f1(of_a.sum(axis=0) + moved) - f1(of_b.sum(axis=0) - moved)
    return float(gaps[0]), float((np.abs(gaps) >= abs(gaps[0]) - 1e-12).mean())


def wilcoxon(a: Predictions, b: Predictions) -> Outcome:
    """The signed-rank test on the probability of the positive class or, of more than two, of the true class."""
    column = np.ones_like(a.labels) if a.classes == 2 else a.labels
    differences = (a.probabilities - b.probabilities)[np.arange(len(column)), column]
    if np.abs(differences).max() < 1e-12:  # an ensemble of one is its member, but for rounding
        return 0.0, 1.0
    if len(differences) > 13:
        result = stats.wilcoxon(differences)
        return float(result.statistic), float(result.pvalue)
    # For so few with ties, SciPy tries each pattern of signs in turn, which takes a quarter of a second.
    signs = np.sign(differences[differences != 0])
    ranks = stats.rankdata(np.abs(differences[differences != 0]))
    lesser = min(ranks[signs > 0].sum(), ranks[signs < 0].sum())
    sums = (np.arange(2 ** len(ranks))[:, None] >> np.arange(len(ranks)) & 1) @ ranks
    return float(lesser), min(1.0, 2 * float((sums <= lesser).mean()))


def delong(a: Predictions, b: Predictions) -> Outcome:
    """The z of a's AUC minus b's (DeLong et al. 1988), by ranks (Sun and Xu 2014).

    For more than two classes it is of the macro AUC: each image's terms are averaged over the classes.
    """
    present, sizes = np.unique(a.labels, return_counts=True)
    if len(present) < 2 or sizes.min() < 2:
        return np.nan, np.nan
    scored = [1] if a.classes == 2 else present
    gap, terms = 0.0, np.zeros(len(a.labels))
    for each in scored:
        positive = a.labels == each
        placed = _placements(a.probabilities[:, each], positive) - _placements(b.probabilities[:, each], positive)
        gap += placed[positive].mean() / len(scored)
        terms += placed / np.where(positive, positive.sum(), (~positive).sum()) / len(scored)
    variance = sum(size * terms[a.labels == each].var(ddof=1) for each, size in zip(present, sizes, strict=True))
    if variance < 1e-24:
        return (0.0, 1.0) if abs(gap) < 1e-12 else (np.nan, np.nan)
    z = gap / np.sqrt(variance)
    return float(z), float(2 * stats.norm.sf(abs(z)))


def _placements(score: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """For each image, the share of the other side that it is rightly ordered against. A tie counts half."""
    below = stats.rankdata(score)
    for side in (positive, ~positive):
        below[side] = (below[side] - stats.rankdata(score[side])) / (~side).sum()
    return np.where(positive, below, 1 - below)

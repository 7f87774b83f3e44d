"""Grouped data whose true AUC, sensitivity and F1 are known, and one trial of each statistical promise."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, ndtr

from skinfold.decisions.abstention import one_of_each
from skinfold.stats.differences import compare
from skinfold.stats.intervals import estimate
from skinfold.stats.metrics import Predictions
from skinfold.stats.operating import assured_threshold

METRICS = ("auc", "recall", "f1")


@dataclass(frozen=True)
class Population:
    """A score is `gap` for a positive, plus unit noise of which the share `shared` is the patient's own."""

    groups: int = 200
    prevalence: float = 0.35
    gap: float = 1.8
    shared: float = 0.7
    images: float = 3  # the mean of a geometric number

    def patients(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Each image's label and group."""
        groups = np.repeat(np.arange(self.groups), random.geometric(1 / self.images, self.groups))
        return (random.random(self.groups) < self.prevalence).astype(int)[groups], groups

    def noise(self, random: np.random.Generator, groups: np.ndarray, *shape: int) -> np.ndarray:
        own, each = random.normal(size=(self.groups, *shape))[groups], random.normal(size=(len(groups), *shape))
        return self.shared**0.5 * own + (1 - self.shared) ** 0.5 * each

    def scored(self, labels: np.ndarray, groups: np.ndarray, noise: np.ndarray) -> Predictions:
        p = expit(self.gap * (labels - 0.5) + noise)
        return Predictions(labels, (p > 0.5).astype(int), np.column_stack([1 - p, p]), groups)

    def draw(self, random: np.random.Generator) -> Predictions:
        labels, groups = self.patients(random)
        return self.scored(labels, groups, self.noise(random, groups))

    @property
    def truth(self) -> np.ndarray:
        hit, share = ndtr(self.gap / 2), self.prevalence
        return np.array(
            [ndtr(self.gap / 2**0.5), hit, 2 * share * hit / (share * hit + share + (1 - share) * (1 - hit))]
        )


def intervals(rows: Predictions, resamples: int, seed: int) -> np.ndarray:
    """The value, low and high of each of METRICS, as 3 x metrics."""
    found = estimate(rows, 0 * rows.labels, resamples, seed)
    return np.array([[getattr(found[name, None], end) for name in METRICS] for end in ("value", "ci_low", "ci_high")])


def covers(population: Population, seed: int, resamples: int, by_image: bool = False) -> np.ndarray:
    rows = population.draw(np.random.default_rng(seed))
    _, low, high = intervals(replace(rows, groups=np.arange(len(rows.labels))) if by_image else rows, resamples, seed)
    return (low <= population.truth) & (population.truth <= high)


def rejects(population: Population, seed: int, resamples: int, alike: float, gain: float = 0) -> np.ndarray:
    """Whether two models differ at p < 0.05 in AUC, F1 and accuracy. Their noises correlate by `alike`."""
    random = np.random.default_rng(seed)
    labels, groups = population.patients(random)
    common, *own = population.noise(random, groups, 3).T
    a, b = (
        replace(population, gap=population.gap + more).scored(
            labels, groups, alike**0.5 * common + (1 - alike) ** 0.5 * each
        )
        for more, each in zip((gain, 0), own, strict=True)
    )
    found = compare(a, b, resamples, seed)
    return np.array([found[name][2].p < 0.05 for name in ("auc", "f1", "accuracy")])


def holds(population: Population, seed: int, sensitivity: float = 0.9) -> bool | None:
    """Whether the threshold rule's true sensitivity meets its target; None if it says that there are too few cases."""
    random = np.random.default_rng(seed)
    labels, groups = population.patients(random)
    chosen = one_of_each(groups, labels, 0)
    threshold = assured_threshold(population.noise(random, groups)[chosen[labels[chosen] == 1]], sensitivity, 0.95)
    return None if threshold is None else bool(1 - ndtr(threshold) >= sensitivity)

"""Combining calibrated members by a weighted mean, and finding the weights."""

from typing import Literal

import numpy as np
import scipy  # which imports its slow optimisers only when a fit needs them
from pydantic import Field

from skinfold.decisions.calibration import log_softmax, soft_targets
from skinfold.decisions.precision import Targets, f1_at_precision
from skinfold.settings import Table

Pool = Literal["log_probabilities", "probabilities"]  # what is averaged

_PULL_TO_EQUAL = 10.0  # in cases' worth of log loss; a small study keeps nearly equal weights
_CELLS = 2**19  # weightings x rows scored at once


class EnsembleSettings(Table):
    method: Literal["log_loss", "random_search", "greedy"] = "log_loss"
    trials: int = Field(default=4096, ge=1, le=1_000_000)
    most_members: int = Field(default=5, ge=1)
    least_gain: float = Field(default=0.001, ge=0, le=1)


def fit_weights(members: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Weights that sum to 1, for `members` of members x rows x classes, with the least log loss."""
    count, rows, classes = members.shape
    targets = soft_targets(labels, classes)

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights, offsets = parameters[:count], parameters[count:]
        log_p = log_softmax(combine(members, weights) + offsets)
        residual, uneven = np.exp(log_p) - targets, weights - weights.mean()
        gradient = np.append((members * residual).sum(axis=(1, 2)) + 2 * _PULL_TO_EQUAL * uneven, residual.sum(axis=0))
        return (_PULL_TO_EQUAL * uneven @ uneven - (targets * log_p).sum()) / rows, gradient / rows

    start = np.append(np.full(count, 1 / count), np.zeros(classes))
    bounds = [(1e-9, None)] * count + [(None, None)] * classes
    best = scipy.optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-12})
    weights = best.x[:count]
    return weights / weights.sum()


def search_weights(members: np.ndarray, positive: np.ndarray, targets: Targets, trials: int, seed: int) -> np.ndarray:
    """The best of some random weightings of `members` (members x rows of probabilities), by F1-at-precision.

    Many weightings tie on a small validation set. Of those, the one with the least log loss is taken.
    """
    weights = np.random.default_rng(seed).dirichlet(np.ones(len(members)), trials)
    f1, loss = [], []
    for part in np.array_split(weights, min(trials, 1 + trials * len(positive) // _CELLS)):
        means = part @ members
        f1.append(f1_at_precision(means, positive, targets).f1)
        loss.append(-np.log(np.where(positive, means, 1 - means).clip(1e-300)).mean(axis=1))
    return weights[np.lexsort((np.concatenate(loss), -np.concatenate(f1)))[0]]


def combine(members: np.ndarray, weights: np.ndarray, pool: Pool = "log_probabilities") -> np.ndarray:
    """The ensemble's logits, from the members' log-probabilities."""
    if pool == "probabilities":
        return scipy.special.logsumexp(members, axis=0, b=weights[:, None, None])
    return (members * weights[:, None, None]).sum(axis=0)


def greedy_weights(members: np.ndarray, labels: np.ndarray, most: int, least_gain: float) -> np.ndarray:
    """Equal weights for the members (members x rows x classes of probabilities) that greedy selection takes.

    It adds the one that most raises the soft vote's accuracy, the first of any that tie, and none twice
    (Caruana et al. 2004, without replacement).
    """
    is_taken, votes, right = np.zeros(len(members), bool), np.zeros(members.shape[1:]), -np.inf
    for _ in range(min(most, len(members))):
        left = np.flatnonzero(~is_taken)
        counts = [int(((votes + members[each]).argmax(axis=1) == labels).sum()) for each in left]
        if max(counts) - right < least_gain * len(labels) - 1e-9:
            break
        best, right = left[np.argmax(counts)], max(counts)
        is_taken[best], votes = True, votes + members[best]
    return is_taken / is_taken.sum()

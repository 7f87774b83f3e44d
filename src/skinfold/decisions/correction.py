"""A small correction to a model's logits, fitted on another clinic's labels and shrunk towards no change.

new logits = scale x old log-probabilities + offsets + weights x features
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy  # which imports its slow optimisers only when a fit needs them

from skinfold.decisions.calibration import log_softmax

UNCHANGED, RECALIBRATED, CORRECTED = "unchanged", "recalibrated", "corrected"

_CLIP = 5.0  # standard deviations
_MOST_COMPONENTS = 512
_SCALE_PENALTY, _OFFSET_PENALTY = 2.0, 1 / 8  # on the loss summed over groups, so their pull fades as labels grow
_NEW_CLASS = -2.0  # the log-probability that a class starts from, if the model lacks it


@dataclass(frozen=True)
class Change:
    """How much may change. The smaller the `penalty` on the features' weights, the more."""

    name: str
    penalty: float = np.inf


CHANGES = (Change(UNCHANGED), Change(RECALIBRATED), *(Change(CORRECTED, each) for each in (1, 0.2, 0.05)))
USUAL = Change(CORRECTED, 0.2)


@dataclass(frozen=True)
class Correction:
    """`weights` is features x classes. `mean` and `spread` standardise the features, over all the local images."""

    scale: np.ndarray
    offsets: np.ndarray
    mean: np.ndarray
    spread: np.ndarray
    weights: np.ndarray

    def __call__(self, log_p: np.ndarray, features: np.ndarray) -> np.ndarray:
        moved = _standardised(features, self.mean, self.spread) @ self.weights
        return self.scale * padded(log_p, len(self.offsets)) + self.offsets + moved


@dataclass(frozen=True)
class Basis:
    """The principal components of some images' features. Every correction fitted on them lies in that span."""

    mean: np.ndarray
    spread: np.ndarray
    components: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray) -> Self:
        given = np.ma.masked_invalid(features)
        mean, spread = (each.filled(0).astype(np.float32) for each in (given.mean(axis=0), given.std(axis=0)))
        spread = spread + 0.1 * np.median(spread) + 1e-6  # a feature that hardly varies here must not be magnified
        own, last = _standardised(features, mean, spread), len(features) - 1
        gram = (own @ own.T).astype(float)
        variances, vectors = scipy.linalg.eigh(gram, subset_by_index=(max(0, last + 1 - _MOST_COMPONENTS), last))
        kept = variances > 1e-6 * max(variances[-1], 1e-6)
        lengths, vectors = np.sqrt(variances[kept]), vectors[:, kept]
        return cls(mean, spread, own.T @ (vectors / lengths).astype(np.float32), vectors * lengths)

    def correction(self, fitted: "Fitted") -> Correction:
        weights = self.components @ fitted.weights.astype(np.float32)
        return Correction(np.array(fitted.scale), fitted.offsets, self.mean, self.spread, weights)


@dataclass(frozen=True)
class Fitted:
    """A correction whose `weights` are on the scores of a `Basis`."""

    scale: float
    offsets: np.ndarray
    weights: np.ndarray

    def __call__(self, log_p: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return self.scale * padded(log_p, len(self.offsets)) + self.offsets + scores @ self.weights


def fit_change(change: Change, log_p: np.ndarray, scores: np.ndarray, targets: np.ndarray) -> Fitted:
    """By penalised cross-entropy. `targets` is rows x classes: each row's weight, under its class."""
    classes, components = targets.shape[1], scores.shape[1]
    if change.name == UNCHANGED:
        return Fitted(1.0, np.zeros(classes), np.zeros((components, classes)))
    used, old = scores[:, : components * (change.name == CORRECTED)], padded(log_p, classes)
    # In these units every parameter has the same penalty, which makes the fit converge in fewer steps.
    units = 1 / np.sqrt([_SCALE_PENALTY * 10, _OFFSET_PENALTY * 10, min(change.penalty, 1e9)])
    inputs, each_row = np.column_stack([np.full(len(used), units[1]), used * units[2]]), targets.sum(axis=1)[:, None]
    penalties = np.append(0.1, np.repeat([0.1, *[1] * used.shape[1]], classes))

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        fitted = log_softmax((1 + units[0] * parameters[0]) * old + inputs @ parameters[1:].reshape(-1, classes))
        residual = np.exp(fitted) * each_row - targets
        gradient = np.append(units[0] * (residual * old).sum(), inputs.T @ residual)
        return penalties @ parameters**2 - (targets * fitted).sum(), gradient + 2 * penalties * parameters

    bounds = scipy.optimize.Bounds(np.append(-1 / units[0], np.full(len(penalties) - 1, -np.inf)), np.inf)
    best = scipy.optimize.minimize(loss, 0 * penalties, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-7).x
    table, weights = best[1:].reshape(-1, classes), np.zeros((components, classes))
    weights[: used.shape[1]] = table[1:] * units[2]
    return Fitted(1 + units[0] * best[0], table[0] * units[1], weights)


def padded(log_p: np.ndarray, classes: int) -> np.ndarray:
    return np.pad(log_p, ((0, 0), (0, classes - log_p.shape[1])), constant_values=_NEW_CLASS)


def _standardised(features: np.ndarray, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """A case that lacks a kind of photograph has NaN for those features, which then move nothing."""
    return np.nan_to_num((features - mean) / spread).clip(-_CLIP, _CLIP) / np.float32(np.sqrt(features.shape[1]))

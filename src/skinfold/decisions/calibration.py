"""Temperature scaling with an offset for each class (Alexandari et al. 2020).

A temperature alone cannot undo class weighting, which shifts each class's logit by a constant.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy  # which imports its slow optimisers only when a fit needs them


@dataclass(frozen=True)
class Calibration:
    scale: float
    offsets: np.ndarray

    @classmethod
    def none(cls, classes: int) -> Self:
        return cls(1.0, np.zeros(classes))

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        return cls(saved["scale"], np.array(saved["offsets"]))

    def to_json(self) -> dict[str, Any]:
        return {"scale": self.scale, "offsets": self.offsets.tolist()}

    def log_probabilities(self, logits: np.ndarray) -> np.ndarray:
        return log_softmax(self.scale * logits + self.offsets)


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """Over the classes, which are the last axis. SciPy's takes longer to import than all else that a model needs."""
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def fit_calibration(logits: np.ndarray, labels: np.ndarray, offsets: bool = True) -> Calibration:
    """The scale and offsets with the least log loss. The scale is never negative: that would reverse a model."""
    targets = soft_targets(labels, logits.shape[1])
    centred = logits - logits.mean(axis=1, keepdims=True)
    spread = max(float(centred.std()), 1e-9)
    centred = centred / spread

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = log_softmax(parameters[0] * centred + parameters[1:])
        residual = (np.exp(log_p) - targets) / len(labels)
        return -(targets * log_p).sum() / len(labels), np.append((residual * centred).sum(), residual.sum(axis=0))

    start = np.append(1.0, np.zeros(logits.shape[1]))
    bounds = [(0, None)] + [(None, None) if offsets else (0, 0)] * logits.shape[1]
    best = scipy.optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-12}).x
    return Calibration(float(best[0] / spread), best[1:])


def calibrated_loss(logits: np.ndarray, labels: np.ndarray) -> float:
    """The log loss that is left after calibration: what a model is worth, whatever its scale."""
    log_p = fit_calibration(logits, labels).log_probabilities(logits)
    return float(-(soft_targets(labels, logits.shape[1]) * log_p).sum(axis=1).mean())


def soft_targets(labels: np.ndarray, classes: int) -> np.ndarray:
    """One-hot rows, softened by about one case in all, so that a few clean cases never give certainty (Platt 1999)."""
    doubt = 1 / (len(labels) + 2)
    return np.eye(classes)[labels] * (1 - doubt) + (1 - np.eye(classes)[labels]) * doubt / (classes - 1)

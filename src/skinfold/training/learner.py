"""The frozen learner: training rows and inner folds in, a fitted member and held-out logits out."""

import threading
from dataclasses import dataclass

import numpy as np

from skinfold.decisions.calibration import calibrated_loss
from skinfold.files import digest
from skinfold.training.head import Head, HeadSettings, train_heads


@dataclass(frozen=True)
class TrainingSide:
    """All that fitting may know: its own rows, their labels and their inner folds. No test label is here."""

    rows: np.ndarray
    labels: np.ndarray
    inner: np.ndarray


class FrozenLearner:
    """Heads on one backbone's features. Folds that need the same fit share it, from any thread."""

    def __init__(self, features: np.ndarray, classes: int, settings: HeadSettings, seed: int) -> None:
        self._features, self._classes, self._settings, self._seed = features, classes, settings, seed
        self._fits: dict[str, list[Head]] = {}
        self._locks: dict[str, threading.Lock] = {}

    def fit(self, side: TrainingSide) -> tuple[Head, np.ndarray]:
        """The head whose regularisation does best on the inner folds, and its cross-fitted logits for the side."""
        candidates = self._candidates(side.rows, side.labels)
        held_out = np.empty((len(candidates), len(side.rows), self._classes))
        for fold in np.unique(side.inner):
            out = side.inner == fold
            for number, head in enumerate(self._candidates(side.rows[~out], side.labels[~out])):
                held_out[number, out] = self.logits(head, side.rows[out])
        best = int(np.argmin([calibrated_loss(logits, side.labels) for logits in held_out]))
        return candidates[best], held_out[best]

    def logits(self, head: Head, rows: np.ndarray) -> np.ndarray:
        return head.logits(self._features[rows])

    def _candidates(self, rows: np.ndarray, labels: np.ndarray) -> list[Head]:
        heads: list[Head] = []
        for dropout in self._settings.dropout:
            key = digest(rows, labels, dropout)
            with self._locks.setdefault(key, threading.Lock()):
                if key not in self._fits:
                    seed = int(digest(self._seed, rows)[:12], 16)
                    self._fits[key] = train_heads(
                        self._features[rows], labels, self._classes, self._settings, dropout, seed
                    )
            heads += self._fits[key]
        return heads

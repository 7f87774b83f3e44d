"""The frozen learner: training rows and inner folds in, a fitted member and held-out logits out."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from skinfold.decisions.calibration import calibrated_loss
from skinfold.files import digest
from skinfold.training.head import Head, HeadSettings, TrainingSide, in_parts, train_heads
from skinfold.training.novelty import MOST_ROWS, Novelty, fit_novelty


class FrozenLearner:
    """Heads on one backbone's features (images x views x width). Folds that need one fit share it, in any thread."""

    def __init__(self, features: np.ndarray, classes: int, settings: HeadSettings, seed: int) -> None:
        self._features, self._classes, self._settings, self._seed = features, classes, settings, seed
        self._fits: dict[str, Any] = {}
        self._locks: dict[str, threading.Lock] = {}

    def fit(self, side: TrainingSide) -> tuple[Head, np.ndarray]:
        """The head whose regularisation does best on the inner folds, and its cross-fitted logits for the side."""
        candidates = self._candidates(side)
        held_out = np.empty((len(candidates), len(side.rows), self._classes))
        for fold in np.unique(side.inner):
            out = side.inner == fold
            for number, head in enumerate(self._candidates(side.only(~out))):
                held_out[number, out] = self.logits(head, side.rows[out])
        best = int(np.argmin([calibrated_loss(logits, side.labels) for logits in held_out]))
        return candidates[best], held_out[best]

    def fit_like(self, head: Head, side: TrainingSide) -> Head:
        """A head with the same regularisation, on other rows."""
        settings = replace(self._settings, epochs=head.epochs)
        return train_heads(self._features, side, self._classes, settings, head.dropout, self._seed)[-1]

    def logits(self, head: Head, rows: np.ndarray) -> np.ndarray:
        return in_parts(lambda part: head.logits(self._features[part]), rows)

    def fit_novelty(self, side: TrainingSide, decoys: np.ndarray) -> tuple[Novelty, np.ndarray]:
        """The side's measures of novelty, and their cross-fitted values for its rows."""

        def fitted(rows: np.ndarray) -> Novelty:
            return self._once(digest(rows), lambda: fit_novelty(self._features[rows[:MOST_ROWS], 0], decoys))

        held_out = np.empty((len(side.rows), 2))
        for fold in np.unique(side.inner):
            out = side.inner == fold
            held_out[out] = self.novelty(fitted(side.rows[~out]), side.rows[out])
        return fitted(side.rows), held_out

    def novelty(self, fitted: Novelty, rows: np.ndarray) -> np.ndarray:
        return in_parts(lambda part: fitted.of(self._features[part, 0]), rows)

    def _candidates(self, side: TrainingSide) -> list[Head]:
        def train(dropout: float) -> list[Head]:
            seed = int(digest(self._seed, side.rows)[:12], 16)
            return train_heads(self._features, side, self._classes, self._settings, dropout, seed)

        given = side.rows, side.labels, side.subclasses
        runs = [self._once(digest(*given, each), partial(train, each)) for each in self._settings.dropout]
        return [head for heads in runs for head in heads]

    def _once[Fit](self, key: str, fit: Callable[[], Fit]) -> Fit:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._fits:
                self._fits[key] = fit()
        return self._fits[key]

"""The frozen learner: training rows and inner folds in, a fitted member and held-out logits out."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from skinfold.decisions.calibration import calibrated_loss
from skinfold.files import digest
from skinfold.members.frozen.head import Head, HeadSettings, train_heads
from skinfold.members.ood import MOST_ROWS, OodScorer, fit_ood_scorer
from skinfold.members.scaling import in_parts
from skinfold.splits.training_sets import TrainingSet


class FrozenLearner:
    """Heads on one backbone's features (images x views x width). Folds that need one fit share it, in any thread.

    `resaved` gives the features of the first images, saved again. A fit uses those that are among its own rows.
    """

    def __init__(
        self, features: np.ndarray, resaved: Callable[[], np.ndarray], classes: int, settings: HeadSettings, seed: int
    ) -> None:
        self._features, self._resaved = features, resaved
        self._classes, self._settings, self._seed = classes, settings, seed
        self._fits: dict[str, Any] = {}
        self._locks: dict[str, threading.Lock] = {}

    def fit(self, training: TrainingSet) -> tuple[Head, np.ndarray]:
        """The head whose regularisation does best on the inner folds, and its cross-fitted logits for those rows."""
        candidates = self._candidates(training)
        held_out = np.empty((len(candidates), len(training.rows), self._classes))
        for fold in np.unique(training.inner):
            out = training.inner == fold
            for number, head in enumerate(self._candidates(training.only(~out))):
                held_out[number, out] = self.logits(head, training.rows[out])
        best = int(np.argmin([calibrated_loss(logits, training.labels) for logits in held_out]))
        return candidates[best], held_out[best]

    def fit_like(self, head: Head, training: TrainingSet) -> Head:
        """A head with the same regularisation, on other rows."""
        settings = replace(self._settings, epochs=head.epochs)
        return self._train(training, settings, head.dropout, self._seed)[-1]

    def logits(self, head: Head, rows: np.ndarray) -> np.ndarray:
        return in_parts(lambda part: head.logits(self._features[part]), rows)

    def fit_ood_scorer(self, training: TrainingSet, decoys: np.ndarray) -> tuple[OodScorer, np.ndarray]:
        """The training set's out-of-distribution scorer, and cross-fitted scores for its rows."""

        def fitted(own: TrainingSet) -> OodScorer:
            return self._once(
                digest(own.rows),
                lambda: fit_ood_scorer(self._features[own.rows[:MOST_ROWS], 0], decoys, self._file_changes(own)),
            )

        held_out = np.empty((len(training.rows), 2))
        for fold in np.unique(training.inner):
            out = training.inner == fold
            held_out[out] = self.ood_scores(fitted(training.only(~out)), training.rows[out])
        return fitted(training), held_out

    def ood_scores(self, fitted: OodScorer, rows: np.ndarray) -> np.ndarray:
        return in_parts(lambda part: fitted.of(self._features[part, 0]), rows)

    def _candidates(self, training: TrainingSet) -> list[Head]:
        def train(dropout: float) -> list[Head]:
            seed = int(digest(self._seed, training.rows)[:12], 16)
            return self._train(training, self._settings, dropout, seed)

        given = training.rows, training.labels, training.subclasses
        runs = [self._once(digest(*given, each), partial(train, each)) for each in self._settings.dropout]
        return [head for heads in runs for head in heads]

    def _train(self, training: TrainingSet, settings: HeadSettings, dropout: float, seed: int) -> list[Head]:
        return train_heads(
            self._features, training, self._classes, settings, dropout, seed, self._file_changes(training)
        )

    def _file_changes(self, training: TrainingSet) -> np.ndarray:
        resaved = self._resaved()
        rows = training.rows[training.rows < len(resaved)]
        return resaved[rows] - self._features[rows, 0]

    def _once[Fit](self, key: str, fit: Callable[[], Fit]) -> Fit:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._fits:
                self._fits[key] = fit()
        return self._fits[key]

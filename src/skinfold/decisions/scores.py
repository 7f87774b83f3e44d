"""How good a model is on validation rows: what early stopping, the search and the ensemble go by."""

from typing import Literal, get_args

import numpy as np

from skinfold.decisions.precision import Targets, f1_at_precision
from skinfold.stats.metrics import Predictions, measure

Score = Literal["f1", "auc", "accuracy", "precision", "log_loss"]
SCORES: tuple[Score, ...] = get_args(Score)


def validation_scores(probabilities: np.ndarray, labels: np.ndarray, targets: Targets | None) -> dict[str, float]:
    """Decisions are at the F1-at-precision threshold where there are `targets`, else the most likely class."""
    predicted = probabilities.argmax(axis=1)
    if targets:
        chosen = f1_at_precision(probabilities[None, :, 1], labels == 1, targets)
        predicted = (probabilities[:, 1] > chosen.threshold[0]).astype(int)
    overall, _ = measure(Predictions(labels, predicted, probabilities, np.zeros_like(labels)), np.ones((1, 1)))
    return {name: float(overall[name][0]) for name in SCORES}


def merit(scores: dict[str, float], monitor: Score) -> tuple[float, float]:
    """Larger is better. Log loss breaks the ties that a small validation set gives."""
    main = -scores[monitor] if monitor == "log_loss" else scores[monitor]
    return np.nan_to_num(main, nan=-np.inf), np.nan_to_num(-scores["log_loss"], nan=-np.inf)

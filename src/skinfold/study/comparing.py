"""Each fold's metrics, with and without each finishing step."""

from dataclasses import replace

import numpy as np
import pandas as pd

from skinfold.report.results import ENSEMBLE, MOST_LIKELY, ONE_VIEW, REPORTED, UNCALIBRATED
from skinfold.stats.curves import confusion
from skinfold.stats.metrics import Predictions, measure
from skinfold.study.crossvalidation import Fitted
from skinfold.study.fitting import Ensemble, fit_ensemble
from skinfold.study.recipe import Recipe


def fold_table(fitted: Fitted, labels: np.ndarray, recipe: Recipe) -> pd.DataFrame:
    """Each model's metrics in each test fold: as reported, and with one step left out."""
    rows = []
    for fold, ensemble in enumerate(fitted.by_fold, 1):
        reported = _tested(ensemble, labels, recipe)
        raw = ensemble.decider.uncalibrated.probabilities(ensemble.test_logits)
        variants = {
            REPORTED: list(reported.values()),
            MOST_LIKELY: [replace(each, predicted=each.probabilities.argmax(axis=1)) for each in reported.values()],
            UNCALIBRATED: [replace(each, probabilities=p) for each, p in zip(reported.values(), raw, strict=True)],
        }
        if any(fit.tuning.views > 1 for fit in fitted.fits):
            plain = fit_ensemble(ensemble.split, fitted.results, recipe, plain=True)
            variants[ONE_VIEW] = list(_tested(plain, labels, recipe).values())
        for variant, models in variants.items():
            rows += [
                {"model": model, "variant": variant, "fold": fold, "images": len(each.labels)} | _measured(each)
                for model, each in zip(reported, models, strict=True)
            ]
    return pd.DataFrame(rows)


def _tested(ensemble: Ensemble, labels: np.ndarray, recipe: Recipe) -> dict[str, Predictions]:
    truth, (probabilities, predicted) = labels[ensemble.split.test], ensemble.decider.apply(ensemble.test_logits)
    return {
        model: Predictions(truth, chosen, p, np.zeros_like(truth))
        for model, p, chosen in zip([*recipe.backbones, ENSEMBLE], probabilities, predicted, strict=True)
    }


def _measured(rows: Predictions) -> dict[str, float]:
    values = {name: each[0] for name, each in measure(rows, np.ones((1, 1)))[0].items()}
    if rows.classes > 2:
        return values
    (tn, fp), (fn, tp) = confusion(rows.labels, rows.predicted, 2)
    return values | {"tp": tp, "fp": fp, "tn": tn, "fn": fn}

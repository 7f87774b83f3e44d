"""The tables of what training did: what each side chose, every epoch and trial, and each network's size."""

from statistics import median
from typing import Any

import pandas as pd

from skinfold.decisions.precision import CASES, f1_at_precision
from skinfold.decisions.rule import threshold
from skinfold.decisions.scores import SCORES
from skinfold.report.results import ENSEMBLE
from skinfold.study.crossvalidation import Fitted
from skinfold.study.fits import FINAL
from skinfold.study.fitting import Ensemble
from skinfold.study.recipe import Recipe
from skinfold.training.head import Head
from skinfold.training.history import COLUMNS, History


def choice_table(fitted: Fitted, recipe: Recipe, classes: list[str]) -> pd.DataFrame:
    histories, rows = _histories(fitted), []
    for ensemble in fitted.by_fold + [fitted.final] * (fitted.final.split.name == FINAL):
        fit, side = ensemble.split.name, ensemble.split.tuning
        for number, model in enumerate([*recipe.backbones, ENSEMBLE]):
            row: dict[str, Any] = {"fit": fit, "model": model}
            if model != ENSEMBLE:
                row["weight"] = ensemble.decider.weights[number]
            if side and (history := histories.get((fit, model))):
                row |= {"epochs": len(history.rows), "best_epoch": history.best + 1}
                row |= {name: len(getattr(side, name).rows) for name in ("originals", "augmented", "validation")}
                row["train_accuracy"] = float(fitted.results[fit, model]["train_accuracy"])
            elif model != ENSEMBLE:
                head = Head(fitted.results[fit, model])
                row |= {"epochs": head.epochs, "dropout": head.dropout}
            rows.append(row | _decision(ensemble, number, recipe, classes))
    return pd.DataFrame(rows)


def epoch_table(fitted: Fitted) -> pd.DataFrame:
    rows = [
        {"fit": fit, "model": model, "epoch": epoch} | row
        for (fit, model), history in _histories(fitted).items()
        for epoch, row in enumerate(history.rows, 1)
    ]
    return pd.DataFrame(rows, columns=["fit", "model", "epoch", *COLUMNS]).astype({"stage": int})


def trial_table(fitted: Fitted, recipe: Recipe) -> pd.DataFrame:
    rows = []
    for fit, search in [(fit, fit.search) for fit in fitted.fits if fit.search]:
        best = search.best
        for number, trial in enumerate(search.trials):
            rows.append(
                {"fit": fit.fold, "model": fit.model, "trial": number + 1, "generation": trial.generation}
                | {"feasible": int(trial.is_feasible), "chosen": int(number == best)}
                | trial.scores
                | {name: int(value) if isinstance(value, bool) else value for name, value in trial.settings.items()}
            )
    searched = list(recipe.search.space) if rows else []
    return pd.DataFrame(rows, columns=["fit", "model", "trial", "generation", "feasible", "chosen", *SCORES, *searched])


def network_table(fitted: Fitted, recipe: Recipe, classes: int) -> pd.DataFrame:
    rows = []
    for name in recipe.fine_tuned:
        fits = [fit for fit in fitted.fits if fit.model == name]
        backbone, size = fits[0].blueprint.backbone, fits[0].blueprint.size
        parameters = size.parameters + (size.width + 1) * classes
        milliseconds = median(float(fitted.results[fit.fold, name]["ms_a_view"]) for fit in fits)
        mib = (4 * parameters + 2 * size.largest_activation_bytes) / 2**20
        rows.append(
            (name, backbone.tag, recipe.member(name).family or "", parameters, size.macs / 1e9, milliseconds, mib)
        )
    return pd.DataFrame(rows, columns=["model", "timm", "family", "parameters", "gmacs", "ms_a_view", "memory_mib"])


def _histories(fitted: Fitted) -> dict[tuple[str, str], History]:
    return {
        (fit.fold, fit.model): History.from_array(fit.tuning, fitted.results[fit.fold, fit.model]["history"])
        for fit in fitted.fits
    }


def _decision(ensemble: Ensemble, number: int, recipe: Recipe, classes: list[str]) -> dict[str, Any]:
    decider = ensemble.decider
    row: dict[str, Any] = {"logit_scale": decider.calibrations[number].scale}
    weights = decider.class_weights[number]
    if len(classes) > 2:
        return row | {f"class_weight_{name}": weight for name, weight in zip(classes, weights, strict=True)}
    row["threshold"] = threshold(weights)
    if targets := recipe.policy.targets:
        scores = decider.probabilities(ensemble.held_out_logits)[[number], :, 1]
        row["targets_met"] = CASES[f1_at_precision(scores, ensemble.split.held_out.labels == 1, targets).case[0]]
    return row

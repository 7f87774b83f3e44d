"""The main job, top to bottom."""

from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from skinfold.cache import Cache
from skinfold.decisions.rule import threshold
from skinfold.images.store import ImageStore, square_view
from skinfold.leakage import groups
from skinfold.leakage.splits import assign_folds
from skinfold.report.results import ENSEMBLE, Study
from skinfold.report.sentences import summary
from skinfold.stats.intervals import difference
from skinfold.stats.metrics import Predictions
from skinfold.study import folder
from skinfold.study.auditing import audit_tables, examine, publish, where
from skinfold.study.cohort import Cohort, check_classes, check_trainable, fingerprint
from skinfold.study.fitting import Ensemble, Fitter, Split, make_splits
from skinfold.study.request import Data, RunKeywords, resolve
from skinfold.study.scoring import metric_tables, prediction_table
from skinfold.training.backbones import find_backbone
from skinfold.training.device import choose_device
from skinfold.training.features import Extractor
from skinfold.training.learner import TrainingSide


def run(data: Data, out: str | Path, **keywords: Unpack[RunKeywords]) -> Study:
    """Read, audit, split, train, calibrate, combine, test and report. Repeat the call to resume.

    `data` is one or more folders or tables. The keywords are the options of `skinfold run`.
    """
    request = resolve(data, out, keywords, RunKeywords)
    recipe, progress = request.recipe, request.progress
    assert request.out
    with folder.claimed(request.out, "run", request.settings):
        manifest = request.read(need_labels=True)
        check_classes(manifest.images["label"])
        device = choose_device(keywords.get("device", "auto"), recipe.precision)
        backbones = [find_backbone(name, recipe.weights.get(name)) for name in recipe.backbones]

        store = ImageStore(Cache())
        cohort = examine(request, manifest, store, [square_view(recipe.image_size)])
        check_trainable(cohort, recipe.folds)
        folder.mark(request.out, "run", request.settings, fingerprint(cohort.images))

        # Rows are numbered over originals and then copies, which only the naive split trains on.
        originals = cohort.originals
        rows = pd.concat([originals, cohort.images[cohort.images["role"].eq(groups.COPY)]])
        labels, group = cohort.class_numbers(originals), originals["group"].to_numpy(str)
        splits = make_splits(np.arange(len(originals)), labels, group, originals["fold"].to_numpy(int), recipe.seed)
        extractors = [Extractor(backbone, recipe.image_size, device) for backbone in backbones]
        fitter = Fitter(request.out, recipe, cohort.classes, extractors, store, rows["key"].tolist(), progress)
        *by_fold, final = fitter.fit(splits)

        models = [*recipe.backbones, ENSEMBLE]
        probabilities, predicted = _cross_validated(by_fold)
        honest = Predictions(labels, predicted[-1], probabilities[-1], np.unique(group, return_inverse=True)[1])
        naive = _naive_comparison(cohort, rows, honest, fitter, by_fold)
        predictions = prediction_table(originals, models, cohort.classes, probabilities, predicted)
        with progress.timed("metrics"):
            metrics, class_metrics = metric_tables(predictions, cohort.classes, recipe.resamples, recipe.seed)

        study = Study(
            **audit_tables(request, cohort),
            predictions=predictions,
            metrics=metrics,
            class_metrics=class_metrics,
            choices=_choices([*by_fold, final], models, cohort.classes),
            naive=naive,
        )
        study.provenance["hardware"] |= {"device": device.hardware, "precision": device.precision}
        study.provenance["weights"] = {each.name: {"timm": each.tag, "sha256": each.sha256} for each in backbones}
        publish(study, request, cohort, store)
    progress.say("\n".join(["", *summary(study), "", *where(study)]))
    return study


def _cross_validated(by_fold: list[Ensemble]) -> tuple[np.ndarray, np.ndarray]:
    """Every row's probabilities and predicted class, by model, from the fold that tested it."""
    probabilities, predicted = zip(*(each.decider.apply(each.test_logits) for each in by_fold), strict=True)
    order = np.argsort(np.concatenate([each.split.test for each in by_fold]))
    return np.concatenate(probabilities, axis=1)[:, order], np.concatenate(predicted, axis=1)[:, order]


def _naive_comparison(
    cohort: Cohort, rows: pd.DataFrame, honest: Predictions, fitter: Fitter, by_fold: list[Ensemble]
) -> pd.DataFrame:
    """The ensemble's metrics on the same originals, had images (copies too) been split without regard to groups."""
    columns = ["metric", "honest", "naive", "gain_ci_low", "gain_ci_high"]
    if rows["group"].is_unique:
        return pd.DataFrame(columns=columns)
    numbers, labels, recipe = np.arange(len(rows)), cohort.class_numbers(rows), fitter.recipe
    folds = assign_folds(labels, numbers, len(by_fold), recipe.seed)
    splits = []
    for fold, ensemble in enumerate(by_fold):
        train, test = folds != fold, (folds == fold) & (numbers < len(honest.labels))
        splits.append(
            Split(ensemble.split.name, TrainingSide(numbers[train], labels[train], folds[train]), numbers[test])
        )
    probabilities, predicted = _cross_validated(fitter.refit(by_fold, splits))
    naive = Predictions(honest.labels, predicted[-1], probabilities[-1], honest.groups)
    with fitter.progress.timed("metrics"):
        compared = difference(honest, naive, recipe.resamples, recipe.seed)
    return pd.DataFrame([(metric, *values) for metric, values in compared.items()], columns=columns)


def _choices(ensembles: list[Ensemble], models: list[str], classes: list[str]) -> pd.DataFrame:
    """What each training side chose for each model."""
    rows = []
    for ensemble in ensembles:
        decider = ensemble.decider
        for number, model in enumerate(models):
            row: dict[str, object] = {"fit": ensemble.split.name, "model": model}
            if model != ENSEMBLE:
                head = ensemble.heads[number]
                row |= {"weight": decider.weights[number], "epochs": head.epochs, "dropout": head.dropout}
            weights = decider.class_weights[number]
            row["logit_scale"] = decider.calibrations[number].scale
            if len(classes) == 2:
                row["threshold"] = threshold(weights)
            else:
                row |= {f"class_weight_{name}": weight for name, weight in zip(classes, weights, strict=True)}
            rows.append(row)
    return pd.DataFrame(rows)

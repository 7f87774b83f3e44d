"""The main job, top to bottom."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import pandas as pd

from skinfold.cache import Cache
from skinfold.images.store import ImageStore, square_view
from skinfold.report.results import ENSEMBLE, Study
from skinfold.report.sentences import summary
from skinfold.study import folder
from skinfold.study.auditing import audit_tables, examine, publish, where
from skinfold.study.cohort import Cohort, check_trainable
from skinfold.study.request import Data, Request, RunKeywords, resolve
from skinfold.study.scoring import metric_tables, prediction_table

if TYPE_CHECKING:
    from skinfold.study.crossvalidation import Fitted


def run(data: Data, out: str | Path, **keywords: Unpack[RunKeywords]) -> Study:
    """Read, audit, split, train, calibrate, combine, test and report. Repeat the call to resume.

    `data` is one or more folders or tables. The keywords are the options of `skinfold run`.
    """
    request = resolve(data, out, keywords, RunKeywords)
    recipe, progress = request.recipe, request.progress
    assert request.out
    with folder.claimed(request.out, "run", request.settings):
        manifest = request.read_for_training()

        # torch takes seconds to import, which a mistake in the input should not have to wait for.
        from skinfold.study.crossvalidation import cross_validate
        from skinfold.study.members import find_members

        store = ImageStore(Cache())
        members = find_members(recipe, keywords.get("device", "auto"))
        members.check(store.cache)
        for note in members.notes:
            progress.say(note)

        cohort = examine(request, manifest, store, [square_view(recipe.image_size)])
        check_trainable(cohort, recipe)
        folder.mark(request.out, "run", request.settings, cohort.fingerprint)

        fitted = cross_validate(cohort, recipe, members, store, request.out, progress)
        with progress.timed("metrics"):
            tables = _study_tables(request, cohort, fitted)

        study = Study(**audit_tables(request, cohort, store), **tables)
        study.provenance["hardware"] |= {"device": members.device.hardware, "precision": members.device.precision}
        study.provenance |= {
            "weights": {each.name: {"timm": each.tag, "sha256": each.sha256} for each in members.backbones},
            "fine_tuned": {name: recipe.tuning_of(name).model_dump() for name in recipe.fine_tuned},
            "final_model": fitted.final.split.name,
            "notes": members.notes + fitted.notes,
        }
        publish(study, request, cohort, store)
    progress.say("\n".join(["", *summary(study), "", *where(study)]))
    return study


def _study_tables(request: Request, cohort: Cohort, fitted: "Fitted") -> dict[str, Any]:
    from skinfold.study import choices, comparing
    from skinfold.study.fitting import out_of_fold

    recipe, classes, labels = request.recipe, cohort.classes, cohort.class_numbers(cohort.originals)
    models = [*recipe.backbones, ENSEMBLE]
    predictions = prediction_table(cohort.originals, models, classes, *out_of_fold(fitted.by_fold))
    metrics, class_metrics = metric_tables(predictions, classes, recipe.resamples, recipe.seed)
    naive = [(metric, *values) for metric, values in fitted.naive.items()]
    return {
        "predictions": predictions,
        "metrics": metrics,
        "class_metrics": class_metrics,
        "comparisons": comparing.comparison_table(fitted, labels, recipe),
        "fold_metrics": comparing.fold_table(fitted, labels, recipe),
        "choices": choices.choice_table(fitted, recipe, classes),
        "epochs": choices.epoch_table(fitted),
        "trials": choices.trial_table(fitted, recipe),
        "networks": choices.network_table(fitted, recipe, len(classes)),
        "naive": pd.DataFrame(naive, columns=["metric", "honest", "naive", "gain_ci_low", "gain_ci_high"]),
    }

"""The main job, top to bottom."""

from pathlib import Path
from typing import Unpack

from skinfold.cache import Cache
from skinfold.images.store import ImageStore, square_view
from skinfold.report.results import Study
from skinfold.report.sentences import summary
from skinfold.study import folder
from skinfold.study.auditing import audit_tables, examine, publish, where
from skinfold.study.cohort import check_classes, check_trainable
from skinfold.study.request import Data, RunKeywords, resolve
from skinfold.study.scoring import metric_tables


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

        # torch takes seconds to import, which a mistake in the input should not have to wait for.
        from skinfold.study.crossvalidation import cross_validate
        from skinfold.training.backbones import find_backbone
        from skinfold.training.device import choose_device
        from skinfold.training.features import Extractor

        device = choose_device(keywords.get("device", "auto"), recipe.precision)
        backbones = [find_backbone(name, recipe.weights.get(name)) for name in recipe.backbones]
        extractors = [Extractor(backbone, recipe.image_size, device) for backbone in backbones]
        store = ImageStore(Cache())
        for extractor in extractors:
            if not store.cache.has_any(extractor.kind):
                extractor.check()

        cohort = examine(request, manifest, store, [square_view(recipe.image_size)])
        check_trainable(cohort, recipe.folds)
        folder.mark(request.out, "run", request.settings, cohort.fingerprint)

        predictions, choices, naive = cross_validate(cohort, recipe, extractors, store, request.out, progress)
        with progress.timed("metrics"):
            metrics, class_metrics = metric_tables(predictions, cohort.classes, recipe.resamples, recipe.seed)

        study = Study(
            **audit_tables(request, cohort),
            predictions=predictions,
            metrics=metrics,
            class_metrics=class_metrics,
            choices=choices,
            naive=naive,
        )
        study.provenance["hardware"] |= {"device": device.hardware, "precision": device.precision}
        study.provenance["weights"] = {each.name: {"timm": each.tag, "sha256": each.sha256} for each in backbones}
        publish(study, request, cohort, store)
    progress.say("\n".join(["", *summary(study), "", *where(study)]))
    return study

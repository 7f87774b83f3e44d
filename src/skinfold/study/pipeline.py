"""The main job, top to bottom."""

from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from skinfold.cache import Cache
from skinfold.images.store import ImageStore, square_view
from skinfold.report.pages import summary, where
from skinfold.report.results import CV, ENSEMBLE, HOLDOUT, Study
from skinfold.report.share import write_share
from skinfold.study import folder
from skinfold.study.auditing import audit_tables, examine, publish
from skinfold.study.cohort import check_trainable
from skinfold.study.fingerprints import keep_fingerprints
from skinfold.study.provenance import analysis_provenance
from skinfold.study.request import Data, Request, RunKeywords, resolve
from skinfold.threads import side_by_side

if TYPE_CHECKING:
    from skinfold.study.members import Members


def run(data: Data, out: str | Path, **keywords: Unpack[RunKeywords]) -> Study:
    """Read, audit, split, train, calibrate, combine, test, report and export. Repeat the call to resume.

    `data` is one or more folders or tables. The keywords are the options of `skinfold run`.
    """
    request = resolve(data, out, keywords, RunKeywords)
    recipe, progress = request.recipe, request.progress
    root = request.out
    assert root
    with folder.claimed(root, "run", request.settings):
        manifest = request.read_for_training()

        store = ImageStore(Cache())
        # Loading torch and trying the backbones takes one core, so the images are read meanwhile.
        tried, cohort = side_by_side(
            lambda: _tried_members(request, store.cache),
            lambda: examine(request, manifest, store, [square_view(recipe.image_size)]),
        )
        members, warnings = tried
        for note in members.notes + warnings:
            progress.say(note)

        from skinfold.study.crossvalidation import cross_validate
        from skinfold.study.explaining import heat_maps
        from skinfold.study.exporting import Exporter
        from skinfold.study.saved import SavedModels
        from skinfold.study.study_tables import study_tables
        from skinfold.study.unseen import apply_models

        request = request.with_folds_of(cohort)
        recipe = request.recipe
        check_trainable(cohort, recipe)
        folder.mark(root, "run", request.settings, cohort.fingerprint)

        with request.placement.open(members, [root, store.cache.create()], progress) as executor:
            fitted = cross_validate(cohort, recipe, members, store, root, executor)
            models, final = SavedModels(root, recipe, cohort.classes, members, store, executor), fitted.final.split.name
            if len(cohort.holdout):  # only now that the final model is chosen and saved
                with progress.timed("holdout"):
                    fitted.holdout = apply_models(models, final, cohort.holdout, HOLDOUT, root / HOLDOUT)
        with progress.timed("metrics"):
            tables = study_tables(cohort, fitted, recipe)
        with progress.timed("fingerprints"):
            keep_fingerprints(root, cohort.images, store, recipe.audit.content)

        study = Study(**audit_tables(request, cohort, store), **tables)
        study.provenance["hardware"] |= members.device.describe() | executor.describe()
        study.provenance |= {
            "weights": {each.name: {"timm": each.tag, "sha256": each.sha256} for each in members.backbones},
            "fine_tuned": {name: recipe.tuning_of(name).model_dump() for name in recipe.fine_tuned},
            "frozen_views": {each.backbone.name: each.views for each in members.frozen},
            "subclasses": int(cohort.folded["subclass"].nunique()),
            "final_model": final,
            "notes": members.notes + fitted.notes,
            **analysis_provenance(recipe, CV, ENSEMBLE),
        }
        with progress.timed("export"):
            Exporter(models, study).write()
        write_share(study, cohort.secret)
        publish(study, request, cohort, store, lambda: heat_maps(study, cohort, models))
    progress.say("\n".join(["", *summary(study), "", *where(study), _how_to_try(study)]))
    return study


def _tried_members(request: Request, cache: Cache) -> "tuple[Members, list[str]]":
    """And a warning for each that will not export. A mistake in the input is refused before torch's slow import."""
    from skinfold.study.exporting import export_warnings
    from skinfold.study.members import find_members

    members = find_members(request.recipe, request.placement.device)
    members.check(cache)
    return members, export_warnings(members, cache, request.progress)


def _how_to_try(study: Study) -> str:
    if failure := study.provenance["model"].get("failure"):
        return f"There is no model to predict with, because {failure}."
    return f'Try the model:              skinfold serve "{study.folder}"'

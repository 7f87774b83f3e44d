"""The main job, top to bottom."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from skinfold.cache import Cache
from skinfold.decisions.referral import Scope
from skinfold.errors import InputError
from skinfold.images.store import ImageStore, square_view
from skinfold.report.pages import summary, where
from skinfold.report.results import CV, ENSEMBLE, HOLDOUT, Study
from skinfold.report.share import write_share
from skinfold.study import folder
from skinfold.study.auditing import audit_tables, examine, publish
from skinfold.study.cancers import referral_scope
from skinfold.study.cohort import Cohort, check_trainable
from skinfold.study.evidence import Evidence
from skinfold.study.fingerprints import keep_fingerprints
from skinfold.study.finished import finished_study, recall
from skinfold.study.fits import SavedFits
from skinfold.study.provenance import analysis_provenance
from skinfold.study.request import Data, Request, RunKeywords, resolve
from skinfold.study.rereading import with_its_own_images
from skinfold.study.study_tables import study_tables
from skinfold.threads import side_by_side

if TYPE_CHECKING:
    from skinfold.study.members import Members

# torch hides this while it is imported, by a means that the thread which reads the images meanwhile can undo.
warnings.filterwarnings("ignore", "Warning only once for all operators")


def run(data: Data, out: str | Path, **keywords: Unpack[RunKeywords]) -> Study:
    """Read, audit, split, train, calibrate, combine, test, report and export. Repeat the call to resume.

    `data` is one or more folders or tables. The keywords are the options of `skinfold run`.
    """
    request = resolve(data, out, keywords, RunKeywords)
    root, progress, store = request.out, request.progress, ImageStore(Cache())
    assert root
    with folder.claimed(root, "run", request.settings):
        finished = finished_study(root)
        if finished and finished.provenance["trained_in_format"] == 1:
            manifest = with_its_own_images(finished, request)
        else:
            manifest = request.read_for_training(is_checked=bool(finished))
        # Loading torch and trying the backbones takes one core, so the images are read meanwhile.
        members, cohort = side_by_side(
            lambda: None if finished else _tried_members(request, store.cache),
            lambda: examine(request, manifest, store, [square_view(request.recipe.image_size)]),
        )
        request = request.with_folds_of(cohort)
        check_trainable(cohort, request.recipe)
        request.check_analysis(manifest, cohort.classes)
        scope = _scope(request, cohort, finished)

        if not (evidence := finished and recall(finished, request, cohort, store)):
            from skinfold.study.training import train

            members = members or _tried_members(request, store.cache)
            _begin(request, cohort, was_finished=bool(finished))
            evidence = train(request, cohort, members, store)
        study = _conclude(request, cohort, scope, evidence, store)
    progress.say("\n".join(["", *summary(study), "", *where(study), _how_to_try(study)]))
    return study


def _tried_members(request: Request, cache: Cache) -> "Members":
    """A mistake in the input is refused before torch's slow import."""
    from skinfold.study.exporting import export_warnings
    from skinfold.study.members import find_members

    members = find_members(request.recipe, request.placement.device)
    members.check(cache)
    for note in members.notes + export_warnings(members, cache, request.progress):
        request.progress.note(note)
    return members


def _scope(request: Request, cohort: Cohort, finished: Study | None) -> Scope:
    """A study that finished before skinfold asked about unknown classes is told of them, and not stopped."""
    try:
        scope = referral_scope(cohort.images, cohort.classes, request.recipe)
    except InputError as question:
        if not finished or finished.provenance["trained_in_format"] > 1:
            raise
        if finished.provenance["recipe"]["referral"].get("malignant"):
            raise
        scope = referral_scope(cohort.images, cohort.classes, request.recipe, must_know=False)
        request.progress.say(str(question))
    for sentence in scope.sentences:
        request.progress.say(sentence)
    return scope


def _begin(request: Request, cohort: Cohort, was_finished: bool) -> None:
    assert request.out
    marker = folder.read_marker(request.out)
    if was_finished:
        request.progress.say("The study's groups or files have changed, so its models train again, on the same folds.")
    elif marker and marker["format"] < folder.FORMAT:
        request.progress.say("An earlier skinfold left this study unfinished, so some of its work is done again.")
    folder.unfinish(request.out)
    if not marker:  # first, or a kill would leave a folder that holds a design and is nobody's
        folder.mark(request.out, "run", request.settings, cohort.as_read)
    cohort.design(request.recipe).save(request.out)


def _conclude(request: Request, cohort: Cohort, scope: Scope, evidence: Evidence, store: ImageStore) -> Study:
    """A finished study stays finished throughout, so that a kill here costs it no model."""
    from skinfold.study.explaining import heat_maps
    from skinfold.study.exporting import write_model

    root, recipe, progress = request.out, request.recipe, request.progress
    assert root
    with progress.timed("metrics"):
        tables = study_tables(evidence, cohort, recipe, scope, SavedFits(root))
    study, design = Study(**audit_tables(request, cohort, store), **tables), cohort.design(recipe)
    study.provenance |= evidence.provenance | {"referral": scope.model_dump()}
    study.provenance |= {"holdout_tests": len(design.holdout_tests)}
    study.provenance |= analysis_provenance(recipe, HOLDOUT if len(cohort.holdout) else CV, ENSEMBLE)
    with progress.timed("export"):
        write_model(study, evidence.models, evidence.graphs)
    write_share(study, cohort.secret)
    with progress.timed("fingerprints"):
        keep_fingerprints(root, cohort.images, store, recipe.audit.content)
    publish(study, request, cohort, store, lambda: heat_maps(study, cohort, evidence.models) if evidence.models else {})
    design.save(root)
    folder.mark(root, "run", request.settings, cohort.as_read)
    return study


def _how_to_try(study: Study) -> str:
    if failure := study.provenance["model"].get("failure"):
        return f"There is no model to predict with, because {failure}."
    return f'Try the model:              skinfold serve "{study.folder}"'

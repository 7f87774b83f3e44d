"""`skinfold run`: the main job."""

import warnings
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Unpack

import pandas as pd

from skinfold.commands.audit import publish
from skinfold.commands.opening import Study, open_study
from skinfold.commands.reading import check_named_columns, examine, read_data, read_for_training
from skinfold.commands.request import Request, resolve
from skinfold.commands.rereading import with_its_own_images
from skinfold.decisions.referral import Scope
from skinfold.errors import InputError
from skinfold.evaluation.audit import audit_tables
from skinfold.evaluation.external.shift import home_of
from skinfold.evaluation.pictures import kinds_of_picture
from skinfold.evaluation.referral import referral_rows
from skinfold.evaluation.referral_scope import referral_scope
from skinfold.evaluation.tables import evaluate
from skinfold.files import write_atomic
from skinfold.images.store import square_view
from skinfold.leakage.reference_index import write_reference_index
from skinfold.members.collection import Members, find_members, prepare_process
from skinfold.model.bundle import CARD, FOLDER
from skinfold.options import Data, RunOptions
from skinfold.report.card import card_markdown, model_card
from skinfold.report.share import write_share
from skinfold.report.terminal import summary, where
from skinfold.results import folder
from skinfold.results.fits import SavedFits
from skinfold.results.names import CV, ENSEMBLE, HOLDOUT
from skinfold.results.predictions import tested_by, with_case_ids
from skinfold.results.provenance import FORMAT, analysis_provenance, cohort_provenance
from skinfold.splits.checks import check_trainable
from skinfold.splits.cohort import Cohort
from skinfold.threads import side_by_side
from skinfold.training.cross_validation import Trained, train
from skinfold.training.ensembles import fit_referral
from skinfold.training.export import describe_model, export_members
from skinfold.training.heat_maps import heat_maps
from skinfold.training.neighbours import index_neighbours
from skinfold.training.resume import recall

# torch hides this while it is imported, by a means that the thread which reads the images meanwhile can undo.
warnings.filterwarnings("ignore", "Warning only once for all operators")


def run(data: Data, out: str | Path, **keywords: Unpack[RunOptions]) -> Study:
    """Read, audit, split, train, calibrate, combine, test, report and export. Repeat the call to resume.

    `data` is one or more folders or tables. The keywords are the options of `skinfold run`.
    """
    request = resolve(data, out, keywords).with_own_size().as_begun()
    root, progress, device = request.out, request.progress, request.placement.device
    prepare_process(request.recipe)
    with folder.claimed(root, "run", request.settings), ExitStack() as cluster:
        finished = _finished_study(root)
        if finished and finished.provenance["trained_in_format"] == 1:
            manifest = with_its_own_images(finished, request)
        else:
            manifest = read_data(request, need_labels=True) if finished else read_for_training(request)
        examined = partial(examine, request, manifest, [square_view(request.recipe.image_size)])
        members, executor = None, None
        if finished:
            cohort = examined()
        elif request.placement.executor == "local":  # loading torch takes one core, so the images are read meanwhile
            members, cohort = side_by_side(partial(_tried_members, request), examined)
        else:
            members = _tried_members(request)
            cohort = examined(executor := cluster.enter_context(members.executor(request.placement, root, progress)))
        request = request.with_folds(cohort.folds)
        check_trainable(cohort, recipe := request.recipe)
        check_named_columns(manifest, cohort.classes, recipe)
        scope = _scope(request, cohort, finished)

        if not (trained := finished and recall(finished, cohort, recipe, device, request.store, progress)):
            members = members or _tried_members(request)
            _begin(request, cohort, was_finished=bool(finished))
            executor = executor or cluster.enter_context(members.executor(request.placement, root, progress))
            trained = train(cohort, recipe, members, root, executor)
        cluster.close()
        study = _evaluated(request, cohort, scope, trained)
        _write(study, request, cohort, trained)
    progress.say("\n".join(["", *summary(study), "", *where(study), _how_to_try(study)]))
    return study


def _finished_study(root: Path) -> Study | None:
    try:
        return open_study(root)
    except (InputError, KeyError):  # a damaged table may lack a column
        return None


def _tried_members(request: Request) -> Members:
    members = find_members(request.recipe, request.placement.device, request.store)
    with request.progress.timed("export"):
        for note in members.check():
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
    marker = folder.read_marker(request.out)
    if was_finished:
        request.progress.say("The study's groups or files have changed, so its models train again, on the same folds.")
    elif marker and marker["format"] < FORMAT:
        request.progress.say("An earlier skinfold left this study unfinished, so some of its work is done again.")
    folder.unfinish(request.out)
    if not marker:  # first, or a kill would leave a folder that holds a design and is nobody's
        folder.mark(request.out, "run", request.settings, cohort.as_read)
    cohort.design(request.recipe).save(request.out)


def _evaluated(request: Request, cohort: Cohort, scope: Scope, trained: Trained) -> Study:
    """The referral rule is fitted here, so it can change without training."""
    recipe, progress, classes, outcomes = request.recipe, request.progress, cohort.classes, trained.outcomes
    saved, choices = (
        SavedFits(request.out),
        trained.tables["choices"].drop(columns="referral_threshold", errors="ignore"),
    )
    with progress.timed("metrics"):
        rules = {fit: fit_referral(saved, fit, scope, classes, recipe) for fit in choices["fit"].unique()}
        by_fit = outcomes.groupby(tested_by(outcomes, trained.provenance["final_model"]))
        referrals = pd.concat([referral_rows(trained.predictions, rows, rules[fit], classes) for fit, rows in by_fit])
        referrals = referrals.sort_values(["split", "path"], ignore_index=True)
        own = {"outcomes": outcomes, "referrals": referrals, "spread": trained.spread}
        tables = with_case_ids(
            evaluate(trained.predictions, cohort.attributes, classes, recipe, ENSEMBLE, **own), cohort
        )
    if trained.provenance["trained_in_format"] == 1:  # its members' rows are means over folds, the ensemble's is not
        pairs = tables["comparisons"]
        tables["comparisons"] = pairs[pairs["split"].ne(HOLDOUT) | ~pairs["model_b"].isin(recipe.backbones)]
    if thresholds := {fit: rule.threshold for fit, rule in rules.items() if rule}:
        choices["referral_threshold"] = choices["fit"].map(thresholds).where(choices["model"].eq(ENSEMBLE))
    with progress.timed("findings"):
        tables |= trained.tables | {"choices": choices} | audit_tables(cohort, recipe, request.store)
    provenance = cohort_provenance(cohort, recipe, progress.seconds) | trained.provenance
    provenance |= {"referral": scope.model_dump(), "holdout_tests": len(cohort.design(recipe).holdout_tests)}
    provenance["pictures"] = kinds_of_picture(cohort)
    provenance["label_headings"] = max((each.label_headings for each in cohort.manifest.sources.values()), key=len)
    provenance |= analysis_provenance(recipe, HOLDOUT if len(cohort.holdout) else CV, ENSEMBLE)
    return Study(request.out, provenance, **tables)


def _write(study: Study, request: Request, cohort: Cohort, trained: Trained) -> None:
    """A finished study stays finished throughout, so that a kill here costs it no model."""
    root, members = request.out, trained.members
    with request.progress.timed("export"):
        if graphs := trained.graphs or (members and export_members(study, members)):
            write_atomic(root / FOLDER / CARD, card_markdown(card := model_card(study)))
            describe_model(study, graphs, card, home_of(study))
    write_share(study, cohort.secret)
    with request.progress.timed("neighbours"):
        neighbours = index_neighbours(study, cohort, members, graphs) if graphs else None
    with request.progress.timed("fingerprints"):
        write_reference_index(root, cohort.images, request.store, request.recipe.audit.content)
    publish(study, request, cohort, lambda: heat_maps(study, cohort, members) if members else {}, neighbours)
    cohort.design(request.recipe).save(root)
    folder.mark(root, "run", request.settings, cohort.as_read)


def _how_to_try(study: Study) -> str:
    if failure := study.provenance["model"].get("failure"):
        return f"There is no model to predict with, because {failure}."
    return f'Try the model:              skinfold serve "{study.folder}"'

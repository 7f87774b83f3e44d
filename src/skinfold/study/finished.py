"""Repeating a finished study: its predictions stand, and only what follows from them is worked out again."""

import hashlib
from dataclasses import fields
from pathlib import Path

import numpy as np

from skinfold.errors import InputError
from skinfold.images.store import ImageStore
from skinfold.model.bundle import FOLDER, Bundle, Member
from skinfold.report.results import BASELINE, HOLDOUT, Study
from skinfold.study import migrations
from skinfold.study.cohort import Cohort
from skinfold.study.evidence import TRAINING_TABLES, Evidence
from skinfold.study.fits import FINAL, HeldOut, SavedFits
from skinfold.study.opening import open_study
from skinfold.study.recipe import Recipe
from skinfold.study.request import Request
from skinfold.study.scoring import spread_in

_CARRIED = ("predictions", "outcomes", *TRAINING_TABLES)


def finished_study(folder: Path) -> Study | None:
    try:
        return open_study(folder)
    except (InputError, KeyError):  # a damaged table may lack a column
        return None


def recall(study: Study, request: Request, cohort: Cohort, store: ImageStore) -> Evidence | None:
    """None if the study must train again: a review has changed its groups, or some of its files have changed."""
    earlier, recipe = cohort.earlier, request.recipe
    if not earlier or earlier.allocation != cohort.design(recipe).allocation or _has_other_weights(study, recipe):
        return None
    if recorded := study.provenance.get("checksums"):
        carried = {each.metadata["file"] for each in fields(study) if each.name in _CARRIED}
        if any(now != recorded[file] for file, now in study.checksums().items() if file in carried):
            return None
    today = {path: path for path in cohort.images["path"]} | dict(
        zip(earlier.paths, cohort.images["path"], strict=True)
    )
    predictions = study.predictions[study.predictions["model"].ne(BASELINE)]
    predictions, outcomes = (table.assign(path=table["path"].map(today)) for table in (predictions, study.outcomes))
    originals, models = set(cohort.originals["path"]), len(recipe.backbones) + 1
    if any(set(each["path"]) != originals for each in (predictions, outcomes)):
        return None
    if len(predictions) != models * len(originals) or not _complete_fits(study, cohort, recipe):
        return None

    from skinfold.study.compatibility import models_of_run  # torch is slow to import

    graphs, (saved, obstacle) = _graphs(study), models_of_run(study, recipe, request.placement.device, store)
    if graphs is None and saved is None and "failure" not in study.provenance["model"]:
        return None
    earlier.save(study.folder)  # before the tables that format 1's design is read from are written again
    request.progress.say("This study is finished, so its predictions stand and no model trains again.")
    if obstacle:
        request.progress.say(f"The review page will have no heat maps. {obstacle}")
    blocks = predictions.groupby(["split", "model"], sort=False).ngroup()
    predictions = predictions.assign(block=blocks).sort_values(["block", "path"], ignore_index=True)
    return Evidence(
        predictions=predictions.drop(columns="block").astype({"fold": "Int64"}),
        outcomes=outcomes.sort_values(["split", "path"], ignore_index=True).astype({"fold": "Int64"}),
        spread=spread_in(study, HOLDOUT) if len(cohort.holdout) else None,
        tables={name: getattr(study, name) for name in TRAINING_TABLES},
        provenance={
            key: value for key, value in study.provenance.items() if key not in ("format", "recipe", "sources")
        },
        models=saved,
        graphs=graphs,
    )


def _has_other_weights(study: Study, recipe: Recipe) -> bool:
    for name, file in recipe.weights.items():
        if Path(file).is_absolute() and Path(file).is_file():
            with Path(file).open("rb") as stream:
                if hashlib.file_digest(stream, "sha256").hexdigest() != study.provenance["weights"][name]["sha256"]:
                    return True
    return False


def _complete_fits(study: Study, cohort: Cohort, recipe: Recipe) -> bool:
    """Whether all of `models/` can be read, once what format 1 did not save has been added."""
    fits, images = SavedFits(study.folder), cohort.folded
    labels, groups = cohort.class_numbers(images), images["group"].to_numpy(str)
    try:
        for fit in study.choices["fit"].unique():
            decider, logits = fits.decider(fit), [fits.member(fit, name)["held_out"] for name in recipe.backbones]
            if study.provenance["format"] == 1:
                fold = 0 if fit == FINAL else int(fit.removeprefix("fold-"))
                rows = np.flatnonzero(images["fold"].ne(fold))
                if recipe.fine_tuned:
                    seed = recipe.seed + fold - 1
                    rows = rows[migrations.validation_rows(labels[rows], groups[rows], recipe.validation, seed)]
                numbers = np.unique(groups, return_inverse=True)[1][rows]
                fits.save_held_out(fit, HeldOut(decider.probabilities(np.stack(logits))[-1], labels[rows], numbers))
            fits.held_out(fit)
    except InputError:
        return False
    return True


def _graphs(study: Study) -> list[Member] | None:
    bundle = Bundle(study.folder / FOLDER)
    try:
        members = bundle.describe().members
        for member in members:
            for file in member.files:
                bundle.read(file)
    except (InputError, FileNotFoundError):
        return None
    return members

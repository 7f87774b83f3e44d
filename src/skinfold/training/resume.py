"""Repeating a finished study: its predictions stand, and only what follows from them is worked out again."""

import hashlib
from dataclasses import fields
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from skinfold.errors import InputError
from skinfold.images.store import ImageStore
from skinfold.model.bundle import FOLDER, Bundle
from skinfold.progress import Progress
from skinfold.recipe.settings import Recipe
from skinfold.results import migrations
from skinfold.results.fits import HeldOut, SavedFits
from skinfold.results.names import BASELINE, HOLDOUT
from skinfold.results.provenance import Provenance
from skinfold.results.types import Study
from skinfold.splits.cohort import Cohort
from skinfold.splits.training_sets import FINAL
from skinfold.training.cross_validation import Trained
from skinfold.training.saved import members_of_run
from skinfold.training.tables import TRAINING_TABLES

_CARRIED = ("predictions", "outcomes", *TRAINING_TABLES)


def recall(
    study: Study, cohort: Cohort, recipe: Recipe, device: str, store: ImageStore, progress: Progress
) -> Trained | None:
    """None if the study must train again: a review has changed its groups, or some of its files have changed."""
    earlier = cohort.earlier
    if not earlier or earlier.allocation != cohort.design(recipe).allocation or _has_other_weights(study, recipe):
        return None
    if recorded := study.provenance.get("checksums"):
        carried = {each.metadata["file"] for each in fields(study) if each.name in _CARRIED}
        if any(now != recorded[file] for file, now in study.checksums().items() if file in carried):
            return None
    today = {path: path for path in cohort.images["path"]}
    today |= zip(earlier.paths, cohort.images["path"], strict=True)
    predictions = study.predictions[study.predictions["model"].ne(BASELINE)]
    predictions, outcomes = (table.assign(path=table["path"].map(today)) for table in (predictions, study.outcomes))
    originals, models = set(cohort.cases["path"]), len(study.parts) + 1
    if any(set(each["path"]) != originals for each in (predictions, outcomes)):
        return None
    if len(predictions) != models * len(originals) or not _complete_fits(study, cohort, recipe):
        return None

    graphs = Bundle(study.folder / FOLDER).intact_members()
    members, obstacle = members_of_run(study, recipe, device, store)
    if graphs is None and members is None and "failure" not in study.provenance["model"]:
        return None
    earlier.save(study.folder)  # before the tables that format 1's design is read from are written again
    progress.say("This study is finished, so its predictions stand and no model trains again.")
    if obstacle:
        progress.say(f"The review page will have no heat maps. {obstacle}")
    blocks = predictions.groupby(["split", "model"], sort=False).ngroup()
    predictions = predictions.assign(block=blocks).sort_values(["block", "path"], ignore_index=True)
    kept = {key: value for key, value in study.provenance.items() if key not in ("format", "recipe", "sources")}
    return Trained(
        predictions=predictions.drop(columns="block").astype({"fold": "Int64"}),
        outcomes=outcomes.sort_values(["split", "path"], ignore_index=True).astype({"fold": "Int64"}),
        spread=_spread(study) if len(cohort.holdout) else None,
        tables={name: getattr(study, name) for name in TRAINING_TABLES},
        provenance=cast(Provenance, kept),
        members=members,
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
            ensemble = fits.ensemble(fit)
            logits = [fits.member(part.fit(fit), part.member)["held_out"] for part in study.parts.values()]
            if study.provenance["format"] == 1:
                fold = 0 if fit == FINAL else int(fit.removeprefix("fold-"))
                rows = np.flatnonzero(images["fold"].ne(fold))
                if recipe.fine_tuned:
                    seed = recipe.seed + fold - 1
                    rows = rows[migrations.validation_rows(labels[rows], groups[rows], recipe.validation, seed)]
                numbers = np.unique(groups, return_inverse=True)[1][rows]
                fits.save_held_out(fit, HeldOut(ensemble.decide(np.stack(logits)).probabilities, labels[rows], numbers))
            fits.held_out(fit)
    except InputError:
        return False
    return True


def _spread(study: Study) -> pd.DataFrame:
    rows = pd.concat([study.metrics.assign(**{"class": ""}), study.class_metrics])
    return study.of_split(rows, HOLDOUT).set_index(["model", "class", "metric"])[["fold_mean", "fold_sd"]]

"""`skinfold validate`: a finished run's models on other data, once everything that the run has seen is removed."""

from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from skinfold.commands.opening import Study, Validation, open_study
from skinfold.commands.reading import read_external, read_reviews
from skinfold.commands.request import Request, resolve
from skinfold.datasets.labels.diagnoses import is_cancer
from skinfold.datasets.scan import scan_manifest
from skinfold.errors import InputError, counted
from skinfold.evaluation.external import data_tables, score_tables
from skinfold.images.store import square_view
from skinfold.leakage import overlap
from skinfold.leakage.features import FRAME
from skinfold.leakage.groups import ORIGINAL, OVERLAP, tied_by_ids
from skinfold.leakage.reference_index import ReferenceIndex
from skinfold.model.bundle import FOLDER
from skinfold.model.predictor import Model, load_model
from skinfold.options import Data, ValidateOptions
from skinfold.report.pages import write_report
from skinfold.report.share import write_share
from skinfold.report.terminal import summary, where
from skinfold.results import folder
from skinfold.results.names import ENSEMBLE, EXTERNAL
from skinfold.results.provenance import Provenance, analysis_provenance, cohort_provenance
from skinfold.splits.cohort import Cohort, fingerprint, form_cohort
from skinfold.training.saved import SavedModels, apply_graphs, members_of_run

_CHANGEABLE = ("labels", "values", "analysis", "weights", "workers", "precision", "resamples")


def validate(run: str | Path, data: Data, out: str | Path, **keywords: Unpack[ValidateOptions]) -> Validation:
    """Test the models of the finished study in `run` on other images. The models are not changed.

    `data` is one or more folders or tables. The keywords are the options of `skinfold validate`.
    """
    study = open_study(run)
    seen = ReferenceIndex.load(study.folder)
    request = resolve(data, out, keywords, ValidateOptions, _CHANGEABLE, study.provenance["recipe"])
    recipe, progress, store, classes = request.recipe, request.progress, request.store, study.class_names
    settings = request.settings | {"run": study.provenance["data_fingerprint"], "ids": request.options["ids"]}
    settings = {key: value for key, value in settings.items() if key != "weights"}  # their hashes are checked
    with folder.claimed(request.out, "validate", settings):
        manifest = read_external(request, classes)
        # What ids alone can settle is settled before the slow work.
        by_id = overlap.shared_ids(manifest.images, seen, request.options["ids"])
        tied = tied_by_ids(manifest.images)
        is_scored = manifest.images["label"].isin(classes) & ~manifest.images["augmented"]
        _require_some(is_scored, np.isin(tied, tied[by_id["row"].to_numpy(int)]))

        members, obstacle = members_of_run(study, recipe, request.placement.device, store)
        graphs = None if members else _own_graphs(study, request, obstacle)
        with progress.timed("reading"):
            scan_manifest(manifest, store, [square_view(recipe.image_size), FRAME], progress)
        folder.check_data(request.out, fingerprint(manifest.images))
        with progress.timed("audit"):
            across, within = overlap.shared_content(manifest.images, seen, store, request.out / folder.LINKS, progress)
        by_id = overlap.shared_ids(manifest.images, seen, request.options["ids"])
        matches = pd.concat([by_id, overlap.shared_pixels(manifest.images, seen), across]).astype({"row": int})
        cohort = form_cohort(manifest, within, read_reviews(request), recipe)
        tested = _set_aside(cohort, matches["row"].to_numpy(), study)
        folder.unfinish(request.out)
        folder.mark(request.out, "validate", settings, cohort.fingerprint)

        provenance = _provenance(cohort, request, study, by_content=bool(seen.keys), by_graphs=not members)
        with progress.timed("models"):
            if graphs:
                everything = apply_graphs(graphs, tested, EXTERNAL, store, progress)
                provenance["hardware"] |= {"device": "CPU", "precision": "fp32", "executor": "local"}
            elif members:
                models = SavedModels(study.folder, members, classes, study.provenance["final_model"], recipe.folds)
                with members.executor(request.placement, request.out, progress, study.folder / "models") as executor:
                    everything = models.apply(tested, EXTERNAL, request.out / "logits", executor)
                provenance["hardware"] |= members.context.device.describe() | executor.describe()
        with progress.timed("metrics"):
            tables = data_tables(cohort, classes, matches, seen) | score_tables(everything, cohort, study, recipe)
        result = Validation(request.out, provenance, **tables)
        write_report(result)
        write_share(result, cohort.secret)
        result.save()
    progress.say("\n".join(["", *summary(result), "", *where(result)]))
    return result


def _own_graphs(study: Study, request: Request, obstacle: str) -> Model:
    """Weights that the user names now are used or refused."""
    if request.recipe.weights != study.provenance["recipe"]["weights"] or not (study.folder / FOLDER).is_dir():
        raise InputError(obstacle)
    request.progress.say(f"{obstacle}\nThe run's own graphs in {FOLDER}/ are used, so only its final model is tested.")
    return load_model(study.folder)


def _set_aside(cohort: Cohort, tied_rows: np.ndarray, study: Study) -> pd.DataFrame:
    """Give every group with a match in the run the role of overlap. Returns the originals that need predictions."""
    images = cohort.images
    is_overlap = images["group"].isin(images["group"].iloc[tied_rows])
    images["is_original"], images["fold"] = images["role"].eq(ORIGINAL), pd.NA
    images.loc[is_overlap, "role"] = OVERLAP
    is_scored = images["is_original"] & images["label"].isin(study.class_names)
    _require_some(is_scored, is_overlap.to_numpy())
    is_other_cancer = images["is_original"] & images["label"].map(is_cancer) & bool(len(study.referrals))
    return images[is_scored | is_other_cancer]


def _require_some(is_scored: pd.Series, is_overlap: np.ndarray) -> None:
    if not is_scored.any():
        raise InputError("No original of the run's classes is left: each is augmented, or has two labels.")
    if is_overlap[is_scored].all():
        raise InputError(
            f"Everything overlaps: each of the {counted(is_scored.sum(), 'original')} of the run's classes shares an "
            "id or content with the run's own data, or is in a group with one that does. Validate on other data."
        )


def _provenance(cohort: Cohort, request: Request, study: Study, **how: bool) -> Provenance:
    own = {name: study.provenance[name] for name in ("data_fingerprint", "final_model", "fine_tuned", "weights")}
    found = cohort_provenance(replace(cohort, classes=study.class_names), request.recipe, request.progress.seconds)
    found |= {"run": own | how, "referral": study.provenance["referral"]}
    return found | analysis_provenance(request.recipe, EXTERNAL, ENSEMBLE)

"""External validation: a finished run's models on other data, once everything that the run has seen is removed."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from skinfold.cache import Cache
from skinfold.datasets.diagnoses import is_cancer
from skinfold.datasets.scan import scan_manifest
from skinfold.errors import InputError, counted
from skinfold.images.store import ImageStore, square_view
from skinfold.leakage.features import FRAME
from skinfold.leakage.groups import ORIGINAL, OVERLAP, tied_by_ids
from skinfold.model.bundle import FOLDER
from skinfold.model.predictor import Model, load_model
from skinfold.report.external import validation_summary, write_validation_report
from skinfold.report.pages import where
from skinfold.report.results import ENSEMBLE, EXTERNAL, Study, Validation
from skinfold.report.share import write_share
from skinfold.study import external_tables, folder, overlap
from skinfold.study.cohort import Cohort, fingerprint, form_cohort
from skinfold.study.external_labels import read_external
from skinfold.study.fingerprints import Fingerprints
from skinfold.study.opening import open_study
from skinfold.study.provenance import analysis_provenance, provenance
from skinfold.study.request import Data, Request, ValidateKeywords, resolve_for_run

if TYPE_CHECKING:
    from skinfold.study.saved import SavedModels
    from skinfold.study.unseen import Unseen


def validate(run: str | Path, data: Data, out: str | Path, **keywords: Unpack[ValidateKeywords]) -> Validation:
    """Test the models of the finished study in `run` on other images. Nothing is fitted again.

    `data` is one or more folders or tables. The keywords are the options of `skinfold validate`.
    """
    study = open_study(run)
    seen = Fingerprints.load(study.folder)
    request, labels = resolve_for_run(study.provenance["recipe"], data, out, keywords)
    recipe, progress, classes = request.recipe, request.progress, study.class_names
    assert request.out
    settings = request.settings | {"run": study.provenance["data_fingerprint"], "ids": request.options.ids}
    settings = {key: value for key, value in settings.items() if key != "weights"}  # their hashes are checked
    with folder.claimed(request.out, "validate", settings):
        manifest = read_external(request, classes, labels)
        request.check_analysis(manifest, classes)
        # What ids alone can settle is settled before the slow work.
        by_id = overlap.shared_ids(manifest.images, seen, request.options.ids)
        tied = tied_by_ids(manifest.images)
        is_scored = manifest.images["label"].isin(classes) & ~manifest.images["augmented"]
        _require_some(is_scored, np.isin(tied, tied[by_id["row"].to_numpy(int)]))

        # torch takes seconds to import, which a mistake in the input should not have to wait for.
        from skinfold.study.compatibility import models_of_run

        store = ImageStore(Cache())
        models, obstacle = models_of_run(study, recipe, request.placement.device, store)
        graphs = None if models else _own_graphs(study, request, obstacle)
        with progress.timed("reading"):
            scan_manifest(manifest, store, [square_view(recipe.image_size), FRAME], progress)
        folder.check_data(request.out, fingerprint(manifest.images))
        with progress.timed("audit"):
            across, within = overlap.shared_content(manifest.images, seen, store, request.out / folder.LINKS, progress)
        by_id = overlap.shared_ids(manifest.images, seen, request.options.ids)
        ties = pd.concat([by_id, overlap.shared_pixels(manifest.images, seen), across]).astype({"row": int})
        cohort = form_cohort(manifest, within, request.verdicts(), recipe)
        tested = _set_aside(cohort, ties["row"].to_numpy(), study)
        folder.unfinish(request.out)
        folder.mark(request.out, "validate", settings, cohort.fingerprint)

        with progress.timed("models"):
            everything, hardware = _apply(models or graphs, study, tested, request, store)
        with progress.timed("metrics"):
            result = Validation(
                folder=request.out,
                provenance=_provenance(cohort, request, study, bool(seen.keys)),
                **external_tables.data_tables(cohort, classes, ties, seen),
                **external_tables.score_tables(everything, cohort, study, recipe),
            )
        result.provenance["hardware"] |= hardware
        result.provenance["run"]["by_graphs"] = not models
        write_validation_report(result)
        write_share(result, cohort.secret)
        result.save()
    progress.say("\n".join(["", *validation_summary(result), "", *where(result)]))
    return result


def _own_graphs(study: Study, request: Request, obstacle: str) -> Model:
    """Weights that the user names now are used or refused."""
    if request.recipe.weights != study.provenance["recipe"]["weights"] or not (study.folder / FOLDER).is_dir():
        raise InputError(obstacle)
    request.progress.say(f"{obstacle}\nThe run's own graphs in {FOLDER}/ are used, so only its final model is tested.")
    return load_model(study.folder)


def _apply(
    models: "SavedModels | Model | None", study: Study, images: pd.DataFrame, request: Request, store: ImageStore
) -> "tuple[Unseen, dict[str, Any]]":
    """The predictions, and the hardware that made them."""
    from skinfold.study.unseen import apply_graphs, apply_models

    assert request.out and models
    if isinstance(models, Model):
        hardware = {"device": "CPU", "precision": "fp32", "executor": "local"}
        return apply_graphs(models, images, EXTERNAL, store, request.progress), hardware
    folders, files = [request.out, store.cache.create()], [study.folder / "models"]
    with request.placement.open(models.members, folders, request.progress, files) as executor:
        final, saved_at = study.provenance["final_model"], request.out / "logits"
        found = apply_models(replace(models, executor=executor), final, images, EXTERNAL, saved_at)
    return found, models.members.device.describe() | executor.describe()


def _set_aside(cohort: Cohort, tied_rows: np.ndarray, study: Study) -> pd.DataFrame:
    """Give every group with a tie to the run the role of overlap. Returns the originals that need predictions."""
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


def _provenance(cohort: Cohort, request: Request, study: Study, by_content: bool) -> dict[str, Any]:
    cohort = replace(cohort, classes=study.class_names)
    own = {name: study.provenance[name] for name in ("data_fingerprint", "final_model", "fine_tuned", "weights")}
    added = {"run": own | {"by_content": by_content}, "referral": study.provenance["referral"]}
    added |= analysis_provenance(request.recipe, EXTERNAL, ENSEMBLE)
    return provenance(cohort, request.recipe, request.progress.seconds) | added

"""External validation: a finished run's models on other data, once everything that the run has seen is removed."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from skinfold.cache import Cache
from skinfold.datasets.diagnoses import class_for, is_cancer, same_class, usual_name
from skinfold.datasets.labels import OTHER, renamed
from skinfold.datasets.manifest import Manifest
from skinfold.datasets.scan import scan_manifest
from skinfold.datasets.spelling import spelling_key
from skinfold.errors import InputError, counted, quoted
from skinfold.images.store import ImageStore, square_view
from skinfold.leakage.features import FRAME
from skinfold.leakage.groups import ORIGINAL, OVERLAP, tied_by_ids
from skinfold.report.external import validation_summary, write_validation_report
from skinfold.report.results import EXTERNAL, Study, Validation
from skinfold.study import external_tables, folder, overlap
from skinfold.study.cohort import Cohort, fingerprint, form_cohort
from skinfold.study.fingerprints import Fingerprints
from skinfold.study.opening import open_study
from skinfold.study.provenance import provenance
from skinfold.study.recipe import Recipe
from skinfold.study.request import Data, Request, ValidateKeywords, resolve_for_run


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
        manifest = request.read(
            False, lambda found: _in_the_run(found, request.label_map(found, labels), study, recipe)
        )
        _drop_unlabelled(manifest)
        progress.say("\n".join(external_tables.describe_labels(manifest.images, classes)))
        _check_labels(manifest.images, classes)
        overlap.shared_ids(manifest.images, seen, request.options.ids)  # any question is asked before the slow work

        # torch takes seconds to import, which a mistake in the input should not have to wait for.
        from skinfold.study.members import members_of_run
        from skinfold.study.saved import SavedModels
        from skinfold.study.unseen import Unseen

        members = members_of_run(recipe, keywords.get("device", "auto"), study.provenance["weights"])
        store = ImageStore(Cache())
        with progress.timed("reading"):
            scan_manifest(manifest, store, [square_view(recipe.image_size), FRAME], progress)
        folder.check_data(request.out, fingerprint(manifest.images))
        with progress.timed("audit"):
            across, within = overlap.shared_content(manifest.images, seen, store, request.out / folder.LINKS, progress)
        by_id = overlap.shared_ids(manifest.images, seen, request.options.ids)
        ties = pd.concat([by_id, overlap.shared_pixels(manifest.images, seen), across]).astype({"row": int})
        cohort = form_cohort(manifest, within, request.verdicts(), recipe)
        tested = _set_aside(cohort, ties["row"].to_numpy(), study)
        folder.mark(request.out, "validate", settings, cohort.fingerprint)

        folds, final = [f"fold-{k}" for k in range(1, recipe.folds + 1)], study.provenance["final_model"]
        models = SavedModels(study.folder, recipe, len(classes), members, store, tested["key"].tolist(), progress)
        with progress.timed("models"):
            applied = models.apply(list(dict.fromkeys([*folds, final])), request.out / "logits")
        everything = Unseen(EXTERNAL, tested, [applied[k] for k in folds], applied[final], recipe.backbones, classes)
        with progress.timed("metrics"):
            result = Validation(
                folder=request.out,
                provenance=_provenance(cohort, request, study, bool(seen.keys)),
                **external_tables.data_tables(cohort, classes, ties, seen),
                **external_tables.score_tables(everything, study, recipe),
            )
        result.provenance["hardware"] |= {"device": members.device.hardware, "precision": members.device.precision}
        write_validation_report(result)
        result.save()
    progress.say("\n".join(["", *validation_summary(result), "", f"Report (safe to send):   {result.report}"]))
    return result


def _in_the_run(labels: set[str], label_map: Mapping[str, str], study: Study, recipe: Recipe) -> dict[str, str]:
    """Each label's class in the run, treated as the run treated its own. One that has none keeps its usual name."""
    classes = study.class_names
    rest = classes[0] if len(classes) == 2 and spelling_key(classes[0]) in (OTHER, f"{OTHER}s") else None

    def class_of(label: str) -> str:
        if (own := same_class(label, recipe.labels)) and not recipe.labels[own]:
            return ""
        name = recipe.labels[own] if own else label
        if found := class_for(name, classes):
            return found
        is_kept = not recipe.classes or class_for(name, recipe.classes)
        return rest if rest and is_kept and usual_name(name) else usual_name(name)

    # An image that is left out is still read, since it may be what ties its group to the run.
    mapped = renamed(labels, label_map)
    return {label: (name and class_of(name)) or f"{label} (left out)" for label, name in mapped.items()}


def _drop_unlabelled(manifest: Manifest) -> None:
    """But for those that an id ties to a labelled image."""
    is_labelled = manifest.images["label"].ne("")
    is_wanted = is_labelled.groupby(tied_by_ids(manifest.images)).transform("any")
    manifest.reject(pd.Series("no label", manifest.images.index[~is_wanted], dtype=str))


def _check_labels(images: pd.DataFrame, classes: list[str]) -> None:
    if images.empty:
        raise InputError("No image has a label. Give a folder for each class, or a table and its --label-column NAME.")
    if not images["label"].isin(classes).any():
        raise InputError(
            f"None of these labels ({quoted(sorted(set(images['label'])))}) is one of the run's classes "
            f"({quoted(classes)}). Map them with --label-map FILE, or --set labels.OLD=NEW."
        )


def _set_aside(cohort: Cohort, tied_rows: np.ndarray, study: Study) -> pd.DataFrame:
    """Give every group with a tie to the run the role of overlap. Returns the originals that need predictions."""
    images = cohort.images
    is_overlap = images["group"].isin(images["group"].iloc[tied_rows])
    images["is_original"], images["fold"] = images["role"].eq(ORIGINAL), pd.NA
    images.loc[is_overlap, "role"] = OVERLAP
    is_scored = images["is_original"] & images["label"].isin(study.class_names)
    if not (is_scored & ~is_overlap).any():
        if not is_scored.any():
            raise InputError("No original of the run's classes is left: each is augmented, or has two labels.")
        raise InputError(
            f"Everything overlaps: each of the {counted(is_scored.sum(), 'original')} of the run's classes shares an "
            "id or content with the run's own data, or is in a group with one that does. Validate on other data."
        )
    is_other_cancer = images["is_original"] & images["label"].map(is_cancer) & bool(len(study.referrals))
    return images[is_scored | is_other_cancer]


def _provenance(cohort: Cohort, request: Request, study: Study, by_content: bool) -> dict[str, Any]:
    cohort = replace(cohort, classes=study.class_names)
    own = {name: study.provenance[name] for name in ("data_fingerprint", "final_model", "fine_tuned", "weights")}
    return provenance(cohort, request.recipe, request.progress.seconds) | {"run": own | {"by_content": by_content}}

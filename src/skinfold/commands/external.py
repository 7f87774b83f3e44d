"""What `validate` and `adapt` share: opening a model, and reading other data with any overlap set aside."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from skinfold.commands.opening import Study, open_study
from skinfold.commands.overview import describe_cases
from skinfold.commands.reading import check_named_columns, read_data, read_reviews
from skinfold.commands.request import Request
from skinfold.datasets.labels.classes import EITHER, OTHER
from skinfold.datasets.labels.resolver import Resolution, for_a_model
from skinfold.datasets.manifest import Manifest
from skinfold.datasets.scan import scan_manifest
from skinfold.datasets.tables.label_map import mapped_labels
from skinfold.decisions.cases import CaseSpec
from skinfold.decisions.referral import Scope
from skinfold.errors import InputError, counted, quoted
from skinfold.evaluation.external.shift import home_of
from skinfold.evaluation.external.validation import OUTSIDE_REASON
from skinfold.files import absolute, digest
from skinfold.images.store import square_view
from skinfold.leakage import overlap
from skinfold.leakage.features import FRAME, thumbnail
from skinfold.leakage.groups import ORIGINAL, OVERLAP, tied_by_ids
from skinfold.leakage.reference_index import ReferenceIndex
from skinfold.model.bundle import Bundle, Home
from skinfold.pool import Pool
from skinfold.recipe.files import load_recipe
from skinfold.report.pages import write_report
from skinfold.report.review import write_review
from skinfold.report.sentences.performance import title
from skinfold.report.share import write_share
from skinfold.results import folder
from skinfold.results.provenance import Provenance, cohort_provenance
from skinfold.results.types import External
from skinfold.splits.cohort import Cohort, fingerprint, form_cohort


@dataclass(frozen=True)
class Origin:
    """Where a model comes from. A model folder alone has no `study`, and has `seen` no image."""

    path: Path
    study: Study | None
    seen: ReferenceIndex
    recipe: dict[str, Any]
    classes: list[str]
    scope: Scope
    home: Home | None
    spec: CaseSpec
    provenance: dict[str, Any]

    @classmethod
    def open(cls, given: str | Path) -> Self:
        command = (folder.read_marker(path := absolute(given)) or {}).get("command")
        if command == "run":
            study, seen = open_study(path), ReferenceIndex.load(path)
            kept = "data_fingerprint", "final_model", "fine_tuned", "weights"
            own: dict[str, Any] = {key: value for key, value in study.provenance.items() if key in kept}
            own |= {"by_content": bool(seen.keys), "overlap_checked": "all", "title": title(study)}
            return cls(
                path,
                study,
                seen,
                study.provenance["recipe"],
                study.class_names,
                study.referral_scope,
                home_of(study),
                study.spec,
                own,
            )
        model = Bundle.find(path).describe()
        seen = ReferenceIndex.load(path) if command == "adapt" else ReferenceIndex(path, [], [], [], [], [], [])
        # Format 1 kept no settings, but a class against "other" says which is the positive one.
        positive = model.classes[1].split(EITHER) if model.classes[:-1] == [OTHER] else None
        settings = {"positive": positive} | model.settings | {"image_size": model.preprocessing.size}
        settings |= {"unit": model.cases.unit, "inputs": model.cases.columns}
        recipe = load_recipe(
            "default",
            settings | {"backbones": [*dict.fromkeys(each.name.partition(" (")[0] for each in model.members)]},
        )
        own = {"data_fingerprint": digest(model.decider), "by_content": bool(seen.keys), "title": model.card.title}
        own["overlap_checked"] = "local" if seen.paths else "none"
        return cls(path, None, seen, recipe.model_dump(), model.classes, model.referral, model.home, model.cases, own)

    def settings(self, request: Request) -> dict[str, Any]:
        """What makes one command on it another. Weights are checked by their hashes."""
        own = {key: value for key, value in request.settings.items() if key != "weights"}
        return own | {"run": self.provenance["data_fingerprint"], "ids": request.options["ids"]}


def read_against(request: Request, origin: Origin) -> Manifest:
    """What ids alone can settle is settled here, before the slow work."""
    manifest = read_external(request, origin.classes, origin.spec)
    by_id, tied = overlap.shared_ids(manifest.images, origin.seen, request.options["ids"]), tied_by_ids(manifest.images)
    is_scored = manifest.images["label"].isin(origin.classes) & ~manifest.images["augmented"]
    _require_some(is_scored, np.isin(tied, tied[by_id["row"].to_numpy(int)]))
    return manifest


def audit_against(request: Request, origin: Origin, manifest: Manifest) -> tuple[Cohort, pd.DataFrame]:
    """The cohort, where every group with a match in the model's own data has the role of overlap; and those matches."""
    progress, store, seen = request.progress, request.store, origin.seen
    with progress.timed("reading"):
        scan_manifest(manifest, store, [square_view(request.recipe.image_size), FRAME], Pool(progress))
    folder.check_data(request.out, fingerprint(manifest.images))
    with progress.timed("audit"):
        across, within = overlap.shared_content(manifest.images, seen, store, request.out / folder.LINKS, progress)
    by_id = overlap.shared_ids(manifest.images, seen, request.options["ids"])
    matches = pd.concat([by_id, overlap.shared_pixels(manifest.images, seen), across]).astype({"row": int})
    cohort = form_cohort(manifest, within, read_reviews(request), request.recipe)
    images = cohort.images
    is_overlap = images["group"].isin(images["group"].iloc[matches["row"].to_numpy()])
    images["is_original"], images["fold"] = images["role"].eq(ORIGINAL), pd.NA
    for line in describe_cases(cohort.cases, cohort) + _unlearnt(cohort, origin):
        progress.say(line)
    images.loc[is_overlap, "role"] = OVERLAP
    _require_some(images["is_original"] & images["leads"] & images["label"].isin(origin.classes), is_overlap.to_numpy())
    return cohort, matches


def external_provenance(
    request: Request, origin: Origin, cohort: Cohort, classes: list[str], by_graphs: bool
) -> Provenance:
    found = cohort_provenance(replace(cohort, classes=classes), request.recipe, request.progress.seconds)
    found["hardware"] |= {"device": "CPU", "precision": "fp32", "executor": "local"}
    return found | {"run": origin.provenance | {"by_graphs": by_graphs}, "referral": origin.scope.model_dump()}


def write_pages(result: External, request: Request, cohort: Cohort) -> None:
    with request.progress.timed("pages"):
        write_report(result)
        write_review(result, cohort.images, None, partial(thumbnail, request.store), {})
        write_share(result, cohort.secret)


def _unlearnt(cohort: Cohort, origin: Origin) -> list[str]:
    """Another clinic's words for a site, say, would otherwise be passed over in silence."""
    if not origin.spec.columns or (origin.study and "failure" in origin.study.provenance["model"]):
        return []
    columns, lines = Bundle.find(origin.path).describe().columns, []
    for each in columns.encodings if columns else ():
        given = sorted({row[each.name] for row in cohort.images["inputs"]} - {""})
        if each.levels and (new := [text for text in given if np.isnan(each([text])).any()]):
            lines.append(
                f'The model has not learnt {quoted(new)} in "{each.name}", and takes those as blank. It knows '
                f"{quoted(each.levels)}. To rename a value, add --set values.COLUMN.OLD=NEW."
            )
    return lines


def _require_some(is_scored: pd.Series, is_overlap: np.ndarray) -> None:
    if not is_scored.any():
        raise InputError("No original of the run's classes is left: each is augmented, or has two labels.")
    if is_overlap[is_scored].all():
        raise InputError(
            f"Everything overlaps: each of the {counted(is_scored.sum(), 'original')} of the run's classes shares an "
            "id or content with the run's own data, or is in a group with one that does. Give other data."
        )


def read_external(request: Request, classes: list[str], spec: CaseSpec) -> Manifest:
    """Labels go through the map that is given now, and then through the run's own."""
    recipe, settings = request.recipe, request.options["settings"] or {}
    given = {key.removeprefix("labels."): str(each) for key, each in settings.items() if key.startswith("labels.")}

    def in_the_run(texts: list[str]) -> Resolution:
        labels = mapped_labels(texts, request.options, given).mapped(recipe.labels)
        return for_a_model(labels, classes, recipe.classes, recipe.detected)

    manifest = read_data(request, need_labels=False, resolve=in_the_run, spec=spec)
    _drop_unlabelled(manifest)
    request.progress.say("\n".join(_described(manifest.images, classes) + manifest.notes))
    _check_labels(manifest.images, classes)
    check_named_columns(manifest, classes, recipe)
    return manifest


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


def _described(images: pd.DataFrame, classes: list[str]) -> list[str]:
    counts = images[~images["augmented"] & images["label"].ne("")].value_counts(["given_label", "label"])
    width = max(len(given) for given, _ in counts.index) if len(counts) else 0
    return [
        f"  {given:<{width}} {count:>8,}   {f'as {label}' if label in classes else OUTSIDE_REASON}"
        for (given, label), count in counts.items()
    ]

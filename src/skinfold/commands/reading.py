"""The first steps of a command: from its data to a manifest, and from that to a cohort."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

import pandas as pd

from skinfold.commands.overview import describe_cohort, describe_sources, suggest_unit
from skinfold.commands.request import Request
from skinfold.datasets.labels.resolver import Resolution, Resolver, for_a_study
from skinfold.datasets.manifest import Manifest, attributes, read_manifest
from skinfold.datasets.scan import scan_manifest
from skinfold.datasets.tables.label_map import mapped_labels
from skinfold.decisions.cases import CaseSpec
from skinfold.errors import counted
from skinfold.evaluation.inputs import check_inputs
from skinfold.evaluation.referral_scope import referral_scope
from skinfold.evaluation.tables import check_analysis
from skinfold.files import absolute, write_csv
from skinfold.images.store import View
from skinfold.leakage import groups
from skinfold.leakage.features import FRAME, THUMBNAIL
from skinfold.leakage.links import find_content_links
from skinfold.leakage.phash import PHASH
from skinfold.leakage.review import COLUMNS, read_review
from skinfold.pool import Pool
from skinfold.recipe.settings import Recipe
from skinfold.results import folder, migrations
from skinfold.results.provenance import FORMAT
from skinfold.splits.cases import describe_photographs, study_spec
from skinfold.splits.checks import check_classes
from skinfold.splits.cohort import Cohort, fingerprint, form_cohort, source_titles
from skinfold.splits.design import Design
from skinfold.splits.folds import check_columns


def read_data(
    request: Request, need_labels: bool, resolve: Resolver | None = None, spec: CaseSpec | None = None
) -> Manifest:
    """`spec` is that of a finished model, which these data are for."""
    recipe = request.recipe

    def by_the_recipe(texts: list[str]) -> Resolution:
        return for_a_study(mapped_labels(texts, request.options, recipe.labels), recipe.classes, recipe.detected)

    manifest = read_manifest(request.data, request.reading, resolve or by_the_recipe, need_labels, recipe.msld.v2_test)
    request.progress.say("\n".join(describe_sources(manifest)))
    source_titles(len(manifest.sources), recipe.analysis.source_names)  # a mistake is refused before any slow work
    spec = spec or study_spec(manifest, recipe, request.options["group_column"])
    describe_photographs(manifest, spec, recipe.kind_column, cast(str | None, request.options.get("kind")))
    return manifest


def read_for_training(request: Request) -> Manifest:
    """Refuses what can be refused before any image is opened."""
    manifest, recipe = read_data(request, need_labels=True), request.recipe
    check_classes(manifest.images["label"], recipe)
    check_columns(manifest.images, recipe)
    check_inputs(manifest.images[~manifest.images["augmented"]], manifest.cases.get("columns", []))
    classes = recipe.ordered(manifest.images["label"].value_counts().to_dict())
    referral_scope(manifest.images, classes, recipe)
    check_named_columns(manifest, classes, recipe)
    return manifest


def check_named_columns(manifest: Manifest, classes: list[str], recipe: Recipe) -> None:
    check_analysis(attributes(manifest.images), manifest.images["label"], classes, recipe.analysis)


def audit_views(recipe: Recipe) -> list[View]:
    return [FRAME, THUMBNAIL] * recipe.audit.content + [PHASH] * recipe.audit.phash


def examine(request: Request, manifest: Manifest, views: Sequence[View] = (), pool: Pool | None = None) -> Cohort:
    """Open every file once, link related images, and form groups and folds."""
    progress, store, review = request.progress, request.store, read_reviews(request)
    pool = pool or Pool(progress)
    with progress.timed("reading"):
        scan_manifest(manifest, store, [*views, *audit_views(request.recipe)], pool)
    as_read, found = fingerprint(manifest.images), None
    earlier = follow_earlier(request.out, manifest)
    if request.recipe.audit.content:
        with progress.timed("audit"):
            found = find_content_links(manifest.images, store, request.out / folder.LINKS, pool, bool(earlier))
    cohort = form_cohort(manifest, found, review, request.recipe, earlier)
    cohort.as_read = as_read
    if (given := request.options["review"]) and absolute(given).resolve() != (request.out / folder.REVIEW).resolve():
        # so that repeating the study obeys it too
        write_csv(request.out / folder.REVIEW, review[COLUMNS].drop_duplicates(keep="last"))
    progress.say("\n".join(describe_cohort(cohort) + suggest_unit(cohort) * bool(views)))
    return cohort


def read_reviews(request: Request) -> pd.DataFrame:
    """The decisions that are in the study's folder already, and then those given now."""
    saved = list(request.folder.glob(folder.REVIEW)) if request.folder else []
    tables = [read_review(path).assign(is_given=False) for path in saved]
    tables += [read_review(absolute(path)).assign(is_given=True) for path in [request.options["review"]] if path]
    return pd.concat(tables or [pd.DataFrame(columns=[*COLUMNS, "is_given"])], ignore_index=True)


def follow_earlier(out: Path, manifest: Manifest) -> Design | None:
    """The design that `out` holds, whose labels and ids `manifest` then takes. Other data are refused.

    An earlier skinfold may have read the same files differently, so for its folders the pictures alone must match.
    """
    if not (marker := folder.read_marker(out)):
        return None
    images, is_older = manifest.images, marker["format"] < FORMAT
    design = Design.load(out) or migrations.design_of(out, marker)
    if not (design and is_older and design.pixels == images["pixels"].tolist()):
        folder.check_data(out, fingerprint(images))
    if design:
        labels = pd.Series(design.labels, dtype=str).fillna(images["label"])
        if len(changed := images[labels.ne(images["label"])]):
            manifest.notes.append(
                f"{counted(len(changed), 'image is', 'images are')} now read with another label, such as "
                f'{Path(changed["path"].iloc[0]).name}: "{changed["label"].iloc[0]}" in place of '
                f'"{labels[changed.index[0]]}". This study keeps its own labels. For the new ones, name another --out.'
            )
        if (groups.tied_by_ids(images) != groups.tied_by_ids(images.assign(ids=design.ids))).any():
            manifest.notes.append("Some ids are now read differently. This study keeps its own groups.")
            images = images.assign(ids=design.ids)
        manifest.images = images.assign(label=labels)
    return design

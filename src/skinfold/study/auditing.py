"""The audit, which is also the first half of every study."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from skinfold.cache import Cache
from skinfold.datasets.manifest import Manifest
from skinfold.datasets.scan import scan_manifest
from skinfold.errors import counted
from skinfold.files import write_atomic
from skinfold.images.store import ImageStore, View
from skinfold.leakage import groups
from skinfold.leakage.features import FRAME, THUMBNAIL
from skinfold.leakage.phash import PHASH
from skinfold.report.audit_sentences import audit_sentences
from skinfold.report.pages import where, write_report
from skinfold.report.results import Audit
from skinfold.report.review import write_review
from skinfold.study import findings, folder, migrations
from skinfold.study.cohort import Cohort, find_content_links, fingerprint, form_cohort
from skinfold.study.design import Design
from skinfold.study.overview import describe_cohort
from skinfold.study.provenance import provenance
from skinfold.study.request import AuditKeywords, Data, Request, resolve
from skinfold.threads import side_by_side


def audit(data: Data, out: str | Path, **keywords: Unpack[AuditKeywords]) -> Audit:
    """Read the images, find those that are related, and write the groups, a report and a page to review.

    `data` is one or more folders or tables; labels are optional.
    """
    request = resolve(data, out, keywords, AuditKeywords)
    assert request.out
    with folder.claimed(request.out, "audit", request.settings):
        store = ImageStore(Cache())
        cohort = examine(request, request.read(need_labels=False), store)
        folder.unfinish(request.out)
        folder.mark(request.out, "audit", request.settings, cohort.as_read)
        cohort.design(request.recipe).save(request.out)
        request = request.with_folds_of(cohort)
        result = Audit(**audit_tables(request, cohort, store))
        publish(result, request, cohort, store)
    request.progress.say("\n".join(["", *audit_sentences(result, named=True), "", *where(result)]))
    return result


def audit_views(request: Request) -> list[View]:
    return [FRAME, THUMBNAIL] * request.recipe.audit.content + [PHASH] * request.recipe.audit.phash


def examine(request: Request, manifest: Manifest, store: ImageStore, views: Sequence[View] = ()) -> Cohort:
    """Open every file once, link related images, and form groups and folds."""
    assert request.out
    progress, verdicts = request.progress, request.verdicts()
    with progress.timed("reading"):
        scan_manifest(manifest, store, [*views, *audit_views(request)], progress)
    as_read, found = fingerprint(manifest.images), None
    earlier = follow_earlier(request.out, manifest)
    if request.recipe.audit.content:
        with progress.timed("audit"):
            found = find_content_links(manifest.images, store, request.out / folder.LINKS, progress, bool(earlier))
    cohort = form_cohort(manifest, found, verdicts, request.recipe, earlier)
    cohort.as_read = as_read
    request.keep_verdicts(verdicts)
    progress.say("\n".join(describe_cohort(cohort)))
    return cohort


def follow_earlier(out: Path, manifest: Manifest) -> Design | None:
    """The design that `out` holds, whose labels and ids `manifest` then takes. Other data are refused.

    An earlier skinfold may have read the same files differently, so for its folders the pictures alone must match.
    """
    if not (marker := folder.read_marker(out)):
        return None
    images, is_older = manifest.images, marker["format"] < folder.FORMAT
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


def audit_tables(request: Request, cohort: Cohort, store: ImageStore) -> dict[str, Any]:
    with request.progress.timed("findings"):
        return {
            "folder": request.out,
            "images": findings.image_table(cohort),
            "rejected": findings.rejected_table(cohort),
            "pairs": findings.pair_table(cohort),
            "classes": findings.class_table(cohort),
            "overlap": findings.overlap_table(cohort),
            "own_splits": findings.own_split_table(cohort),
            "shortcuts": findings.shortcut_table(cohort, request.recipe),
            "chains": findings.chain_table(cohort),
            "phash_pairs": findings.phash_table(cohort, request.recipe, store),
            "provenance": provenance(cohort, request.recipe, request.progress.seconds),
        }


def publish(
    result: Audit, request: Request, cohort: Cohort, store: ImageStore, heat_maps: Callable[[], dict[str, bytes]] = dict
) -> None:
    """Write the pages, then the tables. Drawing figures takes one core, so the heat maps are made meanwhile."""
    images, links = cohort.images, cohort.links

    def review() -> None:
        flagged = links.assign(
            conflict=groups.labels_conflict(images, links["a"].to_numpy(), links["b"].to_numpy()),
            joined=cohort.chains["joined"],
            cluster=groups.components(len(images), links["a"], links["b"])[links["a"]],
        )
        write_review(result, images, flagged, lambda key: store.get(THUMBNAIL, key)["jpeg"].tobytes(), heat_maps())

    with request.progress.timed("pages"):
        side_by_side(lambda: write_report(result), review)
        write_atomic(result.folder / "recipe.toml", request.recipe.to_toml())
    result.save()

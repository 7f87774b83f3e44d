"""`skinfold audit`, which is also the first half of every study."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Unpack

import pandas as pd

from skinfold.commands.reading import examine, read_data
from skinfold.commands.request import Request, resolve
from skinfold.datasets.manifest import own_columns
from skinfold.errors import InputError
from skinfold.evaluation.audit import audit_tables
from skinfold.evaluation.subgroups.levels import levels_of
from skinfold.files import write_atomic
from skinfold.leakage import groups
from skinfold.leakage.features import thumbnail
from skinfold.options import AuditOptions, Data
from skinfold.report.pages import write_report
from skinfold.report.review import Features, write_review
from skinfold.report.sentences.audit import audit_sentences
from skinfold.report.terminal import where
from skinfold.results import folder
from skinfold.results.neighbours import Neighbours
from skinfold.results.provenance import cohort_provenance
from skinfold.results.types import Audit
from skinfold.splits.cohort import Cohort
from skinfold.threads import side_by_side


def audit(data: Data, out: str | Path, **keywords: Unpack[AuditOptions]) -> Audit:
    """Read the images, find those that are related, and write the groups, a report and a page to review.

    `data` is one or more folders or tables; labels are optional.
    """
    request = resolve(data, out, keywords, AuditOptions)
    with folder.claimed(request.out, "audit", request.settings):
        cohort = examine(request, read_data(request, need_labels=False))
        folder.unfinish(request.out)
        folder.mark(request.out, "audit", request.settings, cohort.as_read)
        cohort.design(request.recipe).save(request.out)
        request = request.with_folds(cohort.folds)
        with request.progress.timed("findings"):
            tables = audit_tables(cohort, request.recipe, request.store)
        result = Audit(request.out, cohort_provenance(cohort, request.recipe, request.progress.seconds), **tables)
        publish(result, request, cohort)
    request.progress.say("\n".join(["", *audit_sentences(result, named=True), "", *where(result)]))
    return result


def publish(
    result: Audit,
    request: Request,
    cohort: Cohort,
    heat_maps: Callable[[], dict[str, bytes]] = dict,
    neighbours: Neighbours | None = None,
) -> None:
    """Write the pages, then the tables. Drawing figures takes one core, so the heat maps are made meanwhile."""
    images, links, store = cohort.images, cohort.links, request.store

    def review() -> None:
        flagged = links.assign(
            conflict=groups.labels_conflict(images, links["a"].to_numpy(), links["b"].to_numpy()),
            splits=groups.split_sizes(images, cohort.pairs),
            joined=cohort.chains["joined"],
            cluster=groups.components(len(images), links["a"], links["b"])[links["a"]],
        )
        features = Features(neighbours, _colourings(cohort, neighbours.images["path"])) if neighbours else None
        write_review(result, images, flagged, partial(thumbnail, store), heat_maps(), features)

    with request.progress.timed("pages"):
        side_by_side(lambda: write_report(result), review)
        write_atomic(result.folder / "recipe.toml", request.recipe.to_toml())
    result.save()


def _colourings(cohort: Cohort, paths: list[str]) -> dict[str, pd.Series]:
    """Each column that divides the images, as a categorical."""
    images = cohort.images.set_index("path", drop=False).loc[paths]
    found = {
        "class": images["label"],
        "source": images["source"],
        "fold": images["fold"].astype(str).replace("0", "holdout"),
    }
    found = {name: each.astype("category") for name, each in found.items()}
    for name, column in own_columns(images, [*found]).items():
        with suppress(InputError):  # such as dates that could be read two ways
            found[str(name)] = levels_of(column, images["group"]).cat.remove_unused_categories()
    return {name: each for name, each in found.items() if each.nunique() > 1}

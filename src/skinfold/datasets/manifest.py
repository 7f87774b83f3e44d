"""Pooling folders and tables into one manifest: a row for each readable image, a reason for the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from skinfold.datasets.labels.resolver import Resolver
from skinfold.datasets.layouts import msld
from skinfold.datasets.reading import read_sources
from skinfold.datasets.source import Entry, Reading, Source, ignores_ids, labels_from_folders
from skinfold.datasets.tables.ids import are_shared
from skinfold.errors import InputError, quoted
from skinfold.files import absolute

FIXED = ["path", "source", "label", "group", "role", "fold"]  # the first columns of images.csv


@dataclass
class Manifest:
    """`images` has the columns path, source, label, subclass, given_label, ids, augmented, split, any_but and columns.

    `subclass` is the label before the rest are merged against a positive class.
    `any_but` is set where a label says only what an image is not, as MSLD's "Others" does.
    `cases` has the fields of a `CaseSpec`, once the photographs have been gathered into cases.
    """

    images: pd.DataFrame
    sources: dict[str, Source]
    rejected: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    cases: dict[str, Any] = field(default_factory=dict)

    def reject(self, reasons: pd.Series) -> None:
        """Move the rows that `reasons` is indexed by out of `images`."""
        self.rejected += zip(self.images["path"][reasons.index], reasons, strict=True)
        self.images = self.images.drop(index=reasons.index).reset_index(drop=True)


def own_columns(images: pd.DataFrame, taken: Sequence[str] = (*FIXED, "given_label")) -> pd.DataFrame:
    """The columns of the user's tables, for rows of a manifest. One with a name that is `taken` is renamed."""
    own = pd.DataFrame(images["columns"].tolist(), index=images.index, dtype=str).fillna("")
    return own.rename(columns=lambda name: f"{name} (table)" if name.lower() in taken else name)


def attributes(images: pd.DataFrame) -> pd.DataFrame:
    """All that an option may name: the user's columns, the label as given, and the source and their own split.

    A table's own column of that name comes first, unless there are several sources.
    """
    table = own_columns(images, ["given_label", *["source"] * (images["source"].nunique() > 1)])
    table["given_label"] = images["given_label"]
    if "source" not in table.columns.str.lower():
        table["source"] = images["source"]
    if images["split"].any() and "split" not in table.columns.str.lower():
        table["split"] = images["split"]
    return table


def read_manifest(
    data: Sequence[str | Path],
    options: Reading,
    resolve: Resolver,
    need_labels: bool = True,
    msld_v2_test: bool = True,
) -> Manifest:
    """Read names and labels only; no image is decoded."""
    if not data:
        raise InputError("Give at least one folder or table.")
    paths = list(dict.fromkeys(absolute(each) for each in data))
    read = read_sources(paths, options, need_labels, msld_v2_test)
    sources = dict(zip(source_names(list(read)), read.values(), strict=True))
    _refuse_unused(options, paths, sources)
    entries = _entries_once(sources)
    shared = are_shared(((name, entry.ids) for name, entry in entries), options)

    texts = [entry.label for _, entry in entries if not entry.augmented]  # so that counts are of photographs
    resolved = resolve(texts + sorted({entry.label for _, entry in entries} - set(texts)))
    given = resolved.labels.given
    mpox = resolved.classes.get(given.get(msld.MPOX, ""), msld.MPOX)
    rows = [
        {
            "path": str(entry.path),
            "source": name,
            "label": resolved.classes.get(label := given.get(entry.label, ""), ""),
            "subclass": resolved.subclasses.get(label, ""),
            "given_label": label,
            "ids": [f"{'' if shared or i.universal else name}\n{i.kind}\n{i.key}" for i in entry.ids],
            "augmented": entry.augmented,
            "split": entry.split,
            "any_but": mpox if _is_msld_other(entry, sources[name]) else "",
            "columns": entry.columns,
        }
        for name, entry in entries
    ]
    images = pd.DataFrame(rows)
    taken = set(images["path"])
    rejected = dict(row for source in sources.values() for row in source.rejected if row[0] not in taken)
    manifest = Manifest(images, sources, list(rejected.items()), list(resolved.notes))
    unlabelled = images["given_label"][images["label"].eq("") & (need_labels | images["given_label"].ne(""))]
    manifest.reject(unlabelled.map(lambda given: f"its class is left out: {given}" if given else "no label"))
    if manifest.images.empty and not resolved.classes:
        raise InputError(f"No image has a label. {' '.join(resolved.notes)} Choose another --label-column.")
    if manifest.images.empty:
        raise InputError("The label map leaves out every image. Keep at least two classes.")
    return manifest


def _is_msld_other(entry: Entry, source: Source) -> bool:
    return msld.V1 in msld.versions_in(source.layout) and entry.label == msld.OTHERS


def _refuse_unused(options: Reading, paths: list[Path], sources: dict[str, Source]) -> None:
    if options["images"] and all(path.is_dir() for path in paths):
        raise InputError("--images says where a table's images are. Give the table itself as DATA.")
    columns = [
        options["image_column"],
        not labels_from_folders(options) and options["label_column"],
        not ignores_ids(options) and options["group_column"],
    ]
    if any(columns) and not any(source.has_table for source in sources.values()):
        raise InputError(
            f"No table that names the images was found, so there is no column {quoted(filter(None, columns))}. "
            "Give the table as DATA, with --images DIR."
        )


def source_names(paths: list[Path]) -> list[str]:
    """The shortest endings of the paths that tell them apart."""
    for depth in range(1, max(len(path.parts) for path in paths)):
        names = ["/".join(path.parts[-depth:]) for path in paths]
        if len(set(names)) == len(names):
            return names
    return [str(path) for path in paths]


def _entries_once(sources: dict[str, Source]) -> list[tuple[str, Entry]]:
    seen: dict[Path, tuple[str, Entry]] = {}
    for name, source in sources.items():
        for entry in source.entries:
            first_name, first = seen.setdefault(entry.path, (name, entry))
            if first is not entry:
                raise InputError(f'"{first_name}" and "{name}" both hold {entry.path}. Give each image once.')
    return list(seen.values())

"""A table that lists images, given by the user or found beside the images."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from skinfold.datasets.columns import find_ids, find_labels, refuse_unrecognised_labels, squeezed
from skinfold.datasets.folders import group_by_folder, read_folders, split_named, split_of
from skinfold.datasets.gathering import gather_tables
from skinfold.datasets.isic import read_isic
from skinfold.datasets.matching import FileIndex, require_image_column
from skinfold.datasets.source import Entry, ReadOptions, Source
from skinfold.datasets.table import read_table
from skinfold.datasets.walk import Contents
from skinfold.errors import quoted

_SPLIT_COLUMNS = {"split", "set", "subset", "partition"}


def read_listing(path: Path, contents: Contents, options: ReadOptions) -> Source:
    """The images that one table lists."""
    table = read_table(path, options.sheet, options.encoding)
    index = FileIndex(contents.images, contents.root)
    column = require_image_column(path, table, index, options)
    if options.images is None:
        # The table may lie among unrelated files, so only the folders that it draws on count as given.
        folders = {file.parent for text in table[column] for file in index.candidates(text)}
        contents.images = [file for file in contents.images if file.parent in folders]
        contents.masks = [file for file in contents.masks if file.parent in folders]
    return _read_rows(path.name, table, column, index, contents, options)


def read_tables_in(contents: Contents, options: ReadOptions) -> Source | None:
    """The folder as its own tables describe it, or None if no table in it names its images."""
    index = FileIndex(contents.images, contents.root)
    found = gather_tables(contents, index, options)
    return found and _read_rows(*found, index, contents, options)


def _read_rows(
    name: str, table: pd.DataFrame, column: str, index: FileIndex, contents: Contents, options: ReadOptions
) -> Source:
    others = table.drop(columns=column)
    known = None if options.label_column else read_isic(table)
    labels, label_columns = (known.labels, known.columns) if known else find_labels(others, options) or (None, [])
    ids, id_columns = find_ids(others.drop(columns=label_columns), options)
    layout = f"{known.layout} ({name})" if known else f"{name}, labels in {quoted(label_columns)}"
    source = Source(layout, quoted(id_columns), has_table=True)
    foldered: dict[Path, Entry] = {}
    if labels is None:
        refuse_unrecognised_labels(others, options)
        folders = read_folders(contents, options)
        foldered = {entry.path: entry for entry in folders.entries}
        if len({entry.label for entry in folders.entries} - {""}) < 2:
            foldered = {path: replace(entry, label="") for path, entry in foldered.items()}
            source.layout = f"{name}, where none of {quoted(others.columns)} is clearly the label"
        else:
            source.layout = f"{name}, labels from the class folders"
        source.grouping = " and ".join(filter(None, [source.grouping, folders.grouping]))

    split_column = next((each for each in others if squeezed(each) in _SPLIT_COLUMNS), None)
    own = others.drop(columns=[each for each in label_columns if squeezed(each) == "label"])
    entries: dict[Path, Entry] = {}
    contradicted = set()
    cells = own.to_numpy().tolist()
    for position, (number, text, row_ids, values) in enumerate(
        zip(table.index, table[column], ids, cells, strict=True)
    ):
        row = dict(zip(own.columns, values, strict=True))
        files = index.files(text, number)
        if not files:
            source.rejected.append((text or f"{name}, row {number}", "listed in the table, but there is no such file"))
        for path in files:
            base = foldered.get(path, Entry(path))
            label = base.label if labels is None else labels.iloc[position]
            if path in entries:
                entries[path].ids += row_ids
                if label != entries[path].label:
                    contradicted.add(path)
                continue
            split = split_named(row[split_column]) if split_column else split_of(path, contents.root)
            entries[path] = Entry(path, label, base.ids + row_ids, split=split, columns=row)

    source.entries = [entry for path, entry in entries.items() if path not in contradicted]
    source.rejected += [(str(path), "listed twice, with different labels") for path in sorted(contradicted)]
    unlisted = [path for path in contents.images if path not in entries]
    if labels is None and not id_columns:  # the table only adds notes, so a file loses nothing by its absence
        source.entries += [foldered[path] for path in unlisted]
    else:
        source.rejected += [(str(path), "no row in the table") for path in unlisted]
    if labels is not None and not (id_columns or known or options.ignore_ids):
        group_by_folder(source)
    return source

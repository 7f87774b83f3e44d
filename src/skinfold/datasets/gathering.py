"""The tables that lie in a folder of images, stacked and joined into one."""

from collections import defaultdict
from dataclasses import replace

import pandas as pd

from skinfold.datasets.columns import find_labels, squeezed
from skinfold.datasets.folders import split_named
from skinfold.datasets.isic import DUPLICATES, read_isic
from skinfold.datasets.matching import FileIndex, find_image_column
from skinfold.datasets.source import ReadOptions
from skinfold.datasets.table import read_table
from skinfold.datasets.walk import Contents
from skinfold.errors import InputError, quoted


def gather_tables(contents: Contents, index: FileIndex, options: ReadOptions) -> tuple[str, pd.DataFrame, str] | None:
    """A name, a table and its image column; or None if no table names the images.

    Tables with the same columns, such as train.csv and test.csv, are stacked. Those without labels, such as
    a file of patient ids, are joined to the one with labels.
    """
    alike: dict[frozenset[str], dict[str, pd.DataFrame]] = defaultdict(dict)
    for path in contents.tables:
        if path.name.startswith("hmnist_") or not path.stat().st_size:  # HAM10000's tables of pixel values
            continue
        try:
            table = read_table(path, options.sheet, options.encoding)
        except InputError as error:
            raise InputError(f"{error} If it says nothing of these images, move it out of {contents.root}.") from None
        if list(table.columns) != DUPLICATES and _names_images(table, index):
            alike[frozenset(table.columns)][path.relative_to(contents.root).as_posix()] = table
    tables = {" + ".join(parts): _stacked(parts) for parts in alike.values()}
    if not tables:
        return None

    labelled = [name for name, table in tables.items() if len(tables) > 1 and _has_labels(table, options)]
    if len(labelled) > 1:
        raise InputError(f"Several tables in {contents.root} have labels: {quoted(labelled)}. Give one as DATA.")
    main = labelled[0] if labelled else max(tables, key=lambda name: len(tables[name]))
    names = ", ".join([main, *(name for name in tables if name != main)])
    table = tables.pop(main)
    column = find_image_column(table, index, options)
    assert column
    for name, other in tables.items():
        files = _first_files(other[find_image_column(other, index, replace(options, image_column=None))], index)
        extra = other.set_axis(files).drop(index="", errors="ignore")
        extra = extra.loc[:, [not _names_images(extra[[each]], index) for each in extra]]
        if extra.reset_index(names="\0").drop_duplicates()["\0"].duplicated().any():
            raise InputError(f"{name} has rows that differ for one image. Keep one row for each, or move it away.")
        extra = extra[~extra.index.duplicated()].reindex(_first_files(table[column], index), fill_value="")
        for each, values in extra.items():
            table[each] = (
                table[each].where(table[each].ne(""), values.to_numpy()) if each in table else values.to_numpy()
            )
    return names, table, column


def _names_images(table: pd.DataFrame, index: FileIndex) -> bool:
    """Whether some column names files, and is not a few small numbers that happen to be names too."""
    for column in table:
        hits = [text for text in table[column].unique() if index.candidates(text)]
        if len(hits) > min(len(table), index.size) / 2 or not all(text.isdigit() for text in hits):
            return True
    return False


def _stacked(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    splits = [split_named(name.rpartition("/")[2].partition(".")[0].removesuffix("labels")) for name in tables]
    if not all(splits) or "split" in next(iter(tables.values())):
        return pd.concat(tables.values())
    return pd.concat(table.assign(split=split) for table, split in zip(tables.values(), splits, strict=True))


def _has_labels(table: pd.DataFrame, options: ReadOptions) -> bool:
    if options.label_column:
        return squeezed(options.label_column) in map(squeezed, table.columns)
    return bool(read_isic(table) or find_labels(table, options))


def _first_files(names: pd.Series, index: FileIndex) -> list[str]:
    return [str(next(iter(index.candidates(name)), "")) for name in names]

"""Reading each folder or table that the user gives, by whichever layout it has."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from skinfold.datasets.layouts import msld
from skinfold.datasets.layouts.isic import apply_isic_names
from skinfold.datasets.source import Reading, Source
from skinfold.datasets.tables.columns import named, squeezed
from skinfold.datasets.tables.discovery import Table, gather
from skinfold.datasets.tables.label_columns import possible_labels, question
from skinfold.datasets.tables.listing import account_for_unjoined, join_tables, read_joined
from skinfold.datasets.tables.matching import FileIndex, find_image_column, no_match
from skinfold.datasets.tables.renaming import refuse_unmet, with_values
from skinfold.datasets.walk import LOOSE_SUFFIXES, TABLE_SUFFIXES, Contents, suffix_of, walk
from skinfold.errors import InputError, quoted
from skinfold.files import absolute
from skinfold.images.decode import SUFFIXES


def read_sources(paths: Sequence[Path], options: Reading, need_labels: bool, msld_v2_test: bool) -> dict[Path, Source]:
    """A table that adds to another path's images, as one of patients does, is joined to them and is no source."""
    for path in paths:
        _check(path)
    roots = {path: path if path.is_dir() else absolute(options["images"] or path.parent) for path in paths}
    contents = {root: _walked(root) for root in dict.fromkeys(roots.values())}
    indexes = {root: FileIndex(each.images, root) for root, each in contents.items()}
    given = {path: gather([path], indexes[roots[path]], options, True)[0] for path in paths if not path.is_dir()}
    extra = _companions(paths, given, {path: indexes[root] for path, root in roots.items()}, options)

    sources, unjoined = {}, {table.name: (table, indexes[roots[path]]) for path in extra for table in given[path]}
    for path in (path for path in paths if path not in extra):
        found, index = contents[roots[path]], indexes[roots[path]]
        if path.is_dir():
            own, aside = gather([each for each in found.tables if each not in given], index, options)
        else:
            own, aside = given[path], []
        tables = own + [table for each in extra for table in given[each]]
        source, joined = _read(path, found, index, own, tables, options, msld_v2_test)
        source.rejected += aside
        source.renamed = {each for table in tables for each in with_values(table.rows, options["values"])[1]}
        unjoined = {name: each for name, each in unjoined.items() if name not in joined}
        if not path.is_dir() and (beside := _tables_beside(path, paths)):
            source.reading.append(f"Not read: {quoted(beside, 4)}. To join a table, give it as DATA too.")
        _require_some(path, source, need_labels)
        sources[path] = source
    for table, index in unjoined.values():
        raise InputError(f"{no_match(table.name, table.rows, index)} Nor does it share an id with the other data.")
    refuse_unmet(options["values"], [each for source in sources.values() for each in source.renamed])
    return sources


def _check(path: Path) -> None:
    if not path.exists():
        raise InputError(f"There is no folder or table at {path}.")
    is_packed = suffix_of(path) not in TABLE_SUFFIXES and path.suffix.lower() in {".zip", ".gz", ".tar", ".7z", ".rar"}
    if path.is_file() and (is_packed or path.suffix.lower() in SUFFIXES):
        raise InputError(f"{path.name} is not a folder or a table. Give the folder that holds the images, unpacked.")


def _walked(root: Path) -> Contents:
    if not root.is_dir():
        raise InputError(f"--images: there is no folder at {root}.")
    return walk(root)


def _companions(
    paths: Sequence[Path], given: dict[Path, list[Table]], indexes: dict[Path, FileIndex], options: Reading
) -> list[Path]:
    """The given tables that name no image, or that say other things of images that an earlier path has."""
    folders = [path for path in paths if path.is_dir()]
    found, taken = [], [(set(indexes[path].files), set[str]()) for path in folders]
    for path, tables in given.items() if len(paths) > 1 else ():
        files, headings = set(), {squeezed(name) for table in tables for name in table.rows}
        for table in tables:
            column = find_image_column(table.rows, indexes[path], options["image_column"])
            if column and not (column.is_weak and taken):
                files |= {file for text in table.rows[column.name] for file in indexes[path].candidates(text)}
        if not files or any(files & theirs and headings != others for theirs, others in taken):
            found.append(path)
        else:
            taken.append((files, headings))
    return found if len(found) < len(paths) else []


def _read(
    path: Path,
    contents: Contents,
    index: FileIndex,
    own: list[Table],
    tables: list[Table],
    options: Reading,
    msld_v2_test: bool,
) -> tuple[Source, set[str]]:
    """The source, and the names of the tables that it used. Of `tables`, only its `own` need fit it."""
    if path.is_dir() and not contents.images:
        raise InputError(f"There are no images under {path}. If a table lists them, give the table, with --images DIR.")
    source = msld.read_msld(contents, msld_v2_test) if path.is_dir() else None
    repeated = [table for table in tables if source and table.path.name in msld.TABLES]
    join = join_tables([table for table in tables if table not in repeated], index, options)
    join.unjoined = [table for table in join.unjoined if table.name in {each.name for each in own}]
    if (
        options["image_column"]
        and join.parts
        and all(squeezed(p.image_column) != squeezed(options["image_column"]) for p in join.parts)
    ):
        named(join.parts[0].table.rows, options["image_column"], "--image-column")
    if not path.is_dir() and not join.parts:
        raise InputError(
            (no_match(own[0].name, own[0].rows, index) if own else f"{path.name} is not a list of images.")
            + " Give the folder of the images with --images DIR or, if another table names them, give that too."
        )
    aside = account_for_unjoined(join, index, options)
    if not path.is_dir() and options["images"] is None:
        # The table may lie among unrelated files, so only the folders that it draws on count as given.
        folders = {Path(file).parent for file in join.cells.index}
        others = {file: reason for file, reason in contents.others.items() if file.parent in folders}
        contents = Contents(contents.root, [file for file in contents.images if file.parent in folders], [], others)

    if source and join.parts:
        table = join.parts[0].table
        raise InputError(
            f"These are MSLD's files, whose names give their labels and patients, and {table.name} describes them "
            f"too. Give that table as DATA to use it, or add {table.to_skip}."
        )
    source = source or read_joined(join, contents, index, options)
    source.rejected += aside + [(str(table.path), "a table of what MSLD's file names say") for table in repeated]
    source.rejected += [(str(file), reason) for file, reason in contents.others.items()]
    msld.apply_msld_names(source)
    apply_isic_names(source)
    return source, {part.table.name for part in join.parts}


def _tables_beside(path: Path, given: Sequence[Path]) -> list[str]:
    found = (
        each for each in sorted(path.parent.glob("[!.~]*")) if each not in given and ".ledger" not in each.suffixes
    )
    return [each.name for each in found if suffix_of(each) in TABLE_SUFFIXES - LOOSE_SUFFIXES]


def _require_some(path: Path, source: Source, need_labels: bool) -> None:
    if not source.entries:
        reasons = Counter(reason for _, reason in source.rejected)
        raise InputError(f"{path} gives no usable image: {quoted(reasons)}. Check --images and --image-column.")
    if need_labels and not any(entry.label for entry in source.entries):
        columns = pd.DataFrame([entry.columns for entry in source.entries], dtype=str).fillna("")
        if candidates := possible_labels(columns):
            raise question(columns, candidates, has_folders=False)
        raise InputError(
            f"{path} gives no image a label. It was read as: {source.layout}. "
            "Put the images in a folder for each class, or give a table and its --label-column NAME."
        )

"""Images as their tables describe them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from skinfold.datasets.labels.diagnoses import nature_of, same_class
from skinfold.datasets.layouts.folders import group_by_folder, read_folders, split_named, split_of
from skinfold.datasets.source import Entry, Id, Reading, Source, ignores_ids, labels_from_folders
from skinfold.datasets.tables import label_columns
from skinfold.datasets.tables.columns import Role, named, role_of, shown, squeezed
from skinfold.datasets.tables.discovery import UNRELATED, Table, mentions_images
from skinfold.datasets.tables.ids import are_shared, find_ids, id_columns, may_be_id
from skinfold.datasets.tables.join import Join, Part
from skinfold.datasets.tables.label_columns import are_diagnoses, follows, likely_labels, possible_labels
from skinfold.datasets.tables.matching import FileIndex, file_name_columns, no_match
from skinfold.datasets.tables.renaming import alike_values, with_values
from skinfold.datasets.tables.values import is_numeric
from skinfold.datasets.walk import LOOSE_SUFFIXES, NOTE, Contents, suffix_of
from skinfold.errors import InputError, counted, quoted


def join_tables(tables: Sequence[Table], index: FileIndex, options: Reading) -> Join:
    renamed = [replace(table, rows=with_values(table.rows, options["values"])[0]) for table in tables]
    return Join(renamed, index, options)


def read_joined(join: Join, contents: Contents, index: FileIndex, options: Reading) -> Source:
    """With no table in the join, the class folders."""
    folders = read_folders(contents, options)
    if join.labels is None and not options["label_column"]:
        _refuse_for_notes(contents, pd.Series([entry.label for entry in folders.entries], dtype=str))
    if not join.parts:
        return folders
    in_folders = {str(entry.path): entry for entry in folders.entries}
    folder_labels = pd.Series({path: entry.label for path, entry in in_folders.items()}, dtype=str)
    columns = join.columns
    labels, used = _labels(join, folder_labels.reindex(columns.index, fill_value=""), options)
    ids, grouping = find_ids(columns.drop(columns=used, errors="ignore"), options)
    ids = _within_folders(ids, join, set() if labels is None else set(labels), options)

    names = ", ".join(part.table.name for part in join.parts)
    known = dict.fromkeys(part.labels.layout for part in join.parts if part.labels and part.labels.layout)
    source = Source(f"{', '.join(known)} ({names})", quoted(grouping), has_table=True)
    if labels is None:
        has_classes = len(set(folder_labels) - {""}) > 1
        in_folders = {path: each if has_classes else replace(each, label="") for path, each in in_folders.items()}
        source.layout = f"{names}, " + (
            "labels from the class folders" if has_classes else "where no column is clearly the label"
        )
        source.grouping = " and ".join(filter(None, [source.grouping, folders.grouping]))
    elif not known:
        source.layout = f"{names}, labels in {quoted(used)}"

    if labels is not None and len(used) > 1 and all(same_class(each, used) for each in set(labels) - {""}):
        source.label_headings = [name for name in columns if name in used]
    own = columns.drop(columns=[name for name in used if squeezed(name) == "label"], errors="ignore")
    split_column = next((name for name in own if role_of(name) is Role.SPLIT), None)
    texts = [""] * len(own) if labels is None else labels.tolist()
    for path, label, row_ids, cells in zip(own.index, texts, ids, own.to_numpy().tolist(), strict=True):
        base = in_folders[path] if labels is None and path in in_folders else Entry(Path(path), label)
        row = dict(zip(own.columns, cells, strict=True))
        split = split_named(row[split_column]) if split_column else split_of(base.path, contents.root)
        if path not in join.contradicted:
            source.entries.append(Entry(base.path, base.label, base.ids + row_ids, split=split, columns=row))

    source.rejected += [(name, "listed in the table, but there is no such file") for name in join.missing]
    source.rejected += [(path, "listed twice, with different labels") for path in sorted(join.contradicted)]
    unlisted = [path for path in contents.images if str(path) not in own.index]
    if labels is None and not grouping:  # the tables only add notes, so a file loses nothing by its absence
        source.entries += [in_folders[str(path)] for path in unlisted]
    else:
        source.rejected += [(str(path), "no row in the table") for path in unlisted]
    if labels is not None and not (grouping or known or ignores_ids(options)):
        group_by_folder(source)

    source.reading = [
        *map(_described, join.parts),
        *join.notes,
        *alike_values(own.drop(columns=used + grouping, errors="ignore")),
    ]
    if unlisted and join.missing:
        name, table = next(iter(join.missing.items()))
        source.reading.append(f"Some names in {table} match no file: {index.beside(name, unlisted)}, with no row.")
    return source


def account_for_unjoined(join: Join, index: FileIndex, options: Reading) -> list[tuple[str, str]]:
    """A table that might bear on the images stops the run. The others are returned, each with its reason."""
    aside = []
    for table in join.unjoined:
        names, is_loose = file_name_columns(table.rows), suffix_of(table.path) in LOOSE_SUFFIXES
        ids = [name for name in table.rows if may_be_id(name) and table.rows[name].nunique() > 1]
        is_long = len(table.rows) >= min(len(index.files), max(12, len(index.files) / 10))  # not a list of classes
        has_labels = any(role_of(name) is Role.LABEL for name in table.rows) or bool(likely_labels(table.rows))
        ids += [name for name, own in table.rows.items() if own.is_unique and not is_numeric(own) and not role_of(name)]
        if join.labels is not None and _is_of_other_images(table, names, join, index, options):
            aside.append((table, "a table of other images, which are not here"))
        elif names and (not is_loose or len(table.rows) > 1):
            raise _stop(no_match(table.name, table.rows, index), table)
        elif is_loose and mentions_images(table.path, index):
            raise _stop(f"{table.name} mentions these images or their ids, but is not a table of them.", table)
        elif id_columns(table.rows, options) or (not is_loose and is_long and (ids or has_labels)):
            example = f" It has {shown(table.rows[ids[0]], 'row')}; an id joins under one heading." if ids else ""
            problem = f"{table.name} may describe these images, but names none and shares no id with another table."
            raise _stop(problem + example, table)
        else:
            aside.append((table, UNRELATED))
    return [(str(table.path.with_name(table.name.rpartition("/")[2])), reason) for table, reason in aside]


def _refuse_for_notes(contents: Contents, folders: pd.Series) -> None:
    notes = [path for path, reason in contents.others.items() if reason == NOTE]
    if notes and folders[folders.ne("")].nunique() > 1 and not are_diagnoses(folders):
        raise InputError(
            f"The images have notes, such as {notes[0].name}, which may hold their labels and are not read. Put the "
            "labels in a table, or use --label-column none if the folders are the classes."
        )


def _stop(problem: str, table: Table) -> InputError:
    return InputError(f"{problem} Correct the table or, if it is of no use here, add {table.to_skip}.")


def _is_of_other_images(table: Table, names: list[str], join: Join, index: FileIndex, options: Reading) -> bool:
    """Whether its names or ids are of the same scheme as those here, as a test set's are."""

    def schemes(texts: Sequence[str]) -> set[str]:
        found = (re.sub(r"\d+", "0", Path(text.replace("\\", "/")).stem.casefold()) for text in texts[:200])
        return {each for each in found if re.search(r"[^\W\d_]", each)}

    ours = schemes([path.name for path in index.files])
    for name in id_columns(join.columns, options) * (not names):
        ours |= schemes(join.columns[name].tolist())
    theirs = [schemes(table.rows[name].tolist()) for name in names[:1] or id_columns(table.rows, options)]
    return bool(theirs) and all(each and each <= ours for each in theirs)


def _labels(join: Join, folders: pd.Series, options: Reading) -> tuple[pd.Series | None, list[str]]:
    """The labels and their columns; or None, where no table may hold any and so the folders may be the classes."""
    columns, labels, has_folders = join.columns, join.labels, folders[folders.ne("")].nunique() > 1
    used = list(dict.fromkeys(name for part in join.parts if part.labels for name in part.labels.columns))
    if labels_from_folders(options):
        return None, []
    if options["label_column"]:
        if labels is None:
            named(columns, options["label_column"], "--label-column")
        return labels, used
    if labels is None and (crossed := label_columns.any_one_hot(columns)):
        labels, used = crossed.values, crossed.columns

    others = columns.drop(columns=used + id_columns(columns, options), errors="ignore")
    are_classes = has_folders and are_diagnoses(folders)
    if labels is None:
        likely = [name for name in likely_labels(others) if not (are_classes and _same(others[name], folders))]
        possible = [] if are_classes or not has_folders else possible_labels(others)
        if doubts := likely + [name for name in possible if name not in likely and not _same(others[name], folders)]:
            raise label_columns.question(others, doubts, has_folders)
        return None, []
    if are_classes and labels.ne("").any() and not are_diagnoses(labels) and not follows(labels, folders):
        raise label_columns.question(pd.DataFrame({",".join(used): labels}), [",".join(used)], True)
    is_known = any(part.labels and part.labels.layout for part in join.parts)
    fuller = [name for name in likely_labels(others) if others[name].ne("").sum() > 2 * labels.ne("").sum()]
    if fuller and len(used) == 1 and not is_known:
        raise label_columns.question(others.assign(**{used[0]: labels}), [*fuller, *used], has_folders)
    bare = labels.index.difference([file for part in join.parts if part.labels for file in part.files])
    for name in likely_labels(others.loc[bare]) if join.labels is not None else []:
        if others[name].drop(index=bare).eq("").all():
            raise InputError(
                f"The labels are in {quoted(used)}, but some images have {shown(others[name])} instead. Give the "
                f'labels one heading in every table or, to use only the first, add --label-column "{",".join(used)}".'
            )
    return labels, used


def _within_folders(ids: list[list[Id]], join: Join, labels: set[str], options: Reading) -> list[list[Id]]:
    """Tables in folders of their own, other than those of splits or classes, may be clinics that number alike."""
    folder_of: dict[str, str] = {}
    for part in (part for part in reversed(join.parts) if part.image_column):
        folder, name = part.table.name.rpartition("/")[0], part.table.path.parent.name
        is_clinic = not (split_named(name) or nature_of(name) or same_class(name, labels))
        folder_of |= dict.fromkeys(part.files, folder * is_clinic)
    folders = [folder_of.get(path, "") for path in join.cells.index]
    if len(set(folders) - {""}) < 2 or are_shared(zip(folders, ids, strict=True), options):
        return ids
    return [
        [each if each.universal else replace(each, value=f"{folder}/{each.key}") for each in own]
        if options["ids"] == "separate"
        else own
        for folder, own in zip(folders, ids, strict=True)
    ]


def _same(column: pd.Series, folders: pd.Series) -> bool:
    return follows(column, folders) and follows(folders, column)


def _described(part: Part) -> str:
    how = f'images in "{part.image_column}"' if part.image_column else f"joined by {quoted(part.keys)}"
    labels = f"; labels in {quoted(part.labels.columns, 11)}" if part.labels else ""
    size = f"{counted(len(part.table.rows), 'row')}, for {counted(len(part.files), 'image')}"
    return f"{part.table.name}: {size}; {how}{labels}."

"""Joining tables into one row for each image, through the names of images and the ids of lesions and patients."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from skinfold.datasets.labels.diagnoses import is_no_label, name_key
from skinfold.datasets.layouts.folders import split_named
from skinfold.datasets.source import Reading
from skinfold.datasets.spelling import spelling_key, tidy, whole_number
from skinfold.datasets.tables.columns import Role, find_column, role_of, squeezed
from skinfold.datasets.tables.discovery import Table
from skinfold.datasets.tables.ids import id_columns, id_keys, may_be_id, repaired
from skinfold.datasets.tables.label_columns import Labels, are_diagnoses, find_labels
from skinfold.datasets.tables.matching import FileIndex, ImageColumn, find_image_column
from skinfold.datasets.tables.values import is_blank
from skinfold.errors import InputError, counted, quoted

_LABEL = "\0label"  # a column that no table can have
_KEY_ROLES = (None, Role.PATIENT, Role.LESION)


@dataclass
class Part:
    """One table in the join. It is tied on by its `image_column`, or by `keys`: its own columns, and the join's."""

    table: Table
    image_column: str = ""
    keys: dict[str, str] = field(default_factory=dict)
    labels: Labels | None = None
    files: pd.Index = field(default_factory=lambda: pd.Index([], dtype=str))


class Join:
    """`cells` is indexed by the paths of the images that any table lists. `unjoined` has the tables that fit nowhere.

    `missing` has the table of each name that matches no file.
    """

    def __init__(self, tables: Sequence[Table], index: FileIndex, options: Reading) -> None:
        self._index, self._options = index, options
        self.cells, self.parts = pd.DataFrame(index=pd.Index([], dtype=str)), list[Part]()
        self.missing: dict[str, str] = {}
        self.contradicted, self.notes = set[str](), dict[str, None]()

        found = {t: find_image_column(t.rows, index.near(t.path.parent), options["image_column"]) for t in tables}
        columns = {table: column for table, column in found.items() if column}
        self._has_splits = len({table.split for table in columns} - {""}) > 1
        self.unjoined = list(tables)
        for table, column in columns.items():
            if not column.is_weak:
                self._by_images(table, column.name)
        while self._by_ids() or self._by_folders() or self._by_a_weak_match(columns):
            pass

    @property
    def labels(self) -> pd.Series | None:
        return self.cells.get(_LABEL)

    @property
    def columns(self) -> pd.DataFrame:
        return self.cells.drop(columns=_LABEL, errors="ignore")

    def _by_images(self, table: Table, column: str) -> None:
        rows, splits = self._opened(table), pd.Series(table.split, table.rows.index)
        for name in (name for name in rows if role_of(name) is Role.SPLIT):
            splits = rows[name].map(split_named)
        if self._has_splits and table.split and not any(role_of(name) is Role.SPLIT for name in rows):
            rows = rows.assign(split=table.split)
        numbers, files = list[int](), list[str]()
        for number, text, split in zip(rows.index, self._index.with_zeros(table.rows[column]), splits, strict=True):
            where = f"{table.name}, row {number}"
            paths = self._index.near(table.path.parent, split).one(text, where)
            numbers += [number] * len(paths)
            files += map(str, paths)
            if not paths:
                self.missing.setdefault(text or where, table.name)
        self.parts.append(part := Part(table, image_column=column))
        self._add(part, rows.loc[numbers].set_axis(pd.Index(files, dtype=str)))

    def _by_a_weak_match(self, columns: dict[Table, ImageColumn]) -> bool:
        """Only where no table names the images better, or under the heading by which another does."""
        headings = {squeezed(part.image_column) for part in self.parts if part.image_column}
        for table in self.unjoined:
            if table in columns and (not headings or headings >= set(map(squeezed, columns[table].names))):
                self._by_images(table, columns[table].name)
                return True
        return False

    def _by_ids(self) -> bool:
        """Whether that filled any cell. Every table is tied on again, as another may have given more images an id."""
        before = self.cells.ne("").to_numpy().sum()
        for table in list(self.unjoined):
            if keys := self._keys_of(table):
                self.parts.append(Part(Table(table.name, table.path, self._opened(table)), keys=keys))
        for part in (part for part in self.parts if part.keys):
            rows, ours = part.table.rows, _joint_key(self.cells, list(part.keys.values()))
            theirs = _joint_key(rows, list(part.keys))
            pairs = ours.rename_axis("file").reset_index(name="key").merge(theirs.reset_index(name="key"), on="key")
            self._add(part, rows.loc[pairs.iloc[:, -1]].set_axis(pd.Index(pairs["file"], dtype=str)))
        return bool(self.cells.ne("").to_numpy().sum() > before)

    def _by_folders(self) -> bool:
        """A table of patients or lesions, where the images lie in a folder for each."""
        for table in self.unjoined:
            for name in (name for name in id_columns(table.rows, self._options) if name not in self.cells):
                known = dict(zip(id_keys(table.rows[name]), table.rows[name], strict=True)) | {"": ""}
                paths = pd.Series(self._index.files, pd.Index(map(str, self._index.files), dtype=str))
                for level in (0, 1):
                    folders = paths.map(lambda path, level=level: tidy(path.parents[level].name)).astype(str)
                    ids = id_keys(folders).map(known).fillna("").astype(str)
                    # Class folders 0 and 1 are not patients 0 and 1.
                    if ids.ne("").mean() > 0.5 and (2 * ids.nunique() >= len(known) or not ids.str.isdecimal().any()):
                        self._include(ids.index[ids.ne("")])
                        self.cells[name] = ids.reindex(self.cells.index, fill_value="")
                        return True
        return False

    def _opened(self, table: Table) -> pd.DataFrame:
        self.unjoined.remove(table)
        return repaired(table.rows, table.name, self._options)

    def _keys_of(self, table: Table) -> dict[str, str]:
        """The id that tells the table's rows apart, or else all that it shares with the join."""
        rows, shared = table.rows, dict[str, str]()
        ours = {name: set(id_keys(self.cells[name])) - {""} for name in self.columns if role_of(name) in _KEY_ROLES}
        for name in (name for name in rows if role_of(name) in _KEY_ROLES):
            if may_be_id(name) or _is_unique(rows[name]) or name == find_column(rows, self._options["group_column"]):
                theirs, twin = set(id_keys(rows[name])) - {""}, self._twin(name, rows)
                same = [own for own in ours if _is_same_id(table, name, theirs, own, ours[own], own == twin)]
                shared |= {name: min(same, key=lambda own: (own == twin) == _is_bare(name))} if same else {}
        certain = id_columns(rows, self._options)
        shared = {name: own for name, own in shared.items() if name in certain} or shared
        unique = sorted((name for name in shared if _is_unique(rows[name])), key=_is_bare)
        return {unique[0]: shared[unique[0]]} if unique else shared

    def _twin(self, name: str, rows: pd.DataFrame) -> str | None:
        """The join's column of that name or, for a table's only patient or lesion id, the join's only one."""
        role = role_of(name)
        same_role = [[each for each in table if role_of(each) is role] for table in (rows, self.cells)]
        is_only = role in (Role.PATIENT, Role.LESION) and all(len(each) == 1 for each in same_role)
        return find_column(self.columns, name) or (same_role[1][0] if is_only else None)

    def _include(self, files: pd.Index) -> None:
        self.cells = self.cells.reindex(self.cells.index.append(files).unique(), fill_value="")

    def _add(self, part: Part, rows: pd.DataFrame) -> None:
        """`rows` is indexed by path, and may have an image several times."""
        part.labels, part.files = find_labels(rows, self._options), rows.index.unique()
        self._include(part.files)
        if part.labels:
            self._add_labels(part, part.labels)
        certain = id_columns(rows, self._options)
        for name in rows:
            if name in part.keys or (name == part.image_column and name not in certain):
                continue
            key = id_keys if name in certain else _value_keys
            column, varying = _one_each(rows[name], key)
            if len(varying) and name in certain:
                raise self._conflict(f'{part.table.name} gives one image several values of "{name}"', varying[0], part)
            if len(varying):
                note = f'"{name}" is left blank for {counted(len(varying), "image")} whose rows in {part.table.name}'
                self.notes[f"{note} differ."] = None
            twin = self._twin(name, rows)
            if twin and len(differing := _differing(self.cells[twin], column, key)):
                if name in certain and squeezed(name) == squeezed(twin):
                    what = f'{part.table.name} and another table give one image different values of "{name}"'
                    raise self._conflict(what, differing[0], part)
                twin = name if name not in self.cells else f"{name} ({part.table.name})"
            self._fill(twin or name, column)

    def _add_labels(self, part: Part, labels: Labels) -> None:
        column, varying = _one_each(labels.values, _label_keys)
        if len(varying) and part.keys:
            what = f"{part.table.name} has different labels for one {' and '.join(map(quoted, zip(part.keys)))}"
            raise self._conflict(what, varying[0], part)
        self.contradicted |= set(varying)
        for other in self.parts:
            if other is not part and other.labels and (clash := _clash(other.labels, labels)):
                raise InputError(
                    f"Two tables have labels, and {clash}: {other.labels} in {other.table.name}; {labels} in "
                    f"{part.table.name}. Choose with --label-column NAME, or leave a table out with --skip NAME."
                )
        self._fill(_LABEL, column)

    def _fill(self, name: str, column: pd.Series) -> None:
        new = column.reindex(self.cells.index, fill_value="")
        self.cells[name] = self.cells[name].where(~_is_empty(self.cells[name], new), new) if name in self.cells else new

    def _conflict(self, what: str, file: str, part: Part) -> InputError:
        return InputError(f"{what}, as for {Path(file).name}. Correct it, or leave it out with {part.table.to_skip}.")


def _is_unique(column: pd.Series) -> bool:
    return id_keys(column).loc[lambda each: each.ne("")].is_unique


def _is_bare(heading: str) -> bool:
    """Whether it does not say what it numbers, which in each table may be that table's own rows."""
    return bool(re.fullmatch(r"id|no|nr|number|name|code|index|row|(column|unnamed)\d+|", squeezed(heading)))


def _is_same_id(table: Table, name: str, theirs: set[str], own: str, ours: set[str], are_twins: bool) -> bool:
    """Small numbers overlap by chance, so for those the headings must agree. The `id` of cases.csv is a `case_id`."""
    if not theirs & ours:
        return False
    are_codes = all(re.search(r"\d", each) and (len(each) > 4 or not each.isdecimal()) for each in theirs)
    if _is_bare(name) and all(map(str.isdecimal, theirs)) and not are_codes:
        subject = squeezed(re.sub(r"s?(\.\w+)?$", "", re.split("/|: ", table.name)[-1]))
        return squeezed(own) in (subject, subject + squeezed(name)) or (are_twins and theirs == ours)
    return are_twins or (are_codes and len(theirs & ours) > min(len(theirs), len(ours)) / 2)


Key = Callable[[pd.Series], pd.Series]


def _value_keys(column: pd.Series) -> pd.Series:
    keys = {text: spelling_key(whole_number(text)) for text in column.unique()}
    return column.map(keys).astype(str).where(~is_blank(column), "")


def _label_keys(column: pd.Series) -> pd.Series:
    return column.map({text: "" if is_no_label(text) else name_key(text) for text in column.unique()}).astype(str)


def _is_empty(old: pd.Series, new: pd.Series) -> pd.Series:
    """A word such as "unknown" gives way to a value, but not to a blank."""
    return old.eq("") | (is_blank(old) & ~is_blank(new))


def _one_each(column: pd.Series, key: Key) -> tuple[pd.Series, pd.Index]:
    """A value for each path, and the paths whose rows differ, which get none."""
    if column.index.is_unique:
        return column, column.index[:0]
    keys = key(column)
    varying = keys[keys.ne("")].groupby(level=0).nunique().loc[lambda each: each > 1].index
    fullest = column.iloc[keys.eq("").to_numpy().argsort(kind="stable")]
    first = fullest[~fullest.index.duplicated()]
    return first.where(~first.index.isin(varying), ""), varying


def _differing(ours: pd.Series, theirs: pd.Series, key: Key) -> pd.Index:
    a, b = key(ours.reindex(theirs.index, fill_value="")), key(theirs)
    return theirs.index[a.ne("") & b.ne("") & a.ne(b)]


def _clash(first: Labels, second: Labels) -> str:
    """How two tables' labels cannot be one set of labels, if they cannot."""
    ours, theirs = (_one_each(each.values, _label_keys)[0] for each in (first, second))
    if len(differing := _differing(ours, theirs, _label_keys)):
        return f"they differ for {counted(len(differing), 'image')}, such as {Path(differing[0]).name}"
    names = [set(_label_keys(each)) - {""} for each in (ours, theirs)]
    is_one_column = set(map(squeezed, first.columns)) & set(map(squeezed, second.columns))
    are_known = are_diagnoses(ours) == are_diagnoses(theirs)
    is_one_set = names[0] & names[1] or not all(names) or (are_known and (is_one_column or are_diagnoses(ours)))
    return "" if is_one_set else "they share none"


def _joint_key(table: pd.DataFrame, columns: list[str]) -> pd.Series:
    """Of the rows that have all of those ids."""
    keys = pd.DataFrame({name: id_keys(table[name]) for name in columns})
    keys = keys[keys.ne("").all(axis=1)]
    first, *others = (keys[name] for name in columns)
    return first.str.cat(others, sep="\0") if others else first

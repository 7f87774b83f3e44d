"""Opening the tables that come with a folder of images, and saying why any that is not used can be left."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

import pandas as pd

from skinfold.datasets.layouts.folders import split_named
from skinfold.datasets.layouts.isic import DUPLICATES
from skinfold.datasets.source import Reading
from skinfold.datasets.tables.columns import Role, role_of
from skinfold.datasets.tables.matching import FileIndex, with_first_row
from skinfold.datasets.tables.reader import read_sheets
from skinfold.datasets.walk import JSON_SUFFIXES, LOOSE_SUFFIXES, suffix_of
from skinfold.errors import InputError
from skinfold.files import absolute

UNRELATED = "a table or a text that says nothing of these images"

_KNOWN = {  # by the pattern of the file's name
    "hmnist_*": "one of HAM10000's tables of pixel values",
    "*sample*submission*": "a sample submission, whose labels are placeholders",
}
_OWN_ANSWERS = {"path", "predicted", "status", "reason"}
_GLANCE = 2**20  # bytes


@dataclass(frozen=True, eq=False)
class Table:
    """One text table, or one sheet of a workbook."""

    name: str
    path: Path
    rows: pd.DataFrame

    @property
    def split(self) -> str:
        """The one that its name gives, as train.csv and test_labels.csv do."""
        found = set(map(split_named, re.findall("[a-z]+", self.name.rpartition("/")[2].lower()))) - {""}
        return found.pop() if len(found) == 1 else ""

    @property
    def to_skip(self) -> str:
        return f'--skip "{self.name}"'


def gather(
    paths: Sequence[Path], index: FileIndex, options: Reading, are_given: bool = False
) -> tuple[list[Table], list[tuple[str, str]]]:
    """The tables, and the files that are set aside with their reasons. Those that `are_given` must be readable."""
    tables, aside = [], []
    for path in paths:
        name = path.relative_to(index.base).as_posix() if path.is_relative_to(index.base) else path.name
        reason = "" if are_given else _reason_to_leave(name, path, options)
        try:
            found = [] if reason else list(_tables_in(name, path, index, options))
        except InputError as error:
            if are_given:
                raise
            if suffix_of(path) not in LOOSE_SUFFIXES or mentions_images(path, index):
                raise InputError(f'{error} If it has no labels or ids of these images, add --skip "{name}".') from None
            found, reason = [], UNRELATED
        aside += [(str(path), reason)] * bool(reason)
        if are_given and all(table.rows.empty for table in found):
            raise InputError(f"{name} has headings but no rows.")
        for table in found:
            if (not are_given or len(found) > 1) and (reason := _reason_to_leave_open(table, options)):
                aside.append((str(path.with_name(table.name.rpartition("/")[2])), reason))
            else:
                tables.append(table)
    return tables, aside


def mentions_images(path: Path, index: FileIndex) -> bool:
    """For a text that is no table to skinfold, in whatever encoding: whether it names images, or begins with ids."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        text = stream.read(_GLANCE).replace(b"\0", b"").decode("utf-8", "ignore")
    names = set(re.findall(r"""[^\s,;|"'<>:=\\/\[\]{}]+""", text))
    hits = sum(1 for name in names if not name.isdecimal() and index.candidates(name))
    headings = re.split(r"[\t,;|]", text.partition("\n")[0])
    has_ids = len(headings) > 1 and any(role_of(each) in (Role.PATIENT, Role.LESION) for each in headings)
    return has_ids or hits >= min(5, max(1, len(index.files) / 2))


def _tables_in(name: str, path: Path, index: FileIndex, options: Reading) -> Iterator[Table]:
    sheets = read_sheets(path, options["sheet"], options["encoding"])
    for sheet, rows in sheets.items():
        rows = rows if suffix_of(path) in JSON_SUFFIXES else with_first_row(rows, index)
        yield Table(f"{name}: {sheet}" if len(sheets) > 1 else name, path, rows)


def _is_skipped(name: str, path: Path, options: Reading) -> bool:
    patterns = [options["skip"]] if isinstance(options["skip"], str | Path) else options["skip"]
    names = {name, name.rpartition("/")[2]}
    return any(
        str(each) in names or absolute(each) == path or any(fnmatch(own, str(each)) for own in names)
        for each in patterns
    )


def _reason_to_leave(name: str, path: Path, options: Reading) -> str:
    if _is_skipped(name, path, options):
        return "left out by --skip"
    if options["label_map"] and absolute(options["label_map"]) == path:
        return "the label map, which is read apart"
    if path.name == "PH2_dataset.txt" and path.with_suffix(".xlsx").exists():
        return "PH2's workbook again, as text"
    if path.is_file() and not path.stat().st_size:
        return UNRELATED
    return next((reason for pattern, reason in _KNOWN.items() if fnmatch(path.name.lower(), pattern)), "")


def _reason_to_leave_open(table: Table, options: Reading) -> str:
    if ": " in table.name and _is_skipped(table.name, Path(), options):
        return "left out by --skip"
    if table.rows.empty:
        return UNRELATED
    if list(table.rows.columns) == DUPLICATES:
        return "ISIC 2020's list of repeated images, which the audit looks for itself"
    return "answers that skinfold wrote" * (set(table.rows.columns) >= _OWN_ANSWERS)

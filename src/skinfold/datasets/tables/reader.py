"""The one table reader: a CSV, a workbook or JSON, as people save them, to a frame of text."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from skinfold.datasets.spelling import tidy
from skinfold.datasets.tables.header import find_header
from skinfold.datasets.walk import FOREIGN_SUFFIXES, JSON_SUFFIXES, WORKBOOK_SUFFIXES, suffix_of
from skinfold.errors import InputError, nearest, quoted

MAX_TABLE_BYTES, MAX_ROWS, MAX_CELLS = 2**29, 3_000_000, 40_000_000

_HEAD = 200  # rows that decide the delimiter and the header

Rows = list[list[str]]


def read_table(path: Path, sheet: str | None = None, encoding: str = "utf-8") -> pd.DataFrame:
    """Every cell as trimmed text, blanks as "". The index is the row number that the user sees."""
    sheets = read_sheets(path, sheet, encoding)
    if len(sheets) > 1:
        raise InputError(f"{path.name} has tables on several sheets: {quoted(sheets)}. Choose one with --sheet NAME.")
    return next(iter(sheets.values()))


def read_sheets(path: Path, sheet: str | None = None, encoding: str = "utf-8") -> dict[str, pd.DataFrame]:
    """The tables of a workbook, by sheet; or a text file's one table."""
    with _reading(path):
        if suffix_of(path) in WORKBOOK_SUFFIXES:
            return {each.name: _frame(path, _sheet_rows(path, each), True) for each in _sheets(path, sheet)}
        text = _text(path, encoding)
        if suffix_of(path) in JSON_SUFFIXES:
            return {"": _json_frame(path, text)}
        return {"": _frame(path, _text_rows(path, text), False)}


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    if suffix_of(path) in FOREIGN_SUFFIXES:
        raise InputError(f"{path.name} is a table in a format that skinfold does not read. Save it as CSV or xlsx.")
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(f"{path.name} is over the limit of 512 MiB for a table.")
        yield
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror or error}.") from None
    except (csv.Error, CalamineError, json.JSONDecodeError, RecursionError) as error:
        raise InputError(
            f"Cannot read {path.name} as a table: {error}. Save just the table again, as CSV or xlsx."
        ) from None


def _text(path: Path, encoding: str) -> str:
    try:
        return path.read_bytes().decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise InputError(f'"{encoding}" is not a text encoding. Try --encoding cp1252.') from None
    except UnicodeError:
        raise InputError(
            f'{path.name} is not {encoding.upper()} text. Save it as "CSV UTF-8", or name its encoding, '
            "as in --encoding cp1252 or --encoding utf-16."
        ) from None


def _json_frame(path: Path, text: str) -> pd.DataFrame:
    """Of a list of records, or of one record a line. Numbers stay as they were written."""
    _check_size(path, 0, text.count(":"))
    if not text.lstrip().startswith("["):  # as a list with the same lines, so that an error names the right one
        text = "[" + re.sub(r"(?<=\S)(?=[ \t]*[\r\n])", ",", text.rstrip()) + "]"
    records = json.loads(text, parse_int=str, parse_float=str, parse_constant=str)
    if not records or not all(isinstance(each, dict) for each in records):
        raise InputError(f"{path.name} is not a list of records. Give it one record a row, or save it as CSV.")
    frame = pd.json_normalize(list(map(_unwrapped, records))).map(_json_cell).astype(str).rename(columns=tidy)
    _refuse_repeated(path, list(frame.columns))
    return frame.set_axis(range(1, len(frame) + 1))


def _unwrapped(value: Any) -> Any:
    """Labelling tools nest a record's one answer in lists."""
    if isinstance(value, dict):
        return {key: _unwrapped(each) for key, each in value.items()}
    return _unwrapped(value[0]) if isinstance(value, list) and len(value) == 1 else value


def _json_cell(value: Any) -> str:
    if isinstance(value, list):
        return "; ".join(map(_json_cell, value))
    return "" if value is None or isinstance(value, float) else tidy(str(value))  # a float is a key that is absent


def _text_rows(path: Path, text: str) -> Rows:
    def reader(delimiter: str, strict: bool) -> "csv.Reader":  # type: ignore[name-defined]
        return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)

    def regularity(delimiter: str) -> int:
        widths = Counter(len(row) for row in islice(reader(delimiter, False), _HEAD) if len(row) > 1)
        return max(widths.values(), default=0)

    # Commas come last, to lose a tie: a file with semicolons often has a decimal comma in every row.
    delimiter = max("\t;|,", key=regularity)
    lines = max(text.count("\n"), text.count("\r"))
    _check_size(path, lines, lines + text.count(delimiter))
    rows = list(reader(delimiter, False))
    for number, row in enumerate(rows, 1):
        if row and "\n" in row[-1] and delimiter in row[-1] and text.count('"') % 2:
            raise InputError(f"{path.name}, row {number}: a quotation mark is never closed. Remove or close it.")
    return rows


def _sheets(path: Path, name: str | None) -> list[CalamineSheet]:
    with CalamineWorkbook.from_path(path) as book:
        if name is not None and name not in book.sheet_names:
            raise InputError(f'{path.name} has no sheet "{name}". {nearest(name, book.sheet_names)}')
        names, has_merges = [name] if name else book.sheet_names, suffix_of(path) not in (".ods", ".xlsb")
        sheets = [book.get_sheet_by_name(each, load_merged_cells=has_merges) for each in names]
    return [sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1] or sheets[:1]


def _sheet_rows(path: Path, sheet: CalamineSheet) -> Rows:
    height, width = (side + 1 for side in sheet.end or (0, 0))
    _check_size(path, height, height * width)
    rows = [[_sheet_cell(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = rows[top][left]
    return rows


def _sheet_cell(cell: object) -> str:
    """A long number keeps the zeros that the spreadsheet shows in place of its last digits."""
    return str(int(Decimal(repr(cell))) if isinstance(cell, float) and cell.is_integer() else cell)


def _check_size(path: Path, rows: int, cells: int) -> None:
    if rows > MAX_ROWS or cells > MAX_CELLS:
        raise InputError(
            f"{path.name} has {rows:,} rows and {cells:,} cells, and the limits are {MAX_ROWS:,} and {MAX_CELLS:,}. "
            "Keep only the rows and columns that you need, and remove any stray cell far from the rest."
        )


def _refuse_repeated(path: Path, names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{path.name} has more than one column named {quoted(repeated)}. Rename one.")


def _frame(path: Path, cells: Rows, is_workbook: bool) -> pd.DataFrame:
    tidied = ((number, [tidy(cell) for cell in row]) for number, row in enumerate(cells, 1))
    rows = {number: row for number, row in tidied if any(row)}
    if not rows:
        raise InputError(f"{path.name} is empty.")
    start, header = find_header(dict(islice(rows.items(), _HEAD)))
    body = {number: row for number, row in rows.items() if number > start and row != rows[start]}
    for number, row in body.items():
        if not is_workbook and any(row[len(header) :]):
            raise InputError(
                f"{path.name}, row {number}: {len(row)} cells under {len(header)} headings. "
                "Put quotation marks around any cell that holds the delimiter."
            )
    _check_size(path, len(body), len(body) * len(header))
    padded = [(row + [""] * len(header))[: len(header)] for row in body.values()]
    names = [name or f"column {position}" for position, name in enumerate(header, 1)]
    _refuse_repeated(path, names)
    frame = pd.DataFrame(padded, index=list(body), columns=names, dtype=str)
    return frame[[name for name, given in zip(names, header, strict=True) if given or frame[name].ne("").any()]]

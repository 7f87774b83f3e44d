"""The one table reader: a CSV or a spreadsheet, as people save them, to a frame of text."""

import csv
import io
import re
import unicodedata
from collections import Counter
from itertools import islice
from pathlib import Path
from statistics import median_high

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

from skinfold.datasets.walk import WORKBOOK_SUFFIXES
from skinfold.errors import InputError, nearest, quoted

MAX_TABLE_BYTES, MAX_ROWS, MAX_CELLS = 2**29, 3_000_000, 40_000_000

_HEAD = 200  # rows that decide the delimiter and the header
_INVISIBLE = re.compile("[\u200b-\u200f\u2060\ufeff]")

Rows = list[list[str]]


def read_table(path: Path, sheet: str | None = None, encoding: str = "utf-8") -> pd.DataFrame:
    """Every cell as trimmed text, blanks as "". The index is the row number that the user sees."""
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(f"{path.name} is over the limit of 512 MiB for a table.")
        is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
        rows = _sheet_rows(path, sheet) if is_workbook else _text_rows(path, encoding)
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror or error}.") from None
    except (csv.Error, CalamineError) as error:
        raise InputError(
            f"Cannot read {path.name} as a table: {error}. Save just the table again, as CSV or xlsx."
        ) from None
    numbered = {number: [tidy(cell) for cell in row] for number, row in enumerate(rows, 1)}
    return _frame(path, {number: row for number, row in numbered.items() if any(row)}, is_workbook)


def tidy(text: str) -> str:
    """Text without the differences that nobody can see."""
    text = text.replace("\0", "")
    if not text.isascii():
        text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).replace("\xa0", " ")
    return text.strip()


def _text_rows(path: Path, encoding: str) -> Rows:
    try:
        text = path.read_bytes().decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise InputError(f'"{encoding}" is not a text encoding. Try --encoding cp1252.') from None
    except UnicodeError:
        raise InputError(
            f'{path.name} is not {encoding.upper()} text. Save it as "CSV UTF-8", or name its encoding, '
            "as in --encoding cp1252 or --encoding utf-16."
        ) from None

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


def _sheet_rows(path: Path, name: str | None) -> Rows:
    with CalamineWorkbook.from_path(path) as book:
        if name is not None and name not in book.sheet_names:
            raise InputError(f'{path.name} has no sheet "{name}". {nearest(name, book.sheet_names)}')
        names, has_merges = [name] if name else book.sheet_names, path.suffix.lower() != ".ods"
        sheets = [book.get_sheet_by_name(each, load_merged_cells=has_merges) for each in names]
    filled = [sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1] or sheets[:1]
    if len(filled) > 1:
        listed = quoted(sheet.name for sheet in filled)
        raise InputError(f"{path.name} has tables on several sheets: {listed}. Choose one with --sheet NAME.")
    height, width = (side + 1 for side in filled[0].end or (0, 0))
    _check_size(path, height, height * width)
    rows = [
        [str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell) for cell in row]
        for row in filled[0].to_python(skip_empty_area=False)
    ]
    for (top, left), (bottom, _) in filled[0].merged_cell_ranges or []:
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = rows[top][left]
    return rows


def _check_size(path: Path, rows: int, cells: int) -> None:
    if rows > MAX_ROWS or cells > MAX_CELLS:
        raise InputError(
            f"{path.name} has {rows:,} rows and {cells:,} cells, and the limits are {MAX_ROWS:,} and {MAX_CELLS:,}. "
            "Keep only the rows and columns that you need, and remove any stray cell far from the rest."
        )


def _header_row(rows: dict[int, list[str]]) -> int:
    """The first row as wide and as full as the rows of data are, which a title or a note above them is not."""
    filled = {number: [place for place, cell in enumerate(row) if cell] for number, row in rows.items()}
    reach, count = (median_high(map(measure, filled.values())) for measure in (max, len))
    enough = max(count - 1, min(2, max(map(len, filled.values()))))  # an index column may have no name
    headers = (n for n, places in filled.items() if places[-1] >= reach and len(places) >= enough)
    return next((number for number in headers if not rows[number][0].startswith("# ")), next(iter(rows)))


def _frame(path: Path, rows: dict[int, list[str]], is_workbook: bool) -> pd.DataFrame:
    if not rows:
        raise InputError(f"{path.name} is empty.")
    start = _header_row(dict(islice(rows.items(), _HEAD)))
    header = rows[start]
    body = {number: row for number, row in rows.items() if number > start and row != header}
    for number, row in body.items():
        if not is_workbook and any(row[len(header) :]):
            raise InputError(
                f"{path.name}, row {number}: {len(row)} cells under {len(header)} headings. "
                "Put quotation marks around any cell that holds the delimiter."
            )
    _check_size(path, len(body), len(body) * len(header))
    padded = [(row + [""] * len(header))[: len(header)] for row in body.values()]
    names = [name or f"column {position}" for position, name in enumerate(header, 1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{path.name} has more than one column named {quoted(repeated)}. Rename one.")
    frame = pd.DataFrame(padded, index=list(body), columns=names, dtype=str)
    return frame[[name for name, given in zip(names, header, strict=True) if given or frame[name].ne("").any()]]

"""Reading a column's cells as numbers, dates or levels, however they were typed."""

import re
import unicodedata

import pandas as pd

from skinfold.datasets.spelling import FAILED_LOOKUPS, merge_spellings, spelling_key
from skinfold.errors import InputError

BLANKS = {"", "na", "n/a", "nan", "<na>", "null", "none", "unknown", "missing", "-", "--", "?", "."} | FAILED_LOOKUPS

_YEAR_FIRST = r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[ T].*)?"
_YEAR_LAST = r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})(?: .*)?"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_NAMED_MONTH = rf"(?:\d\d?[-. ]+{_MONTH}|{_MONTH}[. ]+\d\d?)[-., ]+\d{{4}}"


def is_blank(column: pd.Series) -> pd.Series:
    return column.str.casefold().isin(BLANKS)


def as_levels(column: pd.Series) -> pd.Series:
    """Each value in its commonest spelling, and "" for a blank."""
    plain = column.where(~is_blank(column), "").str.replace(r"^(\d+)[.,]0$", r"\1", regex=True)
    return plain.map(merge_spellings(plain, spelling_key)[0]).astype(str)


def as_numbers(column: pd.Series) -> pd.Series:
    """NaN where a cell is not one. A comma is a decimal mark, and 93% is 0.93."""
    return pd.Series([_number(text) for text in column.tolist()], column.index, float)


def is_dated(column: pd.Series) -> bool:
    return _mostly(column.str.fullmatch(f"{_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED_MONTH}"), column)


def is_numeric(column: pd.Series) -> bool:
    return _mostly(as_numbers(column).notna(), column)


def as_dates(column: pd.Series) -> pd.Series:
    """NaT where a cell is not one. Which of day and month comes first must show somewhere in the column."""
    parts = column.str.extract(f"^{_YEAR_FIRST}$").astype(float).set_axis(["year", "month", "day"], axis=1)
    first, second, year = (part for _, part in column.str.extract(f"^{_YEAR_LAST}$").astype(float).items())
    day_first, month_first = first.gt(12).any(), second.gt(12).any()
    if day_first == month_first and (unclear := column[first.notna() & first.ne(second)].tolist()):
        raise InputError(
            f'In the column "{column.name}", "{unclear[0]}" could have the day or the month first. '
            "Write the dates as YYYY-MM-DD."
        )
    day, month = (first, second) if day_first else (second, first)
    named = pd.to_datetime(column.where(column.str.fullmatch(_NAMED_MONTH)), format="mixed", errors="coerce")
    return pd.to_datetime(parts.fillna({"year": year, "month": month, "day": day}), errors="coerce").fillna(named)


def _mostly(fits: pd.Series, column: pd.Series) -> bool:
    return bool(fits.any() and fits.sum() >= 0.8 * (~is_blank(column)).sum())


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        found = re.fullmatch(
            r"([-+]?\d*[.,]?\d+(?:[eE][-+]?\d+)?) ?(%?)", unicodedata.normalize("NFKC", text).replace("−", "-")
        )
        return float(found[1].replace(",", ".")) / (100 if found[2] else 1) if found else float("nan")

"""Choosing images by a column of the user's table, as in site=Lagos or date>=2024-01-01."""

import operator
import re

import pandas as pd

from skinfold.datasets.layouts.folders import split_named
from skinfold.datasets.spelling import spelling_key
from skinfold.datasets.tables.columns import named, squeezed
from skinfold.datasets.tables.values import as_dates, as_levels, as_numbers, is_blank, is_dated
from skinfold.errors import InputError, nearest

_ORDERS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


def matching(table: pd.DataFrame, condition: str, option: str) -> pd.Series:
    """A blank cell never matches."""
    if not (parts := re.fullmatch(r"\s*(.+?)\s*([<>]=?|==?)\s*(.+?)\s*", condition)):
        raise InputError(
            f'{option} takes COLUMN=VALUE or "COLUMN>=DATE", not "{condition}". '
            "Put it in quotation marks, or the shell takes the > for itself."
        )
    name, sign, value = named(table, parts[1], option), parts[2], parts[3]
    if sign not in _ORDERS:
        levels = as_levels(table[name])
        found = levels.map(spelling_key).eq(spelling_key(value))
        if squeezed(name) == "split" and split_named(value):
            found |= levels.map(split_named).eq(split_named(value))
        if not found.any():
            raise InputError(
                f'{option}: no image has "{value}" in "{name}". {nearest(value, sorted(set(levels) - {""}))}'
            )
        return found
    read, kind = (as_dates, "a date, as YYYY-MM-DD") if is_dated(table[name]) else (as_numbers, "a number")
    cells, limit = read(table[name]), read(pd.Series([value], name=name))[0]
    for odd in table[name][cells.isna() & ~is_blank(table[name])]:
        raise InputError(
            f'{option}: "{odd}", in the column "{name}", is not a number or a YYYY-MM-DD date. Correct it.'
        )
    if pd.isna(limit):
        raise InputError(f'{option}: to compare with the column "{name}", "{value}" must be {kind}.')
    if not (found := _ORDERS[sign](cells, limit)).any():
        raise InputError(f'{option}: no image has "{name}" {sign} {value}.')
    return found

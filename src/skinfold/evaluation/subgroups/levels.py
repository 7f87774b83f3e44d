"""Dividing the images by a column, into levels whose names are safe to show in a report."""

import re
from itertools import pairwise

import numpy as np
import pandas as pd

from skinfold.datasets.labels.classes import natural_order
from skinfold.datasets.tables.columns import Role, harmonised, is_age, named, role_of, squeezed
from skinfold.datasets.tables.values import as_dates, as_levels, as_numbers, is_dated, is_numeric
from skinfold.evaluation.subgroups.people import holds_people, is_named_person
from skinfold.results.names import LEAST_TO_SHOW

NOT_RECORDED, RARE = "not recorded", "other values"

_USUAL = (Role.AGE, Role.AGE_GROUP, Role.SEX, Role.SKIN_TYPE, Role.BODY_SITE)
_DATE_OR_ID = re.compile(r"\d{6}|\d[-/.]\w+[-/.]\d|^\w+\W+(19|20)\d\d$|^(19|20)\d\d\W+\w+$")
_AGE_BANDS = [20, 40, 60, 80]
_FEW_LEVELS, _MOST_LEVELS = 12, 30


def subgroup_columns(attributes: pd.DataFrame, asked: list[str]) -> list[str]:
    """Those asked for, then the usual ones that the table has."""
    usual = [name for name in attributes if role_of(name) in _USUAL or squeezed(name) == "source"]
    usual = [name for name in usual if attributes[name].nunique() > 1]
    return list(dict.fromkeys([*(named(attributes, name, "--subgroup") for name in asked), *usual]))


def levels_of(column: pd.Series, groups: pd.Series) -> pd.Series:
    """An ordered categorical. Ages come in bands, other numbers and dates in quarters, and people under numbers.

    A level that few patients share could identify one, so all of those are pooled.
    """
    plain = as_levels(column := harmonised(column))
    if is_dated(column):
        days = as_dates(column).rank()
        names, levels = _banded(days, _quartiles(days))
        order = [f"period {number} of {len(names)}" for number in range(1, len(names) + 1)]
        levels = levels.map(dict(zip(names, order, strict=True)))
    elif is_numeric(column) and (is_age(column) or plain.nunique() > _FEW_LEVELS):
        numbers = as_numbers(column)
        order, levels = _banded(numbers, _AGE_BANDS if is_age(column) else _quartiles(numbers))
    else:
        shown = _safe_names(plain, groups)
        order, levels = sorted(shown.values(), key=natural_order), plain.map(shown)
    levels = levels.astype(object).where(levels.isin(_shared(levels, groups)), RARE).where(plain.ne(""), NOT_RECORDED)
    return levels.astype(pd.CategoricalDtype(list(dict.fromkeys([*order, RARE, NOT_RECORDED])), ordered=True))


def _shared(levels: pd.Series, groups: pd.Series) -> list[str]:
    """The commonest first."""
    counts = groups.groupby(levels).nunique().drop("", errors="ignore").nlargest(_MOST_LEVELS)
    return list(counts.index[counts >= LEAST_TO_SHOW])


def _safe_names(plain: pd.Series, groups: pd.Series) -> dict[str, str]:
    shared, is_of_people = _shared(plain, groups), holds_people(plain)
    people = [value for value in shared if is_of_people or is_named_person(value)]
    shown = {value: value for value in shared if not _DATE_OR_ID.search(value)}
    return shown | {value: f"person {number}" for number, value in enumerate(people, 1)}


def _quartiles(numbers: pd.Series) -> list[float]:
    """To three digits, so that none is anyone's own value."""
    return sorted({float(f"{each:.3g}") for each in numbers.quantile([0.25, 0.5, 0.75]).dropna()}) or [0]


def _banded(numbers: pd.Series, edges: list) -> tuple[list[str], pd.Series]:
    middle = [f"{low:g} to under {high:g}" for low, high in pairwise(edges)]
    names = [f"under {edges[0]:g}", *middle, f"{edges[-1]:g} or more"]
    bands = pd.Series(np.array(names)[np.searchsorted(edges, numbers, "right")], numbers.index)
    return names, bands.where(numbers.notna())

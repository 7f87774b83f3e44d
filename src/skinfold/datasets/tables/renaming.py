"""Merging a column's values as the user asks, and pointing out values that look like one."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from difflib import SequenceMatcher
from itertools import combinations

import pandas as pd

from skinfold.datasets.spelling import spelling_key, whole_number
from skinfold.datasets.tables.columns import find_column, squeezed
from skinfold.datasets.tables.values import as_levels, is_dated, is_numeric
from skinfold.errors import InputError

Values = Mapping[str, Mapping[str, str]]  # by column, the new name of each old value

_FILLERS = {"the", "of", "and", "hospital", "hosp", "clinic", "centre", "center", "trust", "nhs"}
_SHORT = {"saint": "st", "univ": "university", "gen": "general"}
_OPPOSITE = re.compile("non|un|in|ab|a|fe|pre|post|sub")
_MOST_LEVELS = 50


def with_values(table: pd.DataFrame, values: Values) -> tuple[pd.DataFrame, set[tuple[str, str]]]:
    """The table renamed, and the columns and old values that it had."""
    met = set()
    for name, renames in values.items():
        if column := find_column(table, name):
            keys = table[column].map(lambda text: spelling_key(whole_number(text)))
            met |= {(name, old) for old in renames if keys.eq(spelling_key(old)).any()}
            new = keys.map({spelling_key(old): new for old, new in renames.items()})
            table = table.assign(**{column: table[column].where(new.isna(), new).astype(str)})
    return table, met


def refuse_unmet(values: Values, met: Iterable[tuple[str, str]]) -> None:
    asked = {(name, old) for name, renames in values.items() for old in renames}
    for name, old in sorted(asked - set(met)):
        raise InputError(f'values.{name}.{old}: no table has "{old}" in a column "{name}". Check both spellings.')


def alike_values(table: pd.DataFrame) -> Iterator[str]:
    """A sentence for each column that seems to have one hospital, say, under two names."""
    for name, column in table.items():
        if column.nunique() > 4 * _MOST_LEVELS:
            continue
        counts = as_levels(column).value_counts().drop("", errors="ignore")
        names = pd.Series(counts.index, dtype=str)
        if len(counts) > _MOST_LEVELS or is_numeric(names) or is_dated(names):
            continue
        if pairs := [(usual, other) for usual, other in combinations(names, 2) if _are_alike(usual, other)]:
            listed = "; ".join(f'"{a}" ({counts[a]:,}) and "{b}" ({counts[b]:,})' for a, b in pairs[:3])
            yield (
                f'In the column "{name}", these may be one value: {listed}. '
                f'To merge two, add --set "values.{squeezed(str(name))}.{pairs[0][1]}={pairs[0][0]}".'
            )


def _are_alike(first: str, second: str) -> bool:
    """The same but for punctuation, accents, words such as "hospital", a slip in one long word, or as initials."""
    for short, long in ((first, second), (second, first)):
        initials = "".join(word[0] for word in long.split() if word[0].isupper())
        if len(initials) > 2 and squeezed(short) == initials.casefold():
            return True
    ours, theirs = _words(first), _words(second)
    if ours and (sorted(ours) == sorted(theirs) or "".join(ours) == "".join(theirs)):
        return re.sub(r"[^\d+<>-]", "", first).strip("-") == re.sub(r"[^\d+<>-]", "", second).strip("-")
    differing = [sorted(pair, key=len) for pair in zip(ours, theirs, strict=False) if pair[0] != pair[1]]
    if len(ours) != len(theirs) or len(differing) != 1:
        return False
    short, long = differing[0]
    is_opposite = _OPPOSITE.fullmatch(long.removesuffix(short))
    return short.isalpha() and len(short) > 4 and not is_opposite and SequenceMatcher(None, short, long).ratio() > 0.82


def _words(value: str) -> list[str]:
    plain = re.sub("[\u0300-\u036f'’]", "", unicodedata.normalize("NFKD", value)).casefold()
    return [_SHORT.get(word, word) for word in re.findall(r"[^\W\d_]+|\d+", plain) if word not in _FILLERS]

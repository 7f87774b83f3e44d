"""What a table says of each photograph besides its label: its kind, and the clinical columns that a model may use."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from skinfold.datasets.spelling import spelling_key, tidy
from skinfold.datasets.tables.columns import Role, find_column, harmonised, named, role_of, squeezed
from skinfold.datasets.tables.values import as_levels, as_numbers
from skinfold.errors import InputError, quoted

_KIND = re.compile(r"(image|img|photo|photograph|picture)(type|kind|modality)|(imaging)?modality|kind")
_ANSWERS = {"none": "none"} | dict.fromkeys(["y", "yes", "true"], "yes") | dict.fromkeys(["n", "no", "false"], "no")
_INTERCHANGEABLE = (Role.AGE, Role.SEX, Role.BODY_SITE)  # skin types have several scales


def input_values(table: pd.DataFrame, names: Sequence[str]) -> list[dict[str, str]]:
    """Each row's value under each of a model's `names`, written in one way however it was typed; "" for a blank."""
    columns = {name: _tidied(table[input_column(table, name)]) for name in names}
    return [dict(zip(names, row, strict=True)) for row in pd.DataFrame(columns, table.index).to_numpy().tolist()]


def typed_values(given: Mapping[str, object], names: Sequence[str]) -> dict[str, str]:
    """The same for one case that a form or a program gives. A column that it leaves out is blank."""
    for name in given.keys() - set(names):
        known = f"It takes {quoted(names)}." if names else "It takes only photographs."
        raise InputError(f'The model has no input "{name}". {known}')
    cells = {name: "" if given.get(name) is None else tidy(str(given[name])) for name in names}
    return input_values(pd.DataFrame(cells, [0], dtype=str), names)[0] if any(cells.values()) else cells


def input_column(table: pd.DataFrame, name: str) -> str:
    """Another clinic may call "age_approx" just "Age"."""
    alike = [each for each in table if role_of(each) is role_of(name) and role_of(name) in _INTERCHANGEABLE]
    if found := find_column(table, name) or (alike[0] if len(alike) == 1 else None):
        return found
    raise InputError(
        f'The model uses the column "{name}", which these data lack. Give a column that heading; leave it blank where '
        "it was not recorded."
    )


def kind_column(table: pd.DataFrame, asked: str, usual: str = "") -> str:
    """The one `asked` for, the model's `usual` one, or one whose heading says so; else ""."""
    if asked:
        return "" if asked.lower() == "none" else named(table, asked, "--kind-column")
    return find_column(table, usual) or next((name for name in table if _KIND.fullmatch(squeezed(name))), "")


def kinds_for_a_model(table: pd.DataFrame, kinds: list[str], usual: str, asked: str, every: str | None) -> pd.Series:
    """`every` is the kind of all the photographs, where the user gives it."""
    column = "" if every or not kinds else kind_column(table, asked, usual)
    texts = as_levels(table[column]) if column else pd.Series(every or "", table.index)
    return texts.map({text: known_kind(text, kinds) for text in texts.unique()})


def known_kind(text: str, kinds: list[str]) -> str:
    """The start of a name will do, as "clinical" for "clinical: close-up"; and so will any word for dermoscopy."""

    def key(name: str) -> str:
        return re.sub(r"derm(at)?oscop\w+", "dermoscop", spelling_key(name))

    found = [each for each in kinds if key(each) == key(text)]
    found = found or [each for each in kinds if text and key(each).startswith(key(text))]
    if not kinds or len(found) == 1:
        return "".join(found)
    problem = f'It knows no kind "{text}".' if text else "Some of these photographs have no kind."
    raise InputError(
        f"The model tells apart these kinds of photograph: {quoted(kinds)}. {problem} Give each photograph's kind in a "
        'table\'s column "image_type", or that of all of them with --kind NAME.'
    )


def _tidied(column: pd.Series) -> pd.Series:
    """Here "none" is an answer, as in a column of symptoms."""
    column = harmonised(column)
    numbers, levels = as_numbers(column), column.str.casefold().map(_ANSWERS).fillna(as_levels(column)).astype(str)
    return levels.mask(numbers.abs().lt(float("inf")), numbers.map("{:.10g}".format))

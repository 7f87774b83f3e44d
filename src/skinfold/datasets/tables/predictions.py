"""Reading predictions that were made by any tool: a label and probabilities, and whatever else the table has."""

import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from skinfold.datasets.source import Id, Reading
from skinfold.datasets.tables.columns import named, squeezed
from skinfold.datasets.tables.ids import find_ids, repaired
from skinfold.datasets.tables.label_columns import find_labels, likely_labels, possible_labels, question
from skinfold.datasets.tables.reader import read_table
from skinfold.datasets.tables.renaming import with_values
from skinfold.datasets.tables.values import as_levels, as_numbers, is_blank
from skinfold.errors import InputError, quoted
from skinfold.files import unescaped

SEVERAL_MODELS = 'For several models, give a row for each case and model, with a column "model".'

_ROLES = {  # by what a heading is, without its spaces and letter case
    "label": r"ytrue|y|truth|true|actual|gt",
    "predicted": r"(y|class|label)?pred(icted|iction)?(class|label)?",
    "model": r"(model|method|classifier|backbone|algorithm)(name)?",
    "split": r"split|set|subset|partition",
    "fold": r"(cv|k)?fold(id|number)?",
    "group": r"group(id)?",
    "path": r"(image|img|file|photo|isic)?(path|name)|(image|img|file|photo|isic|sample)(id)?",
}
_OF_A_CLASS = re.compile(r"(?:p_|(?:prob|proba|probability|score)[_ :]+)(.+)|p ?\((.+)\)", re.IGNORECASE | re.DOTALL)
_OF_THE_POSITIVE = re.compile(r"(y|pred|predicted)?(p|prob|proba|probability|score|risk)")


@dataclass
class Predicted:
    """One table. `rows` has its row numbers as the index, and a column for each role.

    `probabilities` has a column for each class that it names; one named "" is of whichever class is positive.
    `others` has the columns with no role. With `has_ids`, the paths say which rows are the same case.
    """

    name: str
    rows: pd.DataFrame
    probabilities: pd.DataFrame
    others: pd.DataFrame
    ids: list[list[Id]]
    grouping: list[str]
    has_ids: bool
    is_ours: bool
    renamed: set[tuple[str, str]]


def read_predictions(path: Path, options: Reading) -> Predicted:
    table = read_table(path, options["sheet"], options["encoding"]).rename(columns=unescaped)
    if table.empty:
        raise InputError(f"{path.name} has headings but no rows.")
    table, renamed = with_values(table, options["values"])
    roles = _roles(table, options)
    rows = pd.DataFrame({role: table[roles[role]] if role in roles else "" for role in _ROLES}, table.index)
    for role in rows:
        distinct = rows[role].unique()
        rows[role] = rows[role].map(dict(zip(distinct, map(unescaped, distinct), strict=True)))
    for role in ("label", "predicted", "fold"):  # 1.0 is 1; but None and NA may be classes
        rows[role] = rows[role].str.replace(r"^(\d+)[.,]0$", r"\1", regex=True)
    rows["split"] = as_levels(rows["split"])

    others = table.drop(columns=list(dict.fromkeys(roles.values())))
    columns = _probability_columns(others, set(rows["label"]), path.name)
    probabilities = pd.DataFrame({name: _probabilities(others[column], path.name) for name, column in columns.items()})
    others = others.drop(columns=list(columns.values()))
    ids, grouping = _ids(path.name, table, others, roles, options)
    is_ours = list(table)[:7] == ["path", "group", "split", "fold", "label", "model", "predicted"]
    return Predicted(path.name, rows, probabilities, others, ids, grouping, "path" in roles, is_ours, renamed)


def _roles(table: pd.DataFrame, options: Reading) -> dict[str, str]:
    found = {role: [c for c in table if re.fullmatch(pattern, squeezed(c))] for role, pattern in _ROLES.items()}
    # A "prediction" may be a probability.
    found["predicted"] = [c for c in found["predicted"] if not as_numbers(table[c][:1000]).mod(1).gt(0).any()]
    plain = [column for column in table if squeezed(column) == "label"]  # the user's "dx" may lie beside it
    if options["label_column"]:
        found["label"] = [named(table, options["label_column"], "--label-column")]
    else:
        found["label"] = plain or found["label"]
    if not found["label"] and (
        labels := find_labels(table[[c for c in table if not _OF_A_CLASS.fullmatch(c)]], options)
    ):
        found["label"] = labels.columns[: len(labels.columns) == 1]
    if not found["label"]:
        open_ones = table.drop(columns=[name for columns in found.values() for name in columns])
        if candidates := list(dict.fromkeys(likely_labels(open_ones) + possible_labels(open_ones))):
            raise question(table, candidates, has_folders=False, noun="row")
        raise InputError(
            f"None of {quoted(table.columns)} is clearly the true label. Name it with --label-column NAME."
        )
    if options["image_column"]:
        is_none = options["image_column"].lower() == "none"
        found["path"] = [] if is_none else [named(table, options["image_column"], "--image-column")]
    elif not found["path"]:  # a plain "id" is the image's only if it never repeats; else it may be the patient's
        others = [found[role][0] for role in ("model", "split") if found[role]]
        found["path"] = [c for c in table if squeezed(c) == "id" and not table.duplicated([c, *others]).any()]
    for role, columns in found.items():
        if len(columns) > 1 and role != "path":
            remedy = "Choose with --label-column NAME." if role == "label" else "Rename all but one."
            raise InputError(f"Several columns could be the {role}: {quoted(columns)}. {remedy}")
    return {
        role: max(columns, key=lambda column: table[column].nunique()) for role, columns in found.items() if columns
    }


def _probability_columns(table: pd.DataFrame, labels: set[str], name: str) -> dict[str, str]:
    """By the class that each is of."""
    prefixed = {found[1] or found[2]: column for column in table if (found := _OF_A_CLASS.fullmatch(column))}
    prefixed |= {c[2:]: c for c in table if c[:2].lower() == "p " and squeezed(c[2:]) in set(map(squeezed, labels))}
    bare = {column: column for column in table if squeezed(column) in set(map(squeezed, labels))}
    if all(as_numbers(table[column][:1000]).isin([0, 1]).all() for column in bare):  # they are the labels again
        bare = {}
    lone = [
        c for c in table if _OF_THE_POSITIVE.fullmatch(squeezed(c)) or re.fullmatch(_ROLES["predicted"], squeezed(c))
    ]
    if columns := prefixed or bare or ({"": lone[0]} if len(lone) == 1 else {}):
        return columns
    raise InputError(
        f"{name} has no column that is clearly of probabilities, among {quoted(table.columns)}. "
        f'Give each class one, named like "p_melanoma". {SEVERAL_MODELS}'
    )


def _probabilities(column: pd.Series, name: str) -> pd.Series:
    numbers = as_numbers(column)
    odd = column[~numbers.between(0, 1)]
    for row, text in odd[~is_blank(odd)].items():
        raise InputError(
            f'{name}, row {row}: "{text}" in "{column.name}" is not a probability from 0 to 1. '
            "Divide percentages by 100 or add a % sign, and turn logits into probabilities."
        )
    return numbers


def _ids(
    name: str, table: pd.DataFrame, others: pd.DataFrame, roles: dict[str, str], options: Reading
) -> tuple[list[list[Id]], list[str]]:
    """The same cases come again for each model, so only those of the first are read."""
    if "group" in roles:
        others = others.assign(**{roles["group"]: table[roles["group"]]})
        if not options["group_column"]:
            options, values = options | {"group_column": roles["group"]}, table[roles["group"]]
            if values.nunique() < 5 and not values.str.contains(r"\d").all():
                raise InputError(
                    f'The column "{values.name}" has only {quoted(sorted(set(values)))}. If those are patients, use '
                    f'--group-column "{values.name}". If not, name the column of ids, or use --group-column none.'
                )
    if options["group_column"] and "path" in roles and squeezed(options["group_column"]) == squeezed(roles["path"]):
        others = others.assign(**{roles["path"]: table[roles["path"]]})
    models = table[roles["model"]] if "model" in roles else pd.Series("", table.index)
    return find_ids(repaired(others[models.eq(models.iloc[0])], name, options), options)

"""Refusing a clinical column that gives the label away. A model that used it would score well and be useless."""

import re

import pandas as pd

from skinfold.datasets.labels.diagnoses import nature_of
from skinfold.datasets.tables.columns import Role, role_of, words_of
from skinfold.datasets.tables.ids import may_be_id
from skinfold.datasets.tables.values import as_numbers, is_dated, is_numeric
from skinfold.errors import InputError, quoted
from skinfold.evaluation.subgroups.people import holds_people
from skinfold.results.names import LEAST_TO_SHOW

_AFTERWARDS = re.compile(
    r"dx|iddx|diagnos\w+|histo(?!r)\w*|patholog\w+|biops\w+|confirm\w*|breslow|clark|mitotic|invasion|malignant|benign"
    r"|excis\w+|icd|snomed"
)
_HISTORY = {"history", "hx", "previous", "prior", "family", "past"}
_CONFIRMED_BY = r"(?i)histo(?!r).*|.*patholog.*|biopsy.*|.*consensus.*|.*confocal.*|follow.?up|serial imaging.*"
_FEWEST, _BANDS = 10, 20


def check_inputs(images: pd.DataFrame, names: list[str]) -> None:
    for name in names:
        values = pd.Series([row[name] for row in images["inputs"]], images.index, str, name)
        by_case = images.assign(value=values).drop_duplicates(["case", "value"])
        if reason := _by_its_meaning(values[by_case.index]) or _by_its_labels(by_case):
            raise InputError(f'--inputs: the column "{name}" {reason}. Leave it out.')


def _by_its_meaning(column: pd.Series) -> str:
    heading, given = str(column.name), column[column.ne("")]
    words, counts = words_of(heading), given.value_counts()
    is_history, is_number = bool(words & _HISTORY), is_numeric(column)
    if len(counts) < 2:
        return "has fewer than two different values, so nothing can be learnt from it"
    if not is_history and (role_of(heading) is Role.LABEL or any(map(_AFTERWARDS.fullmatch, words))):
        return "gives the label away: by its heading it is a diagnosis, or is known only once there is one"
    if given.str.fullmatch(_CONFIRMED_BY).mean() > 0.5:
        return f"gives the label away: it says how the diagnosis was confirmed ({quoted(counts.index, 3)})"
    if (
        not is_history
        and not role_of(heading)
        and given.map({each: bool(nature_of(each)) for each in counts.index}).mean() > 0.8
    ):
        return f"gives the label away: it holds diagnoses ({quoted(counts.index, 3)})"
    if is_dated(column):
        return "holds dates. They say when a photograph was collected, which no new case will share"
    is_varied = counts[counts >= LEAST_TO_SHOW].sum() < len(given) / 2 and len(counts) > _FEWEST
    is_id = role_of(heading) in (Role.PATIENT, Role.LESION, Role.SPLIT) or (may_be_id(heading) and "id" in words)
    if is_id or (is_varied and (not is_number or (may_be_id(heading) and not words & {"number", "num"}))):
        return (
            f"is an id or a note ({quoted(counts.index, 3)}). Those are often given out class by class, and no new "
            "case will share them"
        )
    return "names people, whom a model folder must not hold" * holds_people(column)


def _by_its_labels(cases: pd.DataFrame) -> str:
    """Whether some values pick out nearly all of a class and little else, or it is filled for just one class."""
    values = cases["value"]
    if is_numeric(values) and values.nunique() > _BANDS:
        values = as_numbers(values).rank(pct=True).mul(_BANDS).round().astype(str).fillna("")
    for labels in (cases["label"], cases["given_label"]):
        table = pd.crosstab(values, labels)
        sizes, totals = table.sum(axis=1), table.sum()
        for name in totals.index[totals >= _FEWEST]:
            most_others = 0.02 * (1 - totals[name] / len(cases))
            is_pure = (sizes - table[name] <= most_others * sizes) & (sizes > 2)
            if table[name][is_pure].sum() >= 0.95 * totals[name]:
                return f'gives the label away: it picks out the class "{name}" almost perfectly'
            filled = table.drop(index="", errors="ignore").sum()
            if filled[name] >= _FEWEST and filled.sum() - filled[name] <= most_others * filled.sum():
                return f'gives the label away: it is filled in only for the class "{name}"'
    return ""

"""The primary model on parts of the data, and by patient or lesion."""

import numpy as np
import pandas as pd

from skinfold.evaluation.cases import Cases
from skinfold.evaluation.subgroups.levels import levels_of, subgroup_columns
from skinfold.evaluation.subgroups.units import by_unit
from skinfold.results.names import FEW_GROUPS
from skinfold.stats.intervals import estimate, shares
from skinfold.threads import in_threads

_METRICS = ("auc", "accuracy", "balanced_accuracy", "recall", "specificity", "precision", "f1")
_ESTIMATE = ["metric", "value", "ci_low", "ci_high"]
_FEW_OF_A_CLASS = 10  # groups


def subgroup_tables(cases: Cases) -> dict[str, pd.DataFrame]:
    rows, columns = cases.rows, subgroup_columns(cases.attributes, cases.settings.subgroups)
    # Levels are made from all the splits' images, so that a band means the same in each.
    levels = {name: levels_of(cases.attributes[name], cases.groups).loc[rows["path"]].array for name in columns}
    parts = [(name, level, part) for name in columns for level, part in rows.groupby(levels[name], observed=True)]

    def described(name: str, level: object, part: pd.DataFrame) -> tuple:
        return cases.split, name, level, len(part), part["group"].nunique()

    def scored(name: str, level: object, part: pd.DataFrame) -> list[tuple]:
        about = *described(name, level, part), int(_is_small(part, cases.classes))
        return [(*about, *row) for row in _estimates(part, cases)]

    found = in_threads(lambda each: scored(*each), (each for each in parts if len(each[2]) < len(rows)))
    subgroups = [row for own in found for row in own]
    characteristics = [
        (*described(name, level, part), *(part["label"].eq(c).sum() for c in cases.classes))
        for name, level, part in [("", "", rows), *parts]
    ]
    about = ["split", "column", "subgroup", "images", "groups"]
    return {
        "subgroups": pd.DataFrame(subgroups, columns=[*about, "small", *_ESTIMATE]),
        "characteristics": pd.DataFrame(characteristics, columns=[*about, *(f"images_{c}" for c in cases.classes)]),
        "original_classes": _original_classes(cases),
        "units": _units(cases),
    }


def _estimates(rows: pd.DataFrame, cases: Cases) -> list[tuple]:
    found = estimate(cases.arrays_of(rows), np.zeros(len(rows)), cases.resamples)
    return [(name, (each := found[name, None]).value, each.ci_low, each.ci_high) for name in _METRICS]


def _is_small(rows: pd.DataFrame, classes: list[str]) -> bool:
    by_class = rows.groupby("label")["group"].nunique().reindex(classes, fill_value=0)
    return bool(rows["group"].nunique() < FEW_GROUPS or (len(classes) == 2 and by_class.min() < _FEW_OF_A_CLASS))


def _original_classes(cases: Cases) -> pd.DataFrame:
    """Of two classes, where the negative one merges several: the specificity against each."""
    rows, given = cases.arrays, levels_of(cases.attributes["given_label"], cases.groups)
    given = given.loc[cases.rows["path"]].to_numpy(str)
    names, table = sorted(set(given[rows.labels == 0])), []
    if rows.classes == 2 and len(names) > 1:
        among = np.array([(given == name) & (rows.labels == 0) for name in names])
        found = shares(among & (rows.predicted == 0), among, rows.groups, cases.resamples)
        counts = [(mask.sum(), len(set(rows.groups[mask]))) for mask in among]
        table = [(cases.split, name, *n, *each) for name, n, each in zip(names, counts, found, strict=True)]
    return pd.DataFrame(table, columns=["split", "class", "images", "groups", "specificity", "ci_low", "ci_high"])


def _units(cases: Cases) -> pd.DataFrame:
    units = by_unit(cases).items()
    table = [(cases.split, unit, len(rows), *each) for unit, rows in units for each in _estimates(rows, cases)]
    return pd.DataFrame(table, columns=["split", "unit", "cases", *_ESTIMATE])

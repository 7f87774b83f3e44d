"""Lining up several models' predictions of the same cases, for `skinfold score`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from skinfold.datasets.labels.classes import natural_order
from skinfold.datasets.tables.predictions import Predicted
from skinfold.errors import InputError, counted, quoted
from skinfold.evaluation.imported.classes import Classified
from skinfold.leakage.groups import tied_by_ids
from skinfold.results.names import BASELINE, CV, MAJORITY

MAX_MODELS = 100

_CASE = ["split", "path"]
_PAIR_BY_ID = 'Give each case\'s id in a column "image", so that the rows can be paired.'


@dataclass(frozen=True)
class Imported:
    """`cases` has a row for each case, with the table's other columns in `attributes`, which is indexed by path."""

    classes: list[str]
    predictions: pd.DataFrame
    cases: pd.DataFrame
    attributes: pd.DataFrame
    rejected: pd.DataFrame


def line_up(tables: list[Predicted], classified: list[Classified], has_baseline: bool) -> Imported:
    """Groups, folds and other columns are the first model's. A case that any model cannot score is left out of all."""
    classes, first = classified[0].classes, tables[0]
    for table, each in zip(tables, classified, strict=True):
        if set(each.classes) != set(classes):
            raise InputError(
                f"{first.name} has the classes {quoted(classes)}, but {table.name} has {quoted(each.classes)}."
            )
    models = _by_model(tables, classified, {MAJORITY, *[BASELINE] * has_baseline})
    (name, cases), has_ids = next(iter(models.items())), all(table.has_ids for table in tables)
    cases = cases.assign(path=cases["path"] if has_ids else "", group="")
    cases["path"] = cases["path"].where(cases["path"].ne(""), [f"row {number:07}" for number in cases.index])
    cases["group"] = _groups(cases["path"], first)
    for model, rows in models.items():
        models[model] = _in_order(rows, cases, has_ids, f'"{model}"', f'"{name}"').set_axis(cases.index)
    reasons = pd.DataFrame({model: rows["reason"] for model, rows in models.items()}).max(axis=1)
    rejected = pd.DataFrame({"path": cases["path"], "reason": reasons})[reasons.ne("")]

    cases = cases.assign(fold=_folds(cases["fold"]))[reasons.eq("")].sort_values("path", kind="stable")
    if len(cases) < 2:
        raise InputError(f"{first.name} has fewer than two cases with a label and every model's probabilities.")
    cases["split"] = cases["split"].replace("", CV if cases["fold"].nunique() > 1 else "test")
    known, own = cases[["path", "group", "split", "fold", "label"]], ["predicted", *(f"p_{each}" for each in classes)]
    by_model = [known.assign(model=model).join(rows[own]) for model, rows in models.items()]
    predictions = pd.concat(by_model, ignore_index=True)
    attributes = first.others.loc[cases.index].set_axis(cases["path"])
    if "given_label" not in attributes:
        attributes["given_label"] = cases["given_label"].to_numpy()
    attributes = attributes[~attributes.index.duplicated()]
    return Imported(classes, predictions, cases, attributes, rejected.reset_index(drop=True))


def _by_model(tables: list[Predicted], classified: list[Classified], reserved: set[str]) -> dict[str, pd.DataFrame]:
    models: dict[str, pd.DataFrame] = {}
    for number, (table, each) in enumerate(zip(tables, classified, strict=True), 1):
        if (count := len(models) + each.rows["model"].nunique()) > MAX_MODELS:
            raise InputError(
                f'There are {count:,} models, over the limit of {MAX_MODELS}. If "model" is something else, rename it.'
            )
        for given, rows in each.rows.groupby("model", sort=False):
            name = str(given) or (Path(table.name).stem if len(tables) > 1 else "model")
            models[f"{name} (table {number})" if name in models or name in reserved else name] = rows
    return models


def _in_order(rows: pd.DataFrame, cases: pd.DataFrame, has_ids: bool, model: str, first: str) -> pd.DataFrame:
    if has_ids and rows["path"].ne("").all():
        for row, path in rows["path"][rows.duplicated(_CASE)].items():
            raise InputError(
                f'Row {row}: {model} has "{path}" twice. Keep one row for each case, model and split, or use '
                "--image-column none if that column does not name the cases."
            )
        theirs, ours = (pd.MultiIndex.from_frame(each[_CASE]) for each in (rows, cases))
        if len(odd := theirs.symmetric_difference(ours)):
            raise InputError(
                f"{model} and {first} differ in {counted(len(odd), 'case')}, such as {quoted([odd[0][1]])}. "
                "Models are compared on the same cases, so keep only those that all have."
            )
        rows = rows.iloc[theirs.get_indexer(ours)]
    elif len(rows) != len(cases):
        raise InputError(f"{model} has {len(rows):,} rows and {first} has {len(cases):,}. {_PAIR_BY_ID}")
    for row in rows.index[rows["label"].to_numpy() != cases["label"].to_numpy()]:
        raise InputError(
            f"Row {row}: {model} and {first} give one case two labels. {'' if has_ids else _PAIR_BY_ID}".strip()
        )
    return rows


def _groups(paths: pd.Series, table: Predicted) -> np.ndarray:
    """Each is named for its first id, so that the order of the rows does not change the resamples."""
    is_one_kind = len(table.grouping) == 1
    ids = [[each.value if is_one_kind else f"{each.kind} {each.value}" for each in own] for own in table.ids]
    keys = [[f"{each.kind} {each.key}" for each in own] for own in table.ids]
    names = pd.Series([min(own, default=f"~{path}") for own, path in zip(ids, paths, strict=True)])
    return names.groupby(tied_by_ids(pd.DataFrame({"ids": keys}))).transform("min").to_numpy()


def _folds(texts: pd.Series) -> pd.Series:
    names = sorted(set(texts) - {""}, key=natural_order)
    is_numbered = all(name.isdecimal() and len(name) < 9 for name in names)
    numbers = {name: int(name) if is_numbered else number for number, name in enumerate(names, 1)}
    return texts.map(numbers).astype("Int64")

"""Comparing whole runs: each one's primary model, under the run's name, on the cases that they share."""

import json
from dataclasses import replace
from pathlib import Path

import pandas as pd

from skinfold.datasets.manifest import source_names
from skinfold.datasets.tables.predictions import Predicted
from skinfold.errors import InputError, counted, quoted
from skinfold.results.names import ENSEMBLE, PROVENANCE


def as_runs(paths: list[Path], tables: list[Predicted]) -> tuple[list[Predicted], list[str], list[str]]:
    """The tables, the runs' names, and cautions on how they differ. One table alone is left as it is."""
    runs = [
        number
        for number, path in enumerate(paths)
        if len(paths) > 1
        and path.name == "predictions.csv"
        and tables[number].is_ours
        and path.with_name(PROVENANCE).is_file()
    ]
    if not runs:
        return tables, [], []
    names, tables = source_names([paths[number].parent for number in runs]), list(tables)
    for number, name in zip(runs, names, strict=True):
        lead = json.loads(paths[number].with_name(PROVENANCE).read_bytes()).get("analysis", {}).get("lead", ENSEMBLE)
        own = _only(tables[number], tables[number].rows["model"].eq(lead))
        tables[number] = replace(own, name=name, rows=own.rows.assign(model=name))
    cases = [pd.MultiIndex.from_frame(tables[number].rows[["split", "path"]]) for number in runs]
    shared, cautions = set.intersection(*map(set, cases)), []
    if not shared:
        raise InputError(
            f"{quoted(names)} tested no image in the same split, so they cannot be compared. Run them on the same "
            "files, with the same --holdout; or validate each on the same external data, and score those results."
        )
    if any(len(each) > len(shared) for each in cases):
        sizes = ", ".join(f'"{name}" tested {len(each):,}' for name, each in zip(names, cases, strict=True))
        cautions.append(
            f"The runs differ in their cases: {sizes}. They are compared on the {len(shared):,} that all tested."
        )
    for number, each in zip(runs, cases, strict=True):
        tables[number] = _only(tables[number], pd.Series(each.isin(shared), tables[number].rows.index))
    folds = pd.concat([tables[number].rows.set_index(["split", "path"])["fold"] for number in runs], axis=1)
    if moved := folds.ne(folds.iloc[:, 0], axis=0).any(axis=1).sum():
        cautions.append(
            f"The runs differ in their folds: {counted(moved, 'case is', 'cases are')} in another one. Part of any "
            "difference may then come from what each was trained on. For the fairest test, give them the same data and "
            f'--seed. The folds shown are those of "{names[0]}".'
        )
    return tables, names, cautions


def _only(table: Predicted, wanted: pd.Series) -> Predicted:
    frames = {name: getattr(table, name)[wanted] for name in ("rows", "probabilities", "others")}
    first = table.rows["path"][table.rows["model"].eq(table.rows["model"].iloc[0])]  # whose ids the table has
    ids = dict(zip(first, table.ids, strict=True))
    return replace(table, ids=[ids[path] for path in frames["rows"]["path"]], **frames)

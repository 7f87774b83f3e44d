"""Reading run folders of format 1, which saved neither their design nor which images each fit held out."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skinfold.decisions.referral import Scope
from skinfold.errors import InputError
from skinfold.files import read_csv
from skinfold.leakage.reference_index import ReferenceIndex
from skinfold.recipe.settings import ReferralRecipe
from skinfold.results.types import ModelScores, Results
from skinfold.splits.design import Design, holdout_test
from skinfold.splits.folds import HOLDOUT_FOLD


def complete_provenance(result: Results) -> None:
    """Add the keys that format 2 brought."""
    provenance = result.provenance
    if provenance["format"] == 1 and "analysis" in provenance:
        provenance["analysis"] |= {"fold_tests": "final_model" in provenance, "within_folds": False}
    if provenance["format"] == 1 and isinstance(result, ModelScores):
        referred = set(result.referrals["label"][result.referrals["malignant"].eq(1)])
        provenance["referral"] = Scope(classes=[name for name in result.class_names if name in referred]).model_dump()
        provenance |= {"trained_in_format": 1, "holdout_tests": 1}


def design_of(folder: Path, marker: dict[str, Any]) -> Design | None:
    """From the tables of a run that once finished. They leave out copies with conflicting labels."""
    try:
        seen, table = ReferenceIndex.load(folder), read_csv(folder / "images.csv", "fold").set_index("path")
        classes = read_csv(folder / "tables" / "classes.csv", "")["class"].tolist()
    except (InputError, OSError, ValueError, KeyError):
        return None

    if not set(table.index) <= set(seen.paths) or not table.index.is_unique:
        return None

    def column(name: str) -> list[Any]:
        return [None if pd.isna(each) else each for each in table[name].reindex(seen.paths)]

    fold_of = table["fold"].groupby(table["group"]).first().dropna().astype(int).to_dict()
    folds = [fold_of.get(group) for group in seen.groups]
    design = Design(classes, seen.paths, seen.pixels, column("label"), seen.ids, seen.groups, column("role"), folds, [])
    referral = marker["settings"].get("referral")
    tested = holdout_test(design, ReferralRecipe(**referral)) if referral else "unknown"
    return replace(design, holdout_tests=[tested] * (HOLDOUT_FOLD in folds))


def validation_rows(labels: np.ndarray, groups: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Which rows of a training set validated its fine-tuned members. Saved logits are in this order."""
    parts = _folds(labels, groups, min(round(1 / share), len(set(groups))), seed)
    present = pd.crosstab(parts, labels).gt(0)
    mask = parts == (present & (present.sum() > 1)).sum(axis=1).idxmax()
    for lacking in np.unique(labels):
        wider = (mask | (groups == group) for group in np.unique(groups[labels == lacking]))
        if lacking not in labels[mask]:
            mask = next((each for each in wider if set(labels[~each]) == set(labels)), mask)
    return mask


def _folds(labels: np.ndarray, groups: np.ndarray, folds: int, seed: int) -> np.ndarray:
    names, group_of = np.unique(groups, return_inverse=True)
    classes, class_of = np.unique(labels, return_inverse=True)
    counts = np.zeros((len(names), len(classes)), np.int64)
    np.add.at(counts, (group_of, class_of), 1)
    sizes, class_groups, weight = counts.sum(axis=1), (counts > 0).sum(axis=0), 2**40 // counts.sum(axis=0)
    rarest = np.where(counts > 0, class_groups, len(names)).min(axis=1)
    shuffle = [hashlib.sha256(f"{seed}:{name}".encode()).hexdigest() for name in names]
    held, fold_of = np.zeros((folds, len(classes)), np.int64), np.empty(len(names), np.int64)
    for group in np.lexsort((np.array(shuffle), -sizes, rarest)):
        own = np.flatnonzero(counts[group])
        scarce, crowding = own[class_groups[own].argmin()], held @ (counts[group] * weight // sizes[group])
        fold_of[group] = np.lexsort((held.sum(axis=1), crowding, held[:, scarce] > 0))[0]
        held[fold_of[group]] += counts[group]
    return fold_of[group_of]

"""One answer for each patient or lesion. Images are combined by their id alone, never by their true label."""

import numpy as np
import pandas as pd

from skinfold.datasets.labels.classes import gravity
from skinfold.datasets.labels.diagnoses import Nature
from skinfold.datasets.tables.ids import id_keys, lesion_columns
from skinfold.evaluation.cases import Cases


def by_unit(cases: Cases) -> dict[str, pd.DataFrame]:
    """The primary model's predictions by group and by lesion, where those are not simply the images again."""
    rows, found = cases.rows, dict[str, pd.DataFrame]()
    ids = {"group": rows["group"]}
    for name in lesion_columns(cases.known)[:1]:
        ids["lesion"] = id_keys(cases.known[name]).replace("", None).fillna(rows["path"])
    for unit, names in ids.items():
        merged = _combined(cases, rows.groupby([rows["group"], names.rename("unit")]).ngroup().to_numpy())
        if len(merged) not in map(len, [rows, *found.values()]):
            found[unit] = merged
    return found


def _combined(cases: Cases, units: np.ndarray) -> pd.DataFrame:
    """A unit has the gravest of its labels and of its predictions, and the probabilities of its riskiest image.

    Between equally grave classes the images vote. If all the classes are, the probabilities are averaged.
    """
    rows, columns, names = cases.arrays, [f"p_{name}" for name in cases.classes], np.array(cases.classes)
    grave = np.array([0, 1] if len(names) == 2 else [gravity(name, cases.cancers) for name in names])
    at_risk = grave == Nature.MALIGNANT if Nature.MALIGNANT in grave else grave > grave.min()
    table = cases.rows.assign(unit=units, risk=rows.probabilities[:, at_risk].sum(axis=1))
    means = table.groupby("unit")[columns].mean().to_numpy()
    riskiest = table.loc[table.groupby("unit")["risk"].idxmax()].reset_index(drop=True)
    if at_risk.all() or not at_risk.any():
        riskiest[columns] = means

    def gravest(chosen: np.ndarray, tie_break: np.ndarray | int) -> np.ndarray:
        votes = np.zeros(means.shape)
        np.add.at(votes, (units, chosen), 1)
        return names[np.where(votes > 0, grave * (len(units) + 1) + votes + tie_break, -1).argmax(axis=1)]

    return riskiest.assign(label=gravest(rows.labels, 0), predicted=gravest(rows.predicted, means / 2))

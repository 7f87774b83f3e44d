"""The primary model's errors, surest first, and which of them may be errors in the labels."""

import numpy as np
import pandas as pd

from skinfold.evaluation.cases import Cases

_SURE = 0.9


def mistake_table(cases: Cases) -> pd.DataFrame:
    """A label is suspect if the model gives another class 0.9 or more, and no less than it usually gives that class.

    The second condition is that of confident learning (Northcutt et al. 2021).
    """
    rows, every = cases.arrays, np.arange(len(cases.rows))
    own, chosen = rows.probabilities[every, rows.labels], rows.probabilities[every, rows.predicted]
    usual = np.bincount(rows.labels, own, rows.classes) / np.bincount(rows.labels, minlength=rows.classes).clip(1)
    table = cases.rows[["path", "group", "split", "fold", "label", "predicted"]].assign(
        p_label=own, p_predicted=chosen, suspect=(chosen >= usual.clip(_SURE)[rows.predicted]).astype(int)
    )
    wrong = table[rows.labels != rows.predicted]
    return wrong.sort_values(["p_predicted", "p_label"], ascending=[False, True], kind="stable")

"""The tables of when the ensemble answers, and how often it is then right."""

import numpy as np
import pandas as pd

from skinfold.decisions.abstention import OK, UNCERTAIN, UNLIKE, one_of_each
from skinfold.stats.intervals import shares


def outcome_table(outcomes: pd.DataFrame, classes: list[str], resamples: int) -> pd.DataFrame:
    """For all the images, and for each class."""
    rows = []
    for split, table in outcomes.groupby("split", sort=False):
        status, is_right = table["status"].to_numpy(), table["label"].eq(table["predicted"]).to_numpy()
        groups, is_covered = table["group"].factorize(sort=True)[0], table["covered"].to_numpy(bool)
        is_drawn = np.isin(np.arange(len(table)), one_of_each(groups, table["label"].factorize(sort=True)[0], 0))
        parts = {"": np.ones(len(table), bool)} | {name: table["label"].eq(name).to_numpy() for name in classes}
        wanted = {
            (name, metric): (hits, part & among)
            for name, part in parts.items()
            for metric, hits, among in [
                ("answered", status == OK, part),
                (UNCERTAIN, status == UNCERTAIN, part),
                (UNLIKE, status == UNLIKE, part),
                ("accuracy_answered", is_right, status == OK),
                ("coverage", is_covered, part),
                ("coverage_by_group", is_covered, is_drawn),
            ]
            if part.any()
        }
        hits, among = np.array(list(wanted.values())).swapaxes(0, 1)
        found = shares(hits, among, groups, resamples)
        rows += [(split, *key, each.sum(), *values) for key, each, values in zip(wanted, among, found, strict=True)]
    return pd.DataFrame(rows, columns=["split", "class", "metric", "images", "value", "ci_low", "ci_high"])

"""The user's verdicts on links, as `review.html` saves them or as typed into a table."""

import os
from pathlib import Path

import pandas as pd

from skinfold.datasets.tables.columns import squeezed
from skinfold.datasets.tables.reader import read_table
from skinfold.errors import InputError
from skinfold.files import unescaped
from skinfold.leakage.groups import first_alike

ACCEPT, REJECT = "accept", "reject"
MANUAL = "manual"
COLUMNS = ["path_a", "path_b", "decision", "key_a", "key_b"]

_DECISIONS = {"accept": ACCEPT, "accepted": ACCEPT, "reject": REJECT, "rejected": REJECT, "": ""}


def read_review(path: Path) -> pd.DataFrame:
    """The rows that have a decision, with `COLUMNS`."""
    names = {squeezed(name): name for name in COLUMNS}
    table = read_table(path).rename(columns=lambda column: names.get(squeezed(column), column))
    if not set(COLUMNS[:3]) <= set(table.columns):
        raise InputError(f"{path.name} needs the columns path_a, path_b and decision. Save it from review.html.")
    table = table.reindex(columns=COLUMNS, fill_value="").map(unescaped)
    for number, decision in table["decision"].items():
        if decision.lower() not in _DECISIONS:
            raise InputError(f'{path.name}, row {number}: the decision is "{decision}". Write accept or reject.')
    table["decision"] = [_DECISIONS[decision.lower()] for decision in table["decision"]]
    return table[table["decision"].ne("")]


def apply_review(images: pd.DataFrame, links: pd.DataFrame, review: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """`links` with a `decision` column and any that the user added; and how many verdicts name absent images.

    An image is found by its content's key, so verdicts outlive a move or a renaming. A later verdict wins.
    """
    first = first_alike(images)
    by_key, by_path = (dict(zip(images[column], first, strict=True)) for column in ("key", "path"))

    def row_of(key: str, path: str) -> int | None:
        found = by_key.get(key.lower()) if key else by_path.get(os.path.abspath(path.replace("\\", os.sep)))
        if found is None and not key:
            raise InputError(f'The review names "{path}", which is not among the images. Use the paths in images.csv.')
        return found

    verdicts, absent = {}, 0
    for row in review.itertuples():
        a, b = row_of(row.key_a, row.path_a), row_of(row.key_b, row.path_b)
        if a is None or b is None:
            absent += 1
        elif a != b:
            verdicts[min(a, b), max(a, b)] = row.decision
        elif row.decision == REJECT:
            raise InputError(
                f"The review rejects the link between {row.path_a} and {row.path_b}, but their pixels are identical. "
                "Remove that row."
            )
    links = links.assign(decision=[verdicts.pop(pair, "") for pair in zip(links["a"], links["b"], strict=True)])
    added = [{"a": a, "b": b, "kind": MANUAL, "score": 1.0, "decision": each} for (a, b), each in verdicts.items()]
    return (pd.concat([links, pd.DataFrame(added)], ignore_index=True) if added else links), absent

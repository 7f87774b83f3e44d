"""The user's verdicts on links, as `review.html` saves them or as typed into a table."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from skinfold.datasets.tables.columns import squeezed
from skinfold.datasets.tables.reader import read_table
from skinfold.errors import InputError, counted
from skinfold.files import unescaped
from skinfold.leakage.groups import first_alike

ACCEPT, REJECT, UNDO = "accept", "reject", "undo"
MANUAL = "manual"
COLUMNS = ["path_a", "path_b", "decision", "key_a", "key_b", "decided_at"]

_DECISIONS = {"accept": ACCEPT, "accepted": ACCEPT, "reject": REJECT, "rejected": REJECT, UNDO: UNDO, "": ""}


def read_review(path: Path) -> pd.DataFrame:
    """The rows that have a decision, with `COLUMNS`. One that does not say when it was made is as old as its file."""
    names = {squeezed(name): name for name in COLUMNS}
    table = read_table(path).rename(columns=lambda column: names.get(squeezed(column), column))
    if not set(COLUMNS[:3]) <= set(table.columns):
        raise InputError(f"{path.name} needs the columns path_a, path_b and decision. Save it from review.html.")
    table = table.reindex(columns=COLUMNS, fill_value="").map(unescaped)
    for number, decision in table["decision"].items():
        if decision.lower() not in _DECISIONS:
            raise InputError(
                f'{path.name}, row {number}: the decision is "{decision}". Write accept or reject, or undo.'
            )
    table["decision"] = [_DECISIONS[decision.lower()] for decision in table["decision"]]
    times = pd.to_datetime(table["decided_at"], format="ISO8601", utc=True, errors="coerce").dt.as_unit("ms")
    times = times.fillna(pd.Timestamp(path.stat().st_mtime_ns, tz="UTC").floor("ms"))
    table["decided_at"] = times.dt.strftime("%Y-%m-%dT%H:%M:%S.%f").str[:-3] + "Z"  # as a browser writes it
    return table[table["decision"].ne("")]


def apply_review(images: pd.DataFrame, links: pd.DataFrame, review: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """`links` with a `decision` and when it was made, and any that the user added; and what to tell the user.

    The newest decision on a pair wins. `review` marks those of the file that was given just now as `is_given`.
    """
    rows = review.assign(pair=_pairs(images, review)).sort_values("decided_at", kind="stable")
    absent, rows = rows["pair"].isna().sum(), rows.dropna(subset="pair")
    latest = {row.pair: (row.decision.replace(UNDO, ""), row.decided_at) for row in rows.itertuples()}
    notes = [f"The review has {counted(absent, 'decision')} on images that are not in this data."] * bool(absent)
    if len(given := rows[rows["is_given"].astype(bool)]):
        before = {row.pair: row.decision.replace(UNDO, "") for row in rows.itertuples() if not row.is_given}
        asked = {row.pair: row.decision.replace(UNDO, "") for row in given.itertuples()}
        changed = sum(latest[pair][0] != before.get(pair, "") for pair in asked)
        notes.append(f"Read {counted(len(asked), 'decision')} from the review, of which {changed:,} changed a link.")
        if older := sum(latest[pair][0] != each for pair, each in asked.items()):
            notes.append(
                f"{counted(older, 'of them was', 'of them were')} not applied, because this study has a newer decision "
                "on the same link. To go back, decide again in review.html."
            )
    known = [latest.pop(pair, ("", "")) for pair in zip(links["a"], links["b"], strict=True)]
    links = links.assign(decision=[each for each, _ in known], decided_at=[each for _, each in known])
    added = [
        {"a": a, "b": b, "kind": MANUAL, "score": 1.0, "decision": decision, "decided_at": time}
        for (a, b), (decision, time) in latest.items()
        if decision and a != b
    ]
    return (pd.concat([links, pd.DataFrame(added)], ignore_index=True) if added else links), notes


def _pairs(images: pd.DataFrame, review: pd.DataFrame) -> pd.Series:
    """Each decision's two rows of `images`, or None if either is absent.

    Content keys let decisions outlive a move. A path that is here comes first, as a new row may have another's keys.
    """
    first = first_alike(images)
    by_key, by_path = (dict(zip(images[column], first, strict=True)) for column in ("key", "path"))

    def row_of(key: str, path: str) -> int | None:
        found = by_path.get(os.path.abspath(path.replace("\\", os.sep)))
        if found is None and not key:
            raise InputError(f'The review names "{path}", which is not among the images. Use the paths in images.csv.')
        return by_key.get(key.lower()) if found is None or (key and key.lower() not in by_key) else found

    def pair(row: Any) -> tuple[int, int] | None:
        a, b = row_of(row.key_a, row.path_a), row_of(row.key_b, row.path_b)
        if a is None or b is None:
            return None
        if a == b and row.decision == REJECT:
            raise InputError(
                f"The review rejects the link between {row.path_a} and {row.path_b}, but their pixels are identical. "
                "Remove that row."
            )
        return min(a, b), max(a, b)

    return pd.Series(map(pair, review.itertuples()), review.index, object)

"""The user's decisions on links and labels, as `review.html` saves them or as typed into a table."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skinfold.datasets.labels.classes import find_class
from skinfold.datasets.tables.columns import squeezed
from skinfold.datasets.tables.reader import read_table
from skinfold.errors import InputError, counted
from skinfold.files import unescaped
from skinfold.leakage.groups import first_alike

ACCEPT, REJECT, UNDO = "accept", "reject", "undo"
RELABEL, EXCLUDE = "relabel", "exclude"  # of one image, and so with no path_b
MANUAL = "manual"
COLUMNS = ["path_a", "path_b", "decision", "key_a", "key_b", "decided_at", "label"]

_DECISIONS = {"accept": ACCEPT, "accepted": ACCEPT, "reject": REJECT, "rejected": REJECT, "": ""} | {
    each: each for each in (UNDO, RELABEL, EXCLUDE)
}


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
    for row in table[table["decision"].ne("") & table["decision"].ne(UNDO)].itertuples():
        if (row.decision in (RELABEL, EXCLUDE)) == bool(row.path_b or row.key_b) or (
            row.decision == RELABEL and not row.label
        ):
            raise InputError(
                f"{path.name}, row {row.Index}: accept and reject need two images. exclude needs only path_a, and "
                "relabel needs only path_a and a label."
            )
    times = pd.to_datetime(table["decided_at"], format="ISO8601", utc=True, errors="coerce").dt.as_unit("ms")
    times = times.fillna(pd.Timestamp(path.stat().st_mtime_ns, tz="UTC").floor("ms"))
    table["decided_at"] = times.dt.strftime("%Y-%m-%dT%H:%M:%S.%f").str[:-3] + "Z"  # as a browser writes it
    return table[table["decision"].ne("")]


def apply_review(images: pd.DataFrame, links: pd.DataFrame, review: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """`links` with a `decision` and when it was made, and any that the user added; and what to tell the user.

    The newest decision on a pair wins. `review` marks those of the file that was given just now as `is_given`.
    """
    rows = review[~_is_of_a_label(review)]
    latest, notes = _newest(rows.assign(subject=_pairs(images, rows)), "link")
    known = [latest.pop(pair, ("", "")) for pair in zip(links["a"], links["b"], strict=True)]
    links = links.assign(decision=[each for each, _ in known], decided_at=[each for _, each in known])
    added = [
        {"a": a, "b": b, "kind": MANUAL, "score": 1.0, "decision": decision, "decided_at": time}
        for (a, b), (decision, time) in latest.items()
        if decision and a != b
    ]
    return (pd.concat([links, pd.DataFrame(added)], ignore_index=True) if added else links), notes


def label_revisions(images: pd.DataFrame, review: pd.DataFrame, together: np.ndarray) -> tuple[pd.DataFrame, list[str]]:
    """Each image's `revision`, which is "", "exclude" or "relabel:" and a class, and when it was decided.

    Images with one number in `together`, such as the copies of a photograph, share it.
    """
    rows, classes = review[_is_of_a_label(review)], sorted(set(images["label"]) - {""})
    pairs = _pairs(images, rows.assign(path_b=rows["path_a"], key_b=rows["key_a"]))
    subjects = pd.Series([pair and int(together[pair[0]]) for pair in pairs], rows.index, object)
    decisions = [
        f"{RELABEL}:{find_class(row.label, classes, 'The review')}"
        if row.decision == RELABEL and pair
        else row.decision
        for row, pair in zip(rows.itertuples(), pairs, strict=True)
    ]
    latest, notes = _newest(rows.assign(subject=subjects, decision=decisions), "label")
    return pd.DataFrame([latest.get(each, ("", "")) for each in together], columns=["revision", "revised_at"]), notes


def _is_of_a_label(review: pd.DataFrame) -> pd.Series:
    return review["path_b"].eq("") & review["key_b"].eq("")


def _newest(rows: pd.DataFrame, noun: str) -> tuple[dict[Any, tuple[str, str]], list[str]]:
    """The decision on each `subject`, with its time; and what to tell the user."""
    absent, rows = rows["subject"].isna().sum(), rows.dropna(subset="subject").sort_values("decided_at", kind="stable")
    rows = rows.assign(decision=rows["decision"].replace(UNDO, ""))
    latest = {row.subject: (row.decision, row.decided_at) for row in rows.itertuples()}
    notes = [f"The review has {counted(absent, 'decision')} on images that are not in this data."] * bool(absent)
    if asked := {row.subject: row.decision for row in rows.itertuples() if row.is_given}:
        before = {row.subject: row.decision for row in rows.itertuples() if not row.is_given}
        changed = sum(latest[subject][0] != before.get(subject, "") for subject in asked)
        notes.append(f"Read {counted(len(asked), 'decision')} from the review, of which {changed:,} changed a {noun}.")
        if older := sum(latest[subject][0] != each for subject, each in asked.items()):
            notes.append(
                f"{counted(older, 'of them was', 'of them were')} not applied, because this study has a newer decision "
                f"on the same {noun}. To go back, decide again in review.html."
            )
    return latest, notes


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

"""Matching a table's labels with its probabilities, for `skinfold score`."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from skinfold.datasets.labels.classes import OTHER, Positive, find_class, is_negative, require_known
from skinfold.datasets.labels.diagnoses import name_key, same_class
from skinfold.datasets.labels.resolver import Classes, Labels
from skinfold.datasets.spelling import spelling_key
from skinfold.datasets.tables.predictions import SEVERAL_MODELS, Predicted
from skinfold.errors import InputError, quoted
from skinfold.recipe.settings import Recipe
from skinfold.splits.checks import MAX_CLASSES


@dataclass(frozen=True)
class Classified:
    """`rows` has the table's own roles, with `label` and `predicted` as classes, `given_label`, and each `p_<class>`.

    A row's `reason` says why it cannot be scored.
    """

    classes: list[str]
    rows: pd.DataFrame
    notes: list[str]


def classify(table: Predicted, read: Labels, recipe: Recipe) -> Classified:
    rows, positive, has_many = table.rows, None, table.probabilities.shape[1] > 2
    if (detected := recipe.detected).asked:
        table, mapped, positive = _pooled(table, read.names, detected)
        read = replace(read, names=mapped)
    given = rows["label"].map({"": ""} | read.given)
    labels = given.map({"": ""} | read.names)
    if not (names := sorted(set(labels) - {""})):
        raise InputError(f"{table.name} has no row with a label.")
    stated = _summing_to_one(table) if table.probabilities.shape[1] > 1 else _of_both(table, names, positive)
    as_labelled = {spelling_key(name): name for name in names}  # P_MPOX is of the label "mpox"
    stated = stated.rename(columns=lambda name: name if name in names else as_labelled.get(spelling_key(name), name))
    if not stated.columns.is_unique:
        raise InputError(f"{table.name} has two columns of probabilities for one class: {quoted(stated.columns)}.")
    chosen = find_class(positive, stated.columns, "--positive") if positive else None
    is_merged = table.probabilities.shape[1] == 1 or chosen

    matcher = Classes(list(stated), detected, chosen or "", OTHER if is_merged and OTHER in stated else "")
    as_class = matcher.match(read)
    for text in sorted(text for text in as_class if not as_class[text]):
        raise InputError(
            f'{table.name} has the label "{text}", but probabilities only of {quoted(stated.columns)}. '
            f'Map it with --set "labels.{text}=CLASS", or leave its rows out with --set "labels.{text}=".'
        )
    as_label = {name_key(text): name for text, name in as_class.items()}
    said = {
        text: as_label.get(name_key(text)) or replace(matcher, rest="").class_of(text)
        for text in set(rows["predicted"]) - {""}
    }
    for text in sorted(text for text in said if not said[text]):
        raise InputError(
            f'{table.name} has the prediction "{text}", but probabilities only of {quoted(stated.columns)}. '
            "Write the predictions as the labels are written, or remove that column."
        )
    likeliest = stated.columns[stated.fillna(0).to_numpy().argmax(axis=1)]
    unscored = [given.eq(""), labels.eq(""), stated.isna().any(axis=1)]
    rows = rows.assign(
        given_label=given,
        label=given.map(as_class).fillna("").astype(str),
        predicted=rows["predicted"].map(said).astype(object).fillna(pd.Series(likeliest, rows.index)).astype(str),
        reason=np.select(unscored, ["no label", "its class is left out", "no probabilities"], ""),
    )
    if chosen and has_many:
        stated = pd.DataFrame({OTHER: 1 - stated[chosen], chosen: stated[chosen]})
        rows = rows.assign(**{name: rows[name].where(rows[name].eq(chosen), OTHER) for name in ("label", "predicted")})
        matcher, as_class = replace(matcher, rest=OTHER), {k: v if v == chosen else OTHER for k, v in as_class.items()}
    classes = list(stated)
    if chosen:
        classes.sort(key=chosen.__eq__)
    elif not table.is_ours and table.probabilities.shape[1] > 1:
        classes = recipe.ordered(rows["label"].value_counts().reindex(classes, fill_value=0).to_dict())
    notes = read.notes + matcher.contents(read, as_class, "row")
    return Classified(classes, rows.join(stated[classes].add_prefix("p_")), notes)


def _pooled(table: Predicted, mapped: dict[str, str], detected: Positive) -> tuple[Predicted, dict[str, str], str]:
    """The positive classes as one, in the labels and in the probabilities; and its name."""
    labels, stated = set(mapped.values()) - {""}, table.probabilities
    if detected.is_any_cancer and not detected.malignant:
        require_known(name for name in labels if len(labels) > 2 or not is_negative(name))
    name, members = detected.pooled(sorted(labels) + [each for each in stated if each and each not in labels])
    own = [each for each in stated if each in members]
    if len(own) > 1 or (own and len(members & labels) > 1 and stated.shape[1] > 1):
        stated = stated.drop(columns=own).assign(**{name: stated[own].sum(axis=1, skipna=False)})
    elif own and len(detected.asked) > 1:
        raise InputError(
            f'{table.name} has probabilities of "{own[0]}" alone, so it cannot be pooled with another class.'
        )
    elif own:
        stated = stated.rename(columns={own[0]: name})
    mapped = {old: name if new in members else new for old, new in mapped.items()}
    return replace(table, probabilities=stated), mapped, name


def _summing_to_one(table: Predicted) -> pd.DataFrame:
    stated = table.probabilities
    if stated.shape[1] > MAX_CLASSES:
        raise InputError(
            f"{table.name} has probabilities of {stated.shape[1]:,} classes, over the limit of {MAX_CLASSES}."
        )
    totals = stated.sum(axis=1, skipna=False)
    for row, total in totals[(totals - 1).abs() > 0.01 + 0.005 * stated.shape[1]].items():  # rounding to two places
        raise InputError(
            f"{table.name}, row {row}: the probabilities of {quoted(stated.columns)} add up to {total:.3g}, not 1. "
            f"Give one for each class. {SEVERAL_MODELS}"
        )
    return stated.div(totals.where((totals - 1).abs() > 1e-9, 1), axis=0)


def _of_both(table: Predicted, labels: list[str], positive: str | None) -> pd.DataFrame:
    """From one column, of the class in its heading, or else of the positive one."""
    ((heading, stated),) = table.probabilities.items()
    negative = [name for name in labels if is_negative(name)]
    if heading and not (own := same_class(heading, labels)):
        raise InputError(
            f'{table.name} has probabilities of "{heading}", but its labels are {quoted(labels)}. '
            f'Say which of those it is, with --set "labels.LABEL={heading}".'
        )
    if not heading and not positive and (len(labels), len(negative)) != (2, 1):
        raise InputError(
            f"{table.name} has one column of probabilities. Say which of {quoted(labels)} it is of: --positive CLASS."
        )
    if not heading:
        own = find_class(positive, labels, "--positive") if positive else next(iter(set(labels) - set(negative)))
        if stated.min() >= 0.5 and table.rows["predicted"].nunique() > 1:
            raise InputError(
                f"The probabilities in {table.name} are all 0.5 or more, so they may be of each row's predicted class. "
                f'Give those of "{own}", in a column named "p_{own}".'
            )
    rest = [name for name in labels if name != own]
    return pd.DataFrame({rest[0] if len(rest) == 1 else OTHER: 1 - stated, own: stated})

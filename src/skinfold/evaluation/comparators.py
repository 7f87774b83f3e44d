"""What a model should beat: a recorded diagnosis, and a model that sees no image."""

from dataclasses import astuple, replace
from difflib import get_close_matches

import numpy as np
import pandas as pd

from skinfold.datasets.labels.classes import EITHER, Positive
from skinfold.datasets.labels.diagnoses import class_for, is_listed, name_key
from skinfold.datasets.tables.columns import harmonised, named
from skinfold.datasets.tables.values import as_dates, as_levels, as_numbers, is_dated, is_numeric
from skinfold.decisions.rule import decide, fit_class_weights
from skinfold.errors import InputError, quoted
from skinfold.evaluation.cases import Cases
from skinfold.results.names import BASELINE, CV, HOLDOUT
from skinfold.results.predictions import as_arrays
from skinfold.splits.stratify import assign_folds
from skinfold.stats.differences import paired_difference
from skinfold.stats.intervals import groups_behind, proportion_interval, resampled_metrics

ANOTHER = -1  # a diagnosis that is none of the classes

_COLUMNS = (
    "split rival images groups metric model value ci_low ci_high difference difference_ci_low difference_ci_high p"
)
_LEAST_ROWS = 5  # of a level of the baseline's; rarer ones are too near to ids


def recorded_classes(column: pd.Series, classes: list[str], class_of: dict[str, str]) -> pd.Series:
    """The recorded diagnoses as class numbers, without the blanks. `class_of` has each of the data's own labels."""
    class_of, recorded, numbers = {name: name for name in classes} | class_of, as_levels(column), {}
    for text in sorted(set(recorded) - {""}):
        pooling = (name for name in classes if Positive(name.split(EITHER)).covers(text))
        found = class_for(text, class_of) or next(pooling, None)
        near = get_close_matches(name_key(text), keys := {name_key(name): name for name in class_of}, 1, 0.8)
        if found is None and near and not is_listed(text):
            raise InputError(
                f'--compare: "{text}", in the column "{column.name}", is no class, but is near "{keys[near[0]]}". '
                "Correct it, or call it something else if it is another diagnosis."
            )
        numbers[text] = classes.index(class_of[found]) if found and class_of[found] in classes else ANOTHER
    if max(numbers.values(), default=ANOTHER) < (len(classes) == 2):
        wanted = quoted(classes[len(classes) == 2 :])
        raise InputError(
            f'--compare: the column "{column.name}" never says {wanted}; it has {quoted(numbers) or "only blanks"}. '
            "Write its diagnoses as the labels are written."
        )
    return recorded[recorded.ne("")].map(numbers)


def comparator_table(cases: Cases, recorded: dict[str, pd.Series]) -> pd.DataFrame:
    """On the images that have a recorded diagnosis. One outside the classes is wrong or, of two classes, negative."""
    table, is_binary = [], len(cases.classes) == 2
    for name, theirs in recorded.items():
        if (rows := cases.rows[cases.rows["path"].isin(theirs.index)]).empty:
            continue
        ours, said = as_arrays(rows, cases.classes), theirs[rows["path"]].to_numpy()
        if is_binary:
            comparator = replace(ours, predicted=said.clip(0))
        else:
            with_another = np.pad(ours.probabilities, ((0, 0), (0, 1)))
            comparator = replace(ours, predicted=said % (ours.classes + 1), probabilities=with_another)
        of_ours, of_comparator = (resampled_metrics(each, cases.resamples) for each in (ours, comparator))
        for metric in ("accuracy", "recall", "specificity", "f1"):
            a, b, parts = of_ours[metric, None], of_comparator[metric, None], groups_behind(comparator, metric, None)
            values = a[0], b[0], *proportion_interval(b, *parts), *astuple(paired_difference(a, b, parts))
            table.append((cases.split, name, len(rows), rows["group"].nunique(), metric, *values))
    return pd.DataFrame(table, columns=_COLUMNS.split())


def baseline_predictions(
    rows: pd.DataFrame, attributes: pd.DataFrame, columns: list[str], classes: list[str]
) -> pd.DataFrame:
    """A logistic regression on `columns`, for one model's `rows` of every split. It never trains on a row's group.

    It takes a split's own folds, or else makes five. For a holdout it trains on the cross-validated rows.
    """
    known = attributes.loc[rows["path"], [named(attributes, name, "--baseline") for name in columns]]
    inputs = pd.concat([_encoded(harmonised(known[name])) for name in dict.fromkeys(known)], axis=1).to_numpy(float)
    labels, groups, splits = pd.Index(classes).get_indexer(rows["label"]), rows["group"].to_numpy(str), rows["split"]
    probabilities, predicted = np.empty((len(rows), len(classes))), np.empty(len(rows), int)
    for split in splits.unique():
        here = splits.eq(split).to_numpy()
        folds = np.where(here, rows["fold"].fillna(0).to_numpy(int), -1)
        if split == HOLDOUT and splits.eq(CV).any():
            masks = [(splits.eq(CV).to_numpy(), here)]
        else:
            if len(set(folds[here])) == 1:
                folds[here] = assign_folds(labels[here], groups[here], 5, 0)
            masks = [(here & (folds != each), folds == each) for each in set(folds[here])]
        for train, test in masks:
            train = train & ~np.isin(groups, groups[test])
            probabilities[test], predicted[test] = _fitted(inputs[train], labels[train], inputs[test], len(classes))
    stated = dict(zip((f"p_{name}" for name in classes), probabilities.T, strict=True))
    return rows.assign(model=BASELINE, predicted=np.array(classes)[predicted], **stated)


def _encoded(column: pd.Series) -> pd.DataFrame:
    """Numbers by their rank and its square, with a flag for a blank; anything else by level. No label is used."""
    if is_dated(column) or (is_numeric(column) and column.nunique() > 6):
        rank = (as_dates(column) if is_dated(column) else as_numbers(column)).rank(pct=True) * 2 - 1
        return pd.concat([2 * rank.fillna(0), 2 * rank.fillna(0) ** 2, rank.isna()], axis=1)
    levels = as_levels(column)
    counts = levels.value_counts()[:50]
    return pd.get_dummies(levels.where(levels.isin(counts.index[counts >= _LEAST_ROWS]), ""))


def _fitted(inputs: np.ndarray, labels: np.ndarray, new: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.linear_model import LogisticRegression  # a second to import

    present, stated = np.unique(labels), np.full((len(inputs) + len(new), classes), 1e-6)
    if len(present) > 1:
        model = LogisticRegression(max_iter=1000).fit(inputs, labels)
        stated[:, present] += model.predict_proba(np.vstack([inputs, new]))
    else:
        stated[:, present] += 1
    own, stated = np.split(stated / stated.sum(axis=1, keepdims=True), [len(inputs)])
    return stated, decide(stated, fit_class_weights(own, labels, "f1"))

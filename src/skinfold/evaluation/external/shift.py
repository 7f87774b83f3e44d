"""Why a model does differently elsewhere: its figures and its patients there, beside those at home."""

import numpy as np
import pandas as pd

from skinfold.datasets.tables.columns import Role, role_of
from skinfold.decisions.correction import CHANGES, RECALIBRATED, fit_change
from skinfold.evaluation.subgroups.levels import levels_of
from skinfold.model.bundle import Home
from skinfold.results.predictions import as_arrays
from skinfold.results.types import SHIFT_COLUMNS, ModelScores
from skinfold.splits.stratify import assign_folds

_ROLES = {Role.AGE: "age", Role.SEX: "sex", Role.SKIN_TYPE: "skin type", Role.BODY_SITE: "body site"}


def home_of(result: ModelScores) -> Home:
    """From the hardest test that the model had."""
    tested, described = result.tested(), result.of_split(result.characteristics)
    population = {
        _ROLES[role]: dict(zip(rows["subgroup"], rows["images"] / len(tested), strict=True))
        for column, rows in described.groupby("column")
        if (role := role_of(str(column))) in _ROLES
    }
    return Home(
        images=len(tested),
        metrics=_figures(result)["value"].dropna().to_dict(),
        shares=tested["label"].value_counts(normalize=True).to_dict(),
        sensitivities=_sensitivities(result)["value"].dropna().to_dict(),
        population=population,
    )


def shift_table(result: ModelScores, home: Home | None, attributes: pd.DataFrame) -> pd.DataFrame:
    """Without a `home`, as for a model folder of format 1, that column is blank."""
    tested, rows = result.tested(), []
    groups, shares = tested.groupby("label")["group"].nunique(), tested["label"].value_counts(normalize=True)
    home = home or Home(images=0, metrics={}, shares={}, sensitivities={}, population={})
    for name, *here in _figures(result).itertuples():
        rows.append(("metric", name, "", tested["group"].nunique(), home.metrics.get(name), *here))
    for name, *here in _sensitivities(result).dropna(subset="value").itertuples():
        rows.append(("sensitivity", name, "", groups[name], home.sensitivities.get(name), *here))
    for name in result.class_names:
        rows.append(("population", "class", name, groups.get(name, 0), home.shares.get(name), shares.get(name, 0)))
    known = attributes.loc[tested["path"]].set_axis(tested.index)
    for title, column in {_ROLES[role]: each for each in known if (role := role_of(each)) in _ROLES}.items():
        levels, there = levels_of(known[column], tested["group"]), home.population.get(title, {})
        here = levels.value_counts(normalize=True, sort=False)
        for level in dict.fromkeys([*here.index[here > 0], *there]):
            count = tested["group"][levels.eq(level)].nunique()
            rows.append(("population", title, level, count, there.get(level, 0 if there else None), here.get(level, 0)))
    if set(shares.index) <= set(home.sensitivities):
        expected = sum(share * home.sensitivities[name] for name, share in shares.items())
        actual, recalibrated = result.metric("accuracy")["value"], _recalibrated_accuracy(tested, result.class_names)
        regained = max(0.0, min(recalibrated, expected) - actual)
        parts = {"class mix": home.metrics["accuracy"] - expected, "calibration": regained}
        parts["the rest"] = expected - actual - regained
        rows += [("cause", name, "", None, None, each) for name, each in parts.items()]
    table = pd.DataFrame([[*row, *[None] * (len(SHIFT_COLUMNS) - len(row))] for row in rows], columns=SHIFT_COLUMNS)
    return table.astype(dict.fromkeys(SHIFT_COLUMNS[3:], float))


def _figures(result: ModelScores) -> pd.DataFrame:
    found = {name: result.metric(name) for name in ("accuracy", "auc", "ece")}
    referral = result.of_split(result.referral_metrics).query("rule == 'referral' and `class` == ''")
    found |= {f"referral_{row['metric']}": row for _, row in referral[:2].iterrows()}
    found["unlike"] = result.of_split(result.outcome_metrics).query("metric == 'unlike' and `class` == ''").iloc[0]
    return pd.DataFrame({name: row[["value", "ci_low", "ci_high"]] for name, row in found.items()}, dtype=float).T


def _sensitivities(result: ModelScores) -> pd.DataFrame:
    rows = result.of_split(result.class_metrics).groupby(["model", "metric"]).get_group((result.lead, "recall"))
    return rows.set_index("class")[["value", "ci_low", "ci_high"]]


def _recalibrated_accuracy(tested: pd.DataFrame, classes: list[str]) -> float:
    """With a temperature and offsets that are cross-validated on these images."""
    rows, change = as_arrays(tested, classes), next(each for each in CHANGES if each.name == RECALIBRATED)
    log_p, targets, none = (
        np.log(rows.probabilities.clip(1e-12)),
        np.eye(len(classes))[rows.labels],
        rows.probabilities[:, :0],
    )
    folds, called = assign_folds(rows.labels, rows.groups, 5, 0), np.empty_like(rows.labels)
    for out in (folds == each for each in np.unique(folds)):
        called[out] = fit_change(change, log_p[~out], none[~out], targets[~out])(log_p[out], none[out]).argmax(axis=1)
    return float((called == rows.labels).mean())

"""The one path from predictions to result tables, for `run`, `validate` and `score`."""

from collections import defaultdict

import numpy as np
import pandas as pd

from skinfold.datasets.tables.columns import named
from skinfold.datasets.tables.values import as_dates, is_dated
from skinfold.evaluation.cases import Cases
from skinfold.evaluation.comparators import baseline_predictions, comparator_table, recorded_classes
from skinfold.evaluation.fold_tests import fold_tests
from skinfold.evaluation.mistakes import mistake_table
from skinfold.evaluation.models import model_tables
from skinfold.evaluation.operating import operating_tables
from skinfold.evaluation.outcomes import outcome_table
from skinfold.evaluation.referral import referral_table
from skinfold.evaluation.subgroups.levels import levels_of, subgroup_columns
from skinfold.evaluation.subgroups.tables import subgroup_tables
from skinfold.recipe.settings import AnalysisSettings, Recipe
from skinfold.results.names import CV, ENSEMBLE


def check_analysis(attributes: pd.DataFrame, labels: pd.Series, classes: list[str], settings: AnalysisSettings) -> None:
    """Refuse, before any slow work, a column that is not there or cannot be read."""
    for name in subgroup_columns(attributes, settings.subgroups):
        levels_of(attributes[name], labels)
    for name in settings.baseline:
        if is_dated(column := attributes[named(attributes, name, "--baseline")]):
            as_dates(column)
    _recorded(attributes, labels, classes, settings)


def evaluate(
    predictions: pd.DataFrame,
    attributes: pd.DataFrame,
    classes: list[str],
    recipe: Recipe,
    primary: str = ENSEMBLE,
    *,
    outcomes: pd.DataFrame | None = None,
    referrals: pd.DataFrame | None = None,
    spread: pd.DataFrame | None = None,
) -> dict[str, pd.DataFrame]:
    """Splits are never pooled. `attributes` is indexed by path, and has a `given_label`.

    Only skinfold's own models have `outcomes` and `referrals`, and a `spread` over the fold models on held-out data.
    """
    settings = recipe.with_analysis(subgroups=[*filter(None, [recipe.folds_by]), *recipe.analysis.subgroups]).analysis
    rows = predictions[predictions["model"].eq(primary)]
    by_path = rows.drop_duplicates("path").set_index("path")
    recorded = _recorded(attributes, by_path["label"], classes, settings)
    attributes, groups = attributes.loc[by_path.index], by_path["group"]
    if settings.baseline:
        baseline = baseline_predictions(rows, attributes, settings.baseline, classes)
        predictions = pd.concat([predictions, baseline], ignore_index=True)
    cancers = [] if referrals is None else list(referrals["label"][referrals["malignant"].eq(1)].unique())
    tables = defaultdict(list, predictions=[predictions])
    for split, own in predictions.groupby("split", sort=False):
        cases = Cases(
            str(split),
            classes,
            own,
            attributes,
            groups,
            primary,
            settings,
            recipe.resamples,
            cancers,
            outcomes is not None,
        )
        referred = None if referrals is None else referrals[referrals["split"].eq(split)]
        found = model_tables(cases) | operating_tables(cases, referred) | subgroup_tables(cases)
        found |= {"rivals": comparator_table(cases, recorded), "mistakes": mistake_table(cases)}
        if outcomes is not None and split != CV:
            found |= {name: _with_spread(found[name], spread) for name in ("metrics", "class_metrics")}
        for name, table in found.items():
            tables[name].append(table)
        if settings.fold_tests:
            tables["comparisons"].append(fold_tests(cases))
    if outcomes is not None and referrals is not None:
        tables |= {"referrals": [referrals], "referral_metrics": [referral_table(referrals, classes, recipe)]}
        tables |= {"outcomes": [outcomes], "outcome_metrics": [outcome_table(outcomes, classes, recipe.resamples)]}
    return {name: _joined(parts) for name, parts in tables.items()}


def _with_spread(table: pd.DataFrame, spread: pd.DataFrame | None) -> pd.DataFrame:
    names = pd.MultiIndex.from_frame(table.reindex(columns=["model", "class", "metric"], fill_value=""))
    mean, sd = (np.nan, np.nan) if spread is None else spread.reindex(names).to_numpy().T
    return table.assign(fold_mean=mean, fold_sd=sd)


def _joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """An empty table has no types, and would turn the others' numbers into objects."""
    return pd.concat([each for each in tables if len(each)] or tables[:1], ignore_index=True)


def _recorded(
    attributes: pd.DataFrame, labels: pd.Series, classes: list[str], settings: AnalysisSettings
) -> dict[str, pd.Series]:
    class_of = dict(zip(attributes["given_label"].loc[labels.index], labels, strict=True))
    names = [named(attributes, name, "--compare") for name in settings.compare]
    return {name: recorded_classes(attributes[name], classes, class_of) for name in names}

"""Every table that follows from predictions alone, whoever made them."""

from collections import defaultdict

import pandas as pd

from skinfold.analysis.cases import Cases
from skinfold.analysis.fold_tests import fold_tests
from skinfold.analysis.levels import levels_of, subgroup_columns
from skinfold.analysis.mistakes import mistake_table
from skinfold.analysis.models import model_tables
from skinfold.analysis.operating import operating_tables
from skinfold.analysis.rivals import baseline_predictions, diagnoses, rival_table
from skinfold.analysis.settings import AnalysisSettings
from skinfold.analysis.subgroups import subgroup_tables
from skinfold.datasets.columns import named
from skinfold.datasets.values import as_dates, is_dated


def check_analysis(attributes: pd.DataFrame, labels: pd.Series, classes: list[str], settings: AnalysisSettings) -> None:
    """Refuse, before any slow work, a column that is not there or cannot be read."""
    for name in subgroup_columns(attributes, settings.subgroups):
        levels_of(attributes[name], labels)
    for name in settings.baseline:
        if is_dated(column := attributes[named(attributes, name, "--baseline")]):
            as_dates(column)
    _recorded(attributes, labels, classes, settings)


def analyse(
    predictions: pd.DataFrame,
    attributes: pd.DataFrame,
    classes: list[str],
    lead: str,
    settings: AnalysisSettings,
    resamples: int,
    referrals: pd.DataFrame | None = None,
) -> dict[str, pd.DataFrame]:
    """`attributes` is indexed by path, and has a `given_label`. Splits are never pooled."""
    rows = predictions[predictions["model"].eq(lead)]
    by_path = rows.drop_duplicates("path").set_index("path")
    recorded = _recorded(attributes, by_path["label"], classes, settings)
    attributes = attributes.loc[by_path.index]
    if settings.baseline:
        baseline = baseline_predictions(rows, attributes, settings.baseline, classes)
        predictions = pd.concat([predictions, baseline], ignore_index=True)
    cancers = [] if referrals is None else list(referrals["label"][referrals["malignant"].eq(1)].unique())
    tables = defaultdict(list, predictions=[predictions])
    for split, own in predictions.groupby("split", sort=False):
        cases = Cases(str(split), classes, own, attributes, by_path["group"], lead, settings, resamples, cancers)
        referred = None if referrals is None else referrals[referrals["split"].eq(split)]
        found = model_tables(cases) | operating_tables(cases, referred) | subgroup_tables(cases)
        for name, table in (found | {"rivals": rival_table(cases, recorded), "mistakes": mistake_table(cases)}).items():
            tables[name].append(table)
        if settings.fold_tests:
            tables["comparisons"].append(fold_tests(cases))
    return {name: joined(parts) for name, parts in tables.items()}


def joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """An empty table has no types, and would turn the others' numbers into objects."""
    return pd.concat([each for each in tables if len(each)] or tables[:1], ignore_index=True)


def _recorded(
    attributes: pd.DataFrame, labels: pd.Series, classes: list[str], settings: AnalysisSettings
) -> dict[str, pd.Series]:
    class_of = dict(zip(attributes["given_label"].loc[labels.index], labels, strict=True))
    names = [named(attributes, name, "--compare") for name in settings.compare]
    return {name: diagnoses(attributes[name], classes, class_of) for name in names}

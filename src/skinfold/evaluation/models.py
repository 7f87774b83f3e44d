"""Every model's metrics, and each pair's difference, from one set of resamples."""

from dataclasses import asdict
from itertools import combinations

import numpy as np
import pandas as pd

from skinfold.evaluation.cases import Cases
from skinfold.results.names import MAJORITY, POOLED
from skinfold.results.predictions import folds_of
from skinfold.stats.differences import holm, paired_difference
from skinfold.stats.intervals import Estimate, Key, estimates_from, groups_behind, resampled_metrics
from skinfold.threads import in_threads

COMPARED = ("auc", "f1", "accuracy")

_PAIR_COLUMNS = ["model_a", "model_b", "test", "fold", "statistic", "p", "p_adjusted", "ci_low", "ci_high"]


def model_tables(cases: Cases) -> dict[str, pd.DataFrame]:
    shares = cases.rows["label"].value_counts(normalize=True).reindex(cases.classes, fill_value=0)
    tables = cases.by_model | {MAJORITY: cases.rows.assign(predicted=shares.idxmax(), **shares.add_prefix("p_"))}

    def measured(table: pd.DataFrame) -> tuple[dict[Key, Estimate], dict[str, np.ndarray]]:
        rows = cases.arrays_of(table)
        drawn = resampled_metrics(rows, cases.resamples)
        return estimates_from(drawn, rows, folds_of(table)), {metric: drawn[metric, None] for metric in COMPARED}

    found = dict(zip(tables, in_threads(measured, tables.values()), strict=True))
    metrics = pd.DataFrame(
        {"model": model, "split": cases.split, "class": None if of is None else cases.classes[of], "metric": metric}
        | asdict(each)
        for model, (estimates, _) in found.items()
        for (metric, of), each in estimates.items()
    )
    is_overall = metrics["class"].isna()
    return {
        "metrics": metrics[is_overall].drop(columns="class"),
        "class_metrics": metrics[~is_overall],
        "comparisons": _pairs({model: found[model][1] for model in cases.compared}, cases),
    }


def _pairs(drawn: dict[str, dict[str, np.ndarray]], cases: Cases) -> pd.DataFrame:
    """The primary model comes first in its pairs. Holm's correction is over all the pairs, for each metric."""
    pairs, rows = list(combinations(sorted(drawn, key=lambda model: model != cases.primary), 2)), []
    for metric in COMPARED:
        parts = groups_behind(cases.arrays, metric, None)
        found = [paired_difference(drawn[a][metric], drawn[b][metric], parts) for a, b in pairs]
        for pair, each, adjusted in zip(pairs, found, holm(np.array([each.p for each in found])), strict=True):
            tested = each.difference, each.p, adjusted, each.ci_low, each.ci_high
            rows.append((*pair, f"bootstrap_{metric}", POOLED, *tested))
    return pd.DataFrame(rows, columns=_PAIR_COLUMNS).assign(split=cases.split)

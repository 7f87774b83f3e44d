"""The published mpox benchmark's tests: every pair of models in every fold, with Bonferroni's correction."""

from collections.abc import Callable
from functools import partial
from itertools import combinations

import pandas as pd

from skinfold.evaluation.cases import Cases
from skinfold.results.names import BASELINE
from skinfold.results.predictions import as_arrays
from skinfold.stats import paired
from skinfold.stats.metrics import Predictions

_TESTS: dict[str, Callable[[Predictions, Predictions], paired.Outcome]] = {
    "mcnemar": paired.mcnemar,
    "permutation_f1": partial(paired.permutation_f1, seed=0),
    "wilcoxon": paired.wilcoxon,
    "delong": paired.delong,
}


def fold_tests(cases: Cases) -> pd.DataFrame:
    by_fold = {
        model: {str(fold): as_arrays(part, cases.classes) for fold, part in rows.groupby("fold")}
        for model, rows in cases.by_model.items()
        if model != BASELINE and model in cases.compared
    }
    pairs = list(combinations(by_fold, 2))
    rows = [
        (a, b, name, fold, *test(own, by_fold[b][fold]))
        for a, b in pairs
        for name, test in _TESTS.items()
        for fold, own in by_fold[a].items()
    ]
    table = pd.DataFrame(rows, columns=["model_a", "model_b", "test", "fold", "statistic", "p"])
    return table.assign(p_adjusted=(table["p"] * len(pairs)).clip(upper=1), split=cases.split)

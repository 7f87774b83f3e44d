"""The primary model as a test for each class: operating points, predictive values, net benefit, calibration, size."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from skinfold.decisions.abstention import one_of_each
from skinfold.evaluation.cases import Cases
from skinfold.results.names import CV, MALIGNANT, MARGIN
from skinfold.results.predictions import folds_of, group_numbers
from skinfold.stats import operating
from skinfold.stats.intervals import bootstrap, proportion_interval, shares
from skinfold.stats.slope import slope_and_intercept
from skinfold.threads import in_threads

_THRESHOLDS = np.arange(1, 100) / 100
_COLUMNS = {
    "operating_points": "fixed level threshold value ci_low ci_high",
    "thresholds": "sensitivity confidence groups groups_needed threshold specificity ci_low ci_high guarantee",
    "predictive_values": "prevalence ppv ppv_ci_low ppv_ci_high npv npv_ci_low npv_ci_high",
    "decision_curve": "threshold net_benefit act_on_all",
    "calibration": "slope slope_ci_low slope_ci_high intercept intercept_ci_low intercept_ci_high",
    "sample_size": "groups half_width groups_needed",
}

Rows = list[tuple]


@dataclass(frozen=True)
class Target:
    """One class against the rest. `called` is the model's own decision. Each table of `_COLUMNS` is a method."""

    name: str
    positive: np.ndarray
    score: np.ndarray
    called: np.ndarray
    groups: np.ndarray
    cases: Cases

    def operating_points(self) -> Rows:
        levels = self.cases.settings.levels
        points = partial(operating.roc_points, self.positive, self.score, self.groups, levels)
        drawn, rows = bootstrap(points, self.groups, self.cases.resamples), []
        for fixed, among in {"specificity": self.positive, "sensitivity": ~self.positive}.items():
            for level in levels if among.any() else []:
                values, threshold = drawn[fixed, level, "value"], drawn[fixed, level, "threshold"][0]
                interval = proportion_interval(values, np.bincount(self.groups[among]))
                rows.append((fixed, level, threshold, values[0], *interval))
        return rows

    def thresholds(self) -> Rows:
        aim = self.cases.settings.sensitivity, self.cases.settings.confidence
        groups = self.groups[self.positive]
        scores = self.score[self.positive][one_of_each(groups, 0 * groups, 0)]
        counts, threshold = (len(scores), operating.fewest_to_assure(*aim)), operating.assured_threshold(scores, *aim)
        if threshold is None:
            return [(*aim, *counts, *[np.nan] * 4, "too_few")]
        is_one_model = self.cases.split != CV and len(set(folds_of(self.cases.rows))) == 1
        (specificity,) = self._shares([self.score < threshold], [~self.positive])
        return [(*aim, *counts, threshold, *specificity, "if_unused" if is_one_model else "approximate")]

    def predictive_values(self) -> Rows:
        if self.positive.all():
            return []
        sensitivity, specificity = self._rates
        prevalences = self.cases.settings.prevalences
        found = {each: operating.predictive_values(sensitivity, specificity, each) for each in prevalences}
        return [(prevalence, *ppv, *npv) for prevalence, (ppv, npv) in found.items()]

    def decision_curve(self) -> Rows:
        curves = (operating.net_benefit(self.positive, each, _THRESHOLDS) for each in (self.score, 1 + 0 * self.score))
        return [] if self.positive.all() else list(zip(_THRESHOLDS, *curves, strict=True))

    def calibration(self) -> Rows:
        slope, intercept = slope_and_intercept(self.positive, self.score, self.groups)
        return [(*slope, *intercept)]

    def sample_size(self) -> Rows:
        sensitivity, groups = self._rates[0], len(set(self.groups[self.positive]))
        return [(groups, (sensitivity[2] - sensitivity[1]) / 2, operating.groups_to_pin(sensitivity, groups, MARGIN))]

    @cached_property
    def _rates(self) -> list[operating.Interval]:
        """Sensitivity and specificity."""
        return self._shares([self.called, ~self.called], [self.positive, ~self.positive])

    def _shares(self, hits: list[np.ndarray], among: list[np.ndarray]) -> list[operating.Interval]:
        return list(map(tuple, shares(np.array(hits), np.array(among), self.groups, self.cases.resamples)))


def operating_tables(cases: Cases, referrals: pd.DataFrame | None) -> dict[str, pd.DataFrame]:
    """Of two classes, for the positive one. Of more, `referrals` adds any cancer against the rest."""
    rows, targets = cases.arrays, []
    if referrals is not None and len(referrals) and rows.classes > 2:
        malignant, refer = (referrals[name].to_numpy(bool) for name in ("malignant", "refer"))
        risk = referrals["risk"].to_numpy()
        targets.append(Target(MALIGNANT, malignant, risk, refer, group_numbers(referrals), cases))
    for number, name in list(enumerate(cases.classes))[rows.classes == 2 :]:
        positive, called = rows.labels == number, rows.predicted == number
        targets.append(Target(name, positive, rows.probabilities[:, number], called, rows.groups, cases))
    targets = [each for each in targets if each.positive.any()]
    found = list(in_threads(lambda target: {table: getattr(target, table)() for table in _COLUMNS}, targets))
    tables = {}
    for name, columns in _COLUMNS.items():
        table = [(cases.split, each.name, *row) for each, own in zip(targets, found, strict=True) for row in own[name]]
        tables[name] = pd.DataFrame(table, columns=["split", "class", *columns.split()])
    return tables

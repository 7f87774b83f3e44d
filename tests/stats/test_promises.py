"""The statistics that a reviewer asks for: against other implementations, and by a short simulation."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from scipy.stats import binom
from simulated import Population, covers, holds, rejects
from sklearn.metrics import roc_curve
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from skinfold.stats import operating
from skinfold.stats.differences import holm
from skinfold.stats.intervals import critical_value, shares, wilson
from skinfold.stats.slope import slope_and_intercept


def test_intervals_cover_on_grouped_data_where_those_by_image_do_not():
    assert np.mean([covers(Population(), seed, 100) for seed in range(150)], axis=0) == pytest.approx(0.95, abs=0.04)
    assert np.mean([covers(Population(), seed, 100, by_image=True) for seed in range(50)]) < 0.85


def test_for_independent_cases_a_proportion_gets_clopper_and_pearsons_interval():
    (found,) = shares(np.arange(400)[None] < 360, np.ones((1, 400), bool), np.arange(400), 4000)
    assert found[1:] == pytest.approx(proportion_confint(360, 400, method="beta"), abs=0.002)


def test_the_pooled_comparison_keeps_its_level_and_has_power():
    assert np.mean([rejects(Population(), seed, 100, alike=0.5) for seed in range(100)]) < 0.08
    assert np.mean([rejects(Population(), seed, 100, alike=0.9, gain=0.4)[0] for seed in range(10)]) > 0.8


def test_holm_is_statsmodels_and_skips_what_is_undefined():
    p = np.array([0.04, np.nan, 0.001, 0.03, 0.6, 0.03])
    assert np.isnan(holm(p)[1]) and np.delete(holm(p), 1) == pytest.approx(
        multipletests(np.delete(p, 1), method="holm")[1]
    )


def test_the_threshold_rule_holds_or_says_that_cases_are_too_few():
    assert np.mean([holds(Population(), seed) for seed in range(500)]) >= 0.95
    fewest = operating.fewest_to_assure(0.9, 0.95)
    assert [operating.assured_threshold(np.arange(n), 0.9, 0.95) for n in (fewest - 1, fewest)] == [None, 0]
    lower = operating.assured_threshold(np.arange(300), 0.9, 0.95)  # it is the highest that keeps the promise
    assert binom.cdf(lower, 300, 0.1) <= 0.05 < binom.cdf(lower + 1, 300, 0.1)


def test_operating_points_are_on_scikit_learns_curve_under_any_weights():
    rows, random = Population().draw(np.random.default_rng(0)), np.random.default_rng(1)
    score, weights = rows.probabilities[:, 1].round(2), random.integers(0, 4, (200, 3)).astype(float)
    found = operating.roc_points(rows.labels == 1, score, rows.groups, [0.8, 0.95], weights)
    for n, level in [(0, 0.8), (1, 0.95), (2, 0.8)]:
        alarms, hits, cuts = roc_curve(
            rows.labels, score, sample_weight=weights[rows.groups, n], drop_intermediate=False
        )
        assert found["specificity", level, "value"][n] == pytest.approx(hits[alarms <= 1 - level].max())
        assert found["sensitivity", level, "value"][n] == pytest.approx(1 - alarms[hits >= level].min())
        assert found["sensitivity", level, "threshold"][n] == cuts[hits >= level].max()


def test_slope_and_intercept_are_statsmodels_with_clustered_errors():
    rows = Population().draw(np.random.default_rng(0))
    y, x, groups = rows.labels, logit(rows.probabilities[:, 1]), rows.groups
    reach = critical_value(np.bincount(groups[y == 1]), np.bincount(groups[y == 0]))
    for ours, inputs, offset in zip(
        slope_and_intercept(y == 1, expit(x), groups), (sm.add_constant(x), 1 + 0 * x), (0 * x, x), strict=True
    ):
        fit = sm.GLM(y, inputs, sm.families.Binomial(), offset=offset).fit(
            cov_type="cluster", cov_kwds={"groups": groups}
        )
        assert ours == pytest.approx(fit.params[-1] + reach * fit.bse[-1] * np.array([0, -1, 1]), abs=1e-3)
    assert np.isnan(slope_and_intercept(y == 1, y.astype(float), groups)[0]).all()


def test_predictive_values_follow_bayes_and_their_intervals_cover():
    random, covered = np.random.default_rng(0), []
    truth = np.array([0.08 / (0.08 + 0.09), 0.81 / (0.81 + 0.02)])  # sensitivity 0.8, specificity 0.9, prevalence 0.1
    for rates in random.binomial([80, 120], [0.8, 0.9], (500, 2)) / [80, 120]:
        found = np.array(
            operating.predictive_values(*((r, *wilson(r, n)) for r, n in zip(rates, (80, 120), strict=True)), 0.1)
        )
        covered.append((found[:, 1] <= truth) & (truth <= found[:, 2]))
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.025)
    assert [each[0] for each in operating.predictive_values((0.8,) * 3, (0.9,) * 3, 0.1)] == pytest.approx(truth)
    perfect = (1, *wilson(1, 20))
    assert operating.predictive_values(perfect, perfect, 0.1)[0] == pytest.approx((1, 0.4, 1), abs=0.02)


def test_net_benefit_and_the_patients_needed():
    positive, score = np.array([True, True, False, False]), np.array([0.9, 0.2, 0.2, 0.1])
    assert operating.net_benefit(positive, score, np.array([0.2, 0.5])) == pytest.approx([(2 - 0.25) / 4, 0.25])
    needed = operating.groups_to_pin(
        (0.9, *proportion_confint(900, 1000, method="beta")), 500, 0.05
    )  # two cases a group
    assert np.ptp(proportion_confint(0.9 * 2 * needed, 2 * needed, method="beta")) == pytest.approx(0.1, abs=0.001)

import itertools

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn.metrics import f1_score
from statsmodels.stats.contingency_tables import mcnemar

from skinfold.stats import paired
from skinfold.stats.metrics import Predictions


def two_models(rows, seed, classes=2, signals=(1.0, 1.6), decimals=12):
    random = np.random.default_rng(seed)
    labels, shared = np.arange(rows) % (classes + 1) % classes, random.normal(size=(rows, classes))
    models = []
    for signal in signals:
        logits = signal * np.eye(classes)[labels] + shared + random.normal(size=(rows, classes))
        p = softmax(logits, axis=1).round(decimals)
        models.append(Predictions(labels, p.argmax(axis=1), p, np.arange(rows)))
    return models


@pytest.mark.parametrize(("rows", "classes"), [(12, 2), (60, 2), (900, 2), (200, 4)])
def test_mcnemar_agrees_with_statsmodels(rows, classes):
    a, b = two_models(rows, rows, classes)
    table = [
        [((a.predicted == a.labels) == i) @ (1 * ((b.predicted == b.labels) == j)) for j in (1, 0)] for i in (1, 0)
    ]
    expected = mcnemar(table, exact=True)
    assert paired.mcnemar(a, b) == pytest.approx((expected.statistic, expected.pvalue))


@pytest.mark.parametrize(("rows", "decimals"), [(8, 1), (9, 12), (20, 12), (200, 12), (200, 1)])
def test_wilcoxon_agrees_with_scipy(rows, decimals):
    a, b = two_models(rows, 0, decimals=decimals)
    assert paired.wilcoxon(a, b) == pytest.approx(tuple(stats.wilcoxon(a.probabilities[:, 1], b.probabilities[:, 1])))


@pytest.mark.parametrize(("rows", "decimals"), [(15, 12), (200, 12), (200, 1)])
def test_delong_agrees_with_comparing_every_pair(rows, decimals):
    a, b = two_models(rows, 1, decimals=decimals)
    scores = np.array([each.probabilities[:, 1] for each in (a, b)])
    wins = (np.sign(scores[:, a.labels == 1, None] - scores[:, None, a.labels == 0]) + 1) / 2
    covariance = np.cov(wins.mean(axis=2)) / wins.shape[1] + np.cov(wins.mean(axis=1)) / wins.shape[2]
    z = (wins[0].mean() - wins[1].mean()) / np.sqrt(np.array([1, -1]) @ covariance @ [1, -1])
    assert paired.delong(a, b) == pytest.approx((z, 2 * stats.norm.sf(abs(z))))


def test_delong_for_many_classes_is_standard_normal_when_the_models_are_alike():
    z = [paired.delong(*two_models(120, seed, 3, signals=(1, 1)))[0] for seed in range(300)]
    assert abs(np.mean(z)) < 0.15 and 0.9 < np.std(z) < 1.1


@pytest.mark.parametrize("classes", [2, 3])
def test_the_permutation_test_agrees_with_trying_every_swap(classes):
    a, b = two_models(18 - 2 * classes, 1, classes, signals=(0, 3))
    differing, average = np.flatnonzero(a.predicted != b.predicted), "binary" if classes == 2 else "macro"

    def gap(swapped):
        first, second = a.predicted.copy(), b.predicted.copy()
        first[swapped], second[swapped] = second[swapped], first[swapped]
        return f1_score(a.labels, first, average=average) - f1_score(a.labels, second, average=average)

    gaps = np.array([gap(differing[list(bits)]) for bits in itertools.product([False, True], repeat=len(differing))])
    statistic, p = paired.permutation_f1(a, b, seed=0)
    assert len(differing) > 3 and statistic == pytest.approx(gaps[0])
    assert p == pytest.approx((np.abs(gaps) >= abs(gaps[0]) - 1e-12).mean(), abs=0.03)


def test_a_model_does_not_differ_from_itself_and_one_class_has_no_auc():
    a, _ = two_models(30, 0)
    tests = [paired.mcnemar(a, a), paired.permutation_f1(a, a, 0), paired.wilcoxon(a, a), paired.delong(a, a)]
    assert tests == [(0, 1)] * 4
    negatives = Predictions(0 * a.labels, a.predicted, a.probabilities, a.groups)
    assert np.isnan([*paired.delong(negatives, negatives), *paired.permutation_f1(negatives, negatives, 0)]).all()

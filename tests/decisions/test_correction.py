"""The correction that `adapt` fits, against scikit-learn and by simulation."""

from functools import partial

import numpy as np
import pytest
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression

from skinfold.decisions.abstention import Abstention, AbstentionSettings
from skinfold.decisions.adaptation import Adapter, Local
from skinfold.decisions.correction import CORRECTED, UNCHANGED, Basis, Change, fit_change
from skinfold.decisions.ensemble import Ensemble
from skinfold.splits.stratify import assign_folds


def drawn(random, count, offsets):
    """A model that is right at home, at a clinic where each class's log-odds are off by `offsets`."""
    log_p = log_softmax(random.normal(0, 2, (count, 3)), axis=1)
    labels = (softmax(log_p + offsets, axis=1).cumsum(axis=1) < random.random((count, 1))).sum(axis=1)
    features, ood = random.normal(size=(count, 20)).astype(np.float32), random.normal(size=(count, 2))
    return Local(log_p, features, ood, labels, labels == 2, np.arange(count))


def adapter():
    original = Ensemble([], None, "log_probabilities", np.ones(1), None, Abstention([0.1] * 3, [0, 0]))
    return Adapter(
        original, 3, [2], True, "accuracy", 0.9, AbstentionSettings(), partial(assign_folds, folds=5, seed=0)
    )


def test_without_a_model_to_start_from_the_weights_are_a_ridge_logistic_regression():
    random = np.random.default_rng(0)
    half = random.normal(size=(60, 200)).astype(np.float32)
    features, labels = np.concatenate([half, -half]), np.concatenate([half[:, 0] > 0, half[:, 0] < 0]).astype(int)
    basis, log_p = Basis.of(features), np.zeros((120, 2))
    correction = basis.correction(fit_change(Change(CORRECTED, 0.3), log_p, basis.scores, np.eye(2)[labels]))
    inputs = ((features - basis.mean) / basis.spread).astype(float) / 200**0.5
    expected = LogisticRegression(alpha=0.3, tol=1e-10).fit(inputs, labels).predict_proba(inputs)
    assert softmax(correction(log_p, features), axis=1) == pytest.approx(expected, abs=2e-3)


def test_a_model_that_is_right_is_mostly_left_alone():
    random = np.random.default_rng(1)
    assert np.mean([adapter().fit(drawn(random, 100, 0)).change.name == UNCHANGED for _ in range(20)]) >= 0.8


def test_elsewhere_the_loss_falls_and_referral_and_coverage_reach_their_aims():
    random, found = np.random.default_rng(2), []
    further = drawn(random, 4000, [0, -1, 2])
    for _ in range(25):
        adapted = adapter().fit(drawn(random, 150, [0, -1, 2]))
        answers, rows = (
            adapted.ensemble.outcomes(adapted.logits(further), further.ood[None]),
            (np.arange(4000), further.labels),
        )
        gain = np.log(answers.probabilities[rows]).mean() - further.log_p[rows].mean()
        referred = adapted.ensemble.referral.risk(answers.probabilities) >= adapted.ensemble.referral.threshold
        found.append(
            (gain, referred[further.is_cancer].mean(), answers.sets[rows].mean(), np.mean(answers.statuses == "unlike"))
        )
    gain, sensitivity, coverage, unlike = np.mean(found, axis=0)
    assert gain > 0.2 and 0.88 < sensitivity < 0.93 and 0.87 < coverage < 0.94 and unlike < 0.04

"""An ensemble whose cases may lack an input, against a simulation in which the true probabilities are known."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from skinfold.decisions.cases import CaseSpec
from skinfold.decisions.ensemble import Ensemble, Policy
from skinfold.members.columns import ridge_path

INPUTS = ["clinical", "dermoscopic", "columns"]


def simulated(count, seed):
    """Each input is independent evidence: its value is the log of its likelihood ratio."""
    random = np.random.default_rng(seed)
    labels, gaps = (random.random(count) < 0.3).astype(int), np.array([[1.0], [2.0], [0.7]])
    evidence = gaps * (random.normal(size=(3, count)) + gaps * (labels - 0.5))
    return evidence, np.stack([0 * evidence, 3 * evidence + 1], axis=2), labels


@pytest.mark.parametrize("lacking", [[], [0], [1], [2], [1, 2]])
def test_a_case_that_lacks_an_input_gets_its_true_probability(lacking):
    ensemble = Ensemble.fit(*simulated(6000, 0)[1:], Policy("f1"), inputs=INPUTS)
    evidence, logits, _ = simulated(500, 1)
    evidence[lacking], logits[lacking] = 0, np.nan
    stated = Ensemble.from_json(ensemble.to_json()).decide(logits).probabilities[:, 1]
    assert np.abs(stated - expit(np.log(0.3 / 0.7) + evidence.sum(axis=0))).mean() < 0.015


def test_kinds_that_no_case_has_together_are_still_answered():
    _, logits, labels = simulated(400, 0)
    logits[0, :200], logits[1, 200:] = np.nan, np.nan
    ensemble = Ensemble.fit(logits, labels, Policy("f1"), inputs=INPUTS)
    assert np.isfinite(ensemble.decide(simulated(50, 1)[1]).probabilities).all()
    assert ensemble.by_member(logits)[0].probabilities[0, 1] == pytest.approx(labels.mean(), abs=0.01)


def test_a_lesion_averages_its_photographs_and_a_patient_takes_the_gravest():
    logits, case = np.array([[4.0, 0], [0, 2], [3, 0], [np.nan, np.nan]]), np.array([0, 0, 2, 2])
    lesion, patient = CaseSpec(unit="lesion"), CaseSpec(unit="patient", gravity={"NV": 0, "MEL": 1})
    np.testing.assert_array_equal(lesion.pooled(logits, case, 3, ["NV", "MEL"]), [[2, 1], [np.nan] * 2, [3, 0]])
    np.testing.assert_array_equal(patient.pooled(logits, case, 3, ["NV", "MEL"]), [[0, 2], [np.nan] * 2, [3, 0]])


def test_the_columns_regression_is_scikit_learns():
    random = np.random.default_rng(0)
    terms = random.integers(3, size=(900, 4)) - 1.0
    labels = (terms[:, :3] + random.gumbel(size=(900, 3))).argmax(axis=1)
    ours = ridge_path(np.column_stack([np.ones(900), terms]), np.eye(3)[labels], [100, 10])[-1]
    assert pytest.approx(LogisticRegression(alpha=10, tol=1e-8).fit(terms, labels).coef_, abs=0.005) == ours[1:].T

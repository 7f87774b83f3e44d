import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, f1_score, log_loss

from skinfold.decisions.calibration import fit_calibration
from skinfold.decisions.decider import Decider
from skinfold.decisions.rule import decide, fit_class_weights, threshold


def simulated(shares, rows=6000, signal=1.5, seed=0):
    """Labels and their true logits."""
    random = np.random.default_rng(seed)
    labels = random.choice(len(shares), rows, p=shares)
    evidence = signal * np.eye(len(shares))[labels] + random.normal(size=(rows, len(shares)))
    return labels, signal * evidence + np.log(shares)


def test_calibration_undoes_overconfidence_and_class_weighting():
    shares = [0.8, 0.15, 0.05]
    labels, true = simulated(shares)
    distorted = 3 * (true - np.log(shares))
    calibration = fit_calibration(distorted, labels)
    assert calibration.scale == pytest.approx(1 / 3, rel=0.06)
    assert np.abs(np.exp(calibration.log_probabilities(distorted)) - softmax(true, axis=1)).mean() < 0.01


def test_for_two_classes_it_is_logistic_regression():
    labels, true = simulated([0.7, 0.3])
    margin = np.diff(true) * 2 + 1
    expected = LogisticRegression(C=1e9).fit(margin, labels).predict_proba(margin)
    logits = np.column_stack([0 * margin, margin])
    assert np.exp(fit_calibration(logits, labels).log_probabilities(logits)) == pytest.approx(expected, abs=0.003)


def test_a_few_separable_cases_give_no_certainty_and_noise_is_never_reversed():
    labels = np.array([0, 1] * 5)
    logits = 50.0 * np.eye(2)[labels]
    assert 0.85 < np.exp(fit_calibration(logits, labels).log_probabilities(logits)).max() < 0.95
    assert fit_calibration(-logits, labels).scale == 0


def test_the_ensemble_favours_the_better_member_and_beats_it():
    labels, true = simulated([0.5, 0.3, 0.2])
    random = np.random.default_rng(1)
    members = np.array([true + random.normal(0, noise, true.shape) for noise in (1, 1.5, 30)])
    decider = Decider.fit(members[:, :3000], labels[:3000], "f1")
    probabilities, predicted = decider.apply(members[:, 3000:])
    losses = [log_loss(labels[3000:], each) for each in probabilities]
    assert decider.weights[0] > decider.weights[1] and decider.weights.sum() == pytest.approx(1)
    assert losses[-1] < min(losses[:-1])
    assert (Decider.from_json(decider.to_json()).apply(members[:, 3000:])[1] == predicted).all()


@pytest.mark.parametrize("goal", ["f1", "balanced_accuracy"])
def test_the_threshold_is_about_the_best_that_a_search_finds(goal):
    labels, true = simulated([0.95, 0.05], rows=20_000)
    p = softmax(true, axis=1)
    score = balanced_accuracy_score if goal != "f1" else lambda y, called: f1_score(y, called, average="macro")
    weights = fit_class_weights(p, labels, goal)
    assert (decide(p, weights) == (p[:, 1] > threshold(weights))).all()
    assert (
        score(labels, decide(p, weights)) > max(score(labels, p[:, 1] > t) for t in np.arange(0.02, 0.7, 0.02)) - 0.006
    )


def test_class_weights_raise_macro_f1_on_new_cases():
    (labels, true), (new_labels, new) = (simulated([0.85, 0.1, 0.03, 0.02], seed=seed) for seed in (0, 1))
    weights = fit_class_weights(softmax(true, axis=1), labels, "f1")
    weighted, plain = decide(softmax(new, axis=1), weights), new.argmax(axis=1)
    assert f1_score(new_labels, weighted, average="macro") > f1_score(new_labels, plain, average="macro") + 0.02

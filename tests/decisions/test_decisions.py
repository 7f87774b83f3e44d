import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, log_loss

from skinfold.decisions.calibration import fit_calibration
from skinfold.decisions.ensemble import Ensemble, Policy
from skinfold.decisions.precision import Targets, f1_at_precision
from skinfold.decisions.referral import Referral
from skinfold.decisions.rule import decide, fit_class_weights
from skinfold.decisions.weights import EnsembleSettings, greedy_weights, search_weights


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
    expected = LogisticRegression(alpha=0).fit(margin, labels).predict_proba(margin)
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
    ensemble, new = Ensemble.fit(members[:, :3000], labels[:3000], Policy("f1")), members[:, 3000:]
    alone = [log_loss(labels[3000:], read(own).probabilities) for read, own in zip(ensemble.members, new, strict=True)]
    assert ensemble.weights[0] > ensemble.weights[1] and ensemble.weights.sum() == pytest.approx(1)
    assert log_loss(labels[3000:], ensemble.decide(new).probabilities) < min(alone)
    assert (Ensemble.from_json(ensemble.to_json()).decide(new).predicted == ensemble.decide(new).predicted).all()


def test_class_weights_raise_macro_f1_on_new_cases():
    (labels, true), (new_labels, new) = (simulated([0.85, 0.1, 0.03, 0.02], seed=seed) for seed in (0, 1))
    weights = fit_class_weights(softmax(true, axis=1), labels, "f1")
    weighted, plain = decide(softmax(new, axis=1), weights), new.argmax(axis=1)
    assert f1_score(new_labels, weighted, average="macro") > f1_score(new_labels, plain, average="macro") + 0.02


def test_a_temperature_alone_is_the_one_with_the_least_log_loss():
    labels, true = simulated([0.7, 0.3])
    logits = 3 * true + [0, 1]
    calibration = fit_calibration(logits, labels, offsets=False)
    best = minimize_scalar(lambda scale: log_loss(labels, softmax(scale * logits, axis=1)), bounds=(0.01, 2)).x
    assert calibration.scale == pytest.approx(best, rel=0.01) and not calibration.offsets.any()


def slow_f1_at_precision(scores, positive, targets):
    points = []
    for cut in np.unique(scores):
        hits, called = (positive & (scores >= cut)).sum(), (scores >= cut).sum()
        points.append((hits / called, hits / positive.sum(), 2 * hits / (called + positive.sum())))
    precise = [point for point in points if point[0] >= targets.precision]
    both = [point for point in precise if point[1] >= targets.recall]
    if precise:
        return max(f1 for *_, f1 in both or precise), 0 if both else 1
    return max(points, key=lambda point: (point[0], point[2]))[2], 2


def test_f1_at_precision_and_its_fallbacks_equal_a_loop_over_thresholds():
    random, targets = np.random.default_rng(0), Targets(precision=0.8, recall=0.85)
    positive = np.arange(40) < 14
    scores = softmax(random.normal(size=(200, 40, 2)) + random.uniform(-1, 4, (200, 1, 1)) * np.eye(2)[1 * positive], 2)
    scores = scores[..., 1].round(1).clip(0.01)  # with many ties
    found = f1_at_precision(scores, positive, targets)
    assert set(found.case) == {0, 1, 2}
    for row, cut, f1, case in zip(scores, found.threshold, found.f1, found.case, strict=True):
        assert (f1, case) == pytest.approx(slow_f1_at_precision(row, positive, targets))
        called = decide(np.column_stack([1 - row, row]), np.array([cut, 1 - cut])) == 1
        assert 2 * (called & positive).sum() / (called.sum() + 14) == pytest.approx(f1)


def test_the_random_search_takes_its_best_weighting_and_averages_probabilities():
    labels, true = simulated([0.6, 0.4], rows=150)
    random, targets = np.random.default_rng(1), Targets(precision=0.8, recall=0.85)
    logits = np.array([true + random.normal(0, noise, true.shape) for noise in (1, 1, 4)])
    members = softmax(logits, axis=2)[..., 1]
    tried = np.random.default_rng(5).dirichlet(np.ones(3), 60)
    best = max(slow_f1_at_precision(weights @ members, labels == 1, targets)[0] for weights in tried)
    weights = search_weights(members, labels == 1, targets, 60, seed=5)
    assert slow_f1_at_precision(weights @ members, labels == 1, targets)[0] == best

    fitted = Ensemble.fit(logits, labels, Policy(targets, False, EnsembleSettings(method="random_search")))
    ensemble = Ensemble.from_json(fitted.to_json())
    alone, together = [read(own) for read, own in zip(ensemble.members, logits, strict=True)], ensemble.decide(logits)
    assert together.probabilities == pytest.approx(np.tensordot(ensemble.weights, [e.probabilities for e in alone], 1))
    for each in [*alone, together]:
        best = slow_f1_at_precision(each.probabilities[:, 1], labels == 1, targets)[0]
        assert f1_score(labels, each.predicted) == pytest.approx(best)


def slow_greedy(members, labels, most, least_gain):
    def accuracy(chosen):
        return np.mean([np.mean(members[chosen, row], axis=0).argmax() == label for row, label in enumerate(labels)])

    chosen = []
    while len(chosen) < min(most, len(members)):
        best = max((each for each in range(len(members)) if each not in chosen), key=lambda m: accuracy([*chosen, m]))
        if chosen and accuracy([*chosen, best]) - accuracy(chosen) < least_gain - 1e-12:
            break
        chosen.append(best)
    return sorted(chosen)


def test_greedy_selection_equals_the_obvious_loop():
    sizes = set()
    for seed, (most, least_gain) in enumerate([(5, 0.001), (2, 0), (9, 0), (5, 0.02), (5, 0.5), (5, 0.01)]):
        labels, true = simulated([0.5, 0.3, 0.2], rows=100, seed=seed)
        members = softmax(true + np.random.default_rng(seed).normal(0, 2, (7, *true.shape)), axis=2)
        weights = greedy_weights(members, labels, most, least_gain)
        assert np.flatnonzero(weights).tolist() == slow_greedy(members, labels, most, least_gain)
        assert weights[weights > 0] == pytest.approx(1 / np.count_nonzero(weights))
        sizes.add(np.count_nonzero(weights))
    assert len(sizes) > 2


def test_the_referral_threshold_reaches_its_sensitivity_on_new_cases_on_average():
    labels, true = simulated([0.7, 0.2, 0.1], rows=60_000)
    p, reached = softmax(true, axis=1), []
    cancers = p[labels > 0, 1:].sum(axis=1)
    for part in np.split(np.arange(60_000), 300):
        reached.append((cancers >= Referral.fit(p[part], labels[part], part, [1, 2], 0.95).threshold).mean())
    assert 0.95 <= np.mean(reached) < 0.97
    assert Referral.fit(p[:20], labels[:20], np.arange(20), [1, 2], 0.95).threshold == 0

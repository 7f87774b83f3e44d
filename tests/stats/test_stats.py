from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import ttest_rel
from sklearn import metrics as sk
from statsmodels.stats.proportion import proportion_confint

from skinfold.stats.curves import confusion, roc_within, threshold_curve
from skinfold.stats.differences import Difference, compare
from skinfold.stats.intervals import estimate, wilson
from skinfold.stats.metrics import Predictions, measure


def simulated(classes, seed=0, rows=400):
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=rows)
    logits = (1.5 * np.eye(classes)[labels] + random.normal(size=(rows, classes))).round()  # rounding makes ties
    probabilities = softmax(logits, axis=1)
    return Predictions(labels, probabilities.argmax(axis=1), probabilities, np.arange(rows) // 4)


def by_scikit_learn(rows, weight):
    y, called, p = rows.labels, rows.predicted, rows.probabilities
    is_binary, weighted = rows.classes == 2, {"sample_weight": weight}
    averaged = weighted | {"average": "binary" if is_binary else "macro"}
    scored = (y, p[:, 1]) if is_binary else (np.eye(rows.classes)[y], p)
    confidence, outcome = (p[:, 1], y) if is_binary else (p.max(axis=1), p.argmax(axis=1) == y)
    bins = [(confidence > n / 15) & (confidence <= (n + 1) / 15) for n in range(15)]
    negatives = [sk.recall_score(y != c, called != c, **weighted) for c in range(rows.classes)]
    by_support = weighted | {"average": "weighted"}
    many = {"weighted_precision": sk.precision_score, "weighted_f1": sk.f1_score}
    return {
        **{name: score(y, called, **by_support) for name, score in many.items() if not is_binary},
        "accuracy": sk.accuracy_score(y, called, **weighted),
        "balanced_accuracy": sk.balanced_accuracy_score(y, called, **weighted),
        "precision": sk.precision_score(y, called, **averaged),
        "recall": sk.recall_score(y, called, **averaged),
        "specificity": negatives[1] if is_binary else np.mean(negatives),
        "f1": sk.f1_score(y, called, **averaged),
        "auc": sk.roc_auc_score(*scored, **weighted),
        "average_precision": sk.average_precision_score(*scored, **weighted),
        "ece": sum(abs((weight * (outcome - confidence))[each].sum()) for each in bins) / weight.sum(),
        "brier": sk.brier_score_loss(y, p[:, 1] if is_binary else p, **weighted),
        "log_loss": sk.log_loss(y, p, **weighted),
    }


@pytest.mark.parametrize("classes", [2, 4, 7])
def test_metrics_equal_scikit_learns_plain_and_resampled(classes):
    rows = simulated(classes)
    weights = np.column_stack([np.ones(100), np.random.default_rng(1).poisson(1, 100)])
    ours = measure(rows, weights)[0]
    for column in range(2):
        expected = by_scikit_learn(rows, weights[rows.groups, column])
        assert {name: values[column] for name, values in ours.items()} == pytest.approx(expected)


def test_curves_equal_scikit_learns():
    rows = simulated(2)
    false_rate, recall, precision = threshold_curve(rows.labels == 1, rows.probabilities[:, 1])
    expected = sk.roc_curve(rows.labels, rows.probabilities[:, 1], drop_intermediate=False)
    assert np.allclose([false_rate, recall], [expected[0][1:], expected[1][1:]])
    assert np.allclose(precision, sk.precision_recall_curve(rows.labels, rows.probabilities[:, 1])[0][-2::-1])
    assert (confusion(rows.labels, rows.predicted, 2) == sk.confusion_matrix(rows.labels, rows.predicted)).all()


def test_undefined_is_not_zero_and_absent_classes_are_not_averaged():
    never = Predictions(np.array([0, 1]), np.array([0, 0]), np.full((2, 2), 0.5), np.arange(2))
    assert np.isnan(measure(never, np.ones((2, 1)))[0]["precision"])
    absent = Predictions(np.array([0, 0, 1]), np.array([0, 2, 1]), np.eye(3)[[0, 2, 1]], np.arange(3))
    assert measure(absent, np.ones((3, 1)))[0]["f1"] == pytest.approx((2 / 3 + 1) / 2)


def test_fold_mean_and_sd():
    rows = simulated(3)
    folds = rows.groups % 5
    by_fold = [np.mean((rows.labels == rows.predicted)[folds == fold]) for fold in range(5)]
    accuracy = estimate(rows, folds, 100, 0)["accuracy", None]
    assert (accuracy.fold_mean, accuracy.fold_sd) == pytest.approx((np.mean(by_fold), np.std(by_fold, ddof=1)))


def test_a_perfect_score_takes_wilsons_interval_on_its_groups():
    labels = np.repeat([0, 1], [45, 15])
    estimates = estimate(Predictions(labels, labels, np.eye(2)[labels], np.arange(60) // 3), labels * 0, 100, 0)
    for metric, groups in [("accuracy", 20), ("recall", 5), ("specificity", 15), ("auc", 5)]:
        found = estimates[metric, None]
        assert (found.ci_low, found.ci_high) == pytest.approx(proportion_confint(groups, groups, method="wilson"))
    assert wilson(0.3, 40) == pytest.approx(proportion_confint(12, 40, method="wilson"))


def test_the_interval_of_a_calibrated_models_ece_holds_its_value():
    random = np.random.default_rng(0)
    for p in random.random((20, 300)):
        rows = Predictions(1 * (random.random(300) < p), 1 * (p > 0.5), np.column_stack([1 - p, p]), np.arange(300))
        found = estimate(rows, 0 * rows.labels, 100)["ece", None]
        assert found.ci_low < found.value < found.ci_high


def test_a_paired_difference_of_a_model_with_itself_is_zero():
    rows = simulated(2)
    perfect = Predictions(rows.labels, rows.labels, np.eye(2)[rows.labels], rows.groups)
    assert compare(rows, rows, 100)["auc"][2] == Difference(0, 0, 0, p=1)
    theirs, ours, found = compare(perfect, rows, 100)["accuracy"]
    assert 0 < found.ci_low < theirs - ours < found.ci_high


def test_a_class_that_is_never_predicted_lowers_macro_precision():
    rows = simulated(3)
    rows = replace(rows, predicted=rows.predicted.clip(max=1))
    overall, by_class = measure(rows, np.ones((100, 1)))
    for name, average in {"precision": "macro", "weighted_precision": "weighted"}.items():
        assert overall[name][0] == pytest.approx(
            sk.precision_score(rows.labels, rows.predicted, average=average, zero_division=0)
        )
    assert np.isnan(by_class["precision"][2, 0])


def test_on_few_groups_a_difference_has_students_interval():
    random, labels = np.random.default_rng(0), np.arange(80) % 2
    a, b = (np.where(random.random(80) < right, labels, 1 - labels) for right in (0.8, 0.6))
    rows = [Predictions(labels, each, np.eye(2)[each], np.arange(80) // 10) for each in (a, b)]
    found = compare(*rows, 100_000)["accuracy"][2]
    expected = ttest_rel(*((each == labels).reshape(8, 10).mean(axis=1) for each in (a, b)))
    assert (found.ci_low, found.ci_high) == pytest.approx(tuple(expected.confidence_interval()), abs=0.001)
    assert found.p == pytest.approx(expected.pvalue, rel=0.03)


def test_the_area_under_the_stratified_roc_curve_is_the_stratified_auc():
    rows = replace(simulated(2), strata=np.arange(400) // 150)
    rates, sensitivity = roc_within(rows.labels == 1, rows.probabilities[:, 1], rows.strata)
    assert np.trapezoid(sensitivity, rates) == pytest.approx(measure(rows, np.ones((100, 1)))[0]["auc"][0], abs=0.001)


def test_a_subgroup_in_which_no_present_class_is_ever_predicted_has_a_precision_of_zero():
    labels, predicted = np.array([0, 0, 1, 1]), np.full(4, 2)
    found = estimate(Predictions(labels, predicted, np.eye(3)[predicted], np.arange(4)), 0 * labels, 50)
    precision = found["precision", None]
    assert (precision.value, precision.ci_low, precision.ci_high) == pytest.approx((0, *wilson(0, 4)))

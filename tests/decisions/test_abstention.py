"""Conformal sets and ood, by simulation."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from skinfold.decisions.abstention import Abstention, AbstentionSettings, one_of_each, ood_thresholds
from skinfold.members.ood import fit_ood_scorer
from skinfold.stats.curves import answered_curve
from skinfold.stats.intervals import shares, wilson


def patients(random, count, repeats):
    """A rare class, a weak model, and many more images of the patients that are easy."""
    labels = random.choice(3, count, p=[0.6, 0.3, 0.1])
    logits = 1.5 * np.eye(3)[labels] + random.normal(size=(count, 3)) + [1, 0, -1]
    rows = np.repeat(np.arange(count), np.where(logits.argmax(axis=1) == labels, repeats, 1))
    return softmax(logits, axis=1)[rows], random.normal(size=(count, 2))[rows], labels[rows], rows


def test_sets_cover_every_class_of_new_patients_and_few_are_unlike():
    random, covered, unlike = np.random.default_rng(0), [], []
    for seed in range(100):
        fitted = Abstention.fit(*patients(random, 600, 8), AbstentionSettings(), seed)
        p, ood, labels, _ = patients(random, 600, 1)
        covered.append([fitted.sets(p)[labels == each, each].mean() for each in range(3)])
        unlike.append(np.mean(fitted.statuses(p, p.argmax(axis=1), ood) == "unlike"))
    assert np.mean(covered, axis=0) == pytest.approx(0.905, abs=0.015)
    assert np.mean(unlike) == pytest.approx(0.03, abs=0.008)


def test_an_answer_needs_its_own_class_alone_in_the_set():
    p = np.array([[0.9, 0.1], [0.55, 0.45], [0.9, 0.1], [0.9, 0.1], [0.9, 0.1]])
    ood = np.array([[0, 0], [0, 0], [0, 0], [0, 2], [np.nan, 0]])
    found = Abstention([0.5, 0.4], [1, 1]).statuses(p, np.array([0, 0, 1, 0, 0]), ood)
    assert found.tolist() == ["ok", "uncertain", "uncertain", "unlike", "unlike"]
    assert Abstention([0.6, 0.6], [1, 1]).statuses(p[1:2], np.array([0]), ood[:1]) == "uncertain"


def test_a_class_of_too_few_groups_is_in_every_set():
    labels, groups = np.repeat([0, 1], 40), np.append(np.arange(40), 40 + np.arange(40) // 5)
    fitted = Abstention.fit(np.eye(2)[labels] * 0.8 + 0.1, np.zeros((80, 2)), labels, groups, AbstentionSettings(), 0)
    assert fitted.conformal_thresholds == [pytest.approx(0.9), 0]
    assert len(one_of_each(np.array(["a", "a", "a", "b"]), np.array([0, 0, 1, 1]), 0)) == 3


def test_ood_finds_far_pictures_and_plain_ones_that_lie_towards_the_decoys():
    random = np.random.default_rng(0)
    mixing, towards = random.normal(size=(20, 600)), random.normal(size=600)

    def drawn(count, spread=1.0, shift=0.0):
        features = spread * (random.normal(size=(count, 20)) @ mixing + random.normal(size=(count, 600)))
        return (features + shift * towards).astype(np.float32)

    fitted = fit_ood_scorer(drawn(800), drawn(24, 0.3, 2), drawn(0))
    limits = np.quantile(fitted.of(drawn(400)), 0.985, axis=0)
    assert (fitted.of(drawn(100, spread=2)) > limits).mean(axis=0)[0] > 0.95
    assert (fitted.of(drawn(100, spread=0.3, shift=0.6)) > limits).mean(axis=0).tolist() == [0, 1]


def test_ood_ignores_what_saving_a_file_again_changes():
    random = np.random.default_rng(0)
    own, fresh, decoys = random.normal(size=(3, 400, 600)).astype(np.float32)
    blur = random.normal(size=600).astype(np.float32)
    changes = random.uniform(-1, 1, (48, 1)).astype(np.float32) * blur

    def declined(file_changes):
        fitted = fit_ood_scorer(own, decoys[:24] + blur + 1, file_changes)
        return (fitted.of(fresh + blur) > np.quantile(fitted.of(fresh), 0.985, axis=0)).any(axis=1).mean()

    assert declined(changes[:0]) > 0.9 and declined(changes) < 0.06


def test_ood_notices_a_small_step_out_of_the_directions_that_training_images_fill():
    random = np.random.default_rng(0)
    mixing = random.normal(size=(20, 1536))

    def drawn(count, stray=0.3):
        return (random.normal(size=(count, 20)) @ mixing + stray * random.normal(size=(count, 1536))).astype(np.float32)

    fitted = fit_ood_scorer(drawn(800), drawn(24, 5), drawn(0))
    usual, strange = drawn(400), drawn(400, 0.6)
    assert (np.linalg.norm(strange, axis=1) > np.quantile(np.linalg.norm(usual, axis=1), 0.97)).mean() < 0.1
    assert (fitted.of(strange)[:, 0] > np.quantile(fitted.of(usual)[:, 0], 0.97)).mean() > 0.95


@pytest.mark.parametrize("second", ["independent", "correlated", "mostly tied"])
def test_the_ood_scores_together_flag_the_share_that_was_asked(second):
    random = np.random.default_rng(0)

    def drawn(count):
        first, other = random.normal(size=(2, count))
        others = {"independent": other, "correlated": first + other / 10, "mostly tied": other.clip(2.6)}
        return np.column_stack([first, others[second]])

    flagged = [(drawn(500) > ood_thresholds(drawn(500), 0.03)).any(axis=1).mean() for _ in range(200)]
    assert np.mean(flagged) == pytest.approx(0.03, abs=0.004)


def test_shares_resample_groups_and_a_perfect_one_has_width():
    hits, groups = np.repeat(np.arange(100) < 70, 5), np.repeat(np.arange(100), 5)
    among = np.array([np.ones(500, bool), hits, np.zeros(500, bool)])
    usual, perfect, undefined = shares(np.array([hits] * 3), among, groups, 2000, 0)
    assert usual == pytest.approx([0.7, *wilson(0.7, 100)], abs=0.015)
    assert perfect == pytest.approx([1, *wilson(1, 70)]) and np.isnan(undefined).all()


def test_the_answered_curve_takes_the_surest_first():
    share, accuracy = answered_curve(np.array([0, 1, 1, 0]), np.array([0.5, 0.9, 0.7, 0.7]))
    assert share.tolist() == [0.25, 0.75, 1] and accuracy == pytest.approx([1, 2 / 3, 0.5])


@pytest.mark.parametrize("count", [100, 800])
def test_the_distance_does_not_give_away_which_rows_it_was_fitted_on(count):
    random = np.random.default_rng(0)
    mixing = random.normal(size=(1536, 1536)) / np.arange(3, 1539)[:, None] ** 0.8
    rows = (random.normal(size=(2 * count, 1536)) * random.lognormal(0, 0.2, (2 * count, 1)) @ mixing).astype("f4")
    distances = fit_ood_scorer(rows[:count], 3 * rows[-24:], rows[:0]).of(rows)[:, 0]
    assert roc_auc_score(np.arange(2 * count) >= count, distances) < 0.7

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

from skinfold.files import digest
from skinfold.recipe.files import load_recipe
from skinfold.splits.folds import cohort_folds
from skinfold.splits.stratify import assign_folds, assign_parts
from skinfold.splits.training_sets import for_tuning, make_splits

rows = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 25)), min_size=12, max_size=80).filter(
    lambda each: len({group for _, group in each}) >= 10
)


@given(rows, st.integers(2, 8), st.integers(0, 9))
def test_no_group_crosses_any_split_inner_or_outer(table, count, seed):
    labels, groups = np.array(table).T
    folds = assign_folds(labels, groups, count, seed)
    splits = make_splits(labels, labels, groups, folds, seed)
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(len(labels)))
    assert len(splits) == count + 1
    for split in splits:
        trained = groups[split.training.rows]
        assert not set(trained) & set(groups[split.test])
        assert len(set(zip(trained, split.training.inner, strict=True))) == len(set(trained))


@given(rows, st.randoms(use_true_random=False))
def test_row_order_does_not_matter(table, random):
    labels, groups = np.array(table).T
    order = random.sample(range(len(table)), len(table))
    assert (assign_folds(labels, groups, 5, 1)[order] == assign_folds(labels[order], groups[order], 5, 1)).all()


def test_folds_are_stratified_and_follow_the_seed():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(600), random.integers(1, 6, 600))
    labels = np.append(random.choice(3, 595, p=[0.8, 0.15, 0.05]), [3] * 5)[groups]
    folds = assign_folds(labels, groups, 5, 0)
    counts = np.array([np.bincount(labels[folds == fold], minlength=4) for fold in range(5)])
    assert (np.ptp(counts[:, :3], axis=0) <= 2).all()
    assert counts[:, 3].all()
    assert (folds != assign_folds(labels, groups, 5, 1)).mean() > 0.6


def population(seed, groups=1000):
    random = np.random.default_rng(seed)
    names = np.repeat(np.arange(groups), random.geometric(0.6, groups))
    return random.choice(3, groups, p=[0.7, 0.2, 0.1])[names], names


@pytest.mark.parametrize("share", [0.05, 0.15, 0.3, 0.4, 0.45])
def test_a_part_has_the_share_that_was_asked_of_every_class(share):
    labels, groups = population(0)
    is_held = assign_parts(labels, groups, [1 - share, share], 0) == 1
    assert np.bincount(labels[is_held]) == pytest.approx(share * np.bincount(labels), abs=1.5)


def test_validation_has_the_share_that_was_asked():
    labels, groups = population(1, 300)
    splits = make_splits(labels, labels, groups, assign_folds(labels, groups, 3, 0), 0)
    augmented, recipe = pd.DataFrame(columns=["row", "label", "group"]), load_recipe("default", {"validation": 0.4})
    for split in for_tuning(splits, groups, augmented, list("abc"), recipe):
        assert len(split.tuning.validation.rows) / len(split.training.rows) == pytest.approx(0.4, abs=0.01)


def test_merging_or_removing_a_group_moves_few_images():
    """Through `deal`, since a merge also renumbers the later groups."""
    labels, groups = population(2)
    keys, recipe = [digest(n) for n in range(len(labels))], load_recipe("default", {"holdout": 0.2})
    images = pd.DataFrame({"key": keys, "label": labels, "group": groups, "role": "original"})

    def folds_of(table):
        return cohort_folds(
            table.assign(group=table["group"].factorize()[0]), recipe, pd.Series(pd.NA, table.index, "Int64"), []
        )

    before, moved = folds_of(images), []
    for a, b in np.random.default_rng(0).choice(1000, (10, 2), replace=False):
        for changed in (images.replace({"group": {a: b}}), images[images["group"].ne(a)]):
            moved.append(folds_of(changed).ne(before[changed.index]).mean())
    assert np.mean(moved) < 0.02 and max(moved) < 0.05


def test_a_class_with_a_group_for_each_fold_is_in_every_fold():
    for seed in range(30):
        labels, groups = population(seed, 40)
        labels = np.where(groups < 5, 3, labels)
        assert set(assign_folds(labels, groups, 5, seed)[labels == 3]) == set(range(5))

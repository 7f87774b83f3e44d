import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from skinfold.leakage.splits import assign_folds
from skinfold.study.sides import make_splits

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
        trained = groups[split.side.rows]
        assert not set(trained) & set(groups[split.test])
        assert len(set(zip(trained, split.side.inner, strict=True))) == len(set(trained))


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

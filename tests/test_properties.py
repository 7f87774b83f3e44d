"""Properties of grouping, thresholds and table reading. Those of splitting are in test_splits."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

from skinfold.datasets.spelling import tidy
from skinfold.datasets.tables.reader import read_table
from skinfold.decisions.abstention import conformal_quantile
from skinfold.decisions.precision import Targets, f1_at_precision
from skinfold.decisions.rule import decide, threshold
from skinfold.files import read_csv, write_csv
from skinfold.leakage import groups

COUNT = 12
row_numbers = st.integers(0, COUNT - 1)
links = st.lists(st.tuples(row_numbers, row_numbers, st.sampled_from(["copy", "related"])), max_size=10)
shares = st.integers(0, 20).map(lambda twentieths: twentieths / 20)  # coarse, so that ties are common
cells = st.text(st.sampled_from([*"ab0 ,;\t|\"'=-+@.é黑\n\\#%"]), max_size=6) | st.sampled_from(
    ["NA", "None", "007", "1e3"]
)


def each_image(strategy):
    return st.lists(strategy, min_size=COUNT, max_size=COUNT)


def frames(ids, pairs, **columns):
    images = pd.DataFrame({"ids": ids, "augmented": False, "label": "a", "any_but": "", "height": 1} | columns)
    return images, pd.DataFrame(pairs, columns=["a", "b", "kind"]).astype({"a": int, "b": int})


def reachable(edges):
    tied = np.eye(COUNT, dtype=int)
    for a, b in edges:
        tied[a, b] = tied[b, a] = 1
    return np.linalg.matrix_power(tied, COUNT) > 0


@given(each_image(st.lists(st.sampled_from("abcdefghijklmnop"), max_size=2)), links)
def test_a_group_is_exactly_what_ids_and_links_connect(ids, pairs):
    names = groups.name_groups(*frames(ids, pairs))
    by_id = [(a, b) for a in range(COUNT) for b in range(a) if set(ids[a]) & set(ids[b])]
    assert ((names[:, None] == names) == reachable(by_id + [pair[:2] for pair in pairs])).all()
    renamed = [[each.upper() * 2 for each in reversed(own)] for own in ids]
    assert (groups.name_groups(*frames(renamed, pairs[::-1])) == names).all()


@given(each_image(st.sampled_from("aab")), each_image(st.integers(1, 4)), links)
def test_copies_leave_their_largest_as_the_one_original_unless_labels_differ(labels, widths, pairs):
    images, linked = frames([[]] * COUNT, pairs, label=labels, width=widths)
    images["role"] = groups.assign_roles(images.assign(photograph=groups.photograph_numbers(images, linked)))
    for same in reachable(pair[:2] for pair in pairs if pair[2] == "copy"):
        copies = images[same]
        if copies["label"].nunique() > 1:
            assert set(copies["role"]) == {groups.CONFLICT}
        else:
            assert copies["width"][copies["role"].eq(groups.ORIGINAL)].tolist() == [copies["width"].max()]


@given(
    st.lists(st.tuples(shares.map(lambda p: 0.01 + 0.98 * p), st.booleans()), min_size=2, max_size=20).filter(
        lambda r: any(y for _, y in r)
    ),
    shares,
    shares,
)
def test_the_threshold_gives_its_stated_f1_and_no_other_that_meets_the_floors_gives_more(rows, precision, recall):
    scores, positive = (np.array(each) for each in zip(*rows, strict=True))
    found = f1_at_precision(scores[None], positive, Targets(precision=precision, recall=recall))

    def f1(called):
        return 2 * (called & positive).sum() / (called.sum() + positive.sum())

    assert f1(scores > found.threshold[0]) == pytest.approx(found.f1[0])
    for called in (scores >= cut for cut in scores):
        if positive[called].mean() >= precision and called[positive].mean() >= recall:
            assert found.case[0] == 0 and f1(called) <= found.f1[0] + 1e-12


@given(st.lists(shares, min_size=2, max_size=30), shares)
def test_a_floor_from_the_others_loses_at_most_its_share_of_any_sample(scores, share):
    lost = [each < conformal_quantile(np.delete(scores, n), share) for n, each in enumerate(scores)]
    assert np.mean(lost) <= share + 1e-9


@given(shares, st.floats(0.01, 100), st.floats(0.01, 100))
def test_class_weights_of_two_classes_are_a_threshold(p, first, second):
    cut = threshold(weights := np.array([first, second]))
    assert abs(p - cut) < 1e-9 or decide(np.array([[1 - p, p]]), weights)[0] == (p > cut)


@given(
    st.lists(st.tuples(cells, cells), min_size=1, max_size=6),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["", "\ufeff", "Our clinic\n\n"]),
)
def test_any_dialect_reads_as_the_same_cells(tmp_path_factory, rows, delimiter, ending, quoting, start):
    rows, text = [[f"{n}.jpg", *row] for n, row in enumerate(rows)], io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=ending, quoting=quoting).writerows(
        [["image", "x", "y"], *rows]
    )
    (file := tmp_path_factory.getbasetemp() / "dialect.csv").write_bytes((start + text.getvalue()).encode())
    table = read_table(file)
    assert [list(table), *table.to_numpy().tolist()] == [["image", "x", "y"], *([*map(tidy, row)] for row in rows)]


@given(st.lists(cells | st.just("\r="), min_size=1, max_size=6))
def test_what_is_written_reads_back_and_is_never_a_formula(tmp_path_factory, texts):
    write_csv(file := tmp_path_factory.getbasetemp() / "written.csv", pd.DataFrame({"n": 1, "text": texts}))
    assert read_csv(file, "n")["text"].tolist() == texts
    with file.open(encoding="utf-8", newline="") as stream:
        assert not any(row[1].startswith(("=", "@", "+a", "-a", "\t", "\r")) for row in csv.reader(stream))

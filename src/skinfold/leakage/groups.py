"""Merging ids and links into groups, and telling originals from their copies.

`images` is a scanned manifest, in content order. `pairs` has the columns a and b (its rows), kind and score.
"""

from collections import defaultdict

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse.csgraph import connected_components

IDENTICAL, COPY = "identical", "copy"
ORIGINAL, AUGMENTED, CONFLICT, OVERLAP = "original", "augmented", "conflict", "overlap"
EXCLUDED = "excluded"  # by a review

_CHAIN_SHARE, _CHAIN_LEAST = 0.04, 20  # a group is suspect when it has more of the images than both
_CHAIN_LINKS = 5


def first_alike(images: pd.DataFrame) -> np.ndarray:
    """For each row, the first row with the same pixels that is not augmented, if there is one."""
    order = np.argsort(images["augmented"].to_numpy(), kind="stable")
    first = np.empty(len(images), int)
    first[order] = pd.Series(order).groupby(images["pixels"].to_numpy()[order]).transform("first")
    return first


def identical_pairs(images: pd.DataFrame) -> pd.DataFrame:
    """Links to each picture's first file, but for augmented files whose names tie them to it already."""
    first, by_ids = first_alike(images), tied_by_ids(images)
    is_known = images["augmented"].to_numpy() & (by_ids == by_ids[first])
    repeats = np.flatnonzero((first != np.arange(len(images))) & ~is_known)
    return pd.DataFrame({"a": first[repeats], "b": repeats, "kind": IDENTICAL, "score": 1.0})


def components(count: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """A number for each of `count` items, shared by those that the edges from `a` to `b` connect."""
    edges = sparse.coo_array((np.ones(len(a)), (np.asarray(a, int), np.asarray(b, int))), shape=(count, count))
    return connected_components(edges, directed=False)[1]


def tied_by_ids(images: pd.DataFrame) -> np.ndarray:
    first: dict[str, int] = {}
    edges = [(first.setdefault(each, row), row) for row, ids in enumerate(images["ids"]) for each in ids]
    return components(len(images), *np.reshape(edges, (-1, 2)).T)


def name_groups(images: pd.DataFrame, pairs: pd.DataFrame) -> np.ndarray:
    """Each row's group. Groups are numbered in content order, so file names and folders do not matter."""
    by_ids = tied_by_ids(images)
    merged = components(len(images), by_ids[pairs["a"]], by_ids[pairs["b"]])[by_ids]
    ranked = pd.unique(merged[np.argsort(images["augmented"].to_numpy(), kind="stable")])
    names = {group: f"g{rank:06d}" for rank, group in enumerate(ranked, 1)}
    return np.array([names[group] for group in merged])


def labels_conflict(images: pd.DataFrame, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Whether the labels of rows `a` and `b` cannot both be true. A blank conflicts with nothing."""
    label, any_but = images["label"].to_numpy(), images["any_but"].to_numpy()

    def admits(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return (label[one] == "") | ((any_but[one] != "") & (any_but[one] != label[other]))

    return (label[a] != label[b]) & ~admits(a, b) & ~admits(b, a)


def photograph_numbers(images: pd.DataFrame, pairs: pd.DataFrame) -> np.ndarray:
    """A number that the copies of one photograph share."""
    augmented = images["augmented"].to_numpy()
    same = pairs[pairs["kind"].isin([IDENTICAL, COPY]) & ~augmented[pairs["a"]] & ~augmented[pairs["b"]]]
    return components(len(images), same["a"], same["b"])


def assign_roles(images: pd.DataFrame) -> np.ndarray:
    """Of the copies of a photograph the largest is the original. If their labels conflict, none is."""
    augmented, photograph = images["augmented"].to_numpy(), images["photograph"].to_numpy()
    roles = np.where(augmented, AUGMENTED, ORIGINAL).astype(object)
    repeated = images.assign(area=-images["width"] * images["height"])
    repeated = repeated[np.bincount(photograph)[photograph] > 1]
    for _, copies in repeated.groupby("photograph"):
        distinct = copies.drop_duplicates(["label", "any_but"]).index.to_numpy()
        if labels_conflict(images, distinct[:, None], distinct[None]).any():
            roles[copies.index] = CONFLICT
            continue
        # Where compatible labels differ, the original must carry the one that says most.
        vague = copies["label"].eq("") * 2 + (copies["any_but"].ne("") & (copies["label"].nunique() > 1))
        roles[copies.assign(vague=vague).sort_values(["vague", "area"], kind="stable").index[1:]] = COPY
    return roles


def chain_links(images: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """The links that built any group holding much of the data, with the images on their smaller side.

    Links are joined strongest first, so each is blamed only for what no stronger link had joined already.
    """
    counted = ~images["augmented"].to_numpy()
    by_ids = tied_by_ids(images)
    size = np.bincount(by_ids, counted).astype(int)
    group_size = images["group"].map(images["group"][counted].value_counts()).to_numpy()
    suspect = pairs[group_size[pairs["a"]] > max(_CHAIN_LEAST, _CHAIN_SHARE * counted.sum())]
    sets, joined = DisjointSet(range(len(size))), {}
    for link in suspect.sort_values("score", ascending=False, kind="stable").itertuples():
        a, b = sets[by_ids[link.a]], sets[by_ids[link.b]]
        if sets.merge(a, b):
            joined[link.Index] = min(size[a], size[b])
            size[sets[a]] = size[a] + size[b]
    blamed = pairs.loc[list(joined)].assign(joined=list(joined.values()))
    blamed = blamed.assign(group=images["group"].to_numpy()[blamed["a"]], group_size=group_size[blamed["a"]])
    return blamed.sort_values(["joined", "score"], ascending=[False, True]).groupby("group").head(_CHAIN_LINKS)


def split_sizes(images: pd.DataFrame, pairs: pd.DataFrame) -> pd.Series:
    """For each link: how many images would leave its group if it alone were rejected. 0 where others hold it together.

    In a spanning tree, a link splits the group if no other link leaves the branch below it. Each other link marks both
    its ends with a random number, so the marks within a branch cancel unless one leaves it.
    """
    by_ids = tied_by_ids(images)
    sizes, sets = np.bincount(by_ids, ~images["augmented"]).astype(int), DisjointSet(range(by_ids.max() + 1))
    marks, tree, random = [0] * len(sizes), defaultdict(list), np.random.default_rng(0)
    for link, a, b in zip(pairs.index, by_ids[pairs["a"]], by_ids[pairs["b"]], strict=True):
        if sets.merge(a, b):
            tree[a].append((b, link))
            tree[b].append((a, link))
        else:
            mark = int(random.integers(2**62))
            marks[a] ^= mark
            marks[b] ^= mark
    found = pd.Series(0, pairs.index)
    for root in {sets[each] for each in tree}:
        order = [(root, -1, -1)]
        for node, parent, _ in order:  # which grows as it goes
            order += [(child, node, link) for child, link in tree[node] if child != parent]
        total = sum(sizes[node] for node, _, _ in order)
        for node, parent, link in reversed(order[1:]):
            found[link] = 0 if marks[node] else min(sizes[node], total - sizes[node])
            marks[parent], sizes[parent] = marks[parent] ^ marks[node], sizes[parent] + sizes[node]
    return found

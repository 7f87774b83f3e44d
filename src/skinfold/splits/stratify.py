"""Stratified splits that keep groups whole, and that a small change to the data hardly disturbs."""

import hashlib
from collections.abc import Sequence

import numpy as np


def assign_folds(labels: np.ndarray, groups: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Each row's fold, from 0."""
    return assign_parts(labels, groups, [1 / folds] * folds, seed)


def assign_parts(labels: np.ndarray, groups: np.ndarray, shares: Sequence[float], seed: int) -> np.ndarray:
    """Each row's part, from 0, so that each part has its share of every class.

    Groups of one class and of like size stand in a line, in the order of a hash of their names, and the line is cut.
    Adding, removing or merging a group therefore moves only those next to a cut. Row order plays no part, and nor does
    any library's random stream. A group counts under its rarest class; rare classes and large groups are placed first.
    """
    names, group_of = np.unique(groups, return_inverse=True)
    class_of = np.unique(labels, return_inverse=True)[1]
    counts = np.zeros((len(names), class_of.max(initial=0) + 1), np.int64)
    np.add.at(counts, (group_of, class_of), 1)
    hashes = [hashlib.sha256(f"{seed}:{name}".encode()).digest() for name in names]
    place, offset = np.frombuffer(b"".join(hashes), ">u4").reshape(-1, 8)[:, :2].T / 2**32
    by_rarity = np.argsort((counts > 0).sum(axis=0), kind="stable")
    stratum = by_rarity[(counts[:, by_rarity] > 0).argmax(axis=1)]

    share, part_of = np.array(shares), np.full(len(names), -1)
    held = np.zeros((len(share), counts.shape[1]), np.int64)
    for each in by_rarity:
        own = np.flatnonzero(stratum == each)
        own = own[np.argsort(place[own], kind="stable")]
        tiers = np.frexp(counts[own, each])[1]  # sizes of 1, 2 to 3, 4 to 7 and so on
        for tier in np.unique(tiers)[::-1]:
            line = own[tiers == tier]
            sizes = counts[line, each]
            # A large group is cut at a random point, or one that is alone would always get the middle part.
            points = sizes.cumsum() - sizes * (0.5 if tier == tiers.min() else offset[line])
            part_of[line] = np.searchsorted(_cuts(held, each, sizes.sum(), share), points)
            np.add.at(held, part_of[line], counts[line])
    for each in by_rarity:
        _spread(part_of, counts[:, each], stratum == each, share, place)
    _spread(part_of, counts.sum(axis=1), np.ones(len(names), bool), np.ones(len(share)), place)
    return part_of[group_of]


def _cuts(held: np.ndarray, of_class: int, added: int, share: np.ndarray) -> np.ndarray:
    """Where to cut a line of `added` images. Remainders go to the parts that have fewest images of any class."""
    lacking = (share * (held[:, of_class].sum() + added) - held[:, of_class]).clip(0)
    nudge = (share * held.sum() - held.sum(axis=1)).cumsum().clip(-0.45, 0.45)
    cuts = np.maximum.accumulate(lacking.cumsum() * added / lacking.sum() + nudge)[:-1]
    return cuts.round(6)  # so that a tie is a tie on every processor


def _spread(part_of: np.ndarray, sizes: np.ndarray, movable: np.ndarray, share: np.ndarray, place: np.ndarray) -> None:
    """Give a part that has none of these groups the smallest one of the part that has most."""
    for part in range(len(share)):
        held = np.bincount(part_of[sizes > 0], minlength=len(share))
        is_due = share[part] * held.sum() >= 1 - 1e-9 or share[part] == share.max()
        spare = np.flatnonzero(movable & (held[part_of] > 1))
        if not held[part] and is_due and len(spare):
            part_of[spare[np.lexsort((place[spare], sizes[spare], -held[part_of[spare]]))[0]]] = part


def inner_folds(outer: np.ndarray, labels: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    """Folds for cross-fitting within a training set, given only its rows.

    Its own outer folds serve where there are 4 to 6 of them. Then outer folds 1 and 2 both need the
    fit that leaves out 1 and 2, and it is solved once.
    """
    if 4 <= len(np.unique(outer)) <= 6:
        return outer
    return assign_folds(labels, groups, min(5, len(np.unique(groups))), seed + 1)

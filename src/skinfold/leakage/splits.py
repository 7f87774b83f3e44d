"""Stratified folds that keep groups whole."""

import hashlib

import numpy as np


def assign_folds(labels: np.ndarray, groups: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Each row's fold, from 0. It depends on the groups' names and the seed, never on row order.

    Groups are dealt out, those with the rarest class and then the largest first, each to the fold that has
    least of its classes so far. The shuffle is a hash, so that no library's random stream can change it.
    """
    names, group_of = np.unique(groups, return_inverse=True)
    classes, class_of = np.unique(labels, return_inverse=True)
    counts = np.zeros((len(names), len(classes)), np.int64)
    np.add.at(counts, (group_of, class_of), 1)
    totals, sizes = counts.sum(axis=0), counts.sum(axis=1)
    class_groups = (counts > 0).sum(axis=0)
    rarest = np.where(counts > 0, class_groups, len(names)).min(axis=1)
    shuffle = [hashlib.sha256(f"{seed}:{name}".encode()).hexdigest() for name in names]

    weight = 2**40 // totals  # integers, so that a tie is a tie on every processor
    held = np.zeros((folds, len(classes)), np.int64)
    fold_of = np.empty(len(names), np.int64)
    for group in np.lexsort((shuffle, -sizes, rarest)):
        own = np.flatnonzero(counts[group])
        scarce = own[class_groups[own].argmin()]
        crowding = held @ (counts[group] * weight // sizes[group])
        fold = np.lexsort((held.sum(axis=1), crowding, held[:, scarce] > 0))[0]
        held[fold] += counts[group]
        fold_of[group] = fold
    return fold_of[group_of]


def inner_folds(outer: np.ndarray, labels: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    """Folds for cross-fitting within a training side, given only that side's rows.

    The side's own outer folds serve where there are 4 to 6 of them. Then outer folds 1 and 2 both need the
    fit that leaves out 1 and 2, and it is solved once.
    """
    if 4 <= len(np.unique(outer)) <= 6:
        return outer
    return assign_folds(labels, groups, min(5, len(np.unique(groups))), seed + 1)

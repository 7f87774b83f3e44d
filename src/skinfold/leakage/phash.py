"""Pairs with near-equal perceptual hashes, as published audits count them. They never make a group."""

import numpy as np

from skinfold.files import Arrays
from skinfold.images.decode import Picture
from skinfold.images.store import View

DISTANCE = 10


def _hash(picture: Picture) -> Arrays:
    import imagehash  # few recipes need it

    return {"bits": np.packbits(imagehash.phash(picture.image).hash).view(np.uint64)}


PHASH = View("phash", _hash)


def near_pairs(hashes: np.ndarray) -> np.ndarray:
    """Rows of two positions in `hashes` and their Hamming distance."""
    pairs = [np.empty((0, 3), int)]
    for first, own in enumerate(hashes):
        distances = np.bitwise_count(hashes[first + 1 :] ^ own)
        near = np.flatnonzero(distances <= DISTANCE)
        pairs.append(np.column_stack([np.full(len(near), first), first + 1 + near, distances[near]]))
    return np.concatenate(pairs)

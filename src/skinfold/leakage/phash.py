"""Pairs with near-equal perceptual hashes, as published audits count them. They never make a group."""

import numpy as np
import scipy
from PIL import Image

from skinfold.files import Arrays
from skinfold.images.decode import Picture
from skinfold.images.store import View

DISTANCE = 10


def _hash(picture: Picture) -> Arrays:
    """Which of the 8 x 8 lowest frequencies of a small grey copy lie above their median (Zauner 2010)."""
    grey = np.asarray(picture.image.convert("L").resize((32, 32), Image.Resampling.LANCZOS))
    low = scipy.fft.dct(scipy.fft.dct(grey, axis=0), axis=1)[:8, :8]
    return {"bits": np.packbits(low > np.median(low)).view(np.uint64)}


PHASH = View("phash", _hash)


def near_pairs(hashes: np.ndarray) -> np.ndarray:
    """Rows of two positions in `hashes` and their Hamming distance."""
    pairs = [np.empty((0, 3), int)]
    for first, own in enumerate(hashes):
        distances = np.bitwise_count(hashes[first + 1 :] ^ own)
        near = np.flatnonzero(distances <= DISTANCE)
        pairs.append(np.column_stack([np.full(len(near), first), first + 1 + near, distances[near]]))
    return np.concatenate(pairs)

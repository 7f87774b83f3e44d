"""The audit and its two peers, each as a function from a folder to pairs of file names."""

import tempfile
from collections.abc import Callable
from itertools import combinations
from pathlib import Path

import imagehash
import numpy as np
from cleanvision import Imagelab
from PIL import Image

import skinfold

Pairs = list[tuple[str, str]]


def by_skinfold(folder: Path) -> Pairs:
    with tempfile.TemporaryDirectory() as out:
        pairs = skinfold.audit(folder, out, quiet=True).pairs
    return [(Path(a).name, Path(b).name) for a, b in zip(pairs["path_a"], pairs["path_b"], strict=True)]


def by_phash(folder: Path) -> Pairs:
    """64-bit pHash within Hamming distance 10, as in the mpox study."""
    paths = sorted(folder.iterdir())
    hashes = np.array([int(str(imagehash.phash(Image.open(path))), 16) for path in paths], np.uint64)
    near = (np.flatnonzero(np.bitwise_count(hashes[:a] ^ hashes[a]) <= 10) for a in range(len(paths)))
    return [(paths[a].name, paths[b].name) for a, earlier in enumerate(near) for b in earlier]


def by_cleanvision(folder: Path) -> Pairs:
    kinds = ["exact_duplicates", "near_duplicates"]
    lab = Imagelab(data_path=str(folder), verbose=False)
    lab.find_issues(
        {kind: {} for kind in kinds}, n_jobs=1 if len(list(folder.iterdir())) < 2000 else None, verbose=False
    )
    sets = [[Path(path).name for path in each] for kind in kinds for each in lab.info[kind]["sets"]]
    return [pair for names in sets for pair in combinations(names, 2)]


METHODS: dict[str, Callable[[Path], Pairs]] = {
    "skinfold": by_skinfold,
    "pHash": by_phash,
    "cleanvision": by_cleanvision,
}

"""The candidate search: which images share keypoints that agree in geometry, or look alike in outline or main spot.

This module is a program of its own, because faiss and torch crash in one process on macOS. `search` runs it.
It reads its arrays from a folder, writes `found.npy` there, and prints how many images it has done.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import faiss
import numpy as np

from skinfold.leakage.keypoints import BY_KEYPOINTS, BY_OUTLINE, BY_SPOT, MIRRORED, agree, turned_spots
from skinfold.threads import in_threads

DIMENSIONS = 64
PROBES = 8
NEIGHBOURS = 10  # of each keypoint, itself included
CROWDED_NEIGHBOURS = 40
CANDIDATES = 12  # of each image
ONE_WAY_EFFORT = 2
LOOKALIKES = 3
LEAST_LIKENESS = 0.85
SPOT_TURNS, SPOT_PROBES = 32, 16
SPOT_RATIO = 0.85  # of its squared distance to that of the first spot that is not a candidate

_EXACT = 8000  # vectors that are few enough to compare with one another
_IMAGES_AT_ONCE = 64
_WINDOW = 12  # votes that each vote is compared with


class _Rows:
    """Rows of a file, read when asked for. A lasting memory map would come to hold them all."""

    def __init__(self, path: Path, dtype: type, width: int) -> None:
        self._path, self._dtype = path, dtype
        self.shape = path.stat().st_size // (np.dtype(dtype).itemsize * width), width

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        if not len(self):  # an empty file cannot be mapped
            return np.zeros(self.shape, self._dtype)
        return np.array(np.memmap(self._path, self._dtype, "r", shape=self.shape)[rows])


def main(folder: Path) -> None:
    """Build the index and search it or, once `again.npz` exists, search it again with things to ignore."""
    owners, points = np.load(folder / "owners.npy"), np.fromfile(folder / "points.bin", np.complex64).reshape(-1, 2)
    outlines = np.load(folder / "outlines.npy")
    is_again = (folder / "again.npz").exists()
    groups, ignored = np.arange(len(outlines)), np.zeros(len(owners), bool)
    if is_again:
        groups, ignored = np.load(folder / "again.npz").values()
    wanted = np.load(folder / "wanted.npy")
    # A pair is usually found from both its images. Where only one of them is searched for, it is searched for harder.
    effort = 1 if is_again or len(wanted) == len(outlines) else ONE_WAY_EFFORT
    found = []
    if len(wanted) and not is_again:
        found += [_like_outlines(outlines, wanted), _like_spots(np.load(folder / "spots.npy"), wanted)]
    if len(owners) > DIMENSIONS:
        if not is_again:
            _index_keypoints(folder)
        vectors, hands = _Rows(folder / "vectors.bin", np.float16, DIMENSIONS), np.load(folder / "hands.npy")
        index, earlier = faiss.deserialize_index(np.load(folder / "index.npy")), len(hands) - len(vectors)
        if inverted := faiss.try_extract_index_ivf(index):
            inverted.nprobe = PROBES * effort
        starts = np.searchsorted(owners, np.arange(len(groups) + 1))
        for at in range(0, len(wanted), _IMAGES_AT_ONCE):
            images = wanted[at : at + _IMAGES_AT_ONCE]
            rows = np.concatenate([np.arange(starts[image], starts[image + 1]) for image in images])
            rows, neighbours = rows[~ignored[rows]], NEIGHBOURS * effort
            queries = vectors[rows - earlier].astype(np.float32)
            _, near = index.search(queries, CROWDED_NEIGHBOURS if is_again else neighbours)
            is_vote = (near >= 0) & ~ignored[near] & (groups[owners[near]] != groups[owners[rows], None])
            is_vote &= is_vote.cumsum(axis=1) < neighbours
            ours, theirs = rows[is_vote.nonzero()[0]], near[is_vote]
            found.append(_tally(ours, theirs, hands[ours] ^ hands[theirs], owners, points, CANDIDATES * effort))
            print(len(images), flush=True)
    np.save(folder / "found.npy", np.concatenate([np.zeros((0, 4), np.int64), *found]))


def _index_keypoints(folder: Path) -> None:
    """Builds the index, or adds to the one that is there."""
    descriptors, is_begun = _Rows(folder / "descriptors.bin", np.uint8, 128), (folder / "index.npy").exists()
    if not is_begun:
        np.save(folder / "projection.npy", _projection(_sample(descriptors, 100_000).astype(np.float32)))
    projection = np.load(folder / "projection.npy")
    hand, mean, half_whiten = projection[:, 0].copy(), projection[:, 1].copy(), projection[:, 2:].copy()

    def project(start: int) -> tuple[np.ndarray, np.ndarray]:
        rows, is_left = _one_handed(descriptors[start : start + 16384].astype(np.float32), hand)
        vectors = (rows - mean) @ half_whiten
        faiss.normalize_L2(vectors)
        return vectors.astype(np.float16), is_left

    hands = [np.load(folder / "hands.npy")] if is_begun else []
    with (folder / "vectors.bin").open("wb") as file:
        for part, is_left in in_threads(project, range(0, len(descriptors), 16384)):
            file.write(part.tobytes())
            hands.append(is_left)
    np.save(folder / "hands.npy", np.concatenate(hands))
    vectors = _Rows(folder / "vectors.bin", np.float16, DIMENSIONS)
    index = faiss.deserialize_index(np.load(folder / "index.npy")) if is_begun else _empty(vectors, PROBES, True)
    np.save(folder / "index.npy", faiss.serialize_index(_filled(index, vectors)))


def _projection(sample: np.ndarray) -> np.ndarray:
    """As columns: the direction of handedness, the mean, and the axes that half-whiten."""
    # Each descriptor is turned to one handedness, so that mirrored copies match at no extra cost. The direction
    # in which descriptors differ most from their mirror images is the one that noise flips least often.
    odd = sample - sample[:, MIRRORED]
    hand = np.linalg.eigh(odd.T @ odd)[1][:, -1]
    sample = _one_handed(sample, hand)[0]
    variances, axes = np.linalg.eigh(np.cov(sample.T))
    half_whiten = axes[:, -DIMENSIONS:] / (variances[-DIMENSIONS:].clip(0) + 1) ** 0.25
    return np.column_stack([hand, sample.mean(axis=0), half_whiten]).astype(np.float32)


def _one_handed(rows: np.ndarray, hand: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    is_left = rows @ hand < 0
    rows[is_left] = rows[is_left][:, MIRRORED]
    return rows, is_left


def _empty(vectors: np.ndarray | _Rows, probes: int, is_coded: bool) -> faiss.Index:
    """Inverted lists, found through a graph of their centres so that the cost a vector hardly grows with size."""
    size, lists = vectors.shape[1], int(2 * np.sqrt(len(vectors)))
    index: faiss.Index = faiss.IndexFlatL2(size)
    if len(vectors) > _EXACT:
        sample = _sample(vectors, 30 * lists).astype(np.float32)
        clusters = faiss.Kmeans(size, lists, niter=8, seed=0, min_points_per_centroid=1)
        clusters.train(sample)
        centres, threads = faiss.IndexHNSWFlat(size, 16), faiss.omp_get_max_threads()
        faiss.omp_set_num_threads(1)  # a graph built by several threads differs from run to run
        centres.add(np.asarray(clusters.centroids))
        faiss.omp_set_num_threads(threads)
        centres.hnsw.efSearch = 2 * probes
        inverted = (
            faiss.IndexIVFPQFastScan(centres, size, lists, size // 2, 4)
            if is_coded
            else faiss.IndexIVFFlat(centres, size, lists)
        )
        inverted.nprobe = probes
        inverted.train(sample)
        index = inverted
    return index


def _filled(index: faiss.Index, vectors: np.ndarray | _Rows) -> faiss.Index:
    for start in range(0, len(vectors), 2**18):
        index.add(vectors[start : start + 2**18].astype(np.float32))
    return index


def _sample(rows: np.ndarray | _Rows, most: int) -> np.ndarray:
    chosen = np.sort(np.random.default_rng(0).choice(len(rows), min(most, len(rows)), replace=False))
    return np.concatenate([rows[part] for part in np.array_split(chosen, 1 + len(rows) // 2**18)])


def _tally(
    ours: np.ndarray, theirs: np.ndarray, mirror: np.ndarray, owners: np.ndarray, points: np.ndarray, most: int
) -> np.ndarray:
    """Rows of (image, candidate, mirrored, clue): the best candidates, by pairs of votes that agree."""
    pair = (owners[ours].astype(np.int64) << 32) | (owners[theirs].astype(np.int64) << 1) | mirror
    _, which, counts = np.unique(pair, return_inverse=True, return_counts=True)
    kept = counts[which] > 1  # most votes are the only one for their pair
    pair, a, b = pair[kept], points[ours[kept]], points[theirs[kept]]
    a = np.where(mirror[kept, None], a.conj(), a)
    order = np.lexsort((np.angle(b[:, 1] / a[:, 1]), pair))
    pair, a, b = pair[order], a[order], b[order]
    firsts = [np.flatnonzero(pair[gap:] == pair[:-gap]) for gap in range(1, _WINDOW + 1)]
    first, second = np.concatenate(firsts), np.concatenate([each + gap for gap, each in enumerate(firsts, 1)])
    pairs, votes = np.unique(pair[first[agree(a, b, first, second)]], return_counts=True)
    order = np.lexsort((-votes, pairs >> 32))
    pairs = pairs[order]
    images = pairs >> 32
    rank = np.arange(len(pairs)) - np.searchsorted(images, images)
    clues = np.full(len(pairs), BY_KEYPOINTS)
    return np.stack([images, (pairs & 0xFFFFFFFF) >> 1, pairs & 1, clues], axis=1)[rank < most]


def _like_outlines(outlines: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Rows of (image, candidate, turn, clue), where `outlines` is images x 8 turns x dimensions."""
    distances, near, turns = _nearest(outlines[:, 0], outlines.__getitem__, wanted, LOOKALIKES, PROBES)
    chosen = np.nonzero(distances < 2 * (1 - LEAST_LIKENESS))
    return np.column_stack([wanted[chosen[0]], near[chosen], turns[chosen], np.full(len(chosen[0]), BY_OUTLINE)])


def _like_spots(spots: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The same for main spots. Most moles have a lookalike somewhere, so a candidate must stand out from the next."""

    def turned(images: np.ndarray) -> np.ndarray:
        return turned_spots(spots[images], SPOT_TURNS)

    distances, near, _ = _nearest(turned_spots(spots, 1)[:, 0], turned, wanted, 6 * LOOKALIKES, SPOT_PROBES)
    distances[np.tril(near[:, :, None] == near[:, None], -1).any(axis=2)] = np.inf  # the same spot, at another turn
    chosen = np.nonzero(distances < SPOT_RATIO * np.sort(distances)[:, LOOKALIKES, None])
    return np.column_stack([wanted[chosen[0]], near[chosen], np.tile([0, BY_SPOT], (len(chosen[0]), 1))])


def _nearest(
    upright: np.ndarray, turned: Callable[[np.ndarray], np.ndarray], wanted: np.ndarray, most: int, probes: int
) -> list[np.ndarray]:
    """The squared distances, images and turns that are nearest to each wanted image, each as wanted x `most`.

    `turned` gives some images' unit vectors at every turn. A blank picture's are zero, and near to nothing.
    """
    index, each_turn, parts = _filled(_empty(upright, probes, False), upright), LOOKALIKES + 1, []
    for images in np.array_split(wanted, 1 + len(wanted) // 1024):
        queries = turned(images).astype(np.float32)
        found = index.search(queries.reshape(-1, upright.shape[1]), each_turn)
        distances, near = (each.reshape(len(images), -1) for each in found)
        is_blank = np.abs(queries[:, 0]).sum(axis=1, keepdims=True) < 0.5
        distances[(near == images[:, None]) | (near < 0) | is_blank] = np.inf
        best = np.argsort(distances, axis=1, kind="stable")[:, :most]
        parts.append([np.take_along_axis(distances, best, 1), np.take_along_axis(near, best, 1), best // each_turn])
    return [np.concatenate(each) for each in zip(*parts, strict=True)]


if __name__ == "__main__":
    main(Path(sys.argv[1]))

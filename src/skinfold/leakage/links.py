"""The content audit: search for candidates, check each, and search again past what crowded the first search."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from skinfold.cache import Cache
from skinfold.files import Arrays, Record, digest, read_arrays
from skinfold.images.store import ImageStore
from skinfold.leakage import groups
from skinfold.leakage.align import Alignment, align_keypoints, align_whole, corners
from skinfold.leakage.compare import compare, overlap
from skinfold.leakage.features import FRAME, Frame, as_frame
from skinfold.leakage.judge import KINDS, Evidence, find_overlays, kind_of, least_coarse, rests_on_overlay
from skinfold.leakage.keypoints import BY_KEYPOINTS, BY_SPOT
from skinfold.leakage.search import Candidate, Search, scratch_folder
from skinfold.leakage.spot import align_spots
from skinfold.pool import Pool
from skinfold.progress import Progress

METHOD = 3  # part of the saved links' key; changes whenever the audit would find other links

_CROWD = 5  # a group of this size can fill its members' lists of neighbours
_CORNERS = 8  # the most that the overlap of two quadrilaterals has

Overlays = dict[int, np.ndarray]


class _Frames:
    """Keeps the frames that were loaded last. Another process begins with none."""

    def __init__(self, load: Callable[[int], Frame]) -> None:
        self._load, self._recent = load, lru_cache(256)(load)

    def __call__(self, number: int) -> Frame:
        return self._recent(number)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Frames, (self._load,)


def rows_to_search(images: pd.DataFrame) -> np.ndarray:
    """One row for each distinct picture, less the augmented files that a name already edges to an original."""
    is_placed = images["augmented"] & (~images["augmented"]).groupby(groups.tied_by_ids(images)).transform("any")
    return np.flatnonzero((groups.first_alike(images) == np.arange(len(images))) & ~is_placed)


def find_content_links(
    images: pd.DataFrame, store: ImageStore, saved_at: Path, pool: Pool, keep: bool = False
) -> pd.DataFrame:
    """The audit's links between rows of `images`. They are saved with the study, and cached for other studies.

    With `keep`, the study's own serve even if the audit's method has changed since.
    """
    rows = rows_to_search(images)
    if keep and (saved := read_arrays(saved_at)):
        return as_table({name: each for name, each in saved.items() if name != "inputs"}, rows)
    keys = images["key"].to_numpy()[rows].tolist()
    inputs = digest(keys, METHOD)

    def search() -> Arrays:
        found = store.cache.get("links", inputs)
        if found is None:
            keep_index = partial(store.cache.put, "search", index_key(keys))
            found = find_links(lambda n: as_frame(store.get(FRAME, keys[n])), len(keys), pool, keep=keep_index)
            store.cache.put("links", inputs, found)
        return found

    return as_table(Record(saved_at, inputs).kept(search), rows)


def index_key(keys: list[str]) -> str:
    return digest(keys, METHOD, version("faiss-cpu"))


def cached_index(keys: list[str], load: Callable[[int], Frame], cache: Cache) -> Arrays:
    """The search's index of these frames, which their audit has usually left in the cache."""
    if not (index := cache.get("search", key := index_key(keys))):
        with scratch_folder() as scratch:
            index = Search(scratch, map(load, range(len(keys))), Progress(quiet=True)).index()
        cache.put("search", key, index)
    return index


def find_links(
    load: Callable[[int], Frame],
    count: int,
    pool: Pool,
    known: Sequence[int] = (),
    index: Arrays | None = None,
    keep: Callable[[Arrays], None] | None = None,
) -> Arrays:
    """Links among `count` frames: `pairs` of their numbers, `kinds` (positions in KINDS), `scores` and `regions`.

    `known` has the group numbers of the first frames, if they were audited before. Only the others are searched for,
    and given the `index` of those first frames, only the others are indexed. `keep` is handed the index of them all.
    """
    frame = _Frames(load)
    links: dict[tuple[int, int], tuple[int, Evidence]] = {}

    def link(evidence: list[Evidence], overlays: Overlays) -> None:
        for each in evidence:
            if kind := kind_of(each, overlays, frame):
                rivals = [(KINDS.index(kind), each), *filter(None, [links.get((each.a, each.b))])]
                links[each.a, each.b] = max(rivals, key=lambda each: (each[0], each[1].score))

    if count > 1:
        with scratch_folder() as scratch:
            search = Search(scratch, map(load, range(len(known) if index else 0, count)), pool.progress, index)
            candidates = _merged(search.candidates(np.arange(len(known), count)))
            first = [each for each in candidates if each.clue != BY_SPOT]
            if keep:
                keep(search.index())
            evidence = _check(first, frame, "Checking candidate pairs", pool)
            overlays = find_overlays(evidence)
            link(evidence, overlays)

            firsts: dict[int, int] = {}
            edges = [*links, *((firsts.setdefault(number, n), n) for n, number in enumerate(known))]
            group = groups.components(count, *np.reshape(edges, (-1, 2)).T)
            crowded = np.flatnonzero(np.bincount(group)[group] >= _CROWD)
            wanted = np.union1d(crowded, list(overlays)).astype(int)
            second = _merged(search.beyond(group, wanted[wanted >= len(known)], overlays))
            misled = {(each.a, each.b) for each in evidence if rests_on_overlay(each, overlays, frame)}
            settled = {each for each in first if (each.a, each.b) not in misled}
            unsettled = [each for each in second if each not in settled]
            # Most pairs whose spots are alike have been linked by now.
            unsettled += [each for each in candidates if each.clue == BY_SPOT and group[each.a] != group[each.b]]
            bare = _Frames(lambda n: frame(n).without(overlays[n]) if n in overlays else frame(n))
            more = _check(unsettled, bare, "Checking more pairs", pool)
            link(more, find_overlays(evidence + more))

    found = [links[pair] for pair in sorted(links)]
    return {
        "pairs": np.array(sorted(links), np.int64).reshape(-1, 2),
        "kinds": np.array([kind for kind, _ in found], np.int64),
        "scores": np.array([each.score for _, each in found], float),
        "regions": np.array([each.regions for _, each in found], np.float32).reshape(-1, 2, _CORNERS, 2),
    }


def as_table(links: Arrays, rows: np.ndarray) -> pd.DataFrame:
    """Links between `rows` of the images. A region is its corners as text, in shares of the width and height."""
    a, b = rows[links["pairs"]].T
    table = pd.DataFrame({"a": a, "b": b, "kind": np.array(KINDS)[links["kinds"]], "score": links["scores"]})
    for side, name in enumerate(["region_a", "region_b"]):
        outlines = links["regions"][:, side].tolist()
        table[name] = [" ".join(dict.fromkeys(f"{x:.3f},{y:.3f}" for x, y in outline)) for outline in outlines]
    return table


def _merged(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Each pair once, with the lower number first, in order."""
    # Seen from the other image, a whole-frame turn that swaps the axes also swaps its two flips.
    reverse = {5: 6, 6: 5}
    return sorted(
        {
            each if each.a < each.b else Candidate(each.b, each.a, reverse.get(each.turn, each.turn), each.clue)
            for each in candidates
        }
    )


def _check(candidates: list[Candidate], frame: Callable[[int], Frame], title: str, pool: Pool) -> list[Evidence]:
    def check(candidate: Candidate) -> Evidence | None:
        a, b = frame(candidate.a), frame(candidate.b)
        alignment = _aligned(a, b, candidate)
        pixels = alignment and compare(a, b, alignment, least_coarse(alignment))
        if not alignment or not pixels:
            return None
        matrix = alignment.matrix
        outline = overlap(a, b, matrix)[1]
        if not len(outline):
            return None
        in_b = outline[np.minimum(np.arange(_CORNERS), len(outline) - 1)]
        in_a = cv2.transform(in_b[None], cv2.invertAffineTransform(matrix))[0]
        gaps = np.linalg.norm(corners(a, matrix)[:, None] - corners(b), axis=2)
        shift = max(gaps.min(axis=0).max(), gaps.min(axis=1).max()) / np.hypot(*b.grey.shape)
        regions = (in_a + 0.5) / a.grey.shape[::-1], (in_b + 0.5) / b.grey.shape[::-1]
        return Evidence(candidate.a, candidate.b, alignment, pixels, regions, float(shift))

    return list(filter(None, pool.map(title, check, candidates, partial(threadpool_limits, 1))))


def _aligned(a: Frame, b: Frame, candidate: Candidate) -> Alignment | None:
    if candidate.clue == BY_KEYPOINTS:
        return align_keypoints(a, b, bool(candidate.turn))
    return align_spots(a, b) if candidate.clue == BY_SPOT else align_whole(a, b, candidate.turn)

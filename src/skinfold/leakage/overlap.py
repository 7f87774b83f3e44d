"""Finding the external images that a run has already seen, by id, by pixels and by content."""

from pathlib import Path

import numpy as np
import pandas as pd

from skinfold.datasets.spelling import id_key
from skinfold.errors import InputError, quoted
from skinfold.files import Arrays, Record, digest
from skinfold.images.store import ImageStore
from skinfold.leakage import groups, links
from skinfold.leakage.features import FRAME, Frame, as_frame
from skinfold.leakage.reference_index import ReferenceIndex
from skinfold.pool import Pool
from skinfold.progress import Progress

_COLUMNS = ["row", "run_row", "kind", "score"]


def shared_ids(images: pd.DataFrame, seen: ReferenceIndex, answer: str | None) -> pd.DataFrame:
    """Rows with an id that the run's data has too. An id that is not global counts only if `answer` is "shared"."""
    theirs: dict[str, tuple[int, str]] = {}
    for row, ids in enumerate(seen.ids):
        for source, name in map(_parsed, ids):
            theirs.setdefault(name, (row, source))
    found, doubtful = [], set()
    for row, ids in enumerate(images["ids"]):
        for source, name in map(_parsed, ids):
            if name in theirs and (answer == "shared" or not (source or theirs[name][1])):
                found.append((row, theirs[name][0], name.partition("\n")[0].replace("file name", "patient") + " id", 1))
            elif name in theirs and answer is None:
                doubtful.add(name.partition("\n")[2])
    if doubtful:
        raise InputError(
            f"These data and the run's use the same ids ({quoted(sorted(doubtful), 3)}). Use --ids shared if an id "
            "means the same patient or lesion in both, or --ids separate if each numbers its own."
        )
    return pd.DataFrame(found, columns=_COLUMNS)


def _parsed(text: str) -> tuple[str, str]:
    """An id's source, and its kind with its key. A run of format 1 stored the id as it was typed."""
    source, kind, value = text.split("\n", 2)
    return source, f"{kind}\n{id_key(value)}"


def shared_pixels(images: pd.DataFrame, seen: ReferenceIndex) -> pd.DataFrame:
    theirs = {pixels: row for row, pixels in reversed(list(enumerate(seen.pixels)))}
    found = [(row, theirs[each], groups.IDENTICAL, 1) for row, each in enumerate(images["pixels"]) if each in theirs]
    return pd.DataFrame(found, columns=_COLUMNS)


def shared_content(
    images: pd.DataFrame, seen: ReferenceIndex, store: ImageStore, saved_at: Path, progress: Progress
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The audit's links from rows of `images` to the run's images, and its links among `images`."""
    rows, known = links.rows_to_search(images), len(seen.keys)
    keys = images["key"].to_numpy()[rows].tolist()

    def frame(number: int) -> Frame:
        return seen.frame(number) if number < known else as_frame(store.get(FRAME, keys[number - known]))

    def search() -> Arrays:
        settled = pd.factorize(np.array(seen.groups)[seen.searched])[0].tolist()
        index = seen.search_index(store.cache) if known >= len(keys) else None  # a small one suits few more frames
        return links.find_links(frame, known + len(keys), Pool(progress), settled, index)

    arrays = Record(saved_at, digest(seen.keys, keys, links.METHOD)).kept(search)
    # The run's rows are numbered downwards from -1, to tell them from ours.
    found = links.as_table(arrays, np.concatenate([-1 - np.array(seen.searched, int), rows]))
    across = found[found["a"] < 0]
    return across.assign(row=across["b"], run_row=-1 - across["a"])[_COLUMNS], found[found["a"] >= 0]

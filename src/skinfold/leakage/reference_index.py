"""What a run keeps of its images, so that `validate` can find them again when the photographs are gone."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from skinfold.cache import Cache
from skinfold.errors import InputError
from skinfold.files import write_json
from skinfold.images.store import ImageStore
from skinfold.leakage.features import FRAME, Frame, as_frame
from skinfold.leakage.links import rows_to_search

_FOLDER, _INDEX = "fingerprints", "index.json"


@dataclass(frozen=True)
class ReferenceIndex:
    """Each image's path, hash of pixels, ids and group; and the key of each frame that the audit searched, by row."""

    run: Path
    paths: list[str]
    pixels: list[str]
    ids: list[list[str]]
    groups: list[str]
    searched: list[int]
    keys: list[str]

    def frame(self, number: int) -> Frame:
        if arrays := Cache(self.run / _FOLDER).get(FRAME.name, self.keys[number]):
            return as_frame(arrays)
        raise _damaged(self.run)

    @classmethod
    def load(cls, run: Path) -> Self:
        try:
            return cls(run, **json.loads((Cache(run / _FOLDER).folder / _INDEX).read_bytes()))
        except (FileNotFoundError, ValueError):
            raise _damaged(run) from None


def write_reference_index(run: Path, images: pd.DataFrame, store: ImageStore, with_frames: bool) -> None:
    searched = rows_to_search(images).tolist() if with_frames else []
    keys, kept = images["key"].iloc[searched].tolist(), Cache(run / _FOLDER)
    kept.create()
    for key in keys:
        if not kept.get(FRAME.name, key):
            store.get(FRAME, key)  # which mends the cache's entry, if need be
            kept.adopt(store.cache, FRAME.name, key)
    columns = [images[name].tolist() for name in ("path", "pixels", "ids", "group")]
    index = asdict(ReferenceIndex(run, columns[0], columns[1], columns[2], columns[3], searched, keys))
    write_json(kept.folder / _INDEX, {name: values for name, values in index.items() if name != "run"})


def _damaged(run: Path) -> InputError:
    return InputError(
        f"{run / _FOLDER} is missing or damaged, and overlap cannot be found without it. "
        "Restore it, or repeat the study's own command to make it again."
    )

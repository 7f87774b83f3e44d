"""What a run keeps of its images, so that `validate` can find them again when the photographs are gone."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import pandas as pd

from skinfold.cache import Cache
from skinfold.errors import InputError
from skinfold.files import Arrays, Record, read_arrays, write_json
from skinfold.images.store import ImageStore
from skinfold.leakage.features import FRAME, Frame, as_frame
from skinfold.leakage.links import cached_index, index_key, rows_to_search
from skinfold.packs import Packs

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

    @classmethod
    def load(cls, run: Path) -> Self:
        try:
            return cls(run, **json.loads((_folder(run) / _INDEX).read_bytes()))
        except (FileNotFoundError, ValueError):
            raise _damaged(run) from None

    def frame(self, number: int) -> Frame:
        if arrays := self._stored(self.keys[number]):
            return as_frame(arrays)
        raise _damaged(self.run)

    def search_index(self, cache: Cache) -> Arrays:
        """Made from the frames, unless the run has one by today's method and today's faiss."""
        return self._search_index.read() or cached_index(self.keys, self.frame, cache)

    def save(self, store: ImageStore) -> None:
        _folder(self.run).mkdir(mode=0o700, parents=True, exist_ok=True)
        for key in self.keys:
            if not self._stored(key):
                self._frames.put(key, store.get(FRAME, key))
        if self.keys:
            self._search_index.kept(lambda: cached_index(self.keys, self.frame, store.cache))
        write_json(_folder(self.run) / _INDEX, {name: each for name, each in asdict(self).items() if name != "run"})

    def _stored(self, key: str) -> Arrays | None:
        """A run of format 1 has a file for each frame."""
        return self._frames.get(key) or read_arrays(_folder(self.run) / "frame" / key[:2] / key)

    @cached_property
    def _frames(self) -> Packs:
        return Packs(_folder(self.run) / "frames")

    @property
    def _search_index(self) -> Record:
        return Record(_folder(self.run) / "search.safetensors", index_key(self.keys))


def write_reference_index(run: Path, images: pd.DataFrame, store: ImageStore, with_frames: bool) -> None:
    searched = rows_to_search(images).tolist() if with_frames else []
    paths, pixels, ids, groups = (images[name].tolist() for name in ("path", "pixels", "ids", "group"))
    ReferenceIndex(run, paths, pixels, ids, groups, searched, images["key"].iloc[searched].tolist()).save(store)


def _folder(run: Path) -> Path:
    return run / _FOLDER / "v1"


def _damaged(run: Path) -> InputError:
    return InputError(
        f"{run / _FOLDER} is missing or damaged, and overlap cannot be found without it. "
        "Restore it, or repeat the study's own command to make it again."
    )

"""The cache of pixels and features: keyed by content, private to its owner and safe to delete."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import platformdirs

from skinfold.files import Arrays, absolute, read_arrays, write_arrays, write_atomic

LAYOUT = "v1"  # changes whenever the same key would come to mean other content


class Cache:
    """Arrays filed by kind and key. Entries are written atomically, so studies can share it."""

    def __init__(self, folder: Path | None = None) -> None:
        root = folder or os.environ.get("SKINFOLD_CACHE") or platformdirs.user_cache_path("skinfold")
        self.folder = absolute(root) / LAYOUT

    def create(self) -> Path:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.folder

    def has(self, kind: str, key: str) -> bool:
        return self._path(kind, key).exists()

    def has_any(self, kind: str) -> bool:
        return (self.folder / kind).is_dir()

    def get(self, kind: str, key: str) -> Arrays | None:
        """The entry, or None if it is missing or damaged."""
        try:
            return read_arrays(self._path(kind, key))
        except PermissionError:  # on Windows, while another thread replaces it
            return None

    def put(self, kind: str, key: str, arrays: Mapping[str, np.ndarray]) -> None:
        path = self._path(kind, key)
        if not path.parent.is_dir():
            self.create()
            path.parent.mkdir(parents=True, exist_ok=True)
        try:
            write_arrays(path, arrays)
        except PermissionError:  # Windows cannot replace an open file; one with this key has the same content
            if not path.is_file():
                raise

    def adopt(self, other: "Cache", kind: str, key: str) -> None:
        """Take another cache's entry. Entries are replaced, never changed, so on one disk the two can share a file."""
        path = self._path(kind, key)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        try:
            os.link(other._path(kind, key), path)
        except OSError:
            write_atomic(path, other._path(kind, key).read_bytes())

    def _path(self, kind: str, key: str) -> Path:
        return self.folder.joinpath(kind, key[:2], key)

"""The cache of pixels and features: keyed by content, private to its owner and safe to delete."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from skinfold.files import Arrays, absolute
from skinfold.packs import Packs

LAYOUT = "v2"  # changes whenever the same key would come to mean other content


class Cache:
    """Arrays filed by kind and key. Studies, and the machines of a cluster, can share it."""

    def __init__(self, folder: Path | None = None) -> None:
        root = folder or os.environ.get("SKINFOLD_CACHE") or platformdirs.user_cache_path("skinfold")
        self.folder = absolute(root) / LAYOUT
        self._kinds: dict[str, Packs] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process is another writer."""
        return Cache, (self.folder.parent,)

    def create(self) -> Path:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.folder

    def has(self, kind: str, key: str) -> bool:
        return self._packs(kind).has(key)

    def has_any(self, kind: str) -> bool:
        return (self.folder / kind).is_dir()

    def missing(self, kind: str, keys: Iterable[str]) -> list[str]:
        return self._packs(kind).missing(keys)

    def get(self, kind: str, key: str) -> Arrays | None:
        """The entry, or None if it is missing or damaged."""
        return self._packs(kind).get(key)

    def put(self, kind: str, key: str, arrays: Mapping[str, np.ndarray]) -> None:
        self.create()
        self._packs(kind).put(key, arrays)

    def _packs(self, kind: str) -> Packs:
        return self._kinds.get(kind) or self._kinds.setdefault(kind, Packs(self.folder / kind))

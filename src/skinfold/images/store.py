"""The pixel cache: each file is decoded once, and every view that the job needs is kept by content."""

import functools
import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from skinfold.cache import Cache
from skinfold.errors import InputError
from skinfold.files import Arrays
from skinfold.images.decode import LEAST_SIDE, Picture, Unreadable, decode, read_file, to_square


@dataclass(frozen=True)
class View:
    """Something computed from a decoded picture and cached under `name`."""

    name: str
    make: Callable[[Picture], Arrays]
    least_side: int = LEAST_SIDE


@dataclass(frozen=True)
class Facts:
    """What is known of a readable file. `key` is the hash of its bytes, `pixels` of its picture."""

    key: str
    pixels: str
    width: int
    height: int
    format: str
    border: tuple[int, ...]


def square_view(size: int) -> View:
    return View(f"square-{size}", lambda picture: {"rgb": to_square(picture.image, size)}, max(size, LEAST_SIDE))


def _facts(picture: Picture) -> Arrays:
    size = np.array([picture.width, picture.height])
    small = np.asarray(picture.image.resize((16, 16), Image.Resampling.BOX))
    border = np.concatenate([small[0], small[-1], small[1:-1, 0], small[1:-1, -1]])
    return {
        "pixels": np.frombuffer(hashlib.sha256(size.tobytes() + picture.image.tobytes()).digest()[:16], np.uint8),
        "size": size,
        "format": np.frombuffer(picture.format.encode(), np.uint8),
        "border": border.mean(axis=0).round().astype(np.uint8),
    }


FACTS = View("facts", _facts)


class ImageStore:
    """Views of the scanned files by key. One that has left the cache is made again from its file."""

    def __init__(self, cache: Cache) -> None:
        self.cache = cache
        self._paths: dict[str, Path] = {}

    def scan(self, path: Path, views: Sequence[View] = ()) -> Facts:
        """Read one file and cache the views that are missing. Raises `Unreadable`."""
        key, data = _read(path)
        known = self.cache.get(FACTS.name, key)
        missing = [view for view in views if not self.cache.has(view.name, key)]
        made = self._make(key, data, missing if known else [FACTS, *missing])
        facts = known or made[0]
        self._paths[key] = path
        width, height = facts["size"].tolist()
        pixels, file_format = facts["pixels"].tobytes().hex(), facts["format"].tobytes().decode()
        return Facts(key, pixels, width, height, file_format, tuple(facts["border"].tolist()))

    def locate(self, paths: Mapping[str, Path]) -> None:
        """By key, the files that another process scanned."""
        self._paths.update(paths)

    def get(self, view: View, key: str) -> Arrays:
        if cached := self.cache.get(view.name, key):
            return cached
        path = self._paths[key]
        try:
            now, data = _read(path)
        except Unreadable:
            now = None
        if now != key:
            raise InputError(f"{path} changed while the study was running. Repeat the command.")
        return self._make(key, data, [view])[0]

    def _make(self, key: str, data: bytes, views: Sequence[View]) -> list[Arrays]:
        picture = functools.cache(functools.partial(decode, data))
        made = [view.make(picture(view.least_side)) for view in views]
        for view, arrays in zip(views, made, strict=True):
            self.cache.put(view.name, key, arrays)
        return made


def _read(path: Path) -> tuple[str, bytes]:
    data = read_file(path)
    return content_key(data), data


def content_key(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]

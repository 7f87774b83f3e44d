"""A study's originals as short vectors, in which to look for similar cases. It is as private as the photographs."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from skinfold.files import read_arrays, write_arrays

FILE = "neighbours.safetensors"

_CLIP = 6.0  # standard deviations
_ARRAYS = "vectors", "places", "is_training"


@dataclass(frozen=True)
class Projection:
    """From a model's features to vectors of length 1, whose product is their similarity."""

    mean: np.ndarray
    scale: np.ndarray
    components: np.ndarray

    def standardised(self, features: np.ndarray) -> np.ndarray:
        return ((features - self.mean) * self.scale).clip(-_CLIP, _CLIP)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        vectors = self.standardised(features) @ self.components
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)


@dataclass(frozen=True)
class Neighbours:
    """`images` has the path, label and group of each row of `vectors`, and `places` its place on the map.

    `groups` has the group of every file of the study, by its content key. `model` is a digest of the networks.
    """

    projection: Projection
    vectors: np.ndarray
    places: np.ndarray
    is_training: np.ndarray
    images: dict[str, list[str]]
    groups: dict[str, str]
    model: str

    def nearest(self, vector: np.ndarray, group: str | None, count: int) -> list[tuple[int, float]]:
        """Rows and their similarities: training images, one from each group, and none from `group`."""
        similarities, seen, found = self.vectors @ vector, {group}, list[tuple[int, float]]()
        for row in np.argsort(-similarities, kind="stable"):
            if len(found) == count:
                break
            if self.is_training[row] and (own := self.images["group"][row]) not in seen:
                seen.add(own)
                found.append((int(row), float(similarities[row])))
        return found

    def save(self, run: Path) -> None:
        text = json.dumps({"images": self.images, "groups": self.groups, "model": self.model}).encode()
        own = {name: getattr(self, name) for name in _ARRAYS} | {"text": np.frombuffer(text, np.uint8)}
        write_arrays(run / FILE, vars(self.projection) | own)

    @classmethod
    def load(cls, run: Path) -> Self | None:
        """None if it is missing or damaged."""
        if not (saved := read_arrays(run / FILE)):
            return None
        projection = Projection(saved["mean"], saved["scale"], saved["components"])
        return cls(projection, **json.loads(saved["text"].tobytes()) | {name: saved[name] for name in _ARRAYS})

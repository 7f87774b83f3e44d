"""Computing each image's frozen features once, and keeping them in the cache."""

import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
import torch

from skinfold.cache import Cache
from skinfold.errors import InputError
from skinfold.files import digest
from skinfold.images import decoys
from skinfold.images.store import ImageStore, square_view
from skinfold.progress import Progress
from skinfold.threads import cores, in_threads
from skinfold.training import embedding
from skinfold.training.backbones import Backbone
from skinfold.training.device import Device, threads_each


class Extractor:
    """One backbone at one size on one device. `kind` names everything that its features depend on."""

    def __init__(self, backbone: Backbone, size: int, device: Device) -> None:
        self.backbone, self.size, self.device = backbone, size, device
        depends_on = backbone.tag, backbone.sha256, size, device.torch.type, device.precision, embedding.RECIPE
        self.kind = f"features-{digest(*depends_on)[:16]}"
        on_cpu = device.torch.type == "cpu"
        self._batch, self._workers = (4, min(cores(), 8)) if on_cpu else (32, 1)

    def features(self, store: ImageStore, keys: Sequence[str], progress: Progress) -> np.ndarray:
        """A row for each key. Only images that the cache has no features for go through the network."""
        cached = ((key, store.cache.get(self.kind, key)) for key in dict.fromkeys(keys))
        rows = {key: entry["features"] for key, entry in cached if entry}
        missing = [key for key in dict.fromkeys(keys) if key not in rows]
        batches = [missing[start : start + self._batch] for start in range(0, len(missing), self._batch)]
        view = square_view(self.size)
        pixels = in_threads(lambda batch: np.stack([store.get(view, key)["rgb"] for key in batch]), batches)
        with progress.bar(self.backbone.name, len(missing)) as advance:
            for batch, features in zip(batches, self.embed(pixels) if batches else (), strict=True):
                for key, row in zip(batch, features, strict=True):
                    store.cache.put(self.kind, key, {"features": row})
                    rows[key] = row
                advance(len(batch))
        return np.stack([rows[key] for key in keys])

    def decoy_features(self, cache: Cache) -> np.ndarray:
        key = f"decoys-{decoys.METHOD}"
        if not (entry := cache.get(self.kind, key)):
            entry = {"features": self.of_pixels(decoys.decoys(self.size))}
            cache.put(self.kind, key, entry)
        return entry["features"]

    def of_pixels(self, pixels: np.ndarray) -> np.ndarray:
        return np.concatenate(list(self.embed(np.split(pixels, range(self._batch, len(pixels), self._batch)))))

    def embed(self, batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Features for each batch of square pixels."""
        embedder = self.embedder

        def forward(pixels: np.ndarray) -> np.ndarray:
            # Every batch has one shape, so that an image's features never depend on what it was batched with.
            padded = np.zeros((self._batch, *pixels.shape[1:]), np.uint8)
            padded[: len(pixels)] = pixels
            with torch.inference_mode(), torch.autocast(self.device.torch.type, torch.bfloat16, self.device.bf16):
                features = embedder(torch.from_numpy(padded).to(self.device.torch))[: len(pixels)].cpu().numpy()
            if not np.isfinite(features).all():
                raise InputError(
                    f"{self.backbone.name} gives features that are not numbers. "
                    "Check its weights, or use --set precision=fp32."
                )
            return features

        with threads_each(max(1, cores() // self._workers)):
            yield from in_threads(forward, batches, self._workers)

    def check(self) -> int:
        """The number of features, from a first try."""
        with self.backbone.must_run_at(self.size, self.device.hardware):
            return self.of_pixels(np.zeros((1, self.size, self.size, 3), np.uint8)).shape[1]

    def seconds_an_image(self) -> float:
        batches = [np.zeros((self._batch, self.size, self.size, 3), np.uint8)] * self._workers
        list(self.embed(batches))  # every worker warms up
        start = time.perf_counter()
        images = sum(map(len, self.embed(batches * 2)))
        return (time.perf_counter() - start) / images

    @cached_property
    def embedder(self) -> torch.nn.Module:
        embedder = embedding.Embedder(self.backbone.build(self.size))
        return embedder.to(self.device.torch, memory_format=torch.channels_last)  # type: ignore[call-overload]

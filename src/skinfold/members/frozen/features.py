"""Computing each image's frozen features once, and keeping them in the cache."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import torch

from skinfold.cache import Cache
from skinfold.errors import InputError
from skinfold.files import digest
from skinfold.images.store import ImageStore, square_view
from skinfold.jobs.job import Portable
from skinfold.members import embedding
from skinfold.members.backbones import Backbone
from skinfold.members.base import NotExported
from skinfold.members.device import Device, threads_each, within_memory
from skinfold.members.export import OPSET, network_graph
from skinfold.members.tta import frozen_views
from skinfold.model.graphs import as_input, open_graph
from skinfold.threads import cores, in_threads

_LARGEST_UNFUSED = 448  # pixels; unfused attention needs memory as the fourth power of the side


class Extractor(Portable):
    """One backbone on one device, for squares of one `size`, which may be `reduced` on their way in.

    `kind` names everything that its features depend on.
    """

    def __init__(
        self, backbone: Backbone, size: int, device: Device, cache: Cache, views: int = 1, reduced: int | None = None
    ) -> None:
        self.backbone, self.size, self.device, self._cache, self.views = backbone, size, device, cache, views
        self._side = min(size, reduced or size)
        self._network = *backbone.identity, *dict.fromkeys([size, self._side]), embedding.RECIPE
        self.kind = f"features-{digest(*self._network, device.torch.type, device.precision, views)[:16]}"
        self.batch = 4 if device.torch.type == "cpu" else 32
        self.may_use_graph, self.saved_graph, self._not_exported = True, b"", ""

    def missing(self, keys: Sequence[str]) -> list[str]:
        return self._cache.missing(self.kind, dict.fromkeys(keys))

    def extract(self, store: ImageStore, keys: Sequence[str]) -> Iterator[np.ndarray]:
        """Each image's features, as views x width, as they go into the cache."""
        view = square_view(self.size)
        pixels = in_threads(lambda key: store.get(view, key)["rgb"], keys)
        for key, row in zip(keys, self.embed(pixels, self.views) if keys else (), strict=True):
            self._cache.put(self.kind, key, {"features": row})
            yield row

    def features(self, store: ImageStore, keys: Sequence[str]) -> np.ndarray:
        """Images x views x width, from the cache. An image that is missing or damaged there is extracted now."""

        def row_of(key: str) -> np.ndarray:
            entry = self._cache.get(self.kind, key)
            return entry["features"] if entry else list(self.extract(store, [key])).pop()

        for _ in self.extract(store, self.missing(keys)):
            pass
        return np.fromiter(map(row_of, keys), np.dtype((np.float32, row_of(keys[0]).shape)), len(keys))

    def remembered(self, key: str, pixels: Callable[[], np.ndarray]) -> np.ndarray:
        """The features of some drawn or altered squares, cached under `key`."""
        if not (entry := self._cache.get(self.kind, key)):
            entry = {"features": self.of_pixels(pixels())}
            self._cache.put(self.kind, key, entry)
        return entry["features"]

    def of_each(self, squares: np.ndarray) -> np.ndarray:
        """As `of_pixels`, but cached square by square, since another seed explains many of the same errors."""
        keys = [digest(square) for square in squares]
        found = {key: entry["features"] for key in keys if (entry := self._cache.get(self.kind, key))}
        missing = {key: square for key, square in zip(keys, squares, strict=True) if key not in found}
        for key, row in zip(missing, self.embed(missing.values(), 1) if missing else (), strict=True):
            self._cache.put(self.kind, key, {"features": found.setdefault(key, row)})
        return np.concatenate([found[key] for key in keys])

    def of_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """Squares x width, from one view."""
        return np.concatenate(list(self.embed(pixels, 1)))

    def embed(self, squares: Iterable[np.ndarray], views: int) -> Iterator[np.ndarray]:
        """Views x width for each square of pixels."""
        for row in (self._by_graph if self._session else self._by_torch)(squares, views):
            if not np.isfinite(row).all():
                raise InputError(
                    f"{self.backbone.name} gives features that are not numbers. "
                    "Check its weights, or use --set precision=fp32."
                )
            yield row

    def graph(self) -> bytes:
        """The network in ONNX, which is the same in every study, and so is cached. Raises `NotExported`."""
        if self.saved_graph:
            return self.saved_graph
        if self._not_exported:
            raise NotExported(self._not_exported)
        if not (entry := self._cache.get("graphs", key := digest(*self._network, OPSET))):
            try:
                entry = {"onnx": np.frombuffer(network_graph(self.build(), self.size), np.uint8)}
            except NotExported as cause:
                self._not_exported = str(cause)
                raise
            self._cache.put("graphs", key, entry)
        return entry["onnx"].tobytes()

    def check(self) -> int:
        """The number of features, from a first try."""
        with self.backbone.must_run_at(self._side, self.device.hardware):
            return self.of_pixels(np.zeros((1, self.size, self.size, 3), np.uint8)).shape[1]

    def seconds_an_image(self) -> float:
        squares = np.zeros((self.batch * self._workers, self.size, self.size, 3), np.uint8)
        self.of_pixels(squares)  # every worker warms up
        start = time.perf_counter()
        images = len(self.of_pixels(np.concatenate([squares, squares])))
        return (time.perf_counter() - start) / images * self.views

    def _by_graph(self, squares: Iterable[np.ndarray], views: int) -> Iterator[np.ndarray]:
        session = self._session

        def forward(square: np.ndarray) -> np.ndarray:
            images = frozen_views(torch.from_numpy(as_input(square)), views)
            return np.concatenate([session.run(None, {"image": each.contiguous().numpy()})[0] for each in images])

        with threads_each(1):
            yield from in_threads(forward, squares)

    def _by_torch(self, squares: Iterable[np.ndarray], views: int) -> Iterator[np.ndarray]:
        embedder, waiting = self._embedder, iter(squares)

        @torch.inference_mode()
        def forward(pixels: list[np.ndarray]) -> np.ndarray:
            # Every batch has one shape, so that an image's features never depend on what it was batched with.
            padded = np.zeros((self.batch, *pixels[0].shape), np.uint8)
            padded[: len(pixels)] = pixels
            images = frozen_views(torch.from_numpy(padded).to(self.device.torch).permute(0, 3, 1, 2).float(), views)
            with self.device.autocast():
                laid_out = (each.contiguous(memory_format=torch.channels_last) for each in images)
                rows = [within_memory(embedder.features, each) for each in laid_out]
            return torch.stack(rows, dim=1)[: len(pixels)].cpu().numpy()

        # cuDNN's TF32 would round a convolution's inputs to 10 bits, as the model folder does not.
        exact = torch.backends.cudnn.flags(enabled=True, allow_tf32=False) if self.device.is_cuda else nullcontext()
        with exact, threads_each(max(1, cores() // self._workers)):
            for rows in in_threads(forward, iter(lambda: list(islice(waiting, self.batch)), []), self._workers):
                yield from rows

    @property
    def _workers(self) -> int:
        return min(cores(), 8) if self.device.torch.type == "cpu" else 1

    @cached_property
    def _session(self) -> Any:
        """On a CPU in fp32, ONNX Runtime is faster than torch. Else None."""
        with suppress(NotExported):
            if self.may_use_graph and self.device.torch.type == "cpu" and self.device.precision == "fp32":
                return open_graph(self.graph())
        return None

    @cached_property
    def _embedder(self) -> embedding.Embedder:
        embedder = self.build()
        if self.device.has_slow_attention and self.size <= _LARGEST_UNFUSED:
            embedder.unfuse_attention()
        return embedder.to(self.device.torch, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def build(self) -> embedding.Embedder:
        return embedding.Embedder(self.backbone.build(self._side), self.size, self._side)

"""Batches of square pixels, as bytes on the device."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from skinfold.images.resaving import resaved
from skinfold.images.store import ImageStore, square_view
from skinfold.members.device import Device
from skinfold.threads import in_threads

_RESIDENT_SHARE = 0.25  # of the GPU's free memory


class Pixels:
    """Rows are positions in `keys`. They stream from the pixel cache unless `keep` has put them on the device."""

    def __init__(self, store: ImageStore, keys: Sequence[str], size: int, device: Device) -> None:
        self._store, self.keys, self._size, self._device = store, keys, size, device
        self._resident: torch.Tensor | None = None
        self._place = np.full(len(keys), -1)

    def should_keep(self, rows: np.ndarray) -> bool:
        """On a GPU with room for them. A CPU trains far more slowly than it reads the cache."""
        needed = len(rows) * 3 * self._size**2
        return self._device.is_cuda and self._resident is None and needed <= _RESIDENT_SHARE * self._device.memory

    def keep(self, rows: np.ndarray) -> None:
        resident = torch.empty(len(rows), self._size, self._size, 3, dtype=torch.uint8, device=self._device.torch)
        parts = np.array_split(rows, range(32, len(rows), 32))
        for target, part in zip(resident.split(32), in_threads(self._read, parts), strict=True):
            target.copy_(part)
        self._resident, self._place[rows] = resident, np.arange(len(rows))

    def batches(self, rows: np.ndarray, size: int) -> Iterator[torch.Tensor]:
        """Images x height x width x 3, `size` rows at a time."""
        if self._resident is None:
            for start in range(0, len(rows), size):
                yield self._read(rows[start : start + size]).to(self._device.torch)
        else:
            for places in torch.from_numpy(self._place[rows]).to(self._device.torch).split(size):
                yield self._resident.index_select(0, places)

    def resaved(self, rows: np.ndarray) -> np.ndarray:
        return resaved(self._store, [self.keys[row] for row in rows], self._size)

    def _read(self, rows: np.ndarray) -> torch.Tensor:
        view = square_view(self._size)
        return torch.from_numpy(np.stack([self._store.get(view, self.keys[row])["rgb"] for row in rows]))

"""The same photograph as another camera or program would have saved it."""

import io
from collections.abc import Iterable

import numpy as np
from PIL import Image

from skinfold.images.store import FACTS, ImageStore, square_view

METHOD = 2  # changes whenever the pictures would
COUNT = 48  # training images that are saved again, to learn what the file alone changes

_LARGEST = 3  # times the square's side; in a larger file, compression leaves no mark on the square


def resaved(store: ImageStore, keys: Iterable[str], size: int) -> np.ndarray:
    """Their squares, after a JPEG of random quality: half at the file's own size, the others at a random one."""
    random, found = np.random.default_rng(0), []
    for key in keys:
        sides, file = store.get(FACTS, key)["size"], io.BytesIO()
        if random.random() < 0.5 or sides.max() > _LARGEST * size:
            sides = (sides * size * random.uniform(0.7, 1.5) / np.sqrt(sides.prod())).clip(8, _LARGEST * size)
        square = Image.fromarray(store.get(square_view(size), key)["rgb"])
        picture = square.resize(sides.astype(int).tolist(), Image.Resampling.LANCZOS)
        picture.save(file, "JPEG", quality=int(random.uniform(50, 95)))
        found.append(np.asarray(Image.open(file).resize((size, size), Image.Resampling.BICUBIC)))
    return np.stack(found)

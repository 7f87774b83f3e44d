"""The same photograph as another camera or program would have saved it."""

import io
from collections.abc import Iterable

import numpy as np
from PIL import Image


def resaved(squares: Iterable[np.ndarray]) -> np.ndarray:
    """Each at a random size and JPEG quality, and then at its own size again."""
    random, found = np.random.default_rng(0), []
    for square in squares:
        side, file = round(len(square) * random.uniform(0.7, 1.5)), io.BytesIO()
        picture = Image.fromarray(square).resize((side, side), Image.Resampling.LANCZOS)
        picture.save(file, "JPEG", quality=int(random.uniform(50, 95)))
        found.append(np.asarray(Image.open(file).resize(square.shape[:2], Image.Resampling.BICUBIC)))
    return np.stack(found)

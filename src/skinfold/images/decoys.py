"""Drawn pictures of one pigmented spot in flat light, as through a dermatoscope.

Such close-ups are so plain that they lie near the middle of any set of skin photographs, where no distance finds
them. The decoys show a model in which direction they lie.
"""

import functools

import numpy as np
from PIL import Image, ImageDraw

from skinfold.images.decode import to_square

METHOD = 1  # changes whenever the drawings would
COUNT = 24

_SIDE = 256
_SKIN = np.array([[232, 150, 160], [205, 170, 195], [225, 185, 165], [220, 205, 200]])
_PIGMENT = np.array([[0.62, 0.42, 0.3], [0.8, 0.6, 0.45], [0.4, 0.3, 0.28], [0.85, 0.55, 0.5]])


@functools.lru_cache(maxsize=1)
def decoys(size: int) -> np.ndarray:
    """Always the same, as images x size x size x 3 bytes."""
    random = np.random.default_rng(0)
    return np.stack([to_square(_draw(random), size) for _ in range(COUNT)])


def _draw(random: np.random.Generator) -> Image.Image:
    def noise(cells: int) -> np.ndarray:
        coarse = Image.fromarray(random.standard_normal((cells, cells), np.float32))
        return np.asarray(coarse.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC))

    def blend(colours: np.ndarray) -> np.ndarray:
        return random.dirichlet(np.full(len(colours), 0.5)) @ colours

    y, x = np.mgrid[:_SIDE, :_SIDE] / _SIDE - 0.5
    radius = np.hypot(
        *((np.stack([y, x]) + random.uniform(-0.05, 0.05, (2, 1, 1))) / random.uniform(0.14, 0.4, (2, 1, 1)))
    )
    edge = radius + 0.1 * noise(8) + 0.08 * noise(24) + 0.07 * noise(90) - 1
    spot = 0.5 - 0.5 * np.tanh(edge / random.uniform(0.1, 0.4))
    depth = spot * (1 + 0.2 * noise(8) + 0.15 * noise(30) + random.uniform(0.05, 0.25) * noise(100))
    light = 1 - random.uniform(0, 0.5) * (x**2 + y**2) + 0.012 * (noise(10) + noise(50) + noise(150))
    pixels = blend(_SKIN) * blend(_PIGMENT) ** depth[..., None] * light[..., None]
    image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).resize((2 * _SIDE, 2 * _SIDE))
    along = np.linspace(0, 1, 20)[:, None]
    for start, bend, end in random.uniform(-50, 2 * _SIDE + 50, (max(0, int(random.integers(-5, 7))), 3, 2)):
        hair = (1 - along) ** 2 * start + 2 * along * (1 - along) * bend + along**2 * end
        ImageDraw.Draw(image, "RGBA").line(hair.ravel().tolist(), (70, 45, 40, 130), 2)
    return image

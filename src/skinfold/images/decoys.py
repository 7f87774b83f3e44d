"""Random textures in random colours, some with a subject near the middle. They stand for "any plain picture".

A plain picture has average features, so it lies near the middle of any set of photographs, where no distance finds
it. The decoys show a model in which direction such pictures lie, and which features notice them.
"""

import functools

import numpy as np
from PIL import Image
from scipy.special import expit

from skinfold.images.decode import to_square

METHOD = 2  # changes whenever the pictures would
COUNT = 32

_SIDE = 224


@functools.lru_cache(maxsize=1)
def decoys(size: int) -> np.ndarray:
    """Always the same, as images x size x size x 3 bytes."""
    random = np.random.default_rng(0)
    return np.stack([to_square(_texture(random), size) for _ in range(COUNT)])


def _texture(random: np.random.Generator) -> Image.Image:
    """Two colours, mixed by noise whose amplitude falls with frequency, as that of photographs does."""
    frequency = np.hypot(np.fft.rfftfreq(_SIDE), np.fft.fftfreq(_SIDE)[:, None])
    frequency[0, 0] = np.inf
    noise = np.fft.irfft2(np.fft.rfft2(random.standard_normal((_SIDE, _SIDE))) / frequency ** random.uniform(1.1, 2))
    from_middle = np.mgrid[-1 : 1 : _SIDE * 1j, -1 : 1 : _SIDE * 1j] - random.normal(0, 0.1, (2, 1, 1))
    subject = np.exp(-np.square(from_middle).sum(axis=0) / random.uniform(0.1, 0.5))
    field = noise / noise.std() + random.uniform(0, 10) * (subject - 0.5)
    share, (dark, light) = (
        expit(random.uniform(0.5, 2.5) * field)[..., None],
        np.sort(random.uniform(0, 255, (2, 3)), 0),
    )
    return Image.fromarray((light + share * (dark - light)).astype(np.uint8))

"""Heat maps by occlusion (Zeiler and Fergus 2014): how far a score falls when each region is blurred."""

import math

import numpy as np
from PIL import Image, ImageFilter

_BLUR = 0.045  # of the side
_FEATHER = 0.12  # of a window, since a hard edge would itself change the score
_LEAST_FALL = 0.2  # in log-odds; a map whose hottest place matters less than this stays faint
_COLOUR = (0, 229, 255)  # no skin has it


def occluded(pixels: np.ndarray, windows: int = 5) -> np.ndarray:
    """The square, and then a copy for each window, with that blurred. They overlap by half, `windows` to a side."""
    blurred = np.asarray(Image.fromarray(pixels).filter(ImageFilter.GaussianBlur(_BLUR * len(pixels))), np.float32)
    strips = ((1 + _FEATHER - _away(len(pixels), windows)) / (2 * _FEATHER)).clip(0, 1).astype(np.float32)
    masks = (np.outer(rows, columns)[..., None] for rows in strips for columns in strips)
    return np.stack([pixels, *((pixels + mask * (blurred - pixels)).round().astype(np.uint8) for mask in masks)])


def heat_of(scores: np.ndarray, side: int) -> np.ndarray:
    """From the scores of what `occluded` gave: the mean fall over the windows near each pixel."""
    windows = math.isqrt(len(scores) - 1)
    nearness = np.exp(-2 * _away(side, windows) ** 2)
    nearness /= nearness.sum(axis=0)
    return nearness.T @ (scores[0] - scores[1:]).reshape(windows, windows) @ nearness


def log_odds(probabilities: np.ndarray, of_class: int) -> np.ndarray:
    """The score to explain. Unlike a probability, it still moves when the model is sure."""
    others = np.delete(probabilities, of_class, axis=1).sum(axis=1)
    return np.log(probabilities[:, of_class].clip(1e-300) / others.clip(1e-300))


def overlay(picture: Image.Image, heat: np.ndarray, side: int = 512) -> Image.Image:
    """The picture, tinted where blurring lowers the score more than it usually does."""
    shown = picture.copy()
    shown.thumbnail((side, side))
    above = (heat - max(0.0, float(np.median(heat)))).clip(0)
    strength = Image.fromarray((160 * above / max(above.max(), _LEAST_FALL)).astype(np.uint8)).resize(shown.size)
    return Image.composite(Image.new("RGB", shown.size, _COLOUR), shown, strength)


def _away(side: int, windows: int) -> np.ndarray:
    """How far each row of pixels is from the middle of each row of windows, in halves of a window."""
    return np.abs((np.arange(side) + 0.5) * (windows + 1) / side - np.arange(1, windows + 1)[:, None])

"""A frame's main spot, which ties a close-up to a wide view whose lesion is too small to share many keypoints."""

from typing import NamedTuple

import cv2
import numpy as np

from skinfold.leakage.align import Alignment, is_plausible
from skinfold.leakage.compare import textures
from skinfold.leakage.features import FRAME_SIDE, PADDING, Frame
from skinfold.leakage.keypoints import HARMONICS, turned_spots

_OCTAVES, _STEPS = 4, 3  # of the scale space, which holds radii from about 4 to 50 pixels
_BLURS = 2 ** (np.arange(_STEPS + 3) / _STEPS)
_RINGS, _ANGLES = np.linspace(0.3, 2.2, 6), 48  # rings are in radii of the spot
_TURNS = 128
_WINDOW = 96  # pixels of the wider view, over which an alignment is refined


class Spot(NamedTuple):
    centre: complex
    radius: float


def main_spot(frame: Frame) -> Spot:
    """The darkest blob near the centre, of any size: a peak of the difference of Gaussians (Lowe 2004)."""
    is_content = frame.regions != PADDING
    grey = np.where(is_content, frame.grey, np.float32(cv2.mean(frame.grey, is_content.view(np.uint8))[0]))
    middles, peaks = np.array(grey.shape) / 2, []
    for pixel in 2 ** np.arange(1, _OCTAVES + 1):
        grey = cv2.pyrDown(grey)  # which leaves a blur with a variance of a third
        dark = np.diff([cv2.GaussianBlur(grey, (0, 0), np.sqrt(blur**2 - 1 / 3)) for blur in _BLURS], axis=0)
        down, across = (np.arange(1, n - 1) * pixel - middle for n, middle in zip(grey.shape, middles, strict=True))
        central = dark[1:-1, 1:-1, 1:-1] * np.exp(-(down[:, None] ** 2 + across**2) / (0.4 * FRAME_SIDE) ** 2)
        peak = np.add(np.unravel_index(central.argmax(), central.shape), 1)
        before, after = (dark[tuple(peak[:, None] + side * np.eye(3, dtype=int))] for side in (-1, 1))
        bend = np.maximum(2 * dark[tuple(peak)] - before - after, 1e-6)
        step, y, x = peak + ((after - before) / (2 * bend)).clip(-1, 1)  # the top of a parabola along each axis
        peaks.append((central.max(), Spot(pixel * complex(x, y), pixel * 1.6 * 2 ** (step / _STEPS))))
    return max(peaks, key=lambda each: each[0])[1]


def describe(frame: Frame, spot: Spot) -> np.ndarray:
    """Rings x harmonics: how the spot and the skin beside it depart from being round, whatever its size."""
    grey: np.ndarray = frame.grey.astype(np.float32)
    centre, radius = spot
    while radius > 12:
        grey, centre, radius = cv2.pyrDown(grey), centre / 2, radius / 2
    grey = cv2.GaussianBlur(grey, (0, 0), np.sqrt(max((radius / 7.5) ** 2 - 0.4, 0.05)))
    places = centre + radius * _RINGS[:, None] * np.exp(2j * np.pi * np.arange(_ANGLES) / _ANGLES)
    x, y = np.array([places.real, places.imag], np.float32)
    rings = cv2.remap(grey, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    waves = np.fft.rfft(rings)[:, HARMONICS] * HARMONICS
    strengths = np.linalg.norm(waves, axis=1, keepdims=True)
    waves /= (strengths + 0.1 * strengths.mean() + 1e-3) ** 0.7  # so that the spot's edge does not decide alone
    return (waves / max(np.linalg.norm(waves), 1e-2)).astype(np.complex64)


def align_spots(a: Frame, b: Frame) -> Alignment | None:
    """Lays a's main spot on b's, turned as they agree best."""
    ours, theirs = main_spot(a), main_spot(b)
    if ours.radius < theirs.radius:
        matrix = _onto_wider(b, theirs, a, ours)
        matrix = None if matrix is None else cv2.invertAffineTransform(matrix)
    else:
        matrix = _onto_wider(a, ours, b, theirs)
    return None if matrix is None else Alignment(matrix, np.zeros((2, 0), int), by_spots=True)


def _onto_wider(close: Frame, large: Spot, wide: Frame, small: Spot) -> np.ndarray | None:
    """Refined on the texture around the spot, by Evangelidis and Psarakis's (2008) ECC."""
    likeness = turned_spots(describe(close, large), _TURNS) @ turned_spots(describe(wide, small), 1)[0]
    turn = small.radius / large.radius * np.exp(2j * np.pi * likeness.argmax() / _TURNS)
    middle = complex(_WINDOW, _WINDOW) / 2
    from_close = _similarity(turn, middle - turn * large.centre)
    from_wide = _similarity(1, np.round(middle - small.centre))
    ours, theirs = textures(close, from_close[:2], wide, from_wide[:2], _WINDOW)
    until = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-3
    unmoved, everywhere = np.eye(2, 3, dtype=np.float32), np.ones(theirs.shape, np.uint8)
    try:
        _, nudge = cv2.findTransformECC(ours, theirs, unmoved, cv2.MOTION_AFFINE, until, everywhere, 3)
    except cv2.error:  # it does not converge on pictures that have nothing in common
        return None
    matrix = (np.linalg.inv(from_wide) @ np.vstack([nudge, [0, 0, 1]]) @ from_close)[:2]
    return matrix if is_plausible(matrix) else None


def _similarity(turn: complex, shift: complex) -> np.ndarray:
    return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag], [0, 0, 1]])

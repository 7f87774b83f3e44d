"""Finding the affine map that lays one frame over another."""

from dataclasses import dataclass

import cv2
import numpy as np

from skinfold.leakage.features import Frame
from skinfold.leakage.keypoints import MIRRORED, agree

LEAST_INLIERS = 4

_RATIO = 0.92
_MOST_MATCHES = 120
_TOLERANCE = 4.0  # pixels
_MAX_ZOOM, _MAX_STRETCH = 8.0, 2.2


@dataclass(frozen=True)
class Alignment:
    """`matrix` (2 x 3) takes a's pixels to b's. `inliers` holds the keypoints of a and of b that support it."""

    matrix: np.ndarray
    inliers: np.ndarray
    by_spots: bool = False


def align_keypoints(a: Frame, b: Frame, mirrored: bool) -> Alignment | None:
    ours = (a.descriptors[:, MIRRORED] if mirrored else a.descriptors).astype(np.float32)
    if min(len(ours), len(b.descriptors)) < LEAST_INLIERS:
        return None
    theirs = b.descriptors.astype(np.float32)
    # Descriptors have length 512, so this is half the squared distance. Small integers keep it exact.
    distance = 512**2 - ours @ theirs.T
    rows = np.arange(len(ours))
    nearest = distance.argmin(axis=1)
    best = distance[rows, nearest]
    is_mutual = distance.min(axis=0)[nearest] == best
    distance[rows, nearest] = np.inf
    ratio = best.clip(1) / distance.min(axis=1).clip(1)
    kept = np.flatnonzero(is_mutual & (ratio < _RATIO**2))
    kept = kept[np.argsort(ratio[kept], kind="stable")[:_MOST_MATCHES]]
    if len(kept) < LEAST_INLIERS:
        return None

    points_a, points_b = a.points.conj() if mirrored else a.points, b.points[nearest]
    each = np.arange(len(kept))
    agreeing = agree(points_a[kept], points_b[kept], each[:, None], each).astype(np.float32)
    # Matches that agree with one another in threes are seldom chance.
    seed = ((agreeing @ agreeing) * agreeing).sum(axis=1).argmax()
    core = np.append(kept[agreeing[seed] > 0], kept[seed])
    if len(core) < 3:
        return None
    source, target = _xy(points_a), _xy(points_b)
    fit = cv2.estimateAffine2D if len(core) >= 8 else cv2.estimateAffinePartial2D
    matrix, _ = fit(source[core], target[core], ransacReprojThreshold=_TOLERANCE, maxIters=200, refineIters=0)

    # With a map in hand, every nearest neighbour that it explains may join, ratio test or not.
    turn = points_b[:, 1] / points_a[:, 1]
    for _ in range(3):
        if matrix is None or not is_plausible(matrix):
            return None
        rotation = complex(matrix[0, 0] + matrix[1, 1], matrix[1, 0] - matrix[0, 1]) / 2
        error = np.linalg.norm(source @ matrix[:, :2].T + matrix[:, 2] - target, axis=1)
        inliers = np.flatnonzero((error < _TOLERANCE) & (np.abs(turn - rotation) < 0.5 * abs(rotation)))
        inliers = inliers[np.unique(points_b[inliers, 0].round(), return_index=True)[1]]
        if len(inliers) < LEAST_INLIERS:
            return None
        matrix = _least_squares(source[inliers], target[inliers], error[inliers])
    if not is_plausible(matrix):
        return None
    return Alignment(matrix * [1, -1, 1] if mirrored else matrix, np.stack([inliers, nearest[inliers]]))


def align_whole(a: Frame, b: Frame, turn: int) -> Alignment:
    """The whole of a onto the whole of b. The bits of `turn` flip x (1), flip y (2) and first swap them (4)."""
    linear = np.diag([-1 if turn & 1 else 1, -1 if turn & 2 else 1]) @ np.eye(2)[:: -1 if turn & 4 else 1]
    size_a, size_b = np.array(a.grey.shape[::-1]), np.array(b.grey.shape[::-1])
    linear = size_b[:, None] * linear / size_a
    shift = (size_b - 1) / 2 - linear @ ((size_a - 1) / 2)
    return Alignment(np.column_stack([linear, shift]), np.zeros((2, 0), int))


def corners(frame: Frame, matrix: np.ndarray | None = None) -> np.ndarray:
    """The frame's four corners, in turn, where `matrix` puts them."""
    height, width = frame.grey.shape
    own = np.array([[0, 0], [width, 0], [width, height], [0, height]]) - 0.5
    return (own if matrix is None else own @ matrix[:, :2].T + matrix[:, 2]).astype(np.float32)


def _least_squares(source: np.ndarray, target: np.ndarray, error: np.ndarray) -> np.ndarray:
    """An affine fit, drawn towards rotation and scale alone where the points are few or in a line."""
    weight = 1 / (1 + error**2 / 2)
    centre_a, centre_b = np.average(source, 0, weight), np.average(target, 0, weight)
    ours, theirs = source - centre_a, target - centre_b
    spread, cross = ours.T * weight @ ours, theirs.T * weight @ ours
    cosine, sine = np.array([np.trace(cross), cross[1, 0] - cross[0, 1]]) / (np.trace(spread) + 1e-6)
    prior = 400.0  # as if by one more point 20 pixels out along each axis
    linear = (cross + prior * np.array([[cosine, -sine], [sine, cosine]])) @ np.linalg.inv(spread + prior * np.eye(2))
    return np.column_stack([linear, centre_b - linear @ centre_a])


def is_plausible(matrix: np.ndarray) -> bool:
    if not np.isfinite(matrix).all() or np.linalg.det(matrix[:, :2]) <= 0:
        return False
    most, least = np.linalg.svd(matrix[:, :2], compute_uv=False)
    return bool(least > 1 / _MAX_ZOOM and most < _MAX_ZOOM and most < _MAX_STRETCH * least)


def _xy(points: np.ndarray) -> np.ndarray:
    return np.column_stack([points[:, 0].real, points[:, 0].imag])

"""The geometry of keypoints and spots, which both the search and the check use."""

import numpy as np

BY_OUTLINE, BY_KEYPOINTS, BY_SPOT = range(3)  # the clues by which the search finds a candidate

# A SIFT descriptor is 4 rows x 4 columns x 8 directions. A mirror reverses its rows and its directions.
MIRRORED = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()

HARMONICS = np.arange(1, 9)  # in a spot's descriptor, which has these waves around each of several rings


def agree(a: np.ndarray, b: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether matches `first` and `second`, of points `a` to points `b`, imply one rotation, scale and shift."""
    turn = b[:, 1] / a[:, 1]
    step_a, step_b = a[first, 0] - a[second, 0], b[first, 0] - b[second, 0]
    one, other = turn[first], turn[second]
    apart = np.abs(step_b)
    return (
        (np.abs(one - other) < 0.22 * (np.abs(one) + np.abs(other)))
        & (np.abs(step_b - (one + other) / 2 * step_a) < 0.22 * apart + 2)
        & (apart > 3)
        & (np.abs(step_a) > 3)
    )


def turned_spots(descriptors: np.ndarray, turns: int) -> np.ndarray:
    """From any number x rings x harmonics, to that number x turns x real values. The turns make one revolution."""
    phases = np.exp(-2j * np.pi * np.arange(turns)[:, None, None] / turns * HARMONICS).astype(np.complex64)
    return (descriptors[..., None, :, :] * phases).reshape(*descriptors.shape[:-2], turns, -1).view(np.float32)

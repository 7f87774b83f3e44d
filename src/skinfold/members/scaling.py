"""Standardising features, and working through many rows in flat memory."""

from collections.abc import Callable

import numpy as np
import torch

_CLIP = 6.0  # standard deviations; keeps one odd feature from deciding
_PART = 640  # rows that are copied at once


def centre_and_scale(features: torch.Tensor, rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    parts = rows.split(64)  # small enough to stay in the processor's cache

    def average(change: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
        sums = (change(features.index_select(0, part)).sum(dim=0).double() for part in parts)
        return (sum(sums) / torch.tensor(len(rows))).float()

    mean = average(lambda part: part)
    spread = average(lambda part: part.sub_(mean).square_()).sqrt()
    return mean, 1 / (spread + 1e-3 * spread.median() + 1e-6)


def in_parts(function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
    """`function` of all the rows, without its working memory growing with their number."""
    return np.concatenate([function(part) for part in np.split(rows, range(_PART, len(rows), _PART))])


def standardised(features: torch.Tensor, mean: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    """In place."""
    return features.sub_(mean).mul_(scale).clamp_(-_CLIP, _CLIP)

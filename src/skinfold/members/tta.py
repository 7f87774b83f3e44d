"""Test-time augmentation. The views of an image that a member sees: turned, mirrored and enlarged."""

from collections.abc import Sequence

import torch
from torch.nn import functional

Change = tuple[int, int, list[int]]  # whether it is enlarged, whether it is transposed, and the axes flipped

_TURNED = [(0, 0, []), (1, 0, [2, 3]), (0, 1, [2]), (1, 1, [3])]
_MIRRORED = [(0, 0, [3]), (1, 0, [2]), (0, 1, [2, 3]), (1, 1, [])]
_EVERY = [(enlarged, turned, axes) for enlarged in (0, 1) for turned in (0, 1) for axes in ([], [3], [2], [2, 3])]


def frozen_views(images: torch.Tensor, count: int) -> list[torch.Tensor]:
    """The first `count` of 8: turned by 0, 180, 90 and 270 degrees, then mirrored. Every other shows the middle 3/4."""
    return _views(images, (_TURNED + _MIRRORED)[:count], crop=0.75)


def finetune_views(images: torch.Tensor, count: int) -> list[torch.Tensor]:
    """The first `count` of 16: the 8 flips and right-angle turns of the whole image, then of its middle 7/8."""
    return _views(images, _EVERY[:count], crop=0.875)


def _views(images: torch.Tensor, changes: Sequence[Change], crop: float) -> list[torch.Tensor]:
    frames, side = [images], int(images.shape[-1])
    if any(enlarged for enlarged, _, _ in changes):
        margin = round(side * (1 - crop) / 2)
        frames.append(functional.interpolate(images[..., margin:-margin, margin:-margin], side, mode="bilinear"))
    turned = [
        (frames[enlarged].transpose(2, 3) if turn else frames[enlarged], axes) for enlarged, turn, axes in changes
    ]
    return [frame.flip(axes) if axes else frame for frame, axes in turned]

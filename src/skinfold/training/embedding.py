"""A backbone as a function from pixels to one feature vector, pooled from several depths."""

from typing import Any

import torch
from timm.models import VisionTransformer
from torch.nn import functional

RECIPE = 1  # part of the features' cache key; changes whenever `Embedder` would give other numbers

_MOST_STAGES = 6  # a network with more has a stack of like blocks, and is tapped at `_DEPTHS`
_DEPTHS = (0.25, 0.5, 0.83, 1.0)
_TURNS = [(0, []), (0, [2, 3]), (1, [2]), (1, [3]), (0, [3]), (0, [2]), (1, [2, 3]), (1, [])]  # transposed; flips
_WIDEST = 800  # channels; of a wider map only the mean is kept


class Embedder(torch.nn.Module):
    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network
        for name in ("mean", "std"):
            self.register_buffer(name, 255 * torch.tensor(network.pretrained_cfg[name]).view(1, 3, 1, 1))

    def features(self, images: torch.Tensor) -> torch.Tensor:
        """Of images x 3 x height x width, from 0 to 255."""
        return pooled(self.network, (images - self.mean) / self.std)


def frozen_views(images: torch.Tensor, count: int) -> list[torch.Tensor]:
    """The first `count` of 8: the image turned by 0, 180, 90 and 270 degrees, then mirrored. Every other is enlarged.

    The enlarged ones show the middle three quarters. A second scale tells a frozen network more than a second turn.
    """
    frames, side = [images], int(images.shape[-1])
    if count > 1:
        middle = slice(side // 8, side - side // 8)
        frames.append(functional.interpolate(images[..., middle, middle], side, mode="bilinear"))
    views = []
    for number, (is_turned, axes) in enumerate(_TURNS[:count]):
        frame = frames[number % 2].transpose(2, 3) if is_turned else frames[number % 2]
        views.append(frame.flip(axes) if axes else frame)
    return views


def pooled(network: Any, images: torch.Tensor, output_first: bool = False) -> torch.Tensor:
    """The last layer of an ImageNet model has discarded much of the colour and texture that tell lesions apart.

    So each stage adds its channels' mean, spread and mean over the middle, where a lesion usually is.
    A vision transformer gives its class token in place of the spread.
    With `output_first`, the features begin with the network's own output.
    """
    if not hasattr(network, "forward_intermediates"):
        return network(images).float()
    taps: dict[str, Any] = {}
    if (blocks := len(network.feature_info)) > _MOST_STAGES:
        taps = {"indices": [round(depth * blocks) - 1 for depth in _DEPTHS], "norm": True}
    is_transformer = isinstance(network, VisionTransformer)
    if taps and is_transformer and network.num_prefix_tokens:
        last, maps = network.forward_intermediates(images, return_prefix_tokens=True, **taps)
        parts = [network.forward_head(last)] if output_first else []
        parts += [part for each, prefix in maps for part in (prefix[:, 0], _mean(each), _middle(each))]
    else:
        last, maps = network.forward_intermediates(images, **taps)
        parts = [network.forward_head(last, pre_logits=not output_first)]
        for each in maps:
            parts += [_mean(each), _spread(each), _middle(each)] if each.shape[1] <= _WIDEST else [_mean(each)]
    return torch.cat([part.float() for part in parts], dim=1)


def _mean(maps: torch.Tensor) -> torch.Tensor:
    return maps.mean(dim=(2, 3), dtype=torch.float32)


def _spread(maps: torch.Tensor) -> torch.Tensor:
    return _mean((maps - _mean(maps)[..., None, None]).square_()).sqrt()


def _middle(maps: torch.Tensor) -> torch.Tensor:
    rows, columns = (slice((side + 1) // 4, side - (side + 1) // 4) for side in maps.shape[2:])
    return _mean(maps[..., rows, columns])

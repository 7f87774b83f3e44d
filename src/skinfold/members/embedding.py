"""A backbone as a function from pixels to one feature vector, pooled from several depths."""

from typing import Any

import numpy as np
import torch
from timm.layers import Attention
from timm.models import EfficientNet, MobileNetV3, VisionTransformer
from torch.nn import functional

from skinfold.members.towers import MOST_STAGES, Tower, tapped

RECIPE = 2  # part of the features' cache key; changes whenever `Embedder` would give other numbers

_WIDEST = 800  # channels; of a wider convolutional map only the mean is kept
_REACHES = (np.inf, 0.1, 0.2)  # of Gaussian weights about the centre, in shares of the side


class Embedder(torch.nn.Module):
    """With a `side` under the images' `size`, they are first reduced to it."""

    mean: torch.Tensor
    std: torch.Tensor
    reducing: torch.Tensor | None

    def __init__(self, network: Any, size: int = 0, side: int = 0) -> None:
        super().__init__()
        self.network = network
        for name in ("mean", "std"):
            self.register_buffer(name, 255 * torch.tensor(network.pretrained_cfg[name]).view(1, 3, 1, 1))
        self.register_buffer("reducing", _reducing(size, side) if side < size else None)

    def features(self, images: torch.Tensor) -> torch.Tensor:
        """Of images x 3 x height x width, from 0 to 255."""
        images = (images - self.mean) / self.std
        if self.reducing is not None:
            with torch.autocast(images.device.type, enabled=False):
                images = self.reducing @ images @ self.reducing.T
        return pooled(self.network, images)

    def unfuse_attention(self) -> None:
        """Plain products in place of torch's kernel. Centring the keys changes no softmax, and spares bf16's digits."""
        for module in self.modules():
            if type(module) is Attention:
                module.fused_attn = False  # type: ignore[misc]
                module.k_norm.register_forward_hook(lambda _, __, keys: keys - keys.mean(dim=2, keepdim=True))


def _reducing(size: int, side: int) -> torch.Tensor:
    """Antialiased bicubic resizing along one axis, as a matrix, which every runtime computes alike."""
    return functional.interpolate(torch.eye(size)[None, None], (side, size), mode="bicubic", antialias=True)[0, 0]


def pooled(network: Any, images: torch.Tensor, output_first: bool = False) -> torch.Tensor:
    """The last layer of an ImageNet model has discarded much of the colour and texture that tell lesions apart.

    So each stage adds a summary of its map, and a vision transformer its class token too.
    With `output_first`, the features begin with the network's own output.
    """
    if isinstance(network, Tower):
        embedding, stages = network.stages(images)
        parts = [network.output(embedding, stages)] * (output_first or embedding is not None)
        for each, token in stages:
            is_wide = token is None and each.shape[1] > _WIDEST
            parts += ([] if token is None else [token]) + ([each.mean(dim=(2, 3))] if is_wide else summarise(each))
        return torch.cat([part.float() for part in parts], dim=1)
    if not hasattr(network, "forward_intermediates"):
        return network(images).float()
    taps = _taps(network)
    is_transformer = isinstance(network, VisionTransformer)
    if is_transformer and network.num_prefix_tokens:
        last, maps = network.forward_intermediates(images, return_prefix_tokens=True, **taps)
        parts = [network.forward_head(last)] if output_first else []
        parts += [part for each, prefix in maps for part in (prefix[:, 0], *summarise(each))]
    else:
        last, maps = network.forward_intermediates(images, **taps)
        parts = [network.forward_head(last, pre_logits=not output_first)]
        for each in maps:
            parts += summarise(each) if each.shape[1] <= _WIDEST else [each.mean(dim=(2, 3), dtype=torch.float32)]
    return torch.cat([part.float() for part in parts], dim=1)


def _taps(network: Any) -> dict[str, Any]:
    if isinstance(network, EfficientNet | MobileNetV3):  # timm would give only the stages before a change of scale
        return {"indices": list(range(2, len(network.blocks) + 1)), "extra_blocks": True}
    if (blocks := len(network.feature_info)) > MOST_STAGES:
        return {"indices": tapped(blocks), "norm": True}
    return {}


def summarise(maps: torch.Tensor) -> list[torch.Tensor]:
    """Each channel's mean, its mean at the centre, where a lesion usually is, and its spread around there."""
    weights = _weights(int(maps.shape[2]), int(maps.shape[3]), maps.device)
    with torch.autocast(maps.device.type, enabled=False):
        places = maps.permute(0, 2, 3, 1).flatten(1, 2).float()
        mean, centre, around = (weights @ places).unbind(dim=1)
        return [mean, centre, (weights[2:] @ (places - around[:, None]).square_())[:, 0].sqrt()]


def _weights(rows: int, columns: int, device: torch.device) -> torch.Tensor:
    """`_REACHES` x places."""
    down, across = ((np.arange(count) + 0.5) / count - 0.5 for count in (rows, columns))
    weights = np.exp(-(down[:, None] ** 2 + across**2).ravel() / (2 * np.square(_REACHES)[:, None]))
    return torch.tensor(weights / weights.sum(axis=1, keepdims=True), dtype=torch.float32, device=device)

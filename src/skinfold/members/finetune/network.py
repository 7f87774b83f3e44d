"""A backbone with a new classifier, built so that a training step draws no random number of its own."""

import copy
import functools
import threading
from dataclasses import dataclass
from typing import Any, Self

import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.layers import DropPath
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from skinfold.errors import InputError
from skinfold.members.backbones import Backbone
from skinfold.members.embedding import pooled
from skinfold.members.finetune.freezing import Early, early_part

_REFERENCE_RATE = 0.5  # timm spreads this drop-path rate over the depth; each block's share of it is kept
_building = threading.Lock()


class GivenDropPath(torch.nn.Module):
    """Stochastic depth that is told which images skip the block: `scale` is 0 for those."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share
        self.scale: torch.Tensor | None = None

    def forward(self, branch: torch.Tensor) -> torch.Tensor:
        if not self.training or self.scale is None:
            return branch
        scale = self.scale[:, None].expand(-1, len(branch) // len(self.scale))  # some blocks see windows, not images
        return branch * scale.reshape(-1, *[1] * (branch.ndim - 1)).to(branch.dtype)


class Classifier(torch.nn.Module):
    """Takes images x 3 x height x width, from 0 to 255, and gives logits."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, network: Any, width: int, classes: int) -> None:
        super().__init__()
        self.network, self._frozen_layers = network, frozenset[str]()
        self.head = torch.nn.utils.skip_init(torch.nn.Linear, width, classes)
        for parameter in self.head.parameters():
            torch.nn.init.zeros_(parameter)  # a random head's first gradients would spoil the pretrained features
        for name in ("mean", "std"):
            self.register_buffer(name, 255 * torch.tensor(network.pretrained_cfg[name]).view(1, 3, 1, 1))

    @property
    def drop_paths(self) -> list[GivenDropPath]:
        return [module for module in self.modules() if isinstance(module, GivenDropPath)]

    def freeze(self, early: Early) -> None:
        for name, parameter in self.network.named_parameters():
            parameter.requires_grad_(name not in early.parameters)
        self._frozen_layers = early.layers
        self.train()

    def use_imagenet_normalisation(self) -> None:
        for buffer, values in [(self.mean, IMAGENET_DEFAULT_MEAN), (self.std, IMAGENET_DEFAULT_STD)]:
            buffer.copy_(255 * torch.tensor(values).view(1, 3, 1, 1))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for name, layer in self.network.named_modules():
            layer.training = mode and name not in self._frozen_layers
        return self

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self._logits(self.network(self._scaled(images)))

    def features(self, images: torch.Tensor) -> torch.Tensor:
        """From several depths, beginning with those that the head reads."""
        return pooled(self.network, self._scaled(images), output_first=True)

    def logits_from(self, features: torch.Tensor) -> torch.Tensor:
        return self._logits(features[:, : self.head.in_features])

    def _scaled(self, images: torch.Tensor) -> torch.Tensor:
        return ((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last)

    def _logits(self, output: torch.Tensor) -> torch.Tensor:
        with torch.autocast(output.device.type, enabled=False):  # in bf16, many images' logits would tie
            return self.head(output.float())


@dataclass(frozen=True)
class Size:
    """What a backbone costs. `macs` and the activations, all of which training keeps, are for one image."""

    parameters: int
    width: int
    macs: int
    activation_bytes: int
    largest_activation_bytes: int
    has_drop_path: bool


@dataclass(frozen=True)
class Blueprint:
    backbone: Backbone
    image_size: int

    def build(self, classes: int, device: torch.device) -> Classifier:
        """A new, untrained copy."""
        with _building:
            network, width = _pristine(self)
        model = Classifier(copy.deepcopy(network), width, classes).requires_grad_().train()
        return model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def early(self, share: float) -> Early:
        """What to freeze, for this share of the stages."""
        with _building:
            return _early(self, share) if share else Early()

    @functools.cached_property
    def size(self) -> Size:
        """Measured on two images, which also refuses a backbone that cannot train before any time is spent."""
        model, kept = self.build(2, torch.device("cpu")), {}
        weights = {parameter.untyped_storage().data_ptr() for parameter in model.parameters()}

        def keep(tensor: torch.Tensor) -> torch.Tensor:
            kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor.detach()

        # The fused attention kernel hides its arithmetic from the counter.
        with (
            self.backbone.must_run_at(self.image_size),
            torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor),
            sdpa_kernel(SDPBackend.MATH),
            FlopCounterMode(display=False) as counter,
        ):
            model(torch.zeros(2, 3, self.image_size, self.image_size))
        activations = [size // 2 for address, size in kept.items() if address not in weights]
        parameters = sum(parameter.numel() for parameter in model.network.parameters())
        macs = counter.get_total_flops() // 2 // 2
        width, has_drop_path = model.head.in_features, bool(model.drop_paths)
        return Size(parameters, width, macs, sum(activations), max(activations), has_drop_path)


@functools.lru_cache(maxsize=64)
def _early(blueprint: Blueprint, share: float) -> Early:
    return early_part(copy.deepcopy(_pristine(blueprint)[0]), blueprint.backbone.name, share, blueprint.image_size)


@functools.lru_cache(maxsize=8)
def _pristine(blueprint: Blueprint) -> tuple[torch.nn.Module, int]:
    """The pretrained network, and the number of features that it gives."""
    backbone, size = blueprint.backbone, blueprint.image_size
    try:
        network = backbone.build(size, drop_path_rate=_REFERENCE_RATE)
    except InputError:  # DenseNet, for one, has no such argument
        network = backbone.build(size)
    for module in list(network.modules()):
        for name, child in module.named_children():
            if isinstance(child, DropPath):
                setattr(module, name, GivenDropPath(child.drop_prob / _REFERENCE_RATE))
            elif isinstance(child, torch.nn.Dropout):
                child.p = 0
            elif isinstance(child, torch.nn.SiLU | torch.nn.Hardswish):
                child.inplace = False  # their gradients need the input, so working in place costs a copy
    with torch.no_grad(), backbone.must_run_at(size):
        pooled(network, torch.zeros(1, 3, size, size), output_first=True)
        return network, network(torch.zeros(1, 3, size, size)).shape[1]

"""The head: a network with one hidden layer, trained on frozen features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from skinfold.files import Arrays

_CLIP = 6.0  # standard deviations; keeps one odd feature from deciding
_LEAST_STEPS, _LARGEST_BATCH = 8, 192  # an epoch's steps, and a step's rows
_MASKS = 512
_LAYERS = ("hidden_weight", "hidden_bias", "output_weight", "output_bias")


@dataclass(frozen=True)
class HeadSettings:
    hidden: int
    dropout: Sequence[float]
    epochs: int
    learning_rate: float
    weight_decay: float
    class_weighting: float

    @property
    def stops(self) -> list[int]:
        """The lengths of training that the inner folds choose between."""
        return sorted({max(1, self.epochs // part) for part in (4, 2, 1)})


@dataclass(frozen=True)
class Head:
    """A trained head. `arrays` holds the features' mean and scale, the layers, and how it was regularised."""

    arrays: Arrays

    @property
    def dropout(self) -> float:
        return float(self.arrays["dropout"])

    @property
    def epochs(self) -> int:
        return int(self.arrays["epochs"])

    def logits(self, features: np.ndarray) -> np.ndarray:
        return self.logits_from(torch.from_numpy(features)).double().numpy()

    def logits_from(self, features: torch.Tensor) -> torch.Tensor:
        mean, scale, *layers = (torch.tensor(self.arrays[name]) for name in ("mean", "scale", *_LAYERS))
        return _forward(standardised(features.clone(), mean, scale), layers)


def train_heads(
    features: np.ndarray,
    labels: np.ndarray,
    classes: int,
    settings: HeadSettings,
    dropout: float,
    seed: int,
) -> list[Head]:
    """One training run, and the head that it gives after each of `settings.stops` epochs. Overwrites `features`.

    The rate is constant and a head is the mean of the weights over the later half of its epochs
    (Izmailov et al. 2018), so the shorter runs come free with the longest.
    """
    random = torch.Generator().manual_seed(seed)
    inputs, targets = torch.from_numpy(features), torch.from_numpy(labels).long()
    rows, width = inputs.shape
    mean, scale = centre_and_scale(inputs)
    inputs = standardised(inputs, mean, scale)

    def uniform(*shape: int) -> torch.Tensor:
        return torch.rand(shape, generator=random)

    layers = [
        (2 * uniform(settings.hidden, width) - 1) / width**0.5,
        torch.zeros(settings.hidden),
        (2 * uniform(classes, settings.hidden) - 1) / settings.hidden**0.5,
        torch.zeros(classes),
    ]
    for layer in layers:
        layer.requires_grad_()
    optimiser = torch.optim.AdamW(layers, settings.learning_rate, weight_decay=settings.weight_decay, fused=True)
    class_weights = torch.bincount(targets, minlength=classes).clamp(min=1) ** -float(settings.class_weighting)
    # Drawing a new mask would cost more than the step, so each step takes a random window of these.
    masks = (uniform(_MASKS, width + settings.hidden) >= dropout) / (1 - dropout)
    steps = min(rows, max(_LEAST_STEPS, -(-rows // _LARGEST_BATCH)))

    sums = {epochs: [torch.zeros_like(layer) for layer in layers] for epochs in settings.stops}
    for epoch in range(settings.epochs):
        windows = torch.randint(_MASKS - _LARGEST_BATCH, (steps,), generator=random).tolist()
        for step, batch in enumerate(torch.randperm(rows, generator=random).tensor_split(steps)):
            warm_up = min(1.0, (epoch * steps + step + 1) / (2 * steps))
            optimiser.param_groups[0]["lr"] = settings.learning_rate * warm_up
            mask = masks[windows[step] :][: len(batch)]
            logits = _forward(inputs.index_select(0, batch).mul_(mask[:, :width]), layers, mask[:, width:])
            optimiser.zero_grad()
            functional.cross_entropy(logits, targets[batch], class_weights).backward()
            optimiser.step()
        for epochs, totals in sums.items():
            if epochs // 2 <= epoch < epochs:
                for total, layer in zip(totals, layers, strict=True):
                    total.add_(layer.detach(), alpha=1 / (epochs - epochs // 2))

    shared = {"mean": mean.numpy(), "scale": scale.numpy(), "dropout": np.array(dropout)}
    return [
        Head(shared | {"epochs": np.array(epochs)} | dict(zip(_LAYERS, map(np.asarray, totals), strict=True)))
        for epochs, totals in sums.items()
    ]


def centre_and_scale(features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    mean, rows = features.mean(dim=0), torch.tensor(len(features))
    spread = (sum((part - mean).square_().sum(dim=0) for part in features.split(256)) / rows).sqrt()
    return mean, 1 / (spread + 1e-3 * spread.median() + 1e-6)


def standardised(features: torch.Tensor, mean: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    """In place."""
    return features.sub_(mean).mul_(scale).clamp_(-_CLIP, _CLIP)


def _forward(inputs: torch.Tensor, layers: list[torch.Tensor], mask: torch.Tensor | None = None) -> torch.Tensor:
    hidden = functional.gelu(functional.linear(inputs, *layers[:2]))
    return functional.linear(hidden if mask is None else hidden * mask, *layers[2:])

"""The head: a network with one hidden layer, trained on frozen features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import torch
from torch.nn import functional

from skinfold.files import Arrays
from skinfold.members.scaling import centre_and_scale, standardised
from skinfold.splits.training_sets import TrainingSet

_LEAST_OF_A_SUBCLASS = 10  # images
_LEAST_STEPS, _LARGEST_BATCH = 8, 192  # an epoch's steps, and a step's rows
_MASKS = 512
_FILE_NOISE = 1.5  # the standard deviation of the multiples
MOST_COPIED = 2**28  # bytes of standardised features that a fit may keep
_LAYERS = ("hidden_weight", "hidden_bias", "output_weight", "output_bias")


@dataclass(frozen=True)
class HeadSettings:
    hidden: int
    dropout: Sequence[float]
    epochs: int
    learning_rate: float
    weight_decay: float
    class_weighting: float
    bf16: bool = False  # for the products in training; the weights and the predictions stay fp32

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
        """Of images x width, or the mean over the views of images x views x width."""
        logits = self.logits_from(torch.from_numpy(features)).double().numpy()
        return logits.mean(axis=1) if logits.ndim == 3 else logits

    def logits_from(self, features: torch.Tensor) -> torch.Tensor:
        mean, scale, *layers = (torch.tensor(self.arrays[name]) for name in ("mean", "scale", *_LAYERS))
        return _forward(standardised(features.clone(), mean, scale), layers)


def train_heads(
    features: np.ndarray,
    training: TrainingSet,
    classes: int,
    settings: HeadSettings,
    dropout: float,
    seed: int,
    file_changes: np.ndarray | None = None,
) -> list[Head]:
    """One training run on a training set, and the head that it gives after each of `settings.stops` epochs.

    `features` is images x views x width, and each step takes a random view of each of its images. It also
    adds a random multiple of one of the `file_changes`, so that the head learns to ignore size and compression.
    The rate is constant and a head is the mean of the weights over the later half of its epochs
    (Izmailov et al. 2018), so the shorter runs come free with the longest.
    """
    random = torch.Generator().manual_seed(seed)
    count, (_, views, width) = len(training.rows), features.shape
    inputs, targets = torch.from_numpy(features).view(-1, width), torch.tensor(training.labels).long()
    finer, extra = _finer_targets(training)
    own = (torch.tensor(training.rows)[:, None] * views + torch.arange(views)).flatten()
    mean, scale = centre_and_scale(inputs, own)
    dtype = torch.bfloat16 if settings.bf16 else torch.float32
    scores_of, masks = _reader(inputs, own, mean, scale, dtype), _masks(width + settings.hidden, dropout, dtype)

    noise = torch.zeros(_MASKS, width, dtype=dtype)  # like the masks, drawn beforehand
    if file_changes is not None and len(file_changes):
        drawn = torch.tensor(file_changes)[torch.randint(len(file_changes), (_MASKS,), generator=random)]
        noise += _FILE_NOISE * torch.randn(_MASKS, 1, generator=random) * drawn * scale * masks[:, :width]

    def uniform(*shape: int) -> torch.Tensor:
        return torch.rand(shape, generator=random)

    layers = [
        (2 * uniform(settings.hidden, width) - 1) / width**0.5,
        torch.zeros(settings.hidden),
        (2 * uniform(classes + extra, settings.hidden) - 1) / settings.hidden**0.5,
        torch.zeros(classes + extra),
    ]
    for layer in layers:
        layer.requires_grad_()
    optimiser = torch.optim.AdamW(layers, settings.learning_rate, weight_decay=settings.weight_decay, fused=True)
    class_weights = torch.bincount(targets, minlength=classes).clamp(min=1) ** -float(settings.class_weighting)
    steps = min(count, max(_LEAST_STEPS, -(-count // _LARGEST_BATCH)))

    sums = {epochs: [torch.zeros_like(layer) for layer in layers] for epochs in settings.stops}
    for epoch in range(settings.epochs):
        windows = torch.randint(_MASKS - _LARGEST_BATCH, (steps,), generator=random).tolist()
        seen = views * torch.arange(count) + torch.randint(views, (count,), generator=random)
        for step, batch in enumerate(torch.randperm(count, generator=random).tensor_split(steps)):
            warm_up = min(1.0, (epoch * steps + step + 1) / (2 * steps))
            optimiser.param_groups[0]["lr"] = settings.learning_rate * warm_up
            window = slice(windows[step], windows[step] + len(batch))
            mask, scores = masks[window], scores_of(seen[batch])
            torch.addcmul(noise[window], scores, mask[:, :width], out=scores)
            with torch.autocast("cpu", torch.bfloat16, settings.bf16):
                logits = _forward(scores, layers, mask[:, width:]).float()
            loss = functional.cross_entropy(logits[:, :classes], targets[batch], class_weights)
            if extra:
                loss = loss + functional.cross_entropy(logits[:, classes:], finer[batch])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        for epochs, totals in sums.items():
            if epochs // 2 <= epoch < epochs:
                for total, layer in zip(totals, layers, strict=True):
                    total.add_(layer.detach(), alpha=1 / (epochs - epochs // 2))

    shared = {"mean": mean.numpy(), "scale": scale.numpy(), "dropout": np.array(dropout)}
    kept = {epochs: [*totals[:2], *(each[:classes] for each in totals[2:])] for epochs, totals in sums.items()}
    return [
        Head(shared | {"epochs": np.array(epochs)} | dict(zip(_LAYERS, map(np.asarray, layers), strict=True)))
        for epochs, layers in kept.items()
    ]


def _reader(
    inputs: torch.Tensor, rows: torch.Tensor, mean: torch.Tensor, scale: torch.Tensor, dtype: torch.dtype
) -> Callable[[torch.Tensor], torch.Tensor]:
    """From positions in `rows` to standard scores. For a large training set they are made anew each time."""

    def read(places: torch.Tensor) -> torch.Tensor:
        return standardised(inputs.index_select(0, rows[places]), mean, scale).to(dtype)

    if len(rows) * len(mean) * dtype.itemsize > MOST_COPIED:
        return read
    ready = torch.empty(len(rows), len(mean), dtype=dtype)
    for part, places in zip(ready.split(64), torch.arange(len(rows)).split(64), strict=True):
        part.copy_(read(places))
    return partial(ready.index_select, 0)


@lru_cache(maxsize=8)
def _masks(width: int, dropout: float, dtype: torch.dtype) -> torch.Tensor:
    """Drawing a new mask would cost more than the step, so each step takes a random window of these."""
    kept = torch.rand(_MASKS, width, generator=torch.Generator().manual_seed(0)) >= dropout
    return (kept / (1 - dropout)).to(dtype)


def _finer_targets(training: TrainingSet) -> tuple[torch.Tensor, int]:
    """The subclasses and their number, which is 0 if they say no more than the labels. A class's rare ones are one.

    Learning them too, on outputs that are then dropped, makes a better hidden layer.
    """
    is_common = np.bincount(training.subclasses)[training.subclasses] >= _LEAST_OF_A_SUBCLASS
    names, targets = np.unique(np.where(is_common, training.subclasses, -1 - training.labels), return_inverse=True)
    return torch.from_numpy(targets), len(names) * (len(names) > len(np.unique(training.labels)))


def _forward(inputs: torch.Tensor, layers: list[torch.Tensor], mask: torch.Tensor | None = None) -> torch.Tensor:
    hidden = functional.gelu(functional.linear(inputs, *layers[:2]))
    return functional.linear(hidden if mask is None else hidden * mask, *layers[2:])

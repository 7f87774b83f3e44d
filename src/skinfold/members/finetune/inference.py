"""Predicting with a fine-tuned model, with test-time augmentation."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

from skinfold.members.device import Device, within_memory
from skinfold.members.finetune.launching import launched
from skinfold.members.finetune.network import Classifier
from skinfold.members.finetune.pixels import Pixels
from skinfold.members.ood import OodScorer
from skinfold.members.scaling import in_parts
from skinfold.members.tta import finetune_views
from skinfold.threads import raise_if_abandoned

_CPU_BATCH, _GPU_BATCH = 4, 160  # the first stays in the processor's cache; the second makes launches few


def predict(model: Classifier, pixels: Pixels, rows: np.ndarray, views: int, device: Device) -> np.ndarray:
    """Two arrays of rows x classes: the mean over the views, and the plain image's."""
    batch, parts = batch_size(device), []
    with _evaluating(model, device):
        for images in pixels.batches(rows, max(1, batch // views)):
            stacked = torch.cat(finetune_views(images.permute(0, 3, 1, 2).float(), views))
            logits = torch.cat([_forward(model, model, part, device) for part in stacked.split(batch)])
            logits = logits.view(views, len(images), -1)
            parts.append(torch.stack([logits.mean(dim=0), logits[0]]))
    return torch.cat(parts, dim=1).cpu().double().numpy()


def features_of(model: Classifier, batches: Iterable[torch.Tensor], device: Device) -> np.ndarray:
    """Of the plain images, which come as images x height x width x 3 bytes."""
    with _evaluating(model, device):
        images = (each.to(device.torch).permute(0, 3, 1, 2).float() for each in batches)
        return torch.cat([_forward(model, model.features, each, device) for each in images]).cpu().numpy()


@contextmanager
def _evaluating(model: Classifier, device: Device) -> Iterator[None]:
    model.eval()
    with device.autocast():  # around all the batches, so that a CPU casts the weights once
        yield
    model.train()


def _forward(
    model: Classifier, function: Callable[[torch.Tensor], torch.Tensor], images: torch.Tensor, device: Device
) -> torch.Tensor:
    raise_if_abandoned()
    count = len(images)
    if device.is_cuda and count < _GPU_BATCH:  # planning its convolutions for a new shape takes cuDNN far longer
        images = torch.cat([images, images[:1].expand(_GPU_BATCH - count, -1, -1, -1)])

    def forward() -> torch.Tensor:
        with torch.no_grad(), device.autocast():
            return within_memory(function, images)[:count]

    return launched(model, forward)


def ood_scores(model: Classifier, scorer: OodScorer, pixels: Pixels, rows: np.ndarray, device: Device) -> np.ndarray:
    return in_parts(lambda part: scorer.of(features_of(model, pixels.batches(part, batch_size(device)), device)), rows)


def plain_logits(model: Classifier, pixels: np.ndarray, device: Device) -> np.ndarray:
    features = features_of(model, torch.from_numpy(pixels).split(batch_size(device)), device)
    with torch.no_grad():
        return model.logits_from(torch.from_numpy(features).to(device.torch)).cpu().double().numpy()


def batch_size(device: Device) -> int:
    return _GPU_BATCH if device.is_cuda else _CPU_BATCH

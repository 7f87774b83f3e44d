"""Logits of a fine-tuned model, averaged over several views of each image."""

from collections.abc import Iterable

import numpy as np
import torch

from skinfold.threads import raise_if_abandoned
from skinfold.training.device import Device
from skinfold.training.head import in_parts
from skinfold.training.network import Classifier
from skinfold.training.novelty import Novelty
from skinfold.training.pixels import Pixels
from skinfold.training.turns import tuned_views

_CPU_BATCH, _GPU_BATCH = 4, 160  # the first stays in the processor's cache; the second makes launches few


def predict(model: Classifier, pixels: Pixels, rows: np.ndarray, views: int, device: Device) -> np.ndarray:
    """Two arrays of rows x classes: the mean over the views, and the plain image's."""
    batch, parts = batch_size(device), []
    model.eval()
    with torch.no_grad(), torch.autocast(device.torch.type, torch.bfloat16, device.bf16):
        for images in pixels.batches(rows, max(1, batch // views)):
            raise_if_abandoned()
            stacked = torch.cat(tuned_views(images.permute(0, 3, 1, 2).float(), views))
            logits = torch.cat([model(part) for part in stacked.split(batch)]).view(views, len(images), -1)
            parts.append(torch.stack([logits.mean(dim=0), logits[0]]))
    model.train()
    return torch.cat(parts, dim=1).cpu().double().numpy()


def features_of(model: Classifier, batches: Iterable[torch.Tensor], device: Device) -> np.ndarray:
    """Of the plain images, which come as images x height x width x 3 bytes."""
    parts = []
    model.eval()
    with torch.no_grad(), torch.autocast(device.torch.type, torch.bfloat16, device.bf16):
        for images in batches:
            raise_if_abandoned()
            parts.append(model.features(images.to(device.torch).permute(0, 3, 1, 2).float()))
    model.train()
    return torch.cat(parts).cpu().numpy()


def novelty_of(model: Classifier, measures: Novelty, pixels: Pixels, rows: np.ndarray, device: Device) -> np.ndarray:
    return in_parts(
        lambda part: measures.of(features_of(model, pixels.batches(part, batch_size(device)), device)), rows
    )


def plain_logits(model: Classifier, pixels: np.ndarray, device: Device) -> np.ndarray:
    features = features_of(model, torch.from_numpy(pixels).split(batch_size(device)), device)
    with torch.no_grad():
        return model.logits_from(torch.from_numpy(features).to(device.torch)).cpu().double().numpy()


def batch_size(device: Device) -> int:
    return _GPU_BATCH if device.is_cuda else _CPU_BATCH

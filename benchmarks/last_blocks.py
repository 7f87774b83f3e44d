"""Tuning EfficientNet-B0's last two stages, from cached activations of the earlier ones."""

import copy
from collections.abc import Iterable
from itertools import islice

import numpy as np
import torch
from torch import nn

from skinfold.members.backbones import find_backbone
from skinfold.members.device import choose_device, threads_each
from skinfold.threads import in_threads

_CUT, _EPOCHS, _BATCH, _RATE = 5, 4, 32, 1e-3


def held_out_logits(squares: Iterable[np.ndarray], labels: np.ndarray, folds: np.ndarray) -> np.ndarray:
    network = find_backbone("efficientnet_b0.ra_in1k", None).build(224).to(memory_format=torch.channels_last)
    mean, spread = (255 * torch.tensor(network.pretrained_cfg[name]) for name in ("mean", "std"))
    early, waiting = nn.Sequential(network.conv_stem, network.bn1, network.blocks[:_CUT]), iter(squares)
    batches = (torch.tensor(np.stack(each)) for each in iter(lambda: list(islice(waiting, 8)), []))
    cached = torch.cat([early(((each - mean) / spread).permute(0, 3, 1, 2)) for each in batches])
    late = nn.Sequential(network.blocks[_CUT:], network.conv_head, network.bn2, network.global_pool)
    late.append(nn.Linear(network.num_features, labels.max() + 1))
    nn.init.zeros_(late[-1].weight)
    targets, logits = torch.tensor(labels), np.empty((len(labels), labels.max() + 1))

    def fit(fold: int) -> None:
        model, random = copy.deepcopy(late).requires_grad_().train(), np.random.default_rng(fold)
        rows = np.flatnonzero(folds != fold)
        steps = [part for _ in range(_EPOCHS) for part in np.array_split(random.permutation(rows), len(rows) // _BATCH)]
        optimiser = torch.optim.AdamW(model.parameters(), _RATE, weight_decay=0.05, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, len(steps), cycle_momentum=False)
        for batch in steps:
            optimiser.zero_grad()
            with torch.autocast("cpu", torch.bfloat16, choose_device("cpu", "auto").bf16):
                loss = nn.functional.cross_entropy(model(cached[batch]), targets[batch], label_smoothing=0.05)
            loss.backward()
            optimiser.step()
            schedule.step()
        with torch.no_grad():
            parts = [model.eval()(each) for each in cached[folds == fold].split(_BATCH)]
        logits[folds == fold] = torch.cat(parts).numpy()

    with threads_each(1):
        list(in_threads(fit, np.unique(folds)))
    return logits

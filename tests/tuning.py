"""A small fine-tuning problem that tests share: pictures whose class is their colour."""

import numpy as np
import torch
from making import save
from PIL import Image

from skinfold.cache import Cache
from skinfold.files import Record
from skinfold.images.store import ImageStore
from skinfold.members.backbones import find_backbone
from skinfold.members.device import choose_device
from skinfold.members.finetune.network import Blueprint
from skinfold.members.finetune.pixels import Pixels
from skinfold.members.finetune.trainer import FineTuner
from skinfold.recipe.files import load_recipe
from skinfold.splits.training_sets import Examples, TuningSet

CPU = choose_device("cpu", "fp32")
BENCHMARK = load_recipe("mpox-benchmark", {})
PLAIN = load_recipe("default", {}).finetune.but(
    {"epochs": 3, "batch_size": 8, "augment": False, "label_smoothing": 0, "drop_path": 0, "clip": 0, "views": 1}
    | {"schedule": "none", "learning_rate": 0.003, "head_learning_rate": 0.01, "patience": 0}
)
EVERYTHING = PLAIN.but(
    {"augment": True, "mixup": 0.4, "cutmix": 0.4, "drop_path": 0.2, "clip": 0.5, "loss": "focal", "focal_gamma": 0.5}
    | {"label_smoothing": 0.1, "sampler": "balanced", "schedule": "cosine", "final_epochs": 2}
)


class Problem:
    def __init__(self, folder, size=32, classes=2):
        self.folder, self.size, self.classes, self.store = folder, size, classes, ImageStore(Cache(folder / "cache"))
        self.labels, random = np.arange(36) % classes, np.random.default_rng(0)
        pictures = random.integers(0, 80, (36, 32, 32, 3)) + 170 * np.eye(3)[self.labels][:, None, None]
        paths = [save(Image.fromarray(each.astype(np.uint8)), folder / f"{n}.png") for n, each in enumerate(pictures)]
        self.keys = [self.store.scan(path).key for path in paths]

    def sets(self, seed=0):
        return TuningSet(*(Examples(rows, self.labels[rows]) for rows in np.split(np.arange(36), [18, 24])), seed)

    def tuner(self, name="test_efficientnet", device=CPU, resident=False, tag=None):
        pixels = Pixels(self.store, self.keys, self.size, device)
        if resident:
            pixels.keep(np.arange(36)[::-1])
        return FineTuner(Blueprint(find_backbone(name, "random", tag), self.size), self.classes, None, pixels, device)

    def fit(self, tuning, seed=0, tuner=None, checkpoint=None, advance=lambda epochs: None):
        """The model's weights in one row, and its history."""
        record = Record(self.folder / (checkpoint or np.random.default_rng().bytes(8).hex()), "inputs")
        model, history = (tuner or self.tuner()).fit(self.sets(seed), tuning, record, advance)
        return torch.cat([each.flatten().float() for each in model.state_dict().values()]).cpu(), history

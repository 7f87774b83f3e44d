"""The hand-written PyTorch loops that fine-tuning is timed against. Nothing here comes from skinfold.

python benchmarks/loops.py JOBS.json
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import timm
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset, WeightedRandomSampler
from torchvision import transforms

BATCH = 16

_PREPARE = transforms.Compose(
    [
        transforms.Resize((224, 224)),
        transforms.ToTensor(),
        transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD),
    ]
)


class Files(Dataset):
    def __init__(self, rows: list[tuple[str, int]]) -> None:
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, row: int) -> tuple[torch.Tensor, int]:
        path, label = self.rows[row]
        return _PREPARE(Image.open(path).convert("RGB")), label


def fit(job: dict[str, Any], epochs: int, device: str) -> None:
    """On a CPU, the plain loop. On a GPU, the tuned one: 8 workers, bf16, channels-last and fused AdamW."""
    tuned = device == "cuda"
    layout = torch.channels_last if tuned else torch.contiguous_format
    model = timm.create_model(job["backbone"], num_classes=2).to(device, memory_format=layout)
    optimiser = torch.optim.AdamW(model.parameters(), 1e-4, fused=tuned or None)
    labels = torch.tensor([label for _, label in job["train"]])
    sampler = WeightedRandomSampler((1 / labels.bincount())[labels].tolist(), -(-len(labels) // BATCH) * BATCH)
    loading = {"num_workers": 8, "pin_memory": True, "persistent_workers": True} if tuned else {"num_workers": 2}
    train = DataLoader(Files(job["train"]), BATCH, sampler=sampler, **loading)
    validation = DataLoader(Files(job["validation"]), BATCH, **loading)

    def forward(images: torch.Tensor) -> torch.Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=tuned):
            return model(images.to(device, memory_format=layout, non_blocking=True))

    def predict(loader: DataLoader) -> torch.Tensor:
        model.eval()
        with torch.no_grad():
            return torch.cat([forward(images) for images, _ in loader]).cpu()

    for _ in range(epochs):
        model.train()
        for images, targets in train:
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(forward(images).float(), targets.to(device, non_blocking=True)).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
        predict(validation)
    # The predictions that a study ends with: for calibration, the test, and accuracy on the training images.
    predict(DataLoader(Files(job["validation"] + job["test"] + job["train"][:1000]), BATCH, **loading))


if __name__ == "__main__":
    plan = json.loads(Path(sys.argv[1]).read_bytes())
    torch.backends.cudnn.benchmark = True
    for each in plan["jobs"]:
        start = time.perf_counter()
        fit(each, plan["epochs"], plan["device"])
        print(time.perf_counter() - start, flush=True)

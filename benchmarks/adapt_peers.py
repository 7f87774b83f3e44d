"""Three uses of the same local labels: adapting, a new study of them, and fine-tuning on them in a plain loop.

python benchmarks/adapt_peers.py MODEL DATA [--kind dermoscopic] [--labels 25 100 ...] [--seed 0] [--ways loop ...]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import timm
import torch
from adapt import Trial
from clinic import Clinic, scores
from loops import BATCH, Files
from torch.utils.data import DataLoader

import skinfold

TESTED = 400
FOLDS = 5


def adapted(trial: Trial, is_local: np.ndarray, is_test: np.ndarray) -> np.ndarray:
    local = trial.clinic.local.only(is_local)
    fitted = trial.adapter(local).fit(local)
    return fitted.ensemble.decide(fitted.logits(trial.clinic.local.only(is_test))).probabilities


def study(trial: Trial, is_local: np.ndarray, is_test: np.ndarray) -> np.ndarray:
    """A class with fewer images than folds cannot be studied, so it is left out and never predicted."""
    images = trial.clinic.images[["path", "label"]]
    own = images[is_local].groupby("label").filter(lambda rows: len(rows) >= FOLDS)
    with tempfile.TemporaryDirectory() as folder:
        own.to_csv(table := Path(folder, "clinic.csv"), index=False)
        skinfold.run(table, Path(folder, "run"), quiet=True, settings={"audit.content": False, "resamples": 100})
        answers = skinfold.load_model(Path(folder, "run")).predict(list(images["path"][is_test]))
    return answers.reindex(columns=[f"p_{name}" for name in trial.model.classes], fill_value=0).to_numpy(float)


def loop(trial: Trial, is_local: np.ndarray, is_test: np.ndarray) -> np.ndarray:
    """EfficientNet-B0 from ImageNet's weights, with AdamW and flips, for 3 to 10 epochs."""
    torch.manual_seed(0)
    rows = np.array(list(zip(trial.clinic.images["path"], trial.clinic.local.labels, strict=True)), object)
    model = timm.create_model("efficientnet_b0.ra_in1k", pretrained=True, num_classes=len(trial.model.classes))
    torch.nn.init.zeros_(model.get_classifier().weight)
    optimiser = torch.optim.AdamW(model.parameters(), 5e-4)
    for _ in range(np.clip(1000 // is_local.sum(), 3, 10)):
        for images, labels in DataLoader(Files(rows[is_local].tolist()), BATCH, shuffle=True, drop_last=True):
            optimiser.zero_grad()
            flipped = images.flip([axis for axis in (2, 3) if torch.rand(()) < 0.5])
            torch.nn.functional.cross_entropy(model(flipped), labels).backward()
            optimiser.step()
    with torch.inference_mode():
        batches = DataLoader(Files(rows[is_test].tolist()), BATCH)
        return torch.cat([model.eval()(images).softmax(dim=1) for images, _ in batches]).numpy()


def main() -> None:
    ways = {each.__name__: each for each in (adapted, study, loop)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--kind", default="")
    parser.add_argument("--labels", type=int, nargs="+", default=[25, 50, 100, 300, 1000])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--ways", nargs="+", choices=ways, default=list(ways))
    given = parser.parse_args()
    trial = Trial(given.model, clinic := Clinic.read(given.model, given.data, given.kind))
    is_test = ~clinic.drawn(len(set(clinic.local.groups)) - TESTED, given.seed)
    for size in given.labels:
        for name in given.ways:
            try:
                found = scores(clinic.local.labels[is_test], ways[name](trial, clinic.drawn(size, given.seed), is_test))
            except skinfold.InputError as refusal:
                print(f"{size} labels, {name}: {refusal}", flush=True)
            else:
                print(f"{size} labels, {name}: accuracy {found['accuracy']:.3f}, AUC {found['auc']:.3f}", flush=True)


if __name__ == "__main__":
    main()

"""The peer: fastai with timm's ResNet-50 and `fine_tune(10)`, on the folds of a finished study.

It needs only fastai and timm, so that it can run in an environment of its own:

python benchmarks/peer.py RUN OUT --folds 1 2
"""

import argparse
import ctypes
import json
import time
from pathlib import Path

import fastai
import pandas as pd
import timm
import torch
from fastai.vision.all import ImageDataLoaders, Resize, aug_transforms, set_seed, vision_learner


def keep_freed_memory() -> None:
    """skinfold's own setting of glibc. Without it the peer spends half its time on page faults."""
    trim_threshold, mmap_max = -1, -4
    ctypes.CDLL(None).mallopt(trim_threshold, -1)
    ctypes.CDLL(None).mallopt(mmap_max, 0)


def fit_and_predict(train: pd.DataFrame, test: pd.DataFrame, epochs: int) -> pd.DataFrame:
    # fine_tune keeps its last epoch, so the peer trains on the whole training set and spends no time on validation.
    loaders = ImageDataLoaders.from_df(
        train.assign(is_valid=False),
        path="/",
        fn_col="path",
        label_col="label",
        valid_col="is_valid",
        item_tfms=Resize(224),
        batch_tfms=aug_transforms(),
    )
    learner = vision_learner(loaders, "resnet50.a1_in1k")
    with learner.no_bar():
        learner.fine_tune(epochs)
        probabilities, _ = learner.get_preds(dl=loaders.test_dl(test[["path"]]))
    columns = {f"p_{name}": probabilities[:, index].numpy() for index, name in enumerate(loaders.vocab)}
    return test[["path", "group", "fold", "label"]].assign(model="fastai", **columns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("out", type=Path, help="a folder for predictions.csv and times.json")
    parser.add_argument("--folds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--epochs", type=int, default=10)
    given = parser.parse_args()
    keep_freed_memory()
    given.out.mkdir(parents=True, exist_ok=True)
    tested = pd.read_csv(given.run / "predictions.csv").query("model == 'ensemble' and split == 'cv'")
    images = tested[["path", "group", "fold", "label"]]

    tables, seconds = [], {}
    for fold in given.folds:
        set_seed(fold)
        start = time.perf_counter()
        tables.append(fit_and_predict(images[images["fold"] != fold], images[images["fold"] == fold], given.epochs))
        seconds[fold] = time.perf_counter() - start
        pd.concat(tables).to_csv(given.out / "predictions.csv", index=False)
        versions = {module.__name__: module.__version__ for module in (fastai, timm, torch)}
        (given.out / "times.json").write_text(json.dumps({"seconds": seconds, "versions": versions}, indent=2))


if __name__ == "__main__":
    main()

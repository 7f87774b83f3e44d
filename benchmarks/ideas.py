"""What each idea for accuracy is worth, on the inner folds of one training side.

python benchmarks/ideas.py DATA_FOLDER WORK_FOLDER
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import last_blocks
import numpy as np
import pandas as pd
from bank import Bank
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skinfold.decisions.decider import Decider, Policy
from skinfold.study.frozen import head_settings
from skinfold.study.recipe_files import load_recipe
from skinfold.threads import in_threads, keep_large_blocks
from skinfold.training.device import threads_each
from skinfold.training.head import train_heads

PLAIN = head_settings(load_recipe("default", {}))


def trials(bank: Bank) -> Iterator[tuple[str, list[np.ndarray]]]:
    """Each idea, and its members' held-out logits."""
    labels, folds, classes = bank.labels, bank.folds, bank.labels.max() + 1

    def crossed(predict: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        logits, tests = np.empty((len(labels), classes)), [folds == each for each in np.unique(folds)]
        with threads_each(1):
            found = list(in_threads(lambda test: predict(np.flatnonzero(~test), test), tests))
        for test, own in zip(tests, found, strict=True):
            logits[test] = own
        return logits

    def head(features: np.ndarray, **changes: float) -> np.ndarray:
        features, settings = np.ascontiguousarray(features), replace(PLAIN, **changes)

        def predict(rows: np.ndarray, test: np.ndarray) -> np.ndarray:
            heads = train_heads(features, rows, labels[rows], classes, settings, settings.dropout[0], seed=0)
            return heads[-1].logits(features[test])

        return crossed(predict)

    def linear(features: np.ndarray) -> np.ndarray:
        def predict(rows: np.ndarray, test: np.ndarray) -> np.ndarray:
            model = make_pipeline(StandardScaler(), RidgeClassifier(features.shape[1]))
            scores = model.fit(features[rows], labels[rows]).decision_function(features[test])
            return scores if scores.ndim == 2 else np.stack([-scores, scores], axis=1)

        return crossed(predict)

    b0, dino = bank.features("b0"), bank.features("dino")
    yield "EfficientNet-B0", [b0_head := head(b0)]
    yield "  its last layer alone", [head(b0[..., :1280])]
    yield "  a ridge head", [linear(b0[:, 0])]
    yield "  at 320 px", [head(bank.features("b0", size=320))]
    yield "  with colour constancy", [head(bank.features("b0", "0c"))]
    yield "  with a mirrored view", [head(bank.features("b0", "0 4"))]
    yield "  with an enlarged, turned view", [head(bank.features("b0", "0 2y"))]
    yield "  its last two stages tuned", [tuned := last_blocks.held_out_logits(bank.squares(), labels, folds)]
    yield "B0 and DINOv2-S, stacked", (pair := [b0_head, head(dino)])
    yield "  one head on both", [head(np.concatenate([b0, dino], axis=2))]
    yield "  with class weighting", [head(each, class_weighting=0.5) for each in (b0, dino)]
    yield "  with the tuned B0 too", [*pair, tuned]
    three = [head(bank.features(*each), epochs=32) for each in [("dinob", "0"), ("vits", "0 2y"), ("ev2", "0 2y")]]
    yield "DINOv2-B, and two views of ViT-S and EfficientNetV2-S", three
    yield "  with ConvNeXt-T too", [*three, head(bank.features("cnx22"), epochs=32)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path, help="a folder in which features are kept")
    given, rows = parser.parse_args(), {}
    given.work.mkdir(parents=True, exist_ok=True)
    keep_large_blocks()
    for name in ("mpox", "ham"):
        bank = Bank(name, given.data, given.work)
        for idea, members in trials(bank):
            logits = np.array(members)
            stated = Decider.fit(logits, bank.labels, Policy("accuracy")).probabilities(logits)[-1]
            auc = roc_auc_score(bank.labels, stated[:, 1] if name == "mpox" else stated, multi_class="ovr")
            rows.setdefault(idea, {}).update({f"{name} log loss": log_loss(bank.labels, stated), f"{name} AUC": auc})
        print(f"{name}: {len(bank.labels):,} images", flush=True)
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    main()

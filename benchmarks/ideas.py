"""What each idea for accuracy is worth, on the inner folds of one training set.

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

from skinfold.decisions.ensemble import Ensemble, Policy
from skinfold.members.device import threads_each
from skinfold.members.frozen.head import HeadSettings, train_heads
from skinfold.members.frozen.member import head_settings
from skinfold.recipe.files import load_recipe
from skinfold.splits.training_sets import TrainingSet
from skinfold.threads import in_threads, keep_large_blocks

PLAIN, ACCURATE = (head_settings(load_recipe(name, {})) for name in ("default", "accurate"))


def trials(bank: Bank) -> Iterator[tuple[str, list[np.ndarray]]]:
    """Each idea, and its members' held-out logits."""
    side, b0, dino = bank.side, bank.features("b0"), bank.features("dino")
    yield "EfficientNet-B0", [b0_head := head(side, b0)]
    yield "  its last layer alone", [head(side, b0[..., :1280])]
    yield "  a ridge head", [ridge(side, b0[:, 0])]
    yield "  at 320 px", [head(side, bank.features("b0", size=320))]
    yield "  with colour constancy", [head(side, bank.altered("b0", shades_of_grey))]
    yield "  with a mirrored view", [head(side, np.concatenate([b0, bank.altered("b0", np.fliplr)], axis=1))]
    yield "  with an enlarged, turned view", [head(side, bank.features("b0", views=2))]
    yield "  its last two stages tuned", [tuned := last_blocks.held_out_logits(bank.squares(), side.labels, side.inner)]
    yield "DINOv2-S", [dino_head := head(side, dino)]
    by_part = dino.reshape(len(dino), 4, 4, -1)  # depths, and at each the class token, mean, centre and spread
    yield "  without centre and spread", [head(side, by_part[:, :, :2].reshape(len(dino), 1, -1))]
    yield "B0 and DINOv2-S, stacked", [b0_head, dino_head]
    yield "  one head on both", [head(side, np.concatenate([b0, dino], axis=2))]
    yield "  without subclasses", [head(replace(side, subclasses=side.labels), each) for each in (b0, dino)]
    yield "  with class weighting", [head(side, each, replace(PLAIN, class_weighting=0.5)) for each in (b0, dino)]
    yield "  with the tuned B0 too", [b0_head, dino_head, tuned]
    large = [bank.features(*each) for each in [("dinob", 1), ("vits", 3), ("ev2", 2)]]
    yield "DINOv2-B, ViT-S and EfficientNetV2-S", (three := [head(side, each, ACCURATE) for each in large])
    yield "  from one view", [three[0], *(head(side, each[:, :1], ACCURATE) for each in large[1:])]
    yield "  with the tuned B0 too", [*three, tuned]


def shades_of_grey(square: np.ndarray) -> np.ndarray:
    """Colour constancy, with the sixth power (Finlayson and Trezzi 2004)."""
    light = (square.astype(np.float32) ** 6).mean(axis=(0, 1)) ** (1 / 6) + 1e-6
    return (square * (np.linalg.norm(light) / 3**0.5 / light)).clip(0, 255).astype(np.uint8)


def head(side: TrainingSet, features: np.ndarray, settings: HeadSettings = PLAIN) -> np.ndarray:
    features, classes = np.ascontiguousarray(features), side.labels.max() + 1

    def predict(test: np.ndarray) -> np.ndarray:
        heads = train_heads(features, side.only(~test), classes, settings, settings.dropout[0], seed=0)
        return heads[-1].logits(features[test])

    return crossed(side, predict)


def ridge(side: TrainingSet, features: np.ndarray) -> np.ndarray:
    def predict(test: np.ndarray) -> np.ndarray:
        model = make_pipeline(StandardScaler(), RidgeClassifier(features.shape[1]))
        scores = model.fit(features[~test], side.labels[~test]).decision_function(features[test])
        return scores if scores.ndim == 2 else np.stack([-scores, scores], axis=1)

    return crossed(side, predict)


def crossed(side: TrainingSet, predict: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    logits = np.empty((len(side.rows), side.labels.max() + 1))
    tests = [side.inner == each for each in np.unique(side.inner)]
    with threads_each(1):
        for test, own in zip(tests, in_threads(predict, tests), strict=True):
            logits[test] = own
    return logits


def scores(labels: np.ndarray, members: list[np.ndarray]) -> dict[str, float]:
    logits = np.array(members)
    stated = Ensemble.fit(logits, labels, Policy("accuracy")).probabilities(logits)[-1]
    auc = roc_auc_score(labels, stated[:, 1] if stated.shape[1] == 2 else stated, multi_class="ovr")
    return {"log loss": log_loss(labels, stated), "AUC": auc}


def against_the_rest(bank: Bank) -> pd.DataFrame:
    """The default pair's AUC for each class against the rest."""
    pair, found = [bank.features("b0"), bank.features("dino")], {}
    for number, name in enumerate(bank.classes):
        taught = replace(bank.side, labels=1 * (bank.side.labels == number))
        sides = {"with subclasses": taught, "without": replace(taught, subclasses=taught.labels)}
        found[name] = {how: scores(side.labels, [head(side, x) for x in pair])["AUC"] for how, side in sides.items()}
    return pd.DataFrame(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path, help="a folder for the folds; features go into skinfold's cache")
    given = parser.parse_args()
    keep_large_blocks()
    for name in ("mpox", "ham"):
        bank = Bank(name, given.data, given.work)
        print(f"{name}: {len(bank.side.rows):,} images")
        for idea, members in trials(bank):
            print(f"{idea:40}", *(f"{key} {value:.3f}" for key, value in scores(bank.side.labels, members).items()))
    print(against_the_rest(bank).round(3).to_string())


if __name__ == "__main__":
    main()

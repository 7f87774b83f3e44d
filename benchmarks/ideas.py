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
    training, b0, dino = bank.training, bank.features("b0"), bank.features("dino")
    yield "EfficientNet-B0", [b0_head := head(training, b0)]
    yield "  its last layer alone", [head(training, b0[..., :1280])]
    yield "  a ridge head", [ridge(training, b0[:, 0])]
    yield "  at 320 px", [head(training, bank.features("b0", size=320))]
    yield "  with colour constancy", [head(training, bank.altered("b0", shades_of_grey))]
    yield "  with a mirrored view", [head(training, np.concatenate([b0, bank.altered("b0", np.fliplr)], axis=1))]
    yield "  with an enlarged, turned view", [head(training, bank.features("b0", views=2))]
    yield (
        "  its last two stages tuned",
        [tuned := last_blocks.held_out_logits(bank.squares(), training.labels, training.inner)],
    )
    yield "DINOv2-S", [dino_head := head(training, dino)]
    by_part = dino.reshape(len(dino), 4, 4, -1)  # depths, and at each the class token, mean, centre and spread
    yield "  without centre and spread", [head(training, by_part[:, :, :2].reshape(len(dino), 1, -1))]
    yield "B0 and DINOv2-S, stacked", [b0_head, dino_head]
    yield "  one head on both", [head(training, np.concatenate([b0, dino], axis=2))]
    yield "  without subclasses", [head(replace(training, subclasses=training.labels), each) for each in (b0, dino)]
    yield "  with class weighting", [head(training, each, replace(PLAIN, class_weighting=0.5)) for each in (b0, dino)]
    yield "  with the tuned B0 too", [b0_head, dino_head, tuned]
    large = [bank.features(*each) for each in [("dinob", 1), ("vits", 3), ("ev2", 2)]]
    yield "DINOv2-B, ViT-S and EfficientNetV2-S", (three := [head(training, each, ACCURATE) for each in large])
    yield "  from one view", [three[0], *(head(training, each[:, :1], ACCURATE) for each in large[1:])]
    yield "  with the tuned B0 too", [*three, tuned]


def shades_of_grey(square: np.ndarray) -> np.ndarray:
    """Colour constancy, with the sixth power (Finlayson and Trezzi 2004)."""
    light = (square.astype(np.float32) ** 6).mean(axis=(0, 1)) ** (1 / 6) + 1e-6
    return (square * (np.linalg.norm(light) / 3**0.5 / light)).clip(0, 255).astype(np.uint8)


def head(training: TrainingSet, features: np.ndarray, settings: HeadSettings = PLAIN) -> np.ndarray:
    features, classes = np.ascontiguousarray(features), training.labels.max() + 1

    def predict(test: np.ndarray) -> np.ndarray:
        heads = train_heads(features, training.only(~test), classes, settings, settings.dropout[0], seed=0)
        return heads[-1].logits(features[test])

    return crossed(training, predict)


def ridge(training: TrainingSet, features: np.ndarray) -> np.ndarray:
    def predict(test: np.ndarray) -> np.ndarray:
        model = make_pipeline(StandardScaler(), RidgeClassifier(features.shape[1]))
        scores = model.fit(features[~test], training.labels[~test]).decision_function(features[test])
        return scores if scores.ndim == 2 else np.stack([-scores, scores], axis=1)

    return crossed(training, predict)


def crossed(training: TrainingSet, predict: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    logits = np.empty((len(training.rows), training.labels.max() + 1))
    tests = [training.inner == each for each in np.unique(training.inner)]
    with threads_each(1):
        for test, own in zip(tests, in_threads(predict, tests), strict=True):
            logits[test] = own
    return logits


def scores(labels: np.ndarray, members: list[np.ndarray]) -> dict[str, float]:
    logits = np.array(members)
    stated = Ensemble.fit(logits, labels, Policy("accuracy")).decide(logits).probabilities
    auc = roc_auc_score(labels, stated[:, 1] if stated.shape[1] == 2 else stated, multi_class="ovr")
    return {"log loss": log_loss(labels, stated), "AUC": auc}


def against_the_rest(bank: Bank) -> pd.DataFrame:
    """The default pair's AUC for each class against the rest."""
    pair, found = [bank.features("b0"), bank.features("dino")], {}
    for number, name in enumerate(bank.classes):
        taught = replace(bank.training, labels=1 * (bank.training.labels == number))
        sets = {"with subclasses": taught, "without": replace(taught, subclasses=taught.labels)}
        found[name] = {
            how: scores(training.labels, [head(training, x) for x in pair])["AUC"] for how, training in sets.items()
        }
    return pd.DataFrame(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path, help="a folder for the folds; features go into skinfold's cache")
    given = parser.parse_args()
    keep_large_blocks()
    for name in ("mpox", "ham"):
        bank = Bank(name, given.data, given.work)
        print(f"{name}: {len(bank.training.rows):,} images")
        for idea, members in trials(bank):
            print(f"{idea:40}", *(f"{key} {value:.3f}" for key, value in scores(bank.training.labels, members).items()))
    print(against_the_rest(bank).round(3).to_string())


if __name__ == "__main__":
    main()

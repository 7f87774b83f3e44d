"""The searches for thresholds and ensembles, beside loops over scikit-learn, on simulated probabilities.

python benchmarks/decisions.py
"""

import time
from collections.abc import Callable

import numpy as np
from scipy.special import softmax
from sklearn.metrics import accuracy_score, precision_recall_curve
from timing import machine

from skinfold.decisions.ensemble import Ensemble, Policy
from skinfold.decisions.precision import Targets
from skinfold.decisions.weights import EnsembleSettings, greedy_weights


def simulated(members: int, images: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    labels = random.integers(classes, size=images)
    return 2 * np.eye(classes)[labels] + random.normal(0, 1.5, (members, images, classes)), labels


def looped_search(members: np.ndarray, labels: np.ndarray) -> float:
    best = 0.0
    for weights in np.random.default_rng(0).dirichlet(np.ones(len(members)), 4096):
        precision, recall, _ = precision_recall_curve(labels, weights @ members)
        f1 = 2 * precision * recall / (precision + recall).clip(1e-12)
        best = max(best, f1[(precision >= 0.8) & (recall >= 0.85)].max(initial=0))
    return best


def looped_greedy(members: np.ndarray, labels: np.ndarray) -> list[int]:
    chosen: list[int] = []
    while len(chosen) < 5:
        left = [each for each in range(len(members)) if each not in chosen]
        chosen.append(
            max(left, key=lambda m: accuracy_score(labels, members[[*chosen, m]].mean(axis=0).argmax(axis=1)))
        )
    return sorted(chosen)


def compare(title: str, ours: Callable[[], object], loop: Callable[[], object]) -> None:
    seconds = []
    for work in (ours, loop):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    print(f"{title}: {seconds[0]:.2f} s; the loop, {seconds[1]:.2f} s")


def main() -> None:
    print(machine())
    policy = Policy(Targets(precision=0.8, recall=0.85), False, EnsembleSettings(method="random_search"))
    for images in (160, 3000):
        logits, labels = simulated(7, images, 2)
        compare(
            f"4,096 weightings of 7 members on {images:,} images, with temperatures and thresholds",
            lambda logits=logits, labels=labels: Ensemble.fit(logits, labels, policy),
            lambda logits=logits, labels=labels: looped_search(softmax(logits, axis=2)[..., 1], labels),
        )
    logits, labels = simulated(27, 20_000, 7)
    members = softmax(logits, axis=2)
    assert np.flatnonzero(greedy_weights(members, labels, 5, 0.001)).tolist() == looped_greedy(members, labels)
    compare(
        "Greedy selection among 27 models on 20,000 images of 7 classes",
        lambda: greedy_weights(members, labels, 5, 0.001),
        lambda: looped_greedy(members, labels),
    )


if __name__ == "__main__":
    main()

"""Whether the intervals, the pooled comparison and the threshold rule keep their promises, by simulation.

python benchmarks/promises.py [intervals] [comparison] [threshold] [pipeline] [--trials N]
"""

import argparse
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context

import numpy as np
from simulated import Population, covers, holds, intervals, rejects

from skinfold.recipe.files import load_recipe
from skinfold.splits.stratify import assign_folds
from skinfold.stats.metrics import Predictions, measure

FIRST_SEED = 100_000  # development used lower ones
RESAMPLES = 2000
FEATURES = 16
POPULATIONS = {
    "usual": Population(),
    "40 positive groups": Population(prevalence=0.2, gap=2.4),
    "weak": Population(prevalence=0.5, gap=1.2),
}


def pipeline(seed: int) -> np.ndarray:
    """The default recipe's folds, head, calibration and threshold on features. The truth is that of the fold models,
    on average, and then of the final model, on 10,000 new patients. Returns whether each is covered, and the errors."""
    from skinfold.members.frozen.cross_fitting import FrozenLearner
    from skinfold.members.frozen.head import HeadSettings
    from skinfold.splits.training_sets import make_splits
    from skinfold.training.ensembles import FittedSplit, out_of_fold

    random = np.random.default_rng(seed)
    recipe = load_recipe("default", {"backbones": ["one"]})

    def drawn(population: Population) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        labels, groups = population.patients(random)
        signal = population.gap * labels[:, None] / FEATURES**0.5
        return (signal + population.noise(random, groups, FEATURES)).astype(np.float32), labels, groups

    (features, labels, groups), (new, new_labels, _) = drawn(Population()), drawn(Population(groups=10_000, images=1))
    learner = FrozenLearner(features[:, None], lambda: features[:0], 2, HeadSettings(**recipe.head.model_dump()), seed)
    ensembles, truths = [], []
    for split in make_splits(labels, labels, groups, 1 + assign_folds(labels, groups, recipe.folds, seed), seed):
        head, held_out = learner.fit(split.training)
        ensembles.append(
            FittedSplit.of(split, [{"held_out": held_out, "test": learner.logits(head, split.test)}], recipe)
        )
        probabilities, predicted = ensembles[-1].ensemble.decide(head.logits(new)[None])
        found = measure(Predictions(new_labels, predicted, probabilities, 0 * new_labels), np.ones((1, 1)))[0]
        truths.append([found[name][0] for name in ("auc", "recall", "f1")])
    probabilities, predicted = out_of_fold(ensembles[:-1])
    value, low, high = intervals(Predictions(labels, predicted, probabilities, groups), RESAMPLES, seed)
    truth = np.array([np.mean(truths[:-1], axis=0), truths[-1]])
    return np.concatenate([(low <= truth) & (truth <= high), value - truth])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["intervals", "comparison", "threshold", "pipeline"])
    parser.add_argument("--trials", type=int, default=2000)
    given = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:

        def mean_of(trial: Callable[..., np.ndarray], *first: object, **options: object) -> np.ndarray:
            seeds = range(FIRST_SEED, FIRST_SEED + given.trials)
            return np.mean(list(pool.map(partial(trial, *first, **options), seeds, chunksize=10)), axis=0).round(4)

        for name, population in POPULATIONS.items() if "intervals" in given.parts else ():
            print(
                f"Coverage of AUC, sensitivity, F1; {name}:",
                mean_of(covers, population, resamples=RESAMPLES),
                flush=True,
            )
        if "intervals" in given.parts:
            print("The usual, by image:", mean_of(covers, Population(), resamples=RESAMPLES, by_image=True), flush=True)
        for alike in (0.5, 0.98) if "comparison" in given.parts else ():
            found = mean_of(rejects, Population(), resamples=RESAMPLES, alike=alike)
            print(f"True nulls rejected for AUC, F1, accuracy; noise correlated {alike}:", found, flush=True)
        for groups in (50, 100, 200, 1000) if "threshold" in given.parts else ():
            held = [holds(replace(Population(), groups=groups), FIRST_SEED + n) for n in range(given.trials)]
            print(f"Threshold, {groups} groups; met, missed, too few:", *map(held.count, (True, False, None)))
        if "pipeline" in given.parts:
            print("Pipeline: coverage of the fold models' truth, of the final model's, and the two mean errors")
            print(mean_of(pipeline))


if __name__ == "__main__":
    main()

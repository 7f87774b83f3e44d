"""How long each stage will take here, from timing a little of it."""

import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from skinfold.images.decode import decode
from skinfold.images.store import View
from skinfold.leakage.features import FRAME
from skinfold.progress import Progress
from skinfold.study.frozen import head_settings, head_workers
from skinfold.study.recipe import Recipe
from skinfold.study.tuned import TRAINING_SAMPLE, TunedMembers
from skinfold.threads import in_threads
from skinfold.training.device import threads_each
from skinfold.training.finetune import NOVELTY_SAMPLE
from skinfold.training.head import TrainingSide, train_heads

Stages = dict[tuple[str, str], float]  # seconds by backbone and stage

_SAMPLE = 24


def seconds_to_read(paths: pd.Series, views: list[View]) -> float:
    """An image's share of the time, from a sample. The rows are in content order, so the first are a fair one."""

    def read(path: str) -> None:
        picture = decode(Path(path).read_bytes())
        for view in views:
            view.make(picture)

    start = time.perf_counter()
    done = list(in_threads(read, paths[:_SAMPLE]))
    return (time.perf_counter() - start) / len(done)


def seconds_for_frames(paths: pd.Series) -> float:
    return max(0.0, seconds_to_read(paths, [FRAME]) - seconds_to_read(paths, []))


def seconds_for_heads(recipe: Recipe, images: int, width: int, fits: int) -> float:
    """From one epoch over as many features as all the members have."""
    settings = head_settings(recipe)
    rows = min(images * (recipe.folds - 1) // recipe.folds, 2000)
    features = np.random.default_rng(0).random((rows, 1, width), np.float32)
    side, taken = TrainingSide(np.arange(rows), *[np.arange(rows) % 2] * 3), []
    with threads_each(1):
        for epochs in (1, 1, 3):  # the first warms up
            start = time.perf_counter()
            train_heads(features, side, 2, replace(settings, epochs=epochs), 0.5, 0)
            taken.append(time.perf_counter() - start)
    one_fit = taken[1] + max(0.0, taken[2] - taken[1]) / 2 * (settings.epochs - 1)
    scale = max(1.0, 0.7 * images / rows)
    return one_fit * scale * fits * len(settings.dropout) / head_workers(recipe)


def seconds_for_tuning(tuned: TunedMembers, recipe: Recipe, holdout: int, progress: Progress) -> tuple[Stages, Stages]:
    """If no fit stops early, and if each stops as early as it can."""
    most: Stages = defaultdict(float)
    least: Stages = defaultdict(float)
    first_fits, paces = {fit.model: fit for fit in reversed(tuned.fits)}, {}
    with progress.bar("Timing a few steps", len(first_fits)) as advance:
        for name, fit in first_fits.items():
            paces[name] = tuned.pace(fit)
            advance(1)
    rounds = -(-len(tuned.fits) // tuned.lanes.count)  # the last round of fits may leave lanes idle
    for fit in tuned.fits:
        views = (len(fit.side.validation.rows) + len(fit.test) + holdout) * (fit.tuning.views + 1)
        views += sum(min(most, len(fit.side.originals.rows)) for most in (TRAINING_SAMPLE, NOVELTY_SAMPLE))
        jobs = {
            "search": (recipe.search.trials / tuned.lanes.count, recipe.search.for_trial(fit.tuning), 0),
            "fine-tuning": (rounds / len(tuned.fits), fit.tuning, views),
        }
        for stage, (share, tuning, predicted) in jobs.items():
            fewest = min(tuning.epochs, tuning.patience + 1) if tuning.patience else tuning.epochs
            for seconds, epochs in [(most, tuning.epochs), (least, fewest)] if share else []:
                seconds[fit.model, stage] += share * paces[fit.model].seconds(fit.side, tuning, epochs, predicted)
    return most, least

"""Fitting an ensemble on each training side, and on all the data. Test labels never reach a fit."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from skinfold.decisions.decider import Decider
from skinfold.files import Arrays, digest, write_json
from skinfold.images.store import ImageStore
from skinfold.leakage.splits import inner_folds
from skinfold.progress import Progress
from skinfold.study.jobs import Job, run_jobs
from skinfold.study.recipe import Recipe
from skinfold.training.device import threads_each
from skinfold.training.features import Extractor
from skinfold.training.head import Head, HeadSettings
from skinfold.training.learner import FrozenLearner, TrainingSide

FINAL = "final"


@dataclass(frozen=True)
class Split:
    name: str
    side: TrainingSide
    test: np.ndarray


@dataclass(frozen=True)
class Ensemble:
    """A split's fitted model, with its members' logits for the split's test rows."""

    split: Split
    heads: list[Head]
    decider: Decider
    test_logits: np.ndarray


def make_splits(labels: np.ndarray, groups: np.ndarray, folds: np.ndarray, seed: int) -> list[Split]:
    """A split for each fold and, last, the final model's, which trains on every row and tests none."""
    rows, splits = np.arange(len(labels)), []
    for name, is_test in [*((f"fold-{k}", folds == k) for k in np.unique(folds)), (FINAL, np.zeros(len(rows), bool))]:
        train = ~is_test
        inner = inner_folds(folds[train], labels[train], groups[train], seed)
        splits.append(Split(name, TrainingSide(rows[train], labels[train], inner), rows[is_test]))
    return splits


@dataclass
class Fitter:
    """Runs the jobs of a study, whose rows are positions in `keys`, and saves their models under `folder`."""

    folder: Path
    recipe: Recipe
    classes: list[str]
    extractors: list[Extractor]
    store: ImageStore
    keys: list[str]
    progress: Progress

    def fit(self, splits: list[Split], subfolder: str, title: str) -> list[Ensemble]:
        members = range(len(self.extractors))
        jobs = [self._job(self.folder / subfolder, split, member) for split in splits for member in members]
        with threads_each(1):  # which also makes a head the same on any number of cores
            finished = iter(run_jobs(jobs, title, self.progress, prepare=lambda: self._learners))
        ensembles = []
        for split in splits:
            results = [next(finished) for _ in members]
            held_out, test = (np.stack([result.pop(name) for result in results]) for name in ("held_out", "test"))
            decider = Decider.fit(held_out, split.side.labels, self.recipe.decision)
            ensembles.append(Ensemble(split, list(map(Head, results)), decider, test))
            description = {"classes": self.classes, "backbones": self.recipe.backbones, **decider.to_json()}
            write_json(self.folder / subfolder / split.name / "ensemble.json", description)
        return ensembles

    def _job(self, folder: Path, split: Split, member: int) -> Job:
        def work() -> Arrays:
            learner = self._learners[member]
            head, held_out = learner.fit(split.side)
            return head.arrays | {"held_out": held_out, "test": learner.logits(head, split.test)}

        extractor = self.extractors[member]
        inputs = digest(self._shared_inputs, extractor.kind, *vars(split.side).values(), split.test)
        return Job(folder / split.name / f"{extractor.backbone.name}.safetensors", inputs, work)

    @cached_property
    def _shared_inputs(self) -> str:
        return digest(self.keys, self.classes, self.recipe.seed, self.recipe.head.model_dump())

    @cached_property
    def _learners(self) -> list[FrozenLearner]:
        settings = HeadSettings(**self.recipe.head.model_dump())
        with self.progress.timed("features"):
            features = [each.features(self.store, self.keys, self.progress) for each in self.extractors]
        return [FrozenLearner(each, len(self.classes), settings, self.recipe.seed) for each in features]

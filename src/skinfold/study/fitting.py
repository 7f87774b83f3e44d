"""Fitting an ensemble on each training side, and on all the data. Test labels never reach a fit."""

from dataclasses import dataclass
from functools import cached_property, partial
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


def make_splits(rows: np.ndarray, labels: np.ndarray, groups: np.ndarray, folds: np.ndarray, seed: int) -> list[Split]:
    """A split for each fold and, last, the final model's, which trains on every row and tests none."""
    splits = []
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

    def fit(self, splits: list[Split]) -> list[Ensemble]:
        jobs = [
            self._job(f"models/{s.name}", member, partial(self._fit, member, s), *vars(s.side).values(), s.test)
            for s in splits
            for member in range(len(self.extractors))
        ]
        ensembles = []
        for split, results in zip(splits, self._run(jobs, "Training heads"), strict=True):
            held_out, test = (np.stack([result.pop(name) for result in results]) for name in ("held_out", "test"))
            decider = Decider.fit(held_out, split.side.labels, self.recipe.decision)
            ensembles.append(Ensemble(split, list(map(Head, results)), decider, test))
            description = {"classes": self.classes, "backbones": self.recipe.backbones, **decider.to_json()}
            write_json(self.folder / "models" / split.name / "ensemble.json", description)
        return ensembles

    def refit(self, ensembles: list[Ensemble], splits: list[Split]) -> list[Ensemble]:
        """Each ensemble with its heads retrained on another split; its settings and calibration are kept."""
        jobs = [
            self._job(
                f"work/naive-{split.name}",
                member,
                partial(self._refit, member, head, split),
                *(head.dropout, head.epochs, split.side.rows, split.side.labels, split.test),
            )
            for ensemble, split in zip(ensembles, splits, strict=True)
            for member, head in enumerate(ensemble.heads)
        ]
        return [
            Ensemble(split, [], ensemble.decider, np.stack([result["test"] for result in results]))
            for ensemble, split, results in zip(
                ensembles, splits, self._run(jobs, "Training on a naive split"), strict=True
            )
        ]

    def _fit(self, member: int, split: Split) -> Arrays:
        head, held_out = self._learners[member].fit(split.side)
        return head.arrays | {"held_out": held_out, "test": self._learners[member].logits(head, split.test)}

    def _refit(self, member: int, like: Head, split: Split) -> Arrays:
        head = self._learners[member].refit(like, split.side.rows, split.side.labels)
        return {"test": self._learners[member].logits(head, split.test)}

    def _job(self, folder: str, member: int, work: "partial[Arrays]", *inputs: object) -> Job:
        extractor = self.extractors[member]
        path = self.folder / folder / f"{extractor.backbone.name}.safetensors"
        return Job(path, digest(self._shared_inputs, extractor.kind, *inputs), work)

    def _run(self, jobs: list[Job], title: str) -> list[list[Arrays]]:
        with threads_each(1):  # which also makes a head the same on any number of cores
            results = run_jobs(jobs, title, self.progress, prepare=lambda: self._learners)
        members = len(self.extractors)
        return [results[start : start + members] for start in range(0, len(results), members)]

    @cached_property
    def _shared_inputs(self) -> str:
        return digest(self.keys, self.classes, self.recipe.seed, self.recipe.head.model_dump())

    @cached_property
    def _learners(self) -> list[FrozenLearner]:
        settings = HeadSettings(**self.recipe.head.model_dump())
        with self.progress.timed("features"):
            features = [each.features(self.store, self.keys, self.progress) for each in self.extractors]
        return [FrozenLearner(each, len(self.classes), settings, self.recipe.seed) for each in features]

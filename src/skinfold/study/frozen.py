"""The jobs of the frozen members: a head for each backbone and split."""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from skinfold.files import Arrays, Record, digest
from skinfold.images import decoys
from skinfold.images.store import ImageStore
from skinfold.progress import Progress
from skinfold.study.jobs import NOVELTY, Batch, Job
from skinfold.study.recipe import Recipe
from skinfold.study.sides import Split
from skinfold.threads import cores
from skinfold.training.device import threads_each
from skinfold.training.features import Extractor
from skinfold.training.head import Head, HeadSettings
from skinfold.training.learner import FrozenLearner
from skinfold.training.novelty import METHOD


def head_workers(recipe: Recipe) -> int:
    return recipe.workers or min(cores(), 6)


@dataclass
class FrozenMembers:
    """Rows are positions in `keys`."""

    recipe: Recipe
    classes: list[str]
    extractors: list[Extractor]
    store: ImageStore
    keys: list[str]
    progress: Progress

    def fit(self, splits: list[Split], folder: Path, title: str, novelty: bool = True) -> dict[tuple[str, str], Arrays]:
        """Each result by its split's and its backbone's name."""
        wanted = [(split, member) for split in splits for member in range(len(self.extractors))]
        results = self._run([self._job(folder, *each, novelty) for each in wanted], title)
        names = [(split.name, self.extractors[member].backbone.name) for split, member in wanted]
        return dict(zip(names, results, strict=True))

    def refit(
        self, splits: list[Split], subsets: list[list[np.ndarray]], fitted: dict[tuple[str, str], Arrays], folder: Path
    ) -> list[np.ndarray]:
        """Each split's test logits (members x subsets x rows x classes), from heads on subsets of its side."""

        def job(split: Split, own: list[np.ndarray], member: int) -> Job:
            def work() -> Arrays:
                learner, like = self._learners[member], Head(fitted[split.name, extractor.backbone.name])
                heads = (
                    learner.fit_like(like, rows, split.side.labels[np.isin(split.side.rows, rows)]) for rows in own
                )
                return {"test": np.stack([learner.logits(head, split.test) for head in heads])}

            extractor = self.extractors[member]
            return Job(self._record(folder, split, extractor, *own), work)

        members = range(len(self.extractors))
        jobs = [job(split, own, member) for split, own in zip(splits, subsets, strict=True) for member in members]
        results = iter(self._run(jobs, "Learning curve"))
        return [np.stack([next(results)["test"] for _ in members]) for _ in splits]

    def _run(self, jobs: list[Job], title: str) -> list[Arrays]:
        batch = Batch(jobs)
        if batch.pending:
            _ = self._learners, self._decoys
        # One thread each also makes a head the same on any number of cores.
        with self.progress.bar(title, len(batch.pending)) as advance, self.progress.timed("heads"), threads_each(1):
            return batch.run(head_workers(self.recipe), advance)

    def _job(self, folder: Path, split: Split, member: int, with_novelty: bool) -> Job:
        def work() -> Arrays:
            learner, is_held_out = self._learners[member], np.isin(split.side.rows, split.held_out.rows)
            head, held_out = learner.fit(split.side)
            result = head.arrays | {"held_out": held_out[is_held_out], "test": learner.logits(head, split.test)}
            if with_novelty:
                novelty, held_out = learner.fit_novelty(split.side, self._decoys[member])
                result |= novelty.arrays(NOVELTY) | {"held_out_novelty": held_out[is_held_out]}
                result["test_novelty"] = learner.novelty(novelty, split.test)
            return result

        return Job(self._record(folder, split, self.extractors[member]), work)

    def _record(self, folder: Path, split: Split, extractor: Extractor, *more: np.ndarray) -> Record:
        rows = *vars(split.side).values(), split.held_out.rows, split.test, *more
        path = folder / split.name / f"{extractor.backbone.name}.safetensors"
        return Record(path, digest(self._shared_inputs, extractor.kind, *rows))

    @cached_property
    def _decoys(self) -> list[np.ndarray]:
        with self.progress.timed("features"):
            return [
                each.remembered(f"decoys-{decoys.METHOD}", partial(decoys.decoys, each.size))
                for each in self.extractors
            ]

    @cached_property
    def _shared_inputs(self) -> str:
        return digest(self.keys, self.classes, self.recipe.seed, self.recipe.head.model_dump(), METHOD)

    @cached_property
    def _learners(self) -> list[FrozenLearner]:
        settings = HeadSettings(**self.recipe.head.model_dump())
        with self.progress.timed("features"):
            features = [each.features(self.store, self.keys, self.progress) for each in self.extractors]
        return [FrozenLearner(each, len(self.classes), settings, self.recipe.seed) for each in features]

"""The jobs of the frozen members: a head for each backbone and split."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from skinfold.files import Arrays, Record, digest
from skinfold.images.store import ImageStore
from skinfold.progress import Progress
from skinfold.study.jobs import NOVELTY, Batch, Job
from skinfold.study.recipe import Recipe
from skinfold.study.sides import Split
from skinfold.threads import cores
from skinfold.training.device import threads_each
from skinfold.training.features import Extractor
from skinfold.training.head import HeadSettings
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
        batch = Batch([self._job(folder, *each, novelty) for each in wanted])
        if batch.pending:
            _ = self._learners, self._decoys
        # One thread each also makes a head the same on any number of cores.
        with self.progress.bar(title, len(batch.pending)) as advance, self.progress.timed("heads"), threads_each(1):
            results = batch.run(head_workers(self.recipe), advance)
        names = [(split.name, self.extractors[member].backbone.name) for split, member in wanted]
        return dict(zip(names, results, strict=True))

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

        extractor = self.extractors[member]
        inputs = digest(
            self._shared_inputs, extractor.kind, *vars(split.side).values(), split.held_out.rows, split.test
        )
        return Job(Record(folder / split.name / f"{extractor.backbone.name}.safetensors", inputs), work)

    @cached_property
    def _decoys(self) -> list[np.ndarray]:
        with self.progress.timed("features"):
            return [each.decoy_features(self.store.cache) for each in self.extractors]

    @cached_property
    def _shared_inputs(self) -> str:
        return digest(self.keys, self.classes, self.recipe.seed, self.recipe.head.model_dump(), METHOD)

    @cached_property
    def _learners(self) -> list[FrozenLearner]:
        settings = HeadSettings(**self.recipe.head.model_dump())
        with self.progress.timed("features"):
            features = [each.features(self.store, self.keys, self.progress) for each in self.extractors]
        return [FrozenLearner(each, len(self.classes), settings, self.recipe.seed) for each in features]

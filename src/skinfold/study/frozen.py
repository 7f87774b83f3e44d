"""The jobs of the frozen members: a head for each backbone and split."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from skinfold.files import Arrays, Record, digest
from skinfold.images import decoys
from skinfold.images.store import ImageStore
from skinfold.portable import Portable
from skinfold.study.executor import Executor
from skinfold.study.extracting import extract
from skinfold.study.jobs import NOVELTY, Batch, Job, Tell
from skinfold.study.recipe import Recipe
from skinfold.study.sides import Split
from skinfold.threads import cores
from skinfold.training.device import choose_device, threads_each
from skinfold.training.features import Extractor
from skinfold.training.head import Head, HeadSettings
from skinfold.training.learner import FrozenLearner
from skinfold.training.novelty import METHOD


def head_workers(recipe: Recipe) -> int:
    return recipe.workers or min(cores(), 6)


def head_settings(recipe: Recipe) -> HeadSettings:
    """Heads train on the CPU, whatever the device."""
    bf16 = recipe.precision != "fp32" and choose_device("cpu", "auto").bf16
    return HeadSettings(**recipe.head.model_dump(), bf16=bf16)


@dataclass
class FrozenMembers(Portable):
    """Rows are positions in `keys`."""

    recipe: Recipe
    classes: list[str]
    extractors: list[Extractor]
    store: ImageStore
    keys: list[str]
    executor: Executor
    _settings: HeadSettings = field(init=False)

    def __post_init__(self) -> None:
        self._settings = head_settings(self.recipe)  # here, so that every machine of a cluster trains alike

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
            def work(_: Tell) -> Arrays:
                learner = self._learners[member]
                heads = (learner.fit_like(like, split.side.only(np.isin(split.side.rows, rows))) for rows in own)
                return {"test": np.stack([learner.logits(head, split.test) for head in heads])}

            extractor = self.extractors[member]
            like = Head({name: fitted[split.name, extractor.backbone.name][name] for name in ("dropout", "epochs")})
            return Job(self._record(folder, split, extractor, *own), work)

        members = range(len(self.extractors))
        jobs = [job(split, own, member) for split, own in zip(splits, subsets, strict=True) for member in members]
        results = iter(self._run(jobs, "Learning curve"))
        return [np.stack([next(results)["test"] for _ in members]) for _ in splits]

    def _run(self, jobs: list[Job], title: str) -> list[Arrays]:
        batch, progress = Batch(jobs), self.executor.progress
        if batch.pending:
            with progress.timed("features"):
                extract(self.extractors, self.store, self.keys, self.executor)
                _ = self._decoys  # into the cache, for any other process
        with progress.timed("heads"):
            return self.executor.run(title, batch, self._setup, on_device=False)

    @contextmanager
    def _setup(self) -> Iterator[int]:
        _ = self._learners, self._decoys
        with threads_each(1):  # which also makes a head the same on any number of cores
            yield head_workers(self.recipe)

    def _job(self, folder: Path, split: Split, member: int, with_novelty: bool) -> Job:
        def work(_: Tell) -> Arrays:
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
        return [
            each.remembered(f"decoys-{decoys.METHOD}", partial(decoys.decoys, each.size)) for each in self.extractors
        ]

    @cached_property
    def _shared_inputs(self) -> str:
        return digest(self.keys, self.classes, self.recipe.seed, asdict(self._settings), METHOD)

    @cached_property
    def _learners(self) -> list[FrozenLearner]:
        features = [each.features(self.store, self.keys) for each in self.extractors]
        return [FrozenLearner(each, len(self.classes), self._settings, self.recipe.seed) for each in features]

"""The frozen member."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from skinfold.errors import InputError
from skinfold.files import Arrays, digest
from skinfold.images import decoys, resaving
from skinfold.jobs.executor import Executor
from skinfold.jobs.job import Batch, Job, Tell
from skinfold.members import ood
from skinfold.members.backbones import find_backbone
from skinfold.members.base import Context, Duration, Graphs, Images, Member, Output, Row
from skinfold.members.device import choose_device, threads_each
from skinfold.members.export import gives_saved_features, head_graph, views_graph
from skinfold.members.frozen.cross_fitting import FrozenLearner
from skinfold.members.frozen.features import Extractor
from skinfold.members.frozen.head import Head, HeadSettings, train_heads
from skinfold.members.ood import OodScorer
from skinfold.members.tta import frozen_views
from skinfold.progress import Progress
from skinfold.recipe.settings import Recipe
from skinfold.results.provenance import Provenance
from skinfold.splits.training_sets import Split, TrainingSet
from skinfold.threads import cores

_BATCHES = 64  # in a shard of images: few enough to share out evenly, and enough to keep a worker busy


class FrozenMember(Member):
    learner = "frozen"

    def __init__(self, name: str, context: Context) -> None:
        super().__init__(name, context)
        recipe, own = context.recipe, context.recipe.member(name)
        self.backbone = backbone = find_backbone(name, recipe.weights.get(name), own.tag, context.download)
        if context.trained_with and backbone.sha256 != (used := context.trained_with[name])["sha256"]:
            raise InputError(
                f"The weights of {name} here are not those that the run used ({used['timm']}, SHA-256 "
                f"{used['sha256'][:12]}). Name that file with --set weights.{name}=FILE."
            )
        given = backbone, recipe.image_size, context.device, context.store.cache
        self.extractor = Extractor(*given, own.frozen_views, own.frozen_size)
        self._settings = head_settings(recipe)  # here, so that every machine of a cluster trains alike

    def fit(self, split: Split, images: Images) -> Arrays:
        learner, is_held_out = self._learner(images), np.isin(split.training.rows, split.held_out.rows)
        head, logits = learner.fit(split.training)
        fitted, held_out, test = head.arrays, Output(logits[is_held_out]), Output(learner.logits(head, split.test))
        if split.with_ood:
            scorer, scores = learner.fit_ood_scorer(split.training, self._decoys)
            fitted, held_out = fitted | scorer.arrays(), replace(held_out, ood=scores[is_held_out])
            test = replace(test, ood=learner.ood_scores(scorer, split.test))
        return fitted | held_out.arrays("held_out") | test.arrays("test")

    def predict(self, fitted: Arrays, images: Images, with_ood: bool) -> Output:
        learner, rows = self._learner(images), np.arange(len(images.keys))
        scores = learner.ood_scores(OodScorer.saved(fitted), rows) if with_ood else None
        return Output(learner.logits(Head(fitted), rows), scores)

    def predict_pixels(self, fitted: Arrays, squares: np.ndarray) -> np.ndarray:
        return Head(fitted).logits(self.extractor.of_each(squares))

    def export(self, fitted: Arrays) -> Graphs:
        head = head_graph(Head(fitted).logits_from, OodScorer.saved(fitted))
        views = views_graph(frozen_views, self.extractor.views, self.extractor.size)
        return Graphs(self.extractor.graph(), head, views)

    def check(self) -> None:
        if not self.context.store.cache.has_any(self.extractor.kind):
            self.extractor.check()
        self.extractor.graph()

    def is_intact(self, fitted: Arrays, graph: bytes | None) -> bool:
        return gives_saved_features(self.extractor.build, self.extractor.size, OodScorer.saved(fitted), graph)

    def reuse(self, graph: bytes) -> None:
        self.extractor.saved_graph = graph

    def embed(self, fitted: Arrays, keys: list[str]) -> np.ndarray:
        return self.extractor.features(self.context.store, keys)[:, 0]

    def provenance(self) -> Provenance:
        return {"frozen_views": {self.name: self.extractor.views}, "resaved": {self.name: resaving.COUNT}}

    def choices(self, fitted: Arrays, split: Split) -> Row:
        return {"epochs": Head(fitted).epochs, "dropout": Head(fitted).dropout}

    @classmethod
    def duration(
        cls, members: list[Self], splits: list[Split], images: Images, holdout: list[str], progress: Progress
    ) -> Duration:
        extractors, sets = [member.extractor for member in members], [split.training for split in splits]
        width = sum(each.check() for each in extractors)
        keys = images.keys + holdout
        seconds = {each.backbone.title: each.seconds_an_image() * len(each.missing(keys)) for each in extractors}
        fits = {each.rows[each.inner != k].tobytes() for each in sets for k in (-1, *np.unique(each.inner))}
        count = len(fits) * (1 if splits[0].tuning else 2)  # the naive split needs as many again
        seconds["heads"] = count * _seconds_a_head(members[0].context.recipe, len(images.keys), width)
        return Duration(seconds)

    def prepare(self, images: Images, executor: Executor) -> None:
        """Fill the cache with features, by a job for each shard of the images that lack them."""

        def extract(keys: list[str], tell: Tell) -> Arrays:
            missing = self.extractor.missing(keys)  # fewer, if a lost worker began this shard
            tell(len(keys) - len(missing))
            for _ in self.extractor.extract(self.context.store, missing):
                tell(1)
            return {}

        missing = self.extractor.missing(images.keys)
        count = max(-(-len(missing) // (_BATCHES * self.extractor.batch)), min(executor.workers, len(missing)))
        shards = [missing[start::count] for start in range(count)]
        jobs = [Job(None, partial(extract, each), len(each)) for each in shards]
        executor.run(self.name, Batch(jobs), lambda: nullcontext(1))

    def inputs(self, split: Split, images: Images) -> str:
        return digest(super().inputs(split, images), self.extractor.kind, asdict(self._settings), ood.METHOD)

    def refit(self, fitted: Arrays, split: Split, images: Images) -> np.ndarray:
        learner = self._learner(images)
        return learner.logits(learner.fit_like(Head(fitted), split.training), split.test)

    @classmethod
    @contextmanager
    def running(cls, members: list[Self], images: Images) -> Iterator[int]:
        for member in members:
            _ = member._learner(images), member._decoys, member._resaved(images)
        with threads_each(1):  # which also makes a head the same on any number of cores
            yield _workers(members[0].context.recipe)

    def _learner(self, images: Images) -> FrozenLearner:
        def make() -> FrozenLearner:
            features = self.extractor.features(self.context.store, images.keys)
            return FrozenLearner(
                features, partial(self._resaved, images), len(images.classes), self._settings, self.context.recipe.seed
            )

        return images.shared(self.name, make)

    def _resaved(self, images: Images) -> np.ndarray:
        keys = images.keys[: resaving.COUNT]
        squares = partial(resaving.resaved, self.context.store, keys, self.extractor.size)
        remembered = partial(self.extractor.remembered, digest(keys, "resaved", resaving.METHOD), squares)
        return images.shared(f"{self.name} resaved", remembered)

    @cached_property
    def _decoys(self) -> np.ndarray:
        return self.extractor.remembered(f"decoys-{decoys.METHOD}", partial(decoys.decoys, self.extractor.size))


def head_settings(recipe: Recipe) -> HeadSettings:
    """Heads train on the CPU, whatever the device."""
    bf16 = recipe.precision != "fp32" and choose_device("cpu", "auto").bf16
    return HeadSettings(**recipe.head.model_dump(), bf16=bf16)


def _workers(recipe: Recipe) -> int:
    return recipe.workers or min(cores(), 6)


def _seconds_a_head(recipe: Recipe, images: int, width: int) -> float:
    """From one epoch over as many features as all the members have."""
    settings = head_settings(recipe)
    rows = min(images * (recipe.folds - 1) // recipe.folds, 2000)
    features = np.random.default_rng(0).random((rows, 1, width), np.float32)
    training, taken = TrainingSet(np.arange(rows), *[np.arange(rows) % 2] * 3), []
    with threads_each(1):
        for epochs in (1, 1, 3):  # the first warms up
            start = time.perf_counter()
            train_heads(features, training, 2, replace(settings, epochs=epochs), 0.5, 0)
            taken.append(time.perf_counter() - start)
    one_fit = taken[1] + max(0.0, taken[2] - taken[1]) / 2 * (settings.epochs - 1)
    scale = max(1.0, 0.7 * images / rows)
    return one_fit * scale * len(settings.dropout) / _workers(recipe)

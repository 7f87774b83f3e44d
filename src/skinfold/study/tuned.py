"""The jobs of the fine-tuned members: for each backbone and fold, a search and then the fit."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from skinfold.errors import InputError, counted
from skinfold.files import Arrays, Record, digest
from skinfold.images.store import ImageStore
from skinfold.portable import Portable
from skinfold.study.executor import Executor
from skinfold.study.jobs import NOVELTY, WEIGHTS, Batch, Job, Tell
from skinfold.study.recipe import Recipe
from skinfold.study.sides import Split
from skinfold.threads import keep_large_blocks
from skinfold.training import embedding, finetune, novelty
from skinfold.training.device import Device
from skinfold.training.draws import TuningSide
from skinfold.training.history import History
from skinfold.training.lanes import Lanes, memory_to_train
from skinfold.training.network import Blueprint, Classifier
from skinfold.training.pace import Pace, measure_pace
from skinfold.training.pixels import Pixels
from skinfold.training.search import Search
from skinfold.training.tuning import Tuning

TRAINING_SAMPLE = 1000

_UNCAPTURED = "uncaptured"


@dataclass
class Fit:
    """One backbone on one training side. A search replaces `tuning` with its best trial's."""

    blueprint: Blueprint
    fold: str
    side: TuningSide
    test: np.ndarray
    tuning: Tuning
    search: Search | None = None

    def __getstate__(self) -> dict[str, object]:
        """The search stays with the process that steers it."""
        return vars(self) | {"search": None}

    @property
    def title(self) -> str:
        return self.fold.replace("-", " ")

    @property
    def model(self) -> str:
        return self.blueprint.backbone.name


def plan_fits(blueprints: list[Blueprint], splits: list[Split], recipe: Recipe) -> list[Fit]:
    """The costliest first, so that no long job is left to run alone at the end."""
    return [
        Fit(blueprint, split.name, split.tuning, split.test, recipe.tuning_of(blueprint.backbone.name))
        for blueprint in sorted(blueprints, key=lambda each: -each.size.macs)
        for split in splits
        if split.tuning
    ]


class TunedMembers(Portable):
    """Runs `fits`, whose rows are positions in `keys`."""

    def __init__(
        self,
        fits: list[Fit],
        recipe: Recipe,
        classes: int,
        device: Device,
        store: ImageStore,
        keys: list[str],
        executor: Executor,
    ) -> None:
        self.fits, self._recipe, self._classes, self._device, self._executor = fits, recipe, classes, device, executor
        self._keys, self._pixels = np.array(keys), Pixels(store, keys, recipe.image_size, device)
        self._tuners = {
            fit.model: finetune.FineTuner(fit.blueprint, classes, recipe.policy.targets, self._pixels, device)
            for fit in fits
        }
        self._uncaptured: dict[str, str] = {}

    @property
    def notes(self) -> list[str]:
        return [
            f"{name} could not be captured in a CUDA graph, so it runs eagerly, which is slower: {reason}."
            for name, tuner in self._tuners.items()
            if (reason := tuner.uncaptured or self._uncaptured.get(name))
        ]

    @cached_property
    def lanes(self) -> Lanes:
        memory = max(memory_to_train(fit.blueprint.size, fit.tuning.batch_size, self._device) for fit in self.fits)
        generation = max(1, min(self._recipe.search.trials, self._recipe.search.population))
        return Lanes(self._device, memory, len(self.fits) * generation, self._recipe.workers)

    def pace(self, fit: Fit) -> Pace:
        return measure_pace(self._tuners[fit.model], fit.side, fit.tuning, self.lanes, self._device)

    def fit(self, folder: Path) -> dict[tuple[str, str], Arrays]:
        """Each result by its split's and its backbone's name. Trials and models are saved under `folder`."""
        if self._recipe.search.trials:
            with self._executor.progress.timed("search"):
                self._search(folder / "search")
        with self._executor.progress.timed("fine-tuning"):
            results = self._run([self._final(fit, folder / "models") for fit in self._queue], "Fine-tuning (epochs)")
        return {(fit.fold, fit.model): result for fit, result in zip(self._queue, results, strict=True)}

    @property
    def _queue(self) -> list[Fit]:
        """A GPU takes a fold at a time, so that all the backbones warm up at once and small ones fill the gaps."""
        return sorted(self.fits, key=lambda fit: fit.fold) if self._device.is_cuda else self.fits

    def _search(self, folder: Path) -> None:
        settings, searches = self._recipe.search, []
        for fit in self._queue:
            fit.search = Search(settings, fit.tuning.monitor, int(digest(fit.side.seed, fit.model)[:7], 16))
            searches.append((fit, fit.search))
        generations = -(-settings.trials // settings.population)
        for generation in range(1, generations + 1):
            jobs = [
                self._trial(fit, settings.for_trial(fit.tuning.but(asked)), folder / fit.fold / fit.model, number)
                for fit, search in searches
                for number, asked in enumerate(search.ask(), len(search.trials) + 1)
            ]
            results = self._run(jobs, f"Search, generation {generation} of {generations} (epochs)")
            each = len(jobs) // len(searches)
            for start, (fit, search) in zip(range(0, len(jobs), each), searches, strict=True):
                histories = [History.from_array(fit.tuning, one["history"]) for one in results[start : start + each]]
                search.tell([history.best_scores for history in histories])
        for fit, search in searches:
            fit.tuning = fit.tuning.but(search.trials[search.best].settings)

    def _trial(self, fit: Fit, tuning: Tuning, folder: Path, number: int) -> Job:
        record = self._record(folder / f"trial-{number}.safetensors", fit, tuning)

        def work(tell: Tell) -> Arrays:
            return {"history": self._tuners[fit.model].fit(fit.side, tuning, record.checkpoint, tell)[1].to_array()}

        return self._job(record, fit, tuning, work)

    def _final(self, fit: Fit, folder: Path) -> Job:
        record = self._record(folder / fit.fold / f"{fit.model}.safetensors", fit, fit.tuning)
        tuner, unseen = self._tuners[fit.model], {"held_out": fit.side.validation.rows, "test": fit.test}

        def work(tell: Tell) -> Arrays:
            model, history = tuner.fit(fit.side, fit.tuning, record.checkpoint, tell)
            result = {"history": history.to_array()} | finetune.arrays(model.state_dict(), WEIGHTS)
            for name, rows in unseen.items():
                result[name], result[f"{name}_plain"] = logits = tuner.logits(model, rows, fit.tuning.views)
                if not np.isfinite(logits).all():
                    raise InputError(
                        f"Training {fit.model} diverged in {fit.title}. "
                        "Use a smaller --set finetune.learning_rate=X, with another --out."
                    )
            measures = tuner.novelty(model, fit.side)
            result |= {f"{name}_novelty": tuner.unlikeness(model, measures, rows) for name, rows in unseen.items()}
            result |= measures.arrays(NOVELTY) | _on_its_own_images(tuner, model, fit.side)
            tell(
                f"{fit.model}, {fit.title}: {counted(len(history.rows), 'epoch')}; "
                f"validation AUC {history.best_scores['auc']:.3f} at epoch {history.best + 1}."
            )
            return result

        return self._job(record, fit, fit.tuning, work)

    def _job(self, record: Record, fit: Fit, tuning: Tuning, work: Callable[[Tell], Arrays]) -> Job:
        def in_a_lane(tell: Tell) -> Arrays:
            result = self.lanes.run(lambda: work(tell), tell)
            reason = self._tuners[fit.model].uncaptured
            return result | ({_UNCAPTURED: np.frombuffer(f"{fit.model} {reason}".encode(), np.uint8)} if reason else {})

        return Job(record, in_a_lane, tuning.most_epochs)

    def _record(self, path: Path, fit: Fit, tuning: Tuning) -> Record:
        backbone, side, targets = fit.blueprint.backbone, fit.side, self._recipe.policy.targets
        examples = [
            (self._keys[e.rows].tolist(), e.labels.tolist()) for e in (side.originals, side.augmented, side.validation)
        ]
        inputs = digest(
            [finetune.METHOD, novelty.METHOD, embedding.RECIPE],
            [*backbone.identity, fit.blueprint.image_size, self._classes],
            [self._device.torch.type, self._device.precision, tuning.model_dump(), targets and targets.model_dump()],
            [side.seed, examples, self._keys[fit.test].tolist()],
        )
        return Record(path, inputs)

    def _run(self, jobs: list[Job], title: str) -> list[Arrays]:
        said, results = self.notes, self._executor.run(title, Batch(jobs), self._setup)
        reasons = (each[_UNCAPTURED].tobytes().decode() for each in results if _UNCAPTURED in each)
        self._uncaptured.update(each.partition(" ")[::2] for each in reasons)
        for note in self.notes:
            if note not in said:
                self._executor.progress.say(note)
        return results

    @contextmanager
    def _setup(self) -> Iterator[int]:
        keep_large_blocks()
        rows = np.unique(np.concatenate([part for fit in self.fits for part in (fit.test, fit.side.augmented.rows)]))
        if self._pixels.should_keep(rows):  # before the lanes share out the memory that is left
            self._pixels.keep(rows)
        with self.lanes.open():
            yield self.lanes.count


def _on_its_own_images(tuner: finetune.FineTuner, model: Classifier, side: TuningSide) -> Arrays:
    """Accuracy on training images, and the time that one takes. Rows are in content order, so the first are fair."""
    rows, start = side.originals.rows[:TRAINING_SAMPLE], time.perf_counter()
    is_right = tuner.logits(model, rows, 1)[0].argmax(axis=1) == side.originals.labels[:TRAINING_SAMPLE]
    return {"train_accuracy": is_right.mean(), "ms_a_view": np.array(1000 * (time.perf_counter() - start) / len(rows))}

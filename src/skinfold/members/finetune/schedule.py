"""Running the fine-tuning jobs of all backbones and folds together: any search, and then the fits."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import batched
from pathlib import Path

import numpy as np

from skinfold.errors import counted
from skinfold.files import Arrays, Record, digest, file_stem
from skinfold.jobs.executor import Executor
from skinfold.jobs.job import Batch, Job, Portable, Tell
from skinfold.members.base import Context, Duration
from skinfold.members.finetune.history import History
from skinfold.members.finetune.network import Size
from skinfold.members.finetune.search import Search
from skinfold.members.finetune.slots import Slots, memory_to_train
from skinfold.members.finetune.throughput import measure_throughput
from skinfold.members.finetune.trainer import OOD_SAMPLE, FineTuner
from skinfold.progress import Progress
from skinfold.recipe.tuning import Tuning
from skinfold.splits.training_sets import Split, TuningSet
from skinfold.threads import keep_large_blocks

TRAINING_SAMPLE = 1000

_UNCAPTURED = "uncaptured"


@dataclass
class Fit:
    """One backbone on one split. A search replaces `tuning` with its best trial's."""

    name: str
    tuner: Callable[[], FineTuner]  # made in the process that runs the job
    split: Split
    sets: TuningSet
    tuning: Tuning
    search: Search | None = None

    @property
    def size(self) -> Size:
        return self.tuner().blueprint.size

    def __getstate__(self) -> dict[str, object]:
        """The search stays with the process that steers it."""
        return vars(self) | {"search": None}


class Schedule(Portable):
    """`uncaptured` has why a backbone's step runs eagerly on a GPU, for those whose step does."""

    def __init__(self, fits: list[Fit], context: Context) -> None:
        # The costliest go first, so that no long job is left to run alone at the end. A GPU takes a fold at a time,
        # so that all the backbones warm up at once and small ones fill the gaps.
        self.fits = sorted(fits, key=lambda fit: (fit.split.name * context.device.is_cuda, -fit.size.macs))
        self._recipe, self._device, self.uncaptured = context.recipe, context.device, dict[str, str]()

    @cached_property
    def slots(self) -> Slots:
        memory = max(memory_to_train(fit.size, fit.tuning.batch_size, self._device) for fit in self.fits)
        generation = max(1, min(self._recipe.search.trials, self._recipe.search.population))
        return Slots(self._device, memory, len(self.fits) * generation, self._recipe.workers)

    def search(self, folder: Path, executor: Executor) -> None:
        settings, searches = self._recipe.search, []
        for fit in self.fits:
            fit.search = Search(settings, fit.tuning.monitor, int(digest(fit.sets.seed, fit.name)[:7], 16))
            searches.append((fit, fit.search))
        generations = -(-settings.trials // settings.population)
        for generation in range(1, generations + 1):
            jobs = []
            for fit, search in searches:
                for number, asked in enumerate(search.ask(), len(search.trials) + 1):
                    path = folder / fit.split.name / file_stem(fit.name) / f"trial-{number}.safetensors"
                    jobs.append(self.job(replace(fit, tuning=settings.for_trial(fit.tuning.but(asked))), path, _trial))
            results = self.run(jobs, executor, f"Search, generation {generation} of {generations} (epochs)")
            for (fit, search), own in zip(searches, batched(results, len(jobs) // len(searches)), strict=True):
                search.tell([History.from_array(fit.tuning, each["history"]).best_scores for each in own])
        for fit, search in searches:
            fit.tuning = fit.tuning.but(search.trials[search.best].settings)

    def job(self, fit: Fit, path: Path, work: Callable[[Fit, Record, Tell], Arrays]) -> Job:
        """`work` is given a checkpoint to keep its progress in."""
        record = Record(path, fit.tuner().inputs(fit.split, fit.tuning))

        def in_a_slot(tell: Tell) -> Arrays:
            result = self.slots.run(lambda: work(fit, record.checkpoint, tell), tell)
            reason = fit.tuner().uncaptured
            return result | ({_UNCAPTURED: np.frombuffer(f"{fit.name} {reason}".encode(), np.uint8)} if reason else {})

        return Job(record, in_a_slot, fit.tuning.most_epochs)

    def run(self, jobs: list[Job], executor: Executor, title: str) -> list[Arrays]:
        results = executor.run(title, Batch(jobs), self._running)
        for name, _, reason in (
            each[_UNCAPTURED].tobytes().decode().partition(" ") for each in results if _UNCAPTURED in each
        ):
            if name not in self.uncaptured:
                note = f"{name} could not be captured in a CUDA graph, so it runs eagerly, which is slower: {reason}."
                self.uncaptured[name] = note
                executor.progress.say(self.uncaptured[name])
        return results

    def duration(self, holdout: int, progress: Progress) -> Duration:
        most, saving, speeds, search = defaultdict[str, float](float), 0.0, {}, self._recipe.search
        first_fits = {fit.name: fit for fit in reversed(self.fits)}
        with progress.bar("Timing a few steps", len(first_fits)) as advance:
            for name, fit in first_fits.items():
                speeds[name] = measure_throughput(fit.tuner(), fit.sets, fit.tuning, self.slots, self._device)
                advance(1)
        rounds = -(-len(self.fits) // self.slots.count)  # the last round of fits may leave slots idle
        for fit in self.fits:
            views = (len(fit.sets.validation.rows) + len(fit.split.test) + holdout) * (fit.tuning.views + 1)
            views += sum(min(sample, len(fit.sets.originals.rows)) for sample in (TRAINING_SAMPLE, OOD_SAMPLE))
            trial = search.trials / self.slots.count, search.for_trial(fit.tuning), 0
            jobs = {"search": trial} if search.trials else {}
            jobs["fine-tuning"] = rounds / len(self.fits), fit.tuning, views
            for stage, (share, tuning, predicted) in jobs.items():
                fewest = min(tuning.epochs, tuning.patience + 1) if tuning.patience else tuning.epochs
                seconds = partial(speeds[fit.name].seconds, fit.sets, tuning, predicted=predicted)
                longest, shortest = seconds(tuning.epochs), seconds(fewest)
                most[f"{fit.tuner().blueprint.backbone.title}, {stage}"] += share * longest
                saving += share * (longest - shortest)
        trials = f" after {counted(len(self.fits) * search.trials, 'trial')}" * bool(search.trials)
        plan = f", with {counted(len(self.fits), 'fine-tuned model')}{trials}, {self.slots.count} at once"
        return Duration(most, saving, plan)

    @contextmanager
    def _running(self) -> Iterator[int]:
        keep_large_blocks()
        rows = np.unique(np.concatenate([np.append(fit.split.test, fit.sets.augmented.rows) for fit in self.fits]))
        (pixels,) = {fit.tuner().pixels for fit in self.fits}
        if pixels.should_keep(rows):  # before the slots share out the memory that is left
            pixels.keep(rows)
        with self.slots.open() as count:
            yield count


def _trial(fit: Fit, checkpoint: Record, tell: Tell) -> Arrays:
    return {"history": fit.tuner().fit(fit.sets, fit.tuning, checkpoint, tell)[1].to_array()}

"""The fine-tuned member."""

import time
from collections.abc import Mapping
from functools import cached_property, partial
from itertools import product
from statistics import median
from typing import Self

import numpy as np
import torch

from skinfold.errors import InputError, counted
from skinfold.files import Arrays, Record, digest
from skinfold.jobs.job import WEIGHTS, Batch, Job, Tell
from skinfold.members.backbones import find_backbone
from skinfold.members.base import Context, Duration, Fits, Graphs, Images, Member, Output, Outputs, Row, Work
from skinfold.members.export import OPSET, gives_saved_features, head_graph, network_graph, views_graph
from skinfold.members.finetune import inference
from skinfold.members.finetune.history import History
from skinfold.members.finetune.network import Blueprint, Classifier
from skinfold.members.finetune.pixels import Pixels
from skinfold.members.finetune.schedule import TRAINING_SAMPLE, Fit, Schedule
from skinfold.members.finetune.search import Search
from skinfold.members.finetune.slots import Slots, memory_to_predict
from skinfold.members.finetune.trainer import FineTuner, arrays, restore
from skinfold.members.ood import OodScorer
from skinfold.members.tta import finetune_views
from skinfold.progress import Progress
from skinfold.recipe.tuning import Tuning
from skinfold.results.fits import SavedFits
from skinfold.results.provenance import Provenance
from skinfold.splits.training_sets import Examples, Split

_CPU = torch.device("cpu")


class FineTunedMember(Member):
    learner = "finetune"
    cross_fitted = False

    def __init__(self, name: str, context: Context) -> None:
        super().__init__(name, context)
        recipe = context.recipe
        is_saved = bool(context.trained_with)  # a run saves its networks whole
        self.backbone = find_backbone(
            name, recipe.weights.get(name), recipe.member(name).tag, context.download, is_saved
        )
        self.blueprint, self.tuning = Blueprint(self.backbone, recipe.image_size), recipe.tuning_of(name)
        self.blueprint.early(self.tuning.freeze)  # refuses now what cannot be frozen
        self._tunings: dict[str, Tuning] = {}  # by split, where a search chose them
        is_searched = recipe.search.trials and "drop_path" in recipe.search.space
        if not self.blueprint.size.has_drop_path and (is_searched or self.tuning.drop_path):
            self.notes.append(f"{name} has no drop path, so that setting has no effect on it.")

    def fit(
        self, split: Split, images: Images, checkpoint: Record | None = None, tell: Tell = lambda news: None
    ) -> Arrays:
        assert split.tuning
        tuner, tuning = self._tuner(images), self._tunings.get(split.name, self.tuning)
        title = split.name.replace("-", " ").replace("/", ", ")
        model, history = tuner.fit(split.tuning, tuning, checkpoint, tell)
        parts = {"held_out": split.tuning.validation.rows, "test": split.test}
        logits = {name: tuner.logits(model, rows, tuning.views) for name, rows in parts.items()}
        if not all(np.isfinite(each).all() for each in logits.values()):
            raise InputError(
                f"Training {self.name} diverged in {title}. "
                "Use a smaller --set finetune.learning_rate=X, with another --out."
            )
        scorer = tuner.ood_scorer(model, split)
        fitted = {"history": history.to_array()} | arrays(model.state_dict(), WEIGHTS) | scorer.arrays()
        for name, (mean, plain) in logits.items():
            scores = inference.ood_scores(model, scorer, tuner.pixels, parts[name], self.context.device)
            fitted |= Output(mean, scores, plain if tuning.views > 1 else None).arrays(name)
        best = f"validation AUC {history.best_scores['auc']:.3f} at epoch {history.best + 1}"
        tell(f"{self.name}, {title}: {counted(len(history.rows), 'epoch')}; {best}.")
        return fitted | _on_its_own_images(tuner, model, split.tuning.originals)

    def predict(self, fitted: Arrays, images: Images, with_ood: bool) -> Output:
        device, rows = self.context.device, np.arange(len(images.keys))
        model, pixels = self.network(fitted, device.torch), self._pixels(images)
        logits, scorer = inference.predict(model, pixels, rows, self.tuning.views, device)[0], OodScorer.saved(fitted)
        return Output(logits, inference.ood_scores(model, scorer, pixels, rows, device) if with_ood else None)

    def predict_pixels(self, fitted: Arrays, squares: np.ndarray) -> np.ndarray:
        return inference.plain_logits(self.network(fitted, self.context.device.torch), squares, self.context.device)

    def export(self, fitted: Arrays) -> Graphs:
        model, size = self.network(fitted).requires_grad_(False), self.blueprint.image_size
        network, head = network_graph(model, size), head_graph(model.logits_from, OodScorer.saved(fitted))
        return Graphs(network, head, views_graph(finetune_views, self.tuning.views, size))

    def network(self, fitted: Arrays, device: torch.device = _CPU) -> Classifier:
        return restore(self.blueprint.build(fitted["test"].shape[1], device), fitted, WEIGHTS)

    def check(self) -> None:
        blueprint, cache = self.blueprint, self.context.store.cache
        key = digest(blueprint.backbone.identity, blueprint.image_size, OPSET, torch.__version__)
        if not cache.has("exports", key):
            network_graph(blueprint.build(2, _CPU), blueprint.image_size)
            cache.put("exports", key, {})

    def is_intact(self, fitted: Arrays, graph: bytes | None) -> bool:
        scorer = OodScorer.saved(fitted)
        return gives_saved_features(partial(self.network, fitted), self.blueprint.image_size, scorer, graph)

    def embed(self, fitted: Arrays, keys: list[str]) -> np.ndarray:
        device = self.context.device
        batches = self._pixels(Images(keys, [])).batches(np.arange(len(keys)), inference.batch_size(device))
        return inference.features_of(self.network(fitted, device.torch), batches, device)

    def provenance(self) -> Provenance:
        return {"fine_tuned": {self.name: self.tuning.model_dump()}}

    def choices(self, fitted: Arrays, split: Split) -> Row:
        history = self._history(fitted, split.name)
        sizes = {name: len(getattr(split.tuning, name).rows) for name in ("originals", "augmented", "validation")}
        epochs = {"epochs": len(history.rows), "best_epoch": history.best + 1}
        return epochs | sizes | {"train_accuracy": float(fitted["train_accuracy"])}

    def tables(self, fitted: Mapping[str, Arrays], classes: int) -> dict[str, list[Row]]:
        size = self.blueprint.size
        parameters = size.parameters + (size.width + 1) * classes
        network = {
            "timm": self.blueprint.backbone.tag,
            "family": self.context.recipe.member(self.name).family or "",
            "parameters": parameters,
            "gmacs": size.macs / 1e9,
            "ms_a_view": median(float(each["ms_a_view"]) for each in fitted.values()),
            "memory_mib": (4 * parameters + 2 * size.largest_activation_bytes) / 2**20,
        }
        histories = {fit: self._history(each, fit).rows for fit, each in fitted.items()}
        epochs = [{"fit": fit, "epoch": n} | row for fit, rows in histories.items() for n, row in enumerate(rows, 1)]
        trials = [{"fit": fit} | row for fit, search in self._searches.items() if fit in fitted for row in search.rows]
        return {"epochs": epochs, "trials": trials, "networks": [network]}

    @classmethod
    def duration(
        cls, members: list[Self], splits: list[Split], images: Images, holdout: list[str], progress: Progress
    ) -> Duration:
        return cls._schedule(members, splits, images).duration(len(holdout), progress)

    @classmethod
    def fit_all(cls, members: list[Self], splits: list[Split], work: Work) -> Fits:
        schedule, named = cls._schedule(members, splits, work.images), {member.name: member for member in members}
        if members[0].context.recipe.search.trials:
            with work.executor.progress.timed("search"):
                schedule.search(work.folder.with_name("search"), work.executor)
        for fit in schedule.fits:
            if fit.search:
                named[fit.name]._tunings[fit.split.name] = fit.tuning
                named[fit.name]._searches[fit.split.name] = fit.search

        def train(fit: Fit, checkpoint: Record, tell: Tell) -> Arrays:
            return named[fit.name].fit(fit.split, work.images, checkpoint, tell)

        with work.executor.progress.timed("fine-tuning"):
            jobs = [schedule.job(fit, work.file(fit.split.name, fit.name), train) for fit in schedule.fits]
            results = schedule.run(jobs, work.executor, "Fine-tuning (epochs)")
        for name, note in schedule.uncaptured.items():
            named[name].notes.append(note)
        return {(fit.split.name, fit.name): each for fit, each in zip(schedule.fits, results, strict=True)}

    @classmethod
    def predict_all(cls, members: list[Self], saved: SavedFits, fits: Mapping[str, bool], work: Work) -> Outputs:
        device, recipe = members[0].context.device, members[0].context.recipe
        memory = max(memory_to_predict(member.blueprint.size, device) for member in members)
        make = partial(Slots, device, memory, len(members) * recipe.folds, recipe.workers)
        slots = partial(work.images.shared, "slots", make)  # in whichever process runs the jobs

        def job(fit: str, member: Self) -> Job:
            def apply() -> Arrays:
                return member.predict(saved.member(fit, member.name), work.images, fits[fit]).arrays("test")

            inputs = digest(
                "test", work.images.keys, saved.ensemble(fit.partition("/")[0]).to_json(), device.precision, fits[fit]
            )
            return Job(Record(work.file(fit, member.name), inputs), lambda tell: slots().run(apply, tell))

        jobs = {(fit, member.name): job(fit, member) for member in members for fit in fits}
        results = work.executor.run("Applying the models", Batch([*jobs.values()]), lambda: slots().open())
        return {key: Output.read(each, "test") for key, each in zip(jobs, results, strict=True)}

    @classmethod
    def _schedule(cls, members: list[Self], splits: list[Split], images: Images) -> Schedule:
        pairs = product(members, splits)
        fits = [Fit(m.name, partial(m._tuner, images), each, each.tuning, m.tuning) for m, each in pairs if each.tuning]
        return Schedule(fits, members[0].context)

    def _tuner(self, images: Images) -> FineTuner:
        given = self.blueprint, len(images.classes), self.context.recipe.policy.targets, self._pixels(images)
        return images.shared(self.name, lambda: FineTuner(*given, self.context.device))

    def _pixels(self, images: Images) -> Pixels:
        store, size, device = self.context.store, self.blueprint.image_size, self.context.device
        return images.shared("pixels", lambda: Pixels(store, images.keys + images.augmented, size, device))

    def _history(self, fitted: Arrays, fit: str) -> History:
        return History.from_array(self._tunings.get(fit, self.tuning), fitted["history"])

    @cached_property
    def _searches(self) -> dict[str, Search]:
        """By split. They stay in this process."""
        return {}


def _on_its_own_images(tuner: FineTuner, model: Classifier, originals: Examples) -> Arrays:
    """Accuracy on training images, and the time that one takes. Rows are in content order, so the first are fair."""
    rows, start = originals.rows[:TRAINING_SAMPLE], time.perf_counter()
    is_right = tuner.logits(model, rows, 1)[0].argmax(axis=1) == originals.labels[:TRAINING_SAMPLE]
    return {"train_accuracy": is_right.mean(), "ms_a_view": np.array(1000 * (time.perf_counter() - start) / len(rows))}

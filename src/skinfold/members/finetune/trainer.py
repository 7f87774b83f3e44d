"""Fine-tuning one backbone: training and validation rows in, a fitted network out."""

import time
from collections.abc import Callable

import numpy as np
import torch
from scipy.special import softmax

from skinfold.decisions.precision import Targets
from skinfold.decisions.scores import SCORES, validation_scores
from skinfold.files import Arrays, Record, digest
from skinfold.images import resaving
from skinfold.images.decoys import decoys
from skinfold.members import embedding, ood
from skinfold.members.device import Device
from skinfold.members.finetune.capture import NotCaptured, Run, captured
from skinfold.members.finetune.history import History
from skinfold.members.finetune.inference import batch_size, features_of, predict
from skinfold.members.finetune.launching import launched
from skinfold.members.finetune.network import Blueprint, Classifier
from skinfold.members.finetune.pixels import Pixels
from skinfold.members.finetune.step import Step, Tensors, copy_of, overwrite
from skinfold.members.ood import OodScorer, fit_ood_scorer
from skinfold.recipe.tuning import Tuning
from skinfold.splits.training_sets import Split, TuningSet
from skinfold.threads import raise_if_abandoned

METHOD = 1  # part of each job's inputs; changes whenever the same settings would train another model

OOD_SAMPLE = 600  # rows are in content order, so the first are a fair sample
_GPU_CHECKPOINT_SECONDS = 60  # there an epoch may take less time than saving it


class FineTuner:
    """Fits one backbone, from any number of threads. `uncaptured` is why its step runs eagerly on a GPU, if it does."""

    def __init__(
        self, blueprint: Blueprint, classes: int, targets: Targets | None, pixels: Pixels, device: Device
    ) -> None:
        self.blueprint, self._classes, self._targets = blueprint, classes, targets
        self.pixels, self._device = pixels, device
        self.uncaptured, self._has_been_captured = "", False

    def fit(
        self, sets: TuningSet, tuning: Tuning, checkpoint: Record | None, advance: Callable[[int], None]
    ) -> tuple[Classifier, History]:
        """The first stage's best epoch, trained on by the second stage. `advance` is told of each epoch."""
        step, run = self.start(sets, tuning)
        best, history = copy_of(step.weights), History(tuning)
        if saved := checkpoint and checkpoint.read():
            history = History.from_array(tuning, saved["history"])
            overwrite(step.state, _tensors(saved, "now/"))
            overwrite(best, _tensors(saved, "best/"))
        advance(len(history.rows))

        saved_at = time.monotonic()
        while stage := history.next_stage:
            if stage == 2 and not history.epochs_of(2):
                overwrite(step.weights, best)
                for moment in step.moments.values():
                    moment.zero_()
            history.rows.append(self._epoch(step, run, sets, history, stage))
            if stage == 1 and history.best == len(history.rows) - 1:
                overwrite(best, step.weights)
            if checkpoint and (not self._device.is_cuda or time.monotonic() - saved_at > _GPU_CHECKPOINT_SECONDS):
                checkpoint.write({"history": history.to_array()} | arrays(step.state, "now/") | arrays(best, "best/"))
                saved_at = time.monotonic()
            advance(1)
        advance(tuning.most_epochs - len(history.rows))
        if history.has_diverged or not history.epochs_of(2):
            overwrite(step.weights, best)
        return step.model, history

    def logits(self, model: Classifier, rows: np.ndarray, views: int) -> np.ndarray:
        """Two arrays of rows x classes: the mean over the views, and the plain image's."""
        return predict(model, self.pixels, rows, views, self._device)

    def ood_scorer(self, model: Classifier, split: Split) -> OodScorer:
        def features(squares: np.ndarray) -> np.ndarray:
            return features_of(model, torch.tensor(squares).split(batch_size(self._device)), self._device)

        assert split.tuning
        rows = np.sort(split.tuning.originals.rows[:OOD_SAMPLE])
        own = features_of(model, self.pixels.batches(rows, batch_size(self._device)), self._device)
        again = features(self.pixels.resaved(rows[: resaving.COUNT]))
        return fit_ood_scorer(own, features(decoys(self.blueprint.image_size)), again - own[: len(again)])

    def inputs(self, split: Split, tuning: Tuning) -> str:
        """A digest of all that a fit depends on."""
        assert split.tuning
        keys, sets = np.array(self.pixels.keys), split.tuning
        parts = [(keys[e.rows].tolist(), e.labels.tolist()) for e in (sets.originals, sets.augmented, sets.validation)]
        network = *self.blueprint.backbone.identity, self.blueprint.image_size, self._classes
        settings = self._device.torch.type, self._device.precision, tuning.model_dump(), str(self._targets)
        return digest(
            METHOD, ood.METHOD, embedding.RECIPE, network, settings, sets.seed, parts, keys[split.test].tolist()
        )

    def start(self, sets: TuningSet, tuning: Tuning) -> tuple[Step, Run]:
        """A new model's step, loaded with a sample batch, and the fastest way to run it."""
        model = self.blueprint.build(self._classes, self._device.torch)
        model.freeze(self.blueprint.early(tuning.freeze))
        if tuning.normalise == "imagenet":
            model.use_imagenet_normalisation()
        step = Step(model, tuning, self.blueprint.image_size, self._device)
        plain = tuning.but({"schedule": "none"})
        rows, numbers = step.sampler.epoch(sets.originals, plain, 0, 1, np.random.default_rng(0))
        step.load(next(self.pixels.batches(rows[0], tuning.batch_size)), torch.from_numpy(numbers[0]))
        return step, launched(model, lambda: self._fastest(step))

    def _fastest(self, step: Step) -> Run:
        if self._device.is_cuda and not self.uncaptured:
            try:
                replay = captured(step, is_trusted=self._has_been_captured)
                self._has_been_captured = True
                return replay
            except NotCaptured as reason:
                self.uncaptured = str(reason)
        return step

    def _epoch(self, step: Step, run: Run, sets: TuningSet, history: History, stage: int) -> dict[str, float]:
        examples, tuning, scale = sets.originals + sets.augmented, history.tuning, history.rate_scale
        if stage == 2:
            examples, tuning, scale = sets.originals, tuning.final_stage, 1
        epoch = history.epochs_of(stage)
        random = np.random.default_rng([sets.seed, stage, epoch])
        rows, drawn = step.sampler.epoch(examples, tuning, epoch, scale, random)
        total, numbers = torch.zeros_like(step.loss), torch.from_numpy(drawn).to(self._device.torch)
        for pixels, each in zip(self.pixels.batches(rows.ravel(), tuning.batch_size), numbers, strict=True):
            raise_if_abandoned()
            step.load(pixels, each)
            run()
            total += step.loss

        logits = self.logits(step.model, sets.validation.rows, 1)[0]
        scores: dict[str, float] = dict.fromkeys(SCORES, np.nan)
        if np.isfinite(logits).all():
            scores = validation_scores(softmax(logits, axis=1), sets.validation.labels, self._targets)
        return {"stage": stage, "rate": float(drawn[:, 0, 0].mean()), "loss": total.item() / len(rows), **scores}


def arrays(tensors: Tensors, prefix: str) -> Arrays:
    return {prefix + name: tensor.cpu().numpy() for name, tensor in tensors.items()}


def restore(model: Classifier, saved: Arrays, prefix: str) -> Classifier:
    overwrite(model.state_dict(), _tensors(saved, prefix))
    return model


def _tensors(saved: Arrays, prefix: str) -> Tensors:
    return {name.removeprefix(prefix): torch.tensor(array) for name, array in saved.items() if name.startswith(prefix)}

"""A study's saved models, applied to images that no fit has seen: the holdout, or external data."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from skinfold.decisions.decider import Decider
from skinfold.files import Arrays, Record, digest
from skinfold.images.store import ImageStore
from skinfold.portable import Portable
from skinfold.study.executor import Executor
from skinfold.study.extracting import extract
from skinfold.study.fits import SavedFits
from skinfold.study.jobs import NOVELTY, WEIGHTS, Batch, Job
from skinfold.study.members import Members
from skinfold.study.recipe import Recipe
from skinfold.training.device import Device
from skinfold.training.finetune import restore
from skinfold.training.head import Head, in_parts
from skinfold.training.lanes import Lanes, memory_to_predict
from skinfold.training.network import Blueprint, Classifier
from skinfold.training.novelty import Novelty
from skinfold.training.pixels import Pixels
from skinfold.training.views import novelty_of, predict


@dataclass(frozen=True)
class Applied:
    """One fit's decider, and its members' logits and novelty for the new images."""

    decider: Decider
    logits: np.ndarray
    novelty: np.ndarray

    def only(self, wanted: np.ndarray) -> "Applied":
        return Applied(self.decider, self.logits[:, wanted], self.novelty[:, wanted])


@dataclass
class SavedModels(Portable):
    """The models under `run`."""

    run: Path
    recipe: Recipe
    classes: list[str]
    members: Members
    store: ImageStore
    executor: Executor

    def apply(self, fits: list[str], final: str, keys: list[str], folder: Path) -> dict[str, Applied]:
        """For each fit, such as `fold-1`. Only the `final` one's novelty is measured.

        Results are kept under `folder`, so that this can resume.
        """
        deciders = {fit: self.fits.decider(fit) for fit in fits}
        found: dict[tuple[str, str], Arrays] = {}
        extract(self.members.frozen, self.store, keys, self.executor)
        for extractor in self.members.frozen:
            name, features = extractor.backbone.name, extractor.features(self.store, keys)
            found |= {(fit, name): {"logits": in_parts(self.head(fit, name).logits, features)} for fit in fits}
            found[final, name]["novelty"] = in_parts(self.novelty(final, name).of, features[:, 0])
        if wanted := [(fit, blueprint) for blueprint in self.members.tuned for fit in fits]:

            def job(fit: str, blueprint: Blueprint) -> Job:
                inputs = digest(keys, deciders[fit].to_json(), self.members.device.precision, fit == final)
                record = Record(folder / fit / f"{blueprint.backbone.name}.safetensors", inputs)
                work = partial(self._predict, fit, blueprint, keys, fit == final)
                return Job(record, lambda tell: self._lanes.run(work, tell))

            results = self.executor.run("Applying the models", Batch([job(*each) for each in wanted]), self._setup)
            found |= {(fit, of.backbone.name): one for (fit, of), one in zip(wanted, results, strict=True)}

        def stacked(fit: str, what: str) -> np.ndarray:
            return np.stack([found[fit, name].get(what, np.empty((len(keys), 0))) for name in self.recipe.backbones])

        return {fit: Applied(deciders[fit], stacked(fit, "logits"), stacked(fit, "novelty")) for fit in fits}

    def head(self, fit: str, name: str) -> Head:
        return Head(self.fits.member(fit, name))

    def novelty(self, fit: str, name: str) -> Novelty:
        return Novelty.from_arrays(self.fits.member(fit, name), NOVELTY)

    def network(self, fit: str, blueprint: Blueprint, device: Device) -> Classifier:
        model = blueprint.build(len(self.classes), device.torch)
        return restore(model, self.fits.member(fit, blueprint.backbone.name), WEIGHTS)

    def _predict(self, fit: str, blueprint: Blueprint, keys: list[str], with_novelty: bool) -> Arrays:
        name, device, rows = blueprint.backbone.name, self.members.device, np.arange(len(keys))
        pixels = Pixels(self.store, keys, self.recipe.image_size, device)
        model = self.network(fit, blueprint, device)
        result = {"logits": predict(model, pixels, rows, self.recipe.tuning_of(name).views, device)[0]}
        if with_novelty:
            result["novelty"] = novelty_of(model, self.novelty(fit, name), pixels, rows, device)
        return result

    @contextmanager
    def _setup(self) -> Iterator[int]:
        with self._lanes.open():
            yield self._lanes.count

    @cached_property
    def _lanes(self) -> Lanes:
        memory = max(memory_to_predict(each.size, self.members.device) for each in self.members.tuned)
        return Lanes(self.members.device, memory, len(self.members.tuned) * self.recipe.folds, self.recipe.workers)

    @property
    def fits(self) -> SavedFits:
        return SavedFits(self.run)

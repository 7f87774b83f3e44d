"""A study's saved models, applied to images that no fit has seen: the holdout, or external data."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from skinfold.decisions.decider import Decider
from skinfold.errors import InputError
from skinfold.files import Arrays, Record, digest, read_arrays
from skinfold.images.store import ImageStore
from skinfold.progress import Progress
from skinfold.study.jobs import WEIGHTS, Batch, Job
from skinfold.study.members import Members
from skinfold.study.recipe import Recipe
from skinfold.training.finetune import restore
from skinfold.training.head import Head
from skinfold.training.lanes import Lanes
from skinfold.training.network import Blueprint
from skinfold.training.pixels import Pixels
from skinfold.training.views import predict


@dataclass(frozen=True)
class Applied:
    """One fit's decider, and its members' logits for the new images."""

    decider: Decider
    logits: np.ndarray


@dataclass
class SavedModels:
    """The models under `run`."""

    run: Path
    recipe: Recipe
    classes: list[str]
    members: Members
    store: ImageStore
    progress: Progress

    def apply(self, fits: list[str], keys: list[str], folder: Path) -> dict[str, Applied]:
        """For each fit, such as `fold-1`. Logits are kept under `folder`, so that this can resume."""
        deciders = {fit: self._decider(fit) for fit in fits}
        logits: dict[tuple[str, str], np.ndarray] = {}
        for extractor in self.members.frozen:
            name, features = extractor.backbone.name, extractor.features(self.store, keys, self.progress)
            logits |= {(fit, name): Head(self._arrays(fit, name)).logits(features) for fit in fits}
        if wanted := [(fit, blueprint) for blueprint in self.members.tuned for fit in fits]:

            def job(fit: str, blueprint: Blueprint) -> Job:
                def work() -> Arrays:
                    result = {"logits": self._predict(fit, blueprint, keys)}
                    advance(1)
                    return result

                inputs = digest(keys, deciders[fit].to_json(), self.members.device.precision)
                return Job(Record(folder / fit / f"{blueprint.backbone.name}.safetensors", inputs), work)

            batch = Batch([job(*each) for each in wanted])
            with self._lanes.open(), self.progress.bar("Applying the models", len(batch.pending)) as advance:
                results = batch.run(self._lanes.count)
            logits |= {(fit, of.backbone.name): one["logits"] for (fit, of), one in zip(wanted, results, strict=True)}
        return {fit: Applied(deciders[fit], np.stack([logits[fit, n] for n in self.recipe.backbones])) for fit in fits}

    def _predict(self, fit: str, blueprint: Blueprint, keys: list[str]) -> np.ndarray:
        name, device = blueprint.backbone.name, self.members.device
        pixels = Pixels(self.store, keys, self.recipe.image_size, device)
        with self._lanes.take():
            model = restore(blueprint.build(len(self.classes), device.torch), self._arrays(fit, name), WEIGHTS)
            return predict(model, pixels, np.arange(len(keys)), self.recipe.tuning_of(name).views, device)[0]

    @cached_property
    def _lanes(self) -> Lanes:
        memory = max(16 * each.size.parameters + 16 * each.size.activation_bytes for each in self.members.tuned)
        return Lanes(self.members.device, memory, len(self.members.tuned) * self.recipe.folds, self.recipe.workers)

    def _arrays(self, fit: str, name: str) -> Arrays:
        path = self.run / "models" / fit / f"{name}.safetensors"
        if arrays := read_arrays(path):
            return arrays
        raise _damaged(path)

    def _decider(self, fit: str) -> Decider:
        path = self.run / "models" / fit / "ensemble.json"
        try:
            return Decider.from_json(json.loads(path.read_bytes()))
        except (FileNotFoundError, ValueError, KeyError):
            raise _damaged(path) from None


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is missing or damaged. Restore it, or repeat the study's own command to make it again.")

"""Adapting a model to local images, and testing that whole procedure by cross-validation."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import safetensors.numpy
from scipy.special import log_softmax

from skinfold.decisions.adaptation import OUTSIDE, Adapted, Adapter, Local
from skinfold.decisions.correction import Basis, fit_change
from skinfold.model.bundle import DESCRIPTION, FORMAT, AdaptationStep, Bundle
from skinfold.model.predictor import Model
from skinfold.results.names import CV
from skinfold.results.predictions import Tested
from skinfold.version import __version__

_SHARES = (0.25, 0.5, 1.0)  # of the labels, for the learning curve


@dataclass(frozen=True)
class CrossAdapted:
    """For each fold: which rows it tested, and the model that was chosen and fitted on the others."""

    adapter: Adapter
    local: Local
    by_fold: list[tuple[np.ndarray, Adapted]]

    @classmethod
    def fit(cls, adapter: Adapter, local: Local, folds: np.ndarray) -> Self:
        masks = [folds == each for each in np.unique(folds)]
        return cls(adapter, local, [(out, adapter.fit(local.only(~out))) for out in masks])

    def tested(self, images: pd.DataFrame, classes: list[str]) -> list[Tested]:
        parts = [(images[out], self.local.only(out), each) for out, each in self.by_fold]
        return [
            Tested(CV, rows, classes, [], each.ensemble, each.logits(own), own.ood[None]) for rows, own, each in parts
        ]

    def learning_curve(self) -> pd.DataFrame:
        """Each fold keeps its test rows and its kind of change, and fits that on fewer groups."""
        local, table = self.local, []
        is_known, random = local.labels != OUTSIDE, np.random.default_rng(0)
        order = random.permutation(local.groups.max() + 1)[local.groups] / (local.groups.max() + 1)
        for share in _SHARES:
            log_p, sizes = np.empty((len(order), self.adapter.classes)), []
            for out, adapted in self.by_fold:
                own = local.only(~out & (order <= np.quantile(order[~out], share)))
                basis = Basis.of(own.features)
                fitted = basis.correction(
                    fit_change(adapted.change, own.log_p, basis.scores, self.adapter.targets(own))
                )
                log_p[out] = log_softmax(fitted(local.log_p[out], local.features[out]), axis=1)
                sizes.append(len(set(own.groups)))
            log_p, labels = log_p[is_known], local.labels[is_known]
            loss, accuracy = -log_p[np.arange(len(labels)), labels].mean(), (log_p.argmax(axis=1) == labels).mean()
            table.append((share, round(np.mean(sizes)), loss, accuracy))
        return pd.DataFrame(table, columns=["share", "groups", "log_loss", "accuracy"])


def write_adapted(model: Model, adapted: Adapted, folder: Path, **described: Any) -> None:
    """A whole model folder: the original's graphs, with one more correction. `described` replaces other fields."""
    source, bundle, old = Bundle(model.folder), Bundle(folder), model.description
    (folder / DESCRIPTION).unlink(missing_ok=True)
    for file in [
        *(file for each in old.members for file in each.files),
        *(each.correction for each in old.adaptations),
    ]:
        bundle.add(file.name, source.read(file))
    arrays = {name: np.asarray(each, order="C") for name, each in vars(adapted.correction).items()}
    correction = bundle.add(f"correction-{len(old.adaptations) + 1}.safetensors", safetensors.numpy.save(arrays))
    steps = [*old.adaptations, AdaptationStep(decider=old.decider, correction=correction)]
    own = {"format": FORMAT, "skinfold": __version__, "adaptations": steps, "decider": adapted.ensemble.to_json()}
    bundle.finish(old.model_copy(update=own | described))

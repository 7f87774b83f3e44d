"""The tables for images that no fit has seen: the holdout, or external data."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from skinfold.images.store import ImageStore, square_view
from skinfold.model.predictor import Model
from skinfold.progress import Progress
from skinfold.report.results import ENSEMBLE
from skinfold.stats.metrics import Predictions, measure
from skinfold.study.outcomes import outcome_rows
from skinfold.study.saved import Applied, SavedModels
from skinfold.study.scoring import prediction_table, referral_rows
from skinfold.threads import in_threads


@dataclass(frozen=True)
class Unseen:
    """`images` has a path, group and label for each row of the logits. A label need not be one of `classes`."""

    split: str
    images: pd.DataFrame
    by_fold: list[Applied]
    final: Applied
    backbones: list[str]
    classes: list[str]

    def only(self, wanted: np.ndarray) -> "Unseen":
        *by_fold, final = (each.only(wanted) for each in [*self.by_fold, self.final])
        return Unseen(self.split, self.images[wanted], by_fold, final, self.backbones, self.classes)

    @property
    def scored(self) -> "Unseen":
        return self.only(self.images["label"].isin(self.classes).to_numpy())

    def predictions(self) -> pd.DataFrame:
        """The final model first, as the ensemble, and then its own members."""
        probabilities, predicted = (np.roll(each, 1, axis=0) for each in self.final.decider.apply(self.final.logits))
        images = self.images.assign(fold=pd.array([pd.NA] * len(self.images), "Int64"))
        return prediction_table(images, self.split, [ENSEMBLE, *self.backbones], self.classes, probabilities, predicted)

    def spread(self) -> pd.DataFrame | None:
        """The mean and SD of the fold models, each scored alone, by model, class and metric."""
        labels, rows = pd.Index(self.classes).get_indexer(self.images["label"]), []
        for fold in self.by_fold:
            for model, p, predicted in zip([*self.backbones, ENSEMBLE], *fold.decider.apply(fold.logits), strict=True):
                overall, by_class = measure(Predictions(labels, predicted, p, 0 * labels), np.ones((1, 1)))
                rows += [(model, "", metric, values[0]) for metric, values in overall.items()]
                rows += [(model, self.classes[c], m, v[0]) for m, each in by_class.items() for c, v in enumerate(each)]
        return pd.DataFrame(rows).groupby([0, 1, 2])[3].agg(["mean", "std"]) if rows else None

    def outcomes(self) -> pd.DataFrame:
        found = self.final.decider.outcomes(self.final.logits, self.final.novelty)
        return outcome_rows(self.images.assign(fold=pd.NA), self.split, found, self.classes)

    def referrals(self) -> pd.DataFrame:
        return referral_rows(self.predictions(), self.outcomes(), self.final.decider.referral, self.classes)


def apply_models(models: SavedModels, final: str, images: pd.DataFrame, split: str, folder: Path) -> Unseen:
    """Every fold's models, and the `final` fit's, on `images`."""
    folds = [f"fold-{number}" for number in range(1, models.recipe.folds + 1)]
    applied = models.apply(list(dict.fromkeys([*folds, final])), final, images["key"].tolist(), folder)
    by_fold = [applied[name] for name in folds]
    return Unseen(split, images, by_fold, applied[final], models.recipe.backbones, models.classes)


def apply_graphs(model: Model, images: pd.DataFrame, split: str, store: ImageStore, progress: Progress) -> Unseen:
    """The final model alone, through its ONNX graphs."""
    view, found = square_view(model.description.preprocessing.size), []
    with progress.bar("Applying the model", len(images)) as advance:
        for each in in_threads(lambda key: model.run(store.get(view, key)["rgb"]), images["key"]):
            found.append(each)
            advance(1)
    final = Applied(model.decider, *(np.concatenate(each, axis=1) for each in zip(*found, strict=True)))
    return Unseen(split, images, [], final, [each.name for each in model.description.members], model.classes)

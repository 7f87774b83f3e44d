"""The tables for images that no fit has seen: the holdout, or external data."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from skinfold.report.results import ENSEMBLE
from skinfold.stats.metrics import Predictions, measure
from skinfold.study.outcomes import outcome_rows
from skinfold.study.saved import Applied, SavedModels
from skinfold.study.scoring import prediction_table, referral_rows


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
        """The final model first, as the ensemble. Then each backbone, as the mean of its fold models."""
        members = np.array([each.decider.probabilities(each.logits)[:-1] for each in self.by_fold])
        weighted = members * np.array([each.decider.class_weights[:-1] for each in self.by_fold])[:, :, None]
        votes = (weighted / weighted.sum(axis=3, keepdims=True)).mean(axis=0)
        probabilities, predicted = self.final.decider.apply(self.final.logits)
        return prediction_table(
            self.images.assign(fold=pd.array([pd.NA] * len(self.images), "Int64")),
            self.split,
            [ENSEMBLE, *self.backbones],
            self.classes,
            np.concatenate([probabilities[-1:], members.mean(axis=0)]),
            np.concatenate([predicted[-1:], votes.argmax(axis=2)]),
        )

    def with_fold_models(self, tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
        """`tables`, where this split's `fold_mean` and `fold_sd` are over the fold models, each scored alone."""
        labels, rows = pd.Index(self.classes).get_indexer(self.images["label"]), []
        for fold in self.by_fold:
            for model, p, predicted in zip([*self.backbones, ENSEMBLE], *fold.decider.apply(fold.logits), strict=True):
                overall, by_class = measure(Predictions(labels, predicted, p, 0 * labels), np.ones((1, 1)))
                rows += [(model, "", metric, values[0]) for metric, values in overall.items()]
                rows += [(model, self.classes[c], m, v[0]) for m, each in by_class.items() for c, v in enumerate(each)]
        spread = pd.DataFrame(rows).groupby([0, 1, 2])[3].agg(["mean", "std"])

        def with_spread(table: pd.DataFrame) -> pd.DataFrame:
            table, is_own = table.copy(), table["split"].eq(self.split)
            names = table[is_own].reindex(columns=["model", "class", "metric"], fill_value="")
            table.loc[is_own, ["fold_mean", "fold_sd"]] = spread.reindex(pd.MultiIndex.from_frame(names)).to_numpy()
            return table

        return tables | {name: with_spread(tables[name]) for name in ("metrics", "class_metrics")}

    def outcomes(self) -> pd.DataFrame:
        found = self.final.decider.outcomes(self.final.logits, self.final.novelty)
        return outcome_rows(self.images.assign(fold=pd.NA), self.split, found, self.classes)

    def referrals(self) -> pd.DataFrame:
        return referral_rows(
            self.images.assign(fold=pd.NA), self.split, self.final.decider, self.final.logits, self.classes
        )


def apply_models(models: SavedModels, final: str, images: pd.DataFrame, split: str, folder: Path) -> Unseen:
    """Every fold's models, and the `final` fit's, on `images`."""
    folds = [f"fold-{number}" for number in range(1, models.recipe.folds + 1)]
    applied = models.apply(list(dict.fromkeys([*folds, final])), final, images["key"].tolist(), folder)
    by_fold = [applied[name] for name in folds]
    return Unseen(split, images, by_fold, applied[final], models.recipe.backbones, models.classes)

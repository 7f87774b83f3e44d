"""The table of predictions: made from an ensemble's logits, and turned back into arrays for the statistics."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from skinfold.decisions.ensemble import Ensemble
from skinfold.recipe.settings import AnalysisSettings
from skinfold.results.names import CV, ENSEMBLE
from skinfold.splits.cohort import Cohort
from skinfold.stats.metrics import Predictions, measure

KNOWN = ["path", "group", "split", "fold", "label"]  # the columns that come before any answer


@dataclass(frozen=True)
class Tested:
    """One fitted ensemble on `images` that it never saw. Their labels need not be among `classes`.

    `logits` and `ood` are members x images x values. `by_fold` has the fold models on the same images, if any.
    With no `members` named, only the ensemble is scored.
    """

    split: str
    images: pd.DataFrame
    classes: list[str]
    members: list[str]
    ensemble: Ensemble
    logits: np.ndarray
    ood: np.ndarray | None
    by_fold: Sequence["Tested"] = ()

    def only(self, wanted: np.ndarray) -> "Tested":
        ood, by_fold = None if self.ood is None else self.ood[:, wanted], [each.only(wanted) for each in self.by_fold]
        return replace(self, images=self.images[wanted], logits=self.logits[:, wanted], ood=ood, by_fold=by_fold)

    @property
    def scored(self) -> "Tested":
        return self.only(self.images["label"].isin(self.classes).to_numpy())

    def arrays(self) -> dict[str, Predictions]:
        """Of each member, and of the ensemble, with all the images as one group."""
        decided = dict(zip(self.members, self.ensemble.by_member(self.logits), strict=False))
        decided[ENSEMBLE] = self.ensemble.decide(self.logits)
        labels = pd.Index(self.classes).get_indexer(self.images["label"])
        return {name: Predictions(labels, called, stated, 0 * labels) for name, (stated, called) in decided.items()}

    def outcomes(self) -> pd.DataFrame:
        assert self.ood is not None
        found, table = self.ensemble.outcomes(self.logits, self.ood), self.known
        is_covered = found.sets[np.arange(len(table)), pd.Index(self.classes).get_indexer(table["label"])]
        return table.assign(
            predicted=np.array(self.classes)[found.predicted],
            status=found.statuses,
            set_size=found.sets.sum(axis=1),
            covered=is_covered.astype(int),
        ).sort_values("path", ignore_index=True)

    def spread(self) -> pd.DataFrame | None:
        """The mean and SD of the fold models, each scored alone, by model, class and metric."""
        rows = []
        for model, arrays in (each for fold in self.by_fold for each in fold.arrays().items()):
            overall, by_class = measure(arrays, np.ones((1, 1)))
            rows += [(model, "", metric, values[0]) for metric, values in overall.items()]
            rows += [(model, self.classes[c], m, v[0]) for m, each in by_class.items() for c, v in enumerate(each)]
        return pd.DataFrame(rows).groupby([0, 1, 2])[3].agg(["mean", "std"]) if rows else None

    @property
    def known(self) -> pd.DataFrame:
        table = self.images.assign(split=self.split, fold=self.images["fold"] if self.split == CV else pd.NA)
        return table[KNOWN].astype({"fold": "Int64"}).reset_index(drop=True)


def prediction_table(*parts: Tested) -> pd.DataFrame:
    """Of one split: a row for each model and image. Outside cross-validation the ensemble comes first."""
    by_model, first = defaultdict(list), parts[0]
    for part in parts:
        for model, each in part.arrays().items():
            stated = pd.DataFrame(each.probabilities, columns=[f"p_{name}" for name in part.classes])
            predicted = np.array(part.classes)[each.predicted]
            by_model[model].append(part.known.assign(model=model, predicted=predicted).join(stated))
    order = [*first.members, ENSEMBLE] if first.split == CV else [ENSEMBLE, *first.members]
    return pd.concat([pd.concat(by_model[model]).sort_values("path") for model in order], ignore_index=True)


def as_arrays(table: pd.DataFrame, classes: list[str], strata: np.ndarray | None = None) -> Predictions:
    labels, predicted = (pd.Index(classes).get_indexer(table[column]) for column in ("label", "predicted"))
    probabilities = table[[f"p_{name}" for name in classes]].to_numpy(float)
    return Predictions(labels, predicted, probabilities, group_numbers(table), strata)


def strata_of(table: pd.DataFrame, settings: AnalysisSettings) -> np.ndarray | None:
    """Where folds differ in their mix of classes, so do their models' scores, and ranking across folds misleads."""
    return folds_of(table) if settings.within_folds and table["fold"].nunique() > 1 else None


def group_numbers(table: pd.DataFrame) -> np.ndarray:
    return table["group"].factorize(sort=True)[0]


def folds_of(table: pd.DataFrame) -> np.ndarray:
    return table["fold"].fillna(0).to_numpy(int)


def tested_by(table: pd.DataFrame, final: str) -> pd.Series:
    """The name of the fit that gave each row its answer."""
    return ("fold-" + table["fold"].astype(str)).where(table["split"].eq(CV), final)


def with_case_ids(tables: dict[str, pd.DataFrame], cohort: Cohort) -> dict[str, pd.DataFrame]:
    """The tables that have a row for each lesion or patient gain its id, as a last column."""
    if cohort.spec.unit == "image":
        return tables
    ids, names = cohort.images.set_index("path")["case_id"], ("predictions", "mistakes", "outcomes", "referrals")
    return tables | {
        name: tables[name].assign(**{f"{cohort.spec.unit}_id": tables[name]["path"].map(ids)}) for name in names
    }

"""The results of an audit, a study or a validation, and their files."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from skinfold.decisions.cases import CaseSpec, Part
from skinfold.decisions.referral import Scope
from skinfold.files import read_csv, write_csv, write_json
from skinfold.recipe.settings import Recipe
from skinfold.results.names import MAJORITY, PROVENANCE, SYNTHETIC
from skinfold.results.provenance import Provenance

INSTITUTION_COLUMNS = ["institution", "images", "groups", "auc", "ci_low", "ci_high", "cv_auc"]
INPUT_COLUMNS = ["input", "cases", "metric", "value", "ci_low", "ci_high", "together", "gain_ci_low", "gain_ci_high"]
REVISION_COLUMNS = ["labels", "cases", "metric", "value", "ci_low", "ci_high"]
SHIFT_COLUMNS = ["kind", "name", "level", "groups", "home", "here", "ci_low", "ci_high"]

_MOST_CONFIDENT = 12
_WORDED_SETTINGS = "normalise|sampler|optimiser|schedule|loss|monitor"
_ESTIMATES = "value|ci_low|ci_high|fold_mean|fold_sd"
_PAIRS = "score|label_conflict"
_NUMBERS = "(?s)(?!(split|class|column|subgroup|metric|unit|rival|fixed|guarantee)$).*"


def _table(file: str, numeric: str = "", columns: Sequence[str] = ()) -> Any:
    """`numeric` matches the headings of its numbers. A table that format 1 lacked names its `columns`."""
    return field(metadata={"file": file, "numeric": numeric, "columns": columns})


@dataclass(repr=False, eq=False)
class Results:
    """Each table is a DataFrame, and a CSV in `folder`; docs/outputs.md has their columns."""

    folder: Path
    provenance: Provenance
    images: pd.DataFrame = _table("images.csv", "fold")
    rejected: pd.DataFrame = _table("rejected.csv")
    classes: pd.DataFrame = _table("tables/classes.csv", "(?!class).*")

    def __post_init__(self) -> None:
        for each in fields(self):
            if each.metadata and (table := getattr(self, each.name)).empty:  # it has no rows to take its types from
                types = {name: float if re.fullmatch(each.metadata["numeric"], name) else str for name in table}
                setattr(self, each.name, table.astype(types))

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def review(self) -> Path:
        """The page with photographs. Predictions that were made elsewhere have none."""
        return self.folder / "review.html"

    @cached_property
    def spec(self) -> CaseSpec:
        return CaseSpec(**self.provenance.get("cases", {}))

    @property
    def unit(self) -> str:
        """What one row of the predictions is: an image, a lesion or a patient."""
        return self.spec.unit

    @property
    def cases_heading(self) -> str:
        return f"{self.unit.capitalize()}s"

    @property
    def class_names(self) -> list[str]:
        """In the order of the probabilities. Of two, the last is the positive one."""
        return list(self.provenance["classes"])

    @property
    def originals(self) -> pd.DataFrame:
        """The rows of `images` that are trained on or tested."""
        return self.images[self.images["role"].eq("original")]

    @cached_property
    def recipe(self) -> Recipe:
        """The settings. Predictions that were made elsewhere have none."""
        return Recipe.model_validate(self.provenance["recipe"])

    @property
    def is_synthetic(self) -> bool:
        return "recipe" in self.provenance and self.recipe.description == SYNTHETIC

    def save(self) -> None:
        """The provenance goes last, because a folder that has it counts as finished."""
        (self.folder / "tables").mkdir(exist_ok=True)
        for each in fields(self):
            if each.metadata:
                write_csv(self.folder / each.metadata["file"], getattr(self, each.name))
        self.provenance["checksums"] = self.checksums()
        write_json(self.folder / PROVENANCE, self.provenance)

    def checksums(self) -> dict[str, str]:
        """Of the tables' files as they are now."""
        files = [each.metadata["file"] for each in fields(self) if each.metadata]
        return {file: hashlib.sha256((self.folder / file).read_bytes()).hexdigest()[:16] for file in files}

    @classmethod
    def load(cls, folder: Path) -> Self:
        provenance, tables = json.loads((folder / PROVENANCE).read_bytes()), {}
        for name, about in ((each.name, each.metadata) for each in fields(cls) if each.metadata):
            is_there = provenance["format"] > 1 or not about["columns"]
            tables[name] = (
                read_csv(folder / about["file"], about["numeric"])
                if is_there
                else pd.DataFrame(columns=about["columns"])
            )
        return cls(folder, provenance, **tables)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self.images):,} images in {self.folder}>"


@dataclass(repr=False, eq=False)
class Audit(Results):
    pairs: pd.DataFrame = _table("pairs.csv", _PAIRS)
    overlap: pd.DataFrame = _table("tables/overlap.csv", "images|related")
    own_splits: pd.DataFrame = _table("tables/own_splits.csv", "images|related")
    shortcuts: pd.DataFrame = _table("tables/shortcuts.csv", "(?!cue).*")
    chains: pd.DataFrame = _table("tables/chains.csv", "score|group_size|joined")
    phash_pairs: pd.DataFrame = _table("tables/phash_pairs.csv", "(?!path).*")


@dataclass(repr=False, eq=False)
class Scores(Results):
    """What follows from predictions alone."""

    predictions: pd.DataFrame = _table("predictions.csv", "(?s)fold|p_.*")
    metrics: pd.DataFrame = _table("metrics.csv", _ESTIMATES)
    comparisons: pd.DataFrame = _table("comparisons.csv", "statistic|p|p_adjusted|ci_low|ci_high")
    mistakes: pd.DataFrame = _table("mistakes.csv", "fold|p_.*|suspect")
    class_metrics: pd.DataFrame = _table("tables/class_metrics.csv", _ESTIMATES)
    operating_points: pd.DataFrame = _table("tables/operating_points.csv", _NUMBERS)
    thresholds: pd.DataFrame = _table("tables/thresholds.csv", _NUMBERS)
    predictive_values: pd.DataFrame = _table("tables/predictive_values.csv", _NUMBERS)
    decision_curve: pd.DataFrame = _table("tables/decision_curve.csv", _NUMBERS)
    calibration: pd.DataFrame = _table("tables/calibration.csv", _NUMBERS)
    sample_size: pd.DataFrame = _table("tables/sample_size.csv", _NUMBERS)
    units: pd.DataFrame = _table("tables/units.csv", _NUMBERS)
    subgroups: pd.DataFrame = _table("tables/subgroups.csv", _NUMBERS)
    characteristics: pd.DataFrame = _table("tables/characteristics.csv", _NUMBERS)
    original_classes: pd.DataFrame = _table("tables/original_classes.csv", _NUMBERS)
    rivals: pd.DataFrame = _table("tables/rivals.csv", _NUMBERS)

    @property
    def main_split(self) -> str:
        """The hardest test: the one that the report opens with, and that `metric` reads unless told otherwise."""
        return self.provenance["analysis"]["split"]

    @property
    def lead(self) -> str:
        """The primary model: the one that is looked at in depth."""
        return self.provenance["analysis"]["lead"]

    @property
    def models(self) -> list[str]:
        """The primary model first."""
        return sorted((name for name in self.metrics["model"].unique() if name != MAJORITY), key=self.lead.__ne__)

    @property
    def is_within_folds(self) -> bool:
        """Whether AUC and average precision rank only images of one fold against each other."""
        return bool(self.provenance["analysis"]["within_folds"])

    def of_split(self, table: pd.DataFrame, split: str | None = None) -> pd.DataFrame:
        return table[table["split"].eq(split or self.main_split)]

    def tested(self, split: str | None = None) -> pd.DataFrame:
        """The primary model's predictions."""
        return self.of_split(self.predictions[self.predictions["model"].eq(self.lead)], split)

    @property
    def confident_errors(self) -> pd.DataFrame:
        """The rows of `mistakes` that the review page shows first, one from each group."""
        surest = self.mistakes.sort_values("p_predicted", ascending=False, kind="stable")
        return surest.drop_duplicates("group")[:_MOST_CONFIDENT]

    @property
    def other_suspects(self) -> pd.DataFrame:
        """The suspect rows of `mistakes` that are not among `confident_errors`, the surest first."""
        is_other = self.mistakes["suspect"].eq(1) & ~self.mistakes["path"].isin(self.confident_errors["path"])
        return self.mistakes[is_other].sort_values("p_predicted", ascending=False, kind="stable")

    def metric(self, name: str, model: str | None = None, split: str | None = None) -> pd.Series:
        """One row of `metrics`, by default the primary model's: value, ci_low, ci_high, fold_mean and fold_sd."""
        return self.of_split(self.metrics, split).set_index(["model", "metric"]).loc[(model or self.lead, name)]


@dataclass(repr=False, eq=False)
class ModelScores(Scores):
    """Of skinfold's own models, which also refer and abstain."""

    referrals: pd.DataFrame = _table("referrals.csv", "fold|malignant|risk|refer|predicted_malignant")
    referral_metrics: pd.DataFrame = _table("tables/referral_metrics.csv", f"images|{_ESTIMATES}")
    outcomes: pd.DataFrame = _table("outcomes.csv", "fold|set_size|covered")
    outcome_metrics: pd.DataFrame = _table("tables/outcome_metrics.csv", _NUMBERS)

    @property
    def referral_scope(self) -> Scope:
        return Scope(**self.provenance["referral"])


@dataclass(repr=False, eq=False)
class Study(Audit, ModelScores):
    fold_metrics: pd.DataFrame = _table("tables/fold_metrics.csv", "(?!model|variant).*")
    choices: pd.DataFrame = _table("tables/choices.csv", "(?s)(?!fit|model|targets_met).*")
    epochs: pd.DataFrame = _table("tables/epochs.csv", "(?!fit|model).*")
    trials: pd.DataFrame = _table("tables/trials.csv", f"(?!(fit|model|{_WORDED_SETTINGS})$).*")
    networks: pd.DataFrame = _table("tables/networks.csv", "(?!model|timm|family).*")
    naive: pd.DataFrame = _table("tables/naive_split.csv", "(?!metric).*")
    learning_curve: pd.DataFrame = _table("tables/learning_curve.csv", _NUMBERS)
    institutions: pd.DataFrame = _table("tables/institutions.csv", "(?!institution).*", INSTITUTION_COLUMNS)
    inputs: pd.DataFrame = _table("tables/inputs.csv", "(?!input|metric).*", INPUT_COLUMNS)
    revised_labels: pd.DataFrame = _table("tables/revised_labels.csv", "(?!labels|metric).*", REVISION_COLUMNS)

    @property
    def parts(self) -> dict[str, Part]:
        """The ensemble's members, by the names that the tables give them."""
        return {part.name: part for part in self.spec.parts(self.recipe.backbones)}


@dataclass(repr=False, eq=False)
class External(ModelScores):
    """Of a finished model, on images from elsewhere."""

    pairs: pd.DataFrame = _table("pairs.csv", _PAIRS)
    overlap: pd.DataFrame = _table("overlap.csv", "score")


@dataclass(repr=False, eq=False)
class Validation(External):
    contrast: pd.DataFrame = _table("tables/contrast.csv", "(?!on|metric).*")
    shift: pd.DataFrame = _table("tables/shift.csv", "(?!kind|name|level).*", SHIFT_COLUMNS)


@dataclass(repr=False, eq=False)
class Adaptation(External):
    changes: pd.DataFrame = _table("tables/changes.csv", "(?!metric|subgroup).*")
    learning_curve: pd.DataFrame = _table("tables/learning_curve.csv", _NUMBERS)

"""The arguments of the public functions, resolved."""

import re
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypedDict

import pandas as pd

from skinfold.analysis.tables import check_analysis
from skinfold.datasets.labels import read_label_map
from skinfold.datasets.manifest import Manifest, attributes, read_manifest
from skinfold.datasets.resolver import Labels, Resolution, Resolver, for_a_study, read_labels
from skinfold.datasets.source import ReadKeywords, ReadOptions
from skinfold.errors import InputError, quoted
from skinfold.files import absolute, write_csv
from skinfold.leakage.review import COLUMNS, read_review
from skinfold.progress import Progress
from skinfold.study.cancers import referral_scope
from skinfold.study.cohort import Cohort, check_classes
from skinfold.study.dealing import check_columns
from skinfold.study.folder import FREE_SETTINGS, REVIEW
from skinfold.study.overview import describe_sources
from skinfold.study.placement import Placement
from skinfold.study.recipe import Recipe
from skinfold.study.recipe_files import load_recipe, overridden
from skinfold.threads import keep_large_blocks

Data = str | Path | Sequence[str | Path]


class AuditKeywords(ReadKeywords, total=False):
    """`settings` has any recipe keys, dotted, as `--set` takes them. `review` is a CSV saved from review.html."""

    recipe: str | Path
    positive: str | Sequence[str] | None
    malignant: str | Sequence[str] | None
    folds: int | None
    seed: int | None
    settings: Mapping[str, Any] | None
    review: str | Path | None
    quiet: bool


class AnalysisKeywords(TypedDict, total=False):
    """Each is one or more columns of the user's table."""

    subgroups: str | Sequence[str] | None
    compare: str | Sequence[str] | None
    baseline: str | Sequence[str] | None


class PlacementKeywords(TypedDict, total=False):
    """`executor` is "local" or "ray", and `address` is a Ray cluster's."""

    device: str
    executor: str
    address: str | None


class RunKeywords(AuditKeywords, AnalysisKeywords, PlacementKeywords, total=False):
    """`holdout` is a share, or a condition such as "site=Lagos"."""

    backbones: Sequence[str] | None
    epochs: int | None
    trials: int | None
    holdout: float | str | None
    folds_by: str | None


class ValidateKeywords(ReadKeywords, AnalysisKeywords, PlacementKeywords, total=False):
    settings: Mapping[str, Any] | None
    quiet: bool


class ScoreKeywords(AnalysisKeywords, total=False):
    """`lead` is the model to look at in depth."""

    positive: str | Sequence[str] | None
    malignant: str | Sequence[str] | None
    lead: str | None
    sheet: str | None
    encoding: str
    image_column: str | None
    label_column: str | None
    group_column: str | None
    label_map: str | Path | None
    blank_ids: Literal["above", "none"] | None
    settings: Mapping[str, Any] | None
    quiet: bool


_KEYWORDS = {  # by the recipe key that each sets
    "positive": "positive",
    "referral.malignant": "malignant",
    "folds": "folds",
    "seed": "seed",
    "backbones": "backbones",
    "head.epochs": "epochs",
    "finetune.epochs": "epochs",
    "search.trials": "trials",
    "folds_by": "folds_by",
}
_READ_KEYWORDS = set(ReadKeywords.__annotations__)
_COLUMN_LISTS = tuple(AnalysisKeywords.__annotations__)


@dataclass(frozen=True)
class Request:
    data: list[str | Path]
    out: Path | None
    recipe: Recipe
    options: ReadOptions
    review: Path | None
    placement: Placement
    progress: Progress

    @property
    def settings(self) -> dict[str, Any]:
        """What makes one study another."""
        unused = ["folds"] * bool(self.recipe.folds_by) + ["values"] * (not self.recipe.values)
        return self.recipe.model_dump(exclude={*FREE_SETTINGS, *unused})

    def labels_of(self, texts: Iterable[str], settings: Mapping[str, str]) -> Labels:
        """After the user's file, then their `labels.OLD=NEW` settings."""

        def label_map(labels: set[str]) -> dict[str, str]:
            file, encoding = self.options.label_map, self.options.encoding
            return (read_label_map(Path(file).expanduser(), encoding, labels) if file else {}) | {**settings}

        return read_labels(texts, label_map)

    def read(self, need_labels: bool, resolve: Resolver | None = None) -> Manifest:
        recipe = self.recipe

        def by_the_recipe(texts: list[str]) -> Resolution:
            return for_a_study(self.labels_of(texts, recipe.labels), recipe.classes, recipe.detected)

        manifest = read_manifest(self.data, self.options, resolve or by_the_recipe, need_labels, recipe.msld.v2_test)
        self.progress.say("\n".join(describe_sources(manifest)))
        return manifest

    def read_for_training(self, is_checked: bool = False) -> Manifest:
        """Unless the study `is_checked` already, refuses what can be refused before any image is opened."""
        recipe = self.recipe
        if recipe.fine_tuned:
            keep_large_blocks()  # before the first thread starts
        manifest = self.read(need_labels=True)
        if not is_checked:
            check_classes(manifest.images["label"], recipe)
            check_columns(manifest.images, recipe)
            classes = recipe.ordered(manifest.images["label"].value_counts().to_dict())
            referral_scope(manifest.images, classes, recipe)
            self.check_analysis(manifest, classes)
        return manifest

    def check_analysis(self, manifest: Manifest, classes: list[str]) -> None:
        check_analysis(attributes(manifest.images), manifest.images["label"], classes, self.recipe.analysis)

    def with_folds_of(self, cohort: Cohort) -> "Request":
        """Folds by a column are as many as it turns out to have values."""
        return (
            replace(self, recipe=self.recipe.model_copy(update={"folds": cohort.folds}))
            if self.recipe.folds_by
            else self
        )

    def verdicts(self) -> pd.DataFrame:
        """Those already in the study's folder, then those given now."""
        saved = self.out / REVIEW if self.out and (self.out / REVIEW).exists() else None
        tables = [read_review(path) for path in (saved, self.review) if path]
        return pd.concat(tables or [pd.DataFrame(columns=COLUMNS)]).drop_duplicates(keep="last")

    def keep_verdicts(self, verdicts: pd.DataFrame) -> None:
        """Verdicts given from elsewhere stay with the study, so that repeating it obeys them too."""
        if self.out and self.review and self.review.resolve() != (self.out / REVIEW).resolve():
            write_csv(self.out / REVIEW, verdicts)


def resolve(data: Data, out: str | Path | None, given: Mapping[str, Any], allowed: Any) -> Request:
    overrides = _overrides(given)
    if given.get("folds_by") and given.get("folds"):
        raise InputError("--folds-by makes a fold of each value, so leave out --folds.")
    recipe = load_recipe(given.get("recipe", "default"), overrides)
    if recipe.analysis.within_folds is None:
        recipe = recipe.with_analysis(within_folds=bool(recipe.folds_by))
    return _request(data, out, given, allowed, recipe)


def resolve_for_run(
    saved: Mapping[str, Any], data: Data, out: str | Path, given: Mapping[str, Any]
) -> tuple[Request, dict[str, str]]:
    """A request with a finished run's recipe, and the label settings that were given for the new data."""
    overrides = _overrides(given, only=("labels", "values", "analysis", "weights", "workers", "precision", "resamples"))
    labels = {
        key.removeprefix("labels."): str(overrides.pop(key)) for key in list(overrides) if key.startswith("labels.")
    }
    of_its_own_table: dict[str, Any] = {"holdout_by": "", "folds_by": ""} | {
        f"analysis.{name}": [] for name in _COLUMN_LISTS
    }
    recipe = overridden(
        deepcopy(dict(saved)) | {"values": {}}, of_its_own_table | {"analysis.fold_tests": False} | overrides
    )
    return _request(data, out, given, ValidateKeywords, recipe), labels


def resolve_for_scoring(tables: Data, out: str | Path, given: Mapping[str, Any]) -> Request:
    overrides = _overrides(given, only=("labels", "values", "analysis", "resamples"))
    return _request(tables, out, given, ScoreKeywords, load_recipe("default", overrides))


def _overrides(given: Mapping[str, Any], only: Sequence[str] = ()) -> dict[str, Any]:
    """The recipe keys that the keywords set. `only` limits those of `settings`."""
    overrides = dict(given.get("settings") or {})
    for key in overrides:
        if only and key.partition(".")[0] not in only:
            raise InputError(f"{key} cannot change here, where no model is trained. --set takes {quoted(only)}.")
    by_option = {key: given[name] for key, name in _KEYWORDS.items() if given.get(name) is not None}
    for key in by_option.keys() & {"positive", "referral.malignant"}:  # one name, whatever it holds, or several
        by_option[key] = [by_option[key]] if isinstance(by_option[key], str) else list(by_option[key])
    for name in filter(given.get, _COLUMN_LISTS):
        texts = [given[name]] if isinstance(given[name], str) else given[name]
        by_option[f"analysis.{name}"] = [part.strip() for text in texts for part in re.split(r",(?![^(]*\))", text)]
    if (holdout := given.get("holdout")) is not None:
        is_share = re.fullmatch(r"[-\d.]+", str(holdout))
        by_option |= {"holdout": holdout, "holdout_by": ""} if is_share else {"holdout": 0, "holdout_by": holdout}
    for key in sorted(by_option.keys() & overrides.keys()):
        if str(by_option[key]) not in (str(overrides[key]), str([overrides[key]])):
            Progress(given.get("quiet", False)).say(
                f"--set {key}={overrides[key]} has no effect, because another option sets it to {by_option[key]!r}."
            )
    return overrides | by_option


def _request(data: Data, out: str | Path | None, given: Mapping[str, Any], allowed: Any, recipe: Recipe) -> Request:
    for name in given.keys() - allowed.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {name!r}")
    return Request(
        data=[data] if isinstance(data, str | Path) else list(data),
        out=None if out is None else absolute(out),
        recipe=recipe,
        options=ReadOptions(**{name: given[name] for name in _READ_KEYWORDS & given.keys()}, values=recipe.values),
        review=Path(given["review"]).expanduser() if given.get("review") else None,
        placement=Placement.asked(given),
        progress=Progress(given.get("quiet", False)),
    )

"""The arguments of the public functions, resolved."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import pandas as pd

from skinfold.datasets.labels import Relabel, read_label_map, relabel
from skinfold.datasets.manifest import Manifest, read_manifest
from skinfold.datasets.source import ReadKeywords, ReadOptions
from skinfold.errors import InputError
from skinfold.files import absolute, write_csv
from skinfold.leakage.review import COLUMNS, read_review
from skinfold.progress import Progress
from skinfold.study.cohort import check_classes
from skinfold.study.folder import REVIEW
from skinfold.study.overview import describe_sources
from skinfold.study.recipe import Recipe
from skinfold.study.recipe_files import load_recipe, overridden
from skinfold.threads import keep_large_blocks

Data = str | Path | Sequence[str | Path]


class AuditKeywords(ReadKeywords, total=False):
    """`settings` has any recipe keys, dotted, as `--set` takes them. `review` is a CSV saved from review.html."""

    recipe: str | Path
    positive: str | None
    folds: int | None
    seed: int | None
    settings: Mapping[str, Any] | None
    review: str | Path | None
    quiet: bool


class RunKeywords(AuditKeywords, total=False):
    backbones: Sequence[str] | None
    epochs: int | None
    trials: int | None
    device: str


class ValidateKeywords(ReadKeywords, total=False):
    settings: Mapping[str, Any] | None
    device: str
    quiet: bool


_KEYWORDS = {  # by the recipe key that each sets
    "positive": "positive",
    "folds": "folds",
    "seed": "seed",
    "backbones": "backbones",
    "head.epochs": "epochs",
    "finetune.epochs": "epochs",
    "search.trials": "trials",
}


@dataclass(frozen=True)
class Request:
    data: list[str | Path]
    out: Path | None
    recipe: Recipe
    options: ReadOptions
    review: Path | None
    progress: Progress

    @property
    def settings(self) -> dict[str, Any]:
        """What makes one study another."""
        return self.recipe.model_dump(exclude={"description", "workers", "published"})

    def label_map(self, classes: set[str], settings: Mapping[str, str]) -> dict[str, str]:
        """The user's file, then their `labels.OLD=NEW` settings."""
        file = self.options.label_map
        return (read_label_map(Path(file).expanduser(), self.options.encoding, classes) if file else {}) | {**settings}

    def read(self, need_labels: bool, how: Relabel | None = None) -> Manifest:
        recipe = self.recipe

        def by_the_recipe(classes: set[str]) -> dict[str, str]:
            return relabel(classes, self.label_map(classes, recipe.labels), recipe.classes, recipe.positive)

        manifest = read_manifest(self.data, self.options, how or by_the_recipe, need_labels, recipe.msld.v2_test)
        self.progress.say("\n".join(describe_sources(manifest)))
        return manifest

    def read_for_training(self) -> Manifest:
        if self.recipe.fine_tuned:
            keep_large_blocks()  # before the first thread starts
        manifest = self.read(need_labels=True)
        check_classes(manifest.images["label"], self.recipe)
        return manifest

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
    overrides = dict(given.get("settings") or {})
    overrides |= {key: given[name] for key, name in _KEYWORDS.items() if given.get(name) is not None}
    return _request(data, out, given, allowed, load_recipe(given.get("recipe", "default"), overrides))


def resolve_for_run(
    saved: Mapping[str, Any], data: Data, out: str | Path, given: Mapping[str, Any]
) -> tuple[Request, dict[str, str]]:
    """A request with a finished run's recipe, and the label settings that were given for the new data."""
    labels, overrides = {}, {}
    for key, value in (given.get("settings") or {}).items():
        table, _, name = key.partition(".")
        if table == "labels" and name:
            labels[name] = str(value)
        elif table in ("weights", "workers", "precision", "resamples"):
            overrides[key] = value
        else:
            raise InputError(
                f"A finished run's {key} cannot change. Here --set takes labels.OLD=NEW, weights.NAME=FILE, workers, "
                "precision and resamples."
            )
    return _request(data, out, given, ValidateKeywords, overridden(deepcopy(dict(saved)), overrides)), labels


def _request(data: Data, out: str | Path | None, given: Mapping[str, Any], allowed: Any, recipe: Recipe) -> Request:
    for name in given.keys() - allowed.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {name!r}")
    return Request(
        data=[data] if isinstance(data, str | Path) else list(data),
        out=None if out is None else absolute(out),
        recipe=recipe,
        options=ReadOptions(**{each.name: given[each.name] for each in fields(ReadOptions) if each.name in given}),
        review=Path(given["review"]).expanduser() if given.get("review") else None,
        progress=Progress(given.get("quiet", False)),
    )

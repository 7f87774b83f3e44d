"""The arguments of the public functions, resolved."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import pandas as pd

from skinfold.datasets.manifest import Manifest, read_manifest
from skinfold.datasets.source import ReadKeywords, ReadOptions
from skinfold.files import write_csv
from skinfold.leakage.review import COLUMNS, read_review
from skinfold.progress import Progress
from skinfold.study.cohort import check_classes
from skinfold.study.folder import REVIEW
from skinfold.study.overview import describe_sources
from skinfold.study.recipe import Recipe
from skinfold.study.recipe_files import load_recipe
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

    def read(self, need_labels: bool) -> Manifest:
        recipe = self.recipe
        manifest = read_manifest(
            self.data, self.options, recipe.labels, recipe.positive, need_labels, recipe.msld.v2_test
        )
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
    for name in given.keys() - allowed.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {name!r}")
    overrides = dict(given.get("settings") or {})
    overrides |= {key: given[name] for key, name in _KEYWORDS.items() if given.get(name) is not None}
    return Request(
        data=[data] if isinstance(data, str | Path) else list(data),
        out=None if out is None else Path(os.path.abspath(Path(out).expanduser())),
        recipe=load_recipe(given.get("recipe", "default"), overrides),
        options=ReadOptions(**{each.name: given[each.name] for each in fields(ReadOptions) if each.name in given}),
        review=Path(given["review"]).expanduser() if given.get("review") else None,
        progress=Progress(given.get("quiet", False)),
    )

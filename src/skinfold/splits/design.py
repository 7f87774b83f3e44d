"""A study's design: each image's label, ids, group and fold. It is saved, so that repeating the command keeps it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

import pandas as pd

from skinfold.files import digest, write_json
from skinfold.recipe.settings import ReferralRecipe

_FILE = "design.json"


@dataclass(frozen=True)
class Design:
    """The lists have an entry for each readable file, in content order. A label of None is as the data have it.

    `holdout_tests` has a digest for each model, or referral rule, that the holdout has tested.
    """

    classes: list[str]
    paths: list[str]
    pixels: list[str]
    labels: list[str | None]
    ids: list[list[str]]
    groups: list[str]
    roles: list[str | None]
    folds: list[int | None]
    holdout_tests: list[str]
    revisions: list[str] = field(default_factory=list)  # of the labels, if a review made any

    @classmethod
    def of(cls, images: pd.DataFrame, classes: list[str], holdout_tests: list[str]) -> Self:
        columns = [images[name].tolist() for name in ("path", "pixels", "label", "ids", "group", "role")]
        folds = [None if pd.isna(fold) else int(fold) for fold in images["fold"]]
        return cls(classes, *columns, folds, holdout_tests)  # type: ignore[call-arg]

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """None if it is missing or damaged."""
        try:
            return cls(**json.loads((folder / _FILE).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return None

    def save(self, folder: Path) -> None:
        write_json(folder / _FILE, asdict(self))

    @property
    def allocation(self) -> str:
        """Changes with anything that would train other models."""
        originals = [role == "original" for role in self.roles]
        return digest(self.classes, self.groups, originals, self.folds, *filter(None, [self.revisions]))


def holdout_test(design: Design, referral: ReferralRecipe) -> str:
    return digest(design.allocation, referral.model_dump())

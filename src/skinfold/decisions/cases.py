"""What one answer is for: an image, or a lesion or patient with any number of photographs; and what it may draw on."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from skinfold.decisions.calibration import log_softmax
from skinfold.settings import Table

Unit = Literal["image", "lesion", "patient"]

COLUMNS, PHOTOGRAPHS = "columns", "photographs"  # the inputs that are not a kind of photograph


class Part(NamedTuple):
    """A member of the ensemble: one backbone on one `kind` of photograph, or the model of the columns."""

    member: str
    kind: str = ""
    folder: str = ""  # the kind, as a file may be named

    @property
    def name(self) -> str:
        return f"{self.member} ({self.kind})" if self.kind else self.member

    @property
    def input(self) -> str:
        return COLUMNS if self.member == COLUMNS else self.kind or PHOTOGRAPHS

    def fit(self, name: str) -> str:
        """Its own name for a fit such as `fold-1`."""
        return f"{name}/{self.folder}" if self.folder else name


class CaseSpec(Table):
    """`id_column` and `kind_column` are the study's own headings. Only patients need each class's `gravity`."""

    unit: Unit = "image"
    id_column: str = ""
    kind_column: str = ""
    kinds: list[str] = Field(default_factory=list)
    columns: list[str] = Field(default_factory=list)
    gravity: dict[str, int] = Field(default_factory=dict)

    @property
    def is_one_image(self) -> bool:
        return self.unit == "image" and not self.columns

    def parts(self, backbones: Sequence[str]) -> list[Part]:
        """In the order of the ensemble."""
        kinds = [(kind, f"kind-{number}") for number, kind in enumerate(self.kinds, 1)] or [("", "")]
        return [Part(name, *kind) for name in backbones for kind in kinds] + [Part(COLUMNS)] * bool(self.columns)

    def pooled(self, logits: np.ndarray, case: np.ndarray, cases: int, classes: Sequence[str]) -> np.ndarray:
        """A lesion has the mean of its photographs' logits, and a patient those of the gravest. With none, NaN."""
        is_given = ~np.isnan(logits[:, 0])
        logits, case = logits[is_given], case[is_given]
        if np.ptp(gravity := [self.gravity.get(name, 0) for name in classes]):
            order = np.argsort(-np.exp(log_softmax(logits)) @ gravity, kind="stable") if len(case) else case
            chosen = order[np.unique(case[order], return_index=True)[1]]
            logits, case = logits[chosen], case[chosen]
        totals, counts = np.zeros((cases, logits.shape[1])), np.bincount(case, minlength=cases)[:, None]
        np.add.at(totals, case, logits)
        return np.where(counts > 0, totals / counts.clip(1), np.nan)


def highest(scores: np.ndarray, case: np.ndarray, cases: int) -> np.ndarray:
    """A case is as far out of distribution as its farthest photograph."""
    found = np.full((cases, scores.shape[1]), np.nan)
    np.fmax.at(found, case, scores)
    return found

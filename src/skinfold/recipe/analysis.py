"""What to add to a report. None of it changes a model, so it may change when a study is repeated."""

from typing import Annotated

from pydantic import Field

from skinfold.settings import Table

Share = Annotated[float, Field(gt=0, lt=1)]


class AnalysisSettings(Table):
    subgroups: list[str]
    compare: list[str]
    baseline: list[str]
    sensitivity: Share
    confidence: Share
    levels: list[Share] = Field(min_length=1, max_length=20)
    prevalences: list[Share] = Field(min_length=1, max_length=20)
    fold_tests: bool = False
    within_folds: bool | None = None

"""A captioned DataFrame of formatted cells, and the cells that many tables share."""

from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from skinfold.report.formats import decimal
from skinfold.results.names import BASELINE, MAJORITY, TITLES, split_title
from skinfold.results.types import Scores


@dataclass(frozen=True)
class Cell:
    text: str
    small: tuple[str, ...] = ()  # lines under the text, such as its interval
    aside: str = ""  # fainter text beside it
    style: str = ""  # a class of base.css; that of a row's first cell applies to the row
    model: str = ""  # whose colour to show


class Table:
    """A heading may be a metric's key, and a cell plain text. A table with no rows is not shown.

    `style` is a class of base.css. `file` names it in paper/tables/, where its caption does not.
    """

    def __init__(self, caption: str, headings: list[str], rows: list[Any], style: str = "", file: str = "") -> None:
        self.caption, self.style, self.file = caption, style, file
        cells = [[each if isinstance(each, Cell) else Cell(str(each)) for each in row] for row in rows]
        self.cells = pd.DataFrame(cells, columns=[TITLES.get(each, each) for each in headings])

    def of_split(self, split: str) -> Self:
        self.caption += f": {split_title(split).lower()}"
        return self


def emphasised(text: str, applies: bool = True) -> Cell:
    return Cell(text, style="lead" if applies else "")


def model_name(result: Scores, model: str) -> Cell:
    text = {MAJORITY: "always the commonest class", BASELINE: "baseline (no image)"}.get(model, model)
    return Cell(text, style="lead" if model == result.lead else "", model=model)


def interval(row: pd.Series, name: str = "value", places: int = 3, with_folds: bool = False) -> Cell:
    """The column `name`, over its 95% interval and, if asked, its mean and SD over folds."""
    low, high = (row.get(f"{name}_{end}", row.get(end)) for end in ("ci_low", "ci_high"))
    small = [] if pd.isna(low) else [decimal(low, places) + (" to " if low < 0 else "–") + decimal(high, places)]
    if with_folds and pd.notna(row["fold_sd"]):
        small.append(f"{decimal(row['fold_mean'])} ± {decimal(row['fold_sd'])}")
    return Cell(decimal(row[name], places), tuple(small))


def estimates(rows: pd.DataFrame, metrics: list[str], with_folds: bool = False) -> list[Cell]:
    """A cell for each of `metrics`, from `rows`, which has one row a metric. An empty name gives an empty cell."""
    by_metric = rows.drop_duplicates("metric").set_index("metric")
    return [interval(by_metric.loc[name], with_folds=with_folds) if name else Cell("") for name in metrics]

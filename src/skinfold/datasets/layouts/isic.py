"""The tables of the ISIC challenges, HAM10000 and the ISIC Archive, known by their columns."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from skinfold.datasets.labels.diagnoses import OTHER_CANCER, Nature, is_listed, nature_of, usual_name
from skinfold.datasets.source import Id, Source

ISIC_2017, ISIC_2018, ISIC_2019, ISIC_2020, ISIC_2024 = (f"ISIC {year}" for year in (2017, 2018, 2019, 2020, 2024))
HAM10000, ARCHIVE = "HAM10000", "ISIC Archive"
DUPLICATES = ["image_name_1", "image_name_2"]  # the columns of ISIC 2020's list of repeated images

_IMAGE_ID = re.compile(r"(ISIC_\d{7})(_downsampled)?", re.IGNORECASE)
_ONE_HOT = ["MEL", "NV", "BCC", "BKL", "DF", "VASC"]


@dataclass(frozen=True)
class Labelled:
    """A known table's layout, its column of image ids, and each row's label with the columns that gave it."""

    layout: str
    image_column: str
    labels: pd.Series
    columns: list[str]


def _named(columns: pd.DataFrame) -> pd.Series:
    return columns.iloc[:, 0].map(usual_name)


def _flagged(columns: pd.DataFrame, otherwise: str = "") -> pd.Series:
    """A row whose flags are not plainly one or none gets no label."""
    flags = columns.apply(lambda column: pd.to_numeric(column.str.replace(",", "."), errors="coerce"))
    count = flags.sum(axis=1).where(flags.isin([0, 1]).all(axis=1))
    return flags.eq(1).idxmax(axis=1).map(usual_name).where(count.eq(1), count.map({0: otherwise}).fillna(""))


def _from_levels(levels: pd.DataFrame) -> pd.Series:
    """The archive's diagnoses, from "Malignant" down to a subtype. The first level alone is no diagnosis."""

    def label(path: tuple[str, ...]) -> str:
        listed = next((usual_name(name) for name in path[1:] if is_listed(name)), "")
        if path[0] == "Malignant" and (nature_of(listed) or 0) < Nature.PREMALIGNANT:
            return OTHER_CANCER
        return listed or next(filter(None, reversed(path[1:3])), "")

    paths = list(levels.itertuples(index=False, name=None))
    return pd.Series(map({path: label(path) for path in set(paths)}.get, paths), index=levels.index, dtype=str)


# Each layout's image column, its label columns, a further column that tells it apart, and how to read them.
_LAYOUTS: list[tuple[str, str, list[str], str, Callable[[pd.DataFrame], pd.Series]]] = [
    (ISIC_2017, "image_id", ["melanoma", "seborrheic_keratosis"], "", lambda flags: _flagged(flags, "NV")),
    (ISIC_2018, "image", [*_ONE_HOT, "AKIEC"], "", _flagged),
    (ISIC_2019, "image", [*_ONE_HOT, "AK", "SCC", "UNK"], "", _flagged),
    (HAM10000, "image_id", ["dx"], "dx_type", _named),
    (ISIC_2020, "image_name", ["diagnosis"], "benign_malignant", _named),
    (ISIC_2024, "isic_id", ["iddx_1", "iddx_2", "iddx_3"], "", _from_levels),
    (ARCHIVE, "isic_id", ["diagnosis_1", "diagnosis_2", "diagnosis_3"], "", _from_levels),
    (ARCHIVE, "isic_id", ["diagnosis_1", "diagnosis_2"], "", _from_levels),  # an export omits blank columns
    (ARCHIVE, "isic_id", ["diagnosis"], "", _named),
]


def read_isic(table: pd.DataFrame) -> Labelled | None:
    """The labels of a known table, under the seven classes' names where they are among them."""
    spelt = {column.casefold(): column for column in table}
    for layout, image, labels, mark, read in _LAYOUTS:
        if all(name.casefold() in spelt for name in (image, *labels, mark or image)):
            columns = [spelt[name.casefold()] for name in labels]
            if table[spelt[image]].map(image_id).ne("").mean() > 0.9:
                return Labelled(layout, spelt[image], read(table[columns]), columns)
    return None


def image_id(name: str) -> str:
    """`ISIC_0000017` for `ISIC_0000017_downsampled`; "" for any other kind of name."""
    found = _IMAGE_ID.fullmatch(name)
    return found[1].upper() if found else ""


def apply_isic_names(source: Source) -> None:
    """An ISIC image id means the same photograph in every dataset, wherever it was filed."""
    for entry in source.entries:
        if found := image_id(entry.path.stem):
            entry.ids.append(Id("image", found, universal=True))

"""The public datasets that skinfold knows, from catalogue.toml."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from skinfold.errors import InputError, nearest


@dataclass(frozen=True)
class Dataset:
    name: str
    title: str
    images: int
    licence: str
    citation: str
    kaggle: str = ""
    base: str = ""
    files: list[str] = field(default_factory=list)
    collection: int = 0

    @property
    def by_hand(self) -> str:
        """What to fetch if the download fails."""
        if self.kaggle:
            return f"the archive at https://www.kaggle.com/datasets/{self.kaggle}"
        if self.collection:
            return f"collection {self.collection} of the ISIC Archive, with its metadata.csv"
        return f"{', '.join(self.files)} from {self.base}/"


def catalogue() -> dict[str, Dataset]:
    rows = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {name: Dataset(name, **row) for name, row in rows.items()}


def find_dataset(name: str) -> Dataset:
    known = catalogue()
    if (key := name.lower().replace("_", "-")) not in known:
        raise InputError(f'There is no dataset "{name}". {nearest(name, known)}')
    return known[key]

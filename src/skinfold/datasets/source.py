"""What every reader takes and returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from skinfold.datasets.spelling import id_key
from skinfold.options import ReadOptions


class Reading(ReadOptions, total=False):
    """The user's answers about ambiguous data, and the recipe's `values`: by column, the values to rename."""

    values: Mapping[str, Mapping[str, str]]


def labels_from_folders(options: Reading) -> bool:
    return (options["label_column"] or "").lower() == "none"


def ignores_ids(options: Reading) -> bool:
    return (options["group_column"] or "").lower() == "none"


@dataclass(frozen=True, order=True)
class Id:
    """Ties together the images that carry it. A universal id means the same in every source."""

    kind: str
    value: str
    universal: bool = False

    @property
    def key(self) -> str:
        """The same however the value was typed or saved."""
        return self.value if self.universal else id_key(self.value)


@dataclass
class Entry:
    """One image file, as its source describes it."""

    path: Path
    label: str = ""
    ids: list[Id] = field(default_factory=list)
    augmented: bool = False
    split: str = ""  # the user's own: train, validation or test
    columns: dict[str, str] = field(default_factory=dict)

    @property
    def group_ids(self) -> list[Id]:
        """Those of a patient or a lesion, not of the photograph itself."""
        return [each for each in self.ids if each.kind != "image"]


@dataclass
class Source:
    """One folder or table. `layout` and `grouping` say in words how it was understood.

    `reading` names the tables and columns that were used, and `renamed` has each column and value that `values` met.
    """

    layout: str
    grouping: str = ""
    has_table: bool = False
    entries: list[Entry] = field(default_factory=list)
    rejected: list[tuple[str, str]] = field(default_factory=list)
    reading: list[str] = field(default_factory=list)
    renamed: set[tuple[str, str]] = field(default_factory=set)
    label_headings: list[str] = field(default_factory=list)  # in the table's order, if it has one for each class

    @property
    def without_id(self) -> int:
        return sum(not entry.group_ids for entry in self.entries)

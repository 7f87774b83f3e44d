"""What every reader takes and returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypedDict

from skinfold.datasets.spelling import id_key
from skinfold.errors import InputError


@dataclass(frozen=True)
class ReadOptions:
    """Answers for data that is ambiguous. The usual layouts need none.

    `values` is the recipe's: by column, the values to rename.
    """

    images: str | Path | None = None
    sheet: str | None = None
    encoding: str = "utf-8"
    image_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    ids: Literal["shared", "separate"] | None = None
    label_map: str | Path | None = None
    blank_ids: Literal["above", "none"] | None = None
    skip: str | Sequence[str] = ()
    values: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.ids not in (None, "shared", "separate"):
            raise InputError(f'--ids is "shared" or "separate", not "{self.ids}".')
        if self.blank_ids not in (None, "above", "none"):
            raise InputError(f'--blank-ids is "above" or "none", not "{self.blank_ids}".')

    @property
    def labels_from_folders(self) -> bool:
        return (self.label_column or "").lower() == "none"

    @property
    def ignore_ids(self) -> bool:
        return (self.group_column or "").lower() == "none"


class ReadKeywords(TypedDict, total=False):
    """`ReadOptions` as keyword arguments of the public functions."""

    images: str | Path | None
    sheet: str | None
    encoding: str
    image_column: str | None
    label_column: str | None
    group_column: str | None
    ids: Literal["shared", "separate"] | None
    label_map: str | Path | None
    blank_ids: Literal["above", "none"] | None
    skip: str | Sequence[str]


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

    @property
    def without_id(self) -> int:
        return sum(not entry.group_ids for entry in self.entries)

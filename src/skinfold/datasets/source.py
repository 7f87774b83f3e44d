"""What every reader takes and returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypedDict


@dataclass(frozen=True)
class ReadOptions:
    """Answers for data that is ambiguous. The usual layouts need none."""

    images: str | Path | None = None
    sheet: str | None = None
    encoding: str = "utf-8"
    image_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    ids: Literal["shared", "separate"] | None = None
    label_map: str | Path | None = None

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


@dataclass(frozen=True, order=True)
class Id:
    """Ties together the images that carry it. A universal id means the same in every source."""

    kind: str
    value: str
    universal: bool = False


@dataclass
class Entry:
    """One image file, as its source describes it."""

    path: Path
    label: str = ""
    ids: list[Id] = field(default_factory=list)
    augmented: bool = False
    split: str = ""  # the user's own: train, validation or test
    columns: dict[str, str] = field(default_factory=dict)


@dataclass
class Source:
    """One folder or table. `layout` and `grouping` say in words how it was understood."""

    layout: str
    grouping: str = ""
    has_table: bool = False
    entries: list[Entry] = field(default_factory=list)
    rejected: list[tuple[str, str]] = field(default_factory=list)

"""Finding every file under a folder, and telling the photographs from the tables and the rest."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from skinfold.errors import InputError
from skinfold.files import MARKER
from skinfold.images.decode import SUFFIXES, UNDECODED, is_picture

MAX_DEPTH = 64
NOTE = "a note on one image, which skinfold does not read"

WORKBOOK_SUFFIXES = frozenset({".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"})
JSON_SUFFIXES = frozenset({".jsonl", ".ndjson", ".json"})
FOREIGN_SUFFIXES = frozenset(  # tables that skinfold cannot read
    {".parquet", ".feather", ".arrow", ".sav", ".dta", ".sas7bdat", ".rds", ".numbers", ".accdb", ".mdb"}
    | {".csv.gz", ".tsv.gz", ".jsonl.gz", ".csv.zip"}
)
LOOSE_SUFFIXES = frozenset({".txt", ".json", ".xml", ".dat"})  # as often a licence or a note as a table
TABLE_SUFFIXES = WORKBOOK_SUFFIXES | JSON_SUFFIXES | FOREIGN_SUFFIXES | LOOSE_SUFFIXES | {".csv", ".tsv", ".tab"}

_MASK = re.compile(r"_(segmentation|superpixels|mask|heatmap)$|^imd\d+_(lesion|r\d+_label\d+)$")  # the last is PH2's
_CLUTTER = {"__macosx", "@eadir", "$recycle.bin", "__pycache__", "thumbs.db", "desktop.ini"}


@dataclass
class Contents:
    """The files under `root`, in sorted order. `others` gives the reason that each of the rest is set aside.

    A RAW or DICOM file with no readable twin is among `images`, so that it counts as an unreadable one.
    """

    root: Path
    images: list[Path] = field(default_factory=list)
    tables: list[Path] = field(default_factory=list)
    others: dict[Path, str] = field(default_factory=dict)


def walk(root: Path) -> Contents:
    contents = Contents(root)
    for path in _files_under(root):
        suffix = suffix_of(path)
        if suffix in TABLE_SUFFIXES:
            contents.tables.append(path)
        elif not (suffix in SUFFIXES or suffix in UNDECODED or is_picture(path)):
            contents.others[path] = "not an image or a table"
        elif _MASK.search(path.stem.lower()):
            contents.others[path] = "a mask, not a photograph"
        else:
            contents.images.append(path)

    readable = {path.stem.casefold() for path in contents.images if suffix_of(path) not in UNDECODED}
    for path in contents.images:
        if suffix_of(path) in UNDECODED and path.stem.casefold() in readable:
            contents.others[path] = f"the {UNDECODED[suffix_of(path)]} twin of a photograph"
    notes = [path for path in contents.tables if suffix_of(path) in LOOSE_SUFFIXES and path.stem.casefold() in readable]
    if len(notes) > len(readable) / 2:  # a few may be tables that happen to have an image's name
        contents.others |= dict.fromkeys(notes, NOTE)
    contents.images, contents.tables = (
        [path for path in paths if path not in contents.others] for paths in (contents.images, contents.tables)
    )
    return contents


def suffix_of(path: Path) -> str:
    """In lower case; of a compressed file, the last two."""
    return "".join(path.suffixes[-2:]).lower() if path.name.lower().endswith((".gz", ".zip")) else path.suffix.lower()


def _files_under(folder: Path, above: frozenset[str] = frozenset(), depth: int = 0) -> Iterator[Path]:
    """Follows links, but never back into a folder above. Skips hidden files and skinfold's own output."""
    if depth > MAX_DEPTH:
        top = folder.parents[depth - 2]
        raise InputError(f"The folders in {top} are nested over the limit of {MAX_DEPTH} deep. Move the images up.")
    real = os.path.realpath(folder)
    if real in above or (above and (folder / MARKER).exists()):
        return
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}. Check its path and permissions.") from None
    for name in names:
        if name.startswith((".", "~$")) or name.lower() in _CLUTTER:
            continue
        if os.path.isdir(path := folder / name):
            yield from _files_under(path, above | {real, *map(str, Path(real).parents)}, depth + 1)
        else:
            yield path

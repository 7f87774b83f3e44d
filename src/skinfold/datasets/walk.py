"""Finding the photographs and tables under a folder."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from skinfold.errors import InputError
from skinfold.files import MARKER
from skinfold.images.decode import SUFFIXES

WORKBOOK_SUFFIXES = frozenset({".xlsx", ".xlsm", ".xls", ".ods"})
TABLE_SUFFIXES = WORKBOOK_SUFFIXES | {".csv", ".tsv"}

_MASK = re.compile(r"_(segmentation|superpixels|mask|heatmap)$", re.IGNORECASE)
_CLUTTER = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "__pycache__"}
_CAMERA_RAW = {".dcm", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".psd", ".jxl"}


@dataclass
class Contents:
    """The files under `root`, in sorted order. Images in formats that cannot be read are among `images`."""

    root: Path
    images: list[Path] = field(default_factory=list)
    tables: list[Path] = field(default_factory=list)
    masks: list[Path] = field(default_factory=list)


def walk(root: Path) -> Contents:
    contents = Contents(root)
    for kind, path in files_under(root):
        getattr(contents, kind).append(path)
    return contents


def files_under(folder: Path, above: frozenset[str] = frozenset()) -> Iterator[tuple[str, Path]]:
    """Each file as it is found, after the name of its list in `Contents`.

    Follows links, but never back into a folder above. Skips hidden files and skinfold's own output.
    """
    real = os.path.realpath(folder)
    if real in above or (above and (folder / MARKER).exists()):
        return
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}. Check its permissions.") from None
    for name in names:
        if name.startswith((".", "~$")) or name in _CLUTTER:
            continue
        path = folder / name
        stem, suffix = os.path.splitext(name.lower())
        if os.path.isdir(path):
            yield from files_under(path, above | {real, *map(str, Path(real).parents)})
        elif suffix in SUFFIXES or suffix in _CAMERA_RAW:
            yield "masks" if _MASK.search(stem) else "images", path
        elif suffix in TABLE_SUFFIXES:
            yield "tables", path

"""Finding the photographs and tables under a folder."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from skinfold.datasets.table import TABLE_SUFFIXES
from skinfold.errors import InputError
from skinfold.files import MARKER
from skinfold.images.decode import SUFFIXES

_MASK = re.compile(r"_(segmentation|superpixels|mask)$", re.IGNORECASE)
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
    """Follows links, but never back into a folder above. Skips hidden files and skinfold's own output."""
    contents = Contents(root)

    def visit(folder: Path, above: frozenset[str]) -> None:
        real = os.path.realpath(folder)
        if real in above or (above and (folder / MARKER).exists()):
            return
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            raise InputError(f"Cannot list {folder}: {error.strerror}. Check its permissions.") from None
        for entry in entries:
            if entry.name.startswith((".", "~$")) or entry.name in _CLUTTER:
                continue
            path = folder / entry.name
            stem, suffix = os.path.splitext(entry.name.lower())
            if os.path.isdir(path):
                visit(path, above | {real, *map(str, Path(real).parents)})
            elif suffix in SUFFIXES or suffix in _CAMERA_RAW:
                (contents.masks if _MASK.search(stem) else contents.images).append(path)
            elif suffix in TABLE_SUFFIXES:
                contents.tables.append(path)

    visit(root, frozenset())
    return contents

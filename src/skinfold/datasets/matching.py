"""Matching the names in a table to image files."""

import filecmp
import os
from collections import defaultdict
from pathlib import Path

import pandas as pd

from skinfold.datasets.columns import named, squeezed
from skinfold.datasets.source import ReadOptions
from skinfold.datasets.table import tidy
from skinfold.errors import InputError, quoted
from skinfold.images.decode import SUFFIXES

_SAMPLE = 50_000  # distinct names tried in each column: a table may list far more images than are on disk
_IMAGE_WORDS = ("image", "img", "file", "path", "photo", "picture", "isic")


class FileIndex:
    """Finds files by a name, with or without its extension, or by a path written on any machine."""

    def __init__(self, files: list[Path], base: Path) -> None:
        self.base, self.size = base, len(files)
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for path in files:
            for name in (path.name, path.stem):
                self._by_name[tidy(name).casefold()].append(path)

    def candidates(self, text: str) -> list[Path]:
        """The files that fit best: those whose folders agree furthest with the ones written."""
        text = text.replace("\\", "/")
        parts = [part for part in text.split("/") if part not in ("", ".")]
        if not parts:
            return []
        found = self._by_name.get(parts[-1].casefold(), [])
        if len(found) == 1 and len(parts) == 1:
            return found
        if os.path.splitext(text)[1].lower() in SUFFIXES and len(parts) > 1:
            direct = Path(os.path.abspath(self.base / text))
            if os.path.lexists(direct):
                return [direct]
        agreement = {path: _agreement(path, parts) for path in found}
        best = max(agreement.values(), default=(0, False))
        if len(parts) > 1 and best[0] == 0 and os.path.isdir(self.base.joinpath(*parts[:-1])):
            return []  # its folder is here without it: a namesake in another folder is another image
        return [path for path in found if agreement[path] == best]

    def files(self, text: str, row: int) -> list[Path]:
        """The file that a row names; several only where they are the same bytes."""
        found = self.candidates(text)
        if any(not (path.is_file() and filecmp.cmp(found[0], path, shallow=False)) for path in found[1:]):
            raise InputError(
                f'Row {row}: "{text}" matches different files: {quoted(found, 3)}. '
                "Write each file's folder and extension in the table, or choose the folder with --images DIR."
            )
        return found


def _agreement(path: Path, parts: list[str]) -> tuple[int, bool]:
    folders = 0
    for ours, theirs in zip(reversed(path.parts[:-1]), reversed(parts[:-1]), strict=False):
        if tidy(ours).casefold() != theirs.casefold():
            break
        folders += 1
    return folders, parts[-1] in (tidy(path.name), tidy(path.stem))


def find_image_column(table: pd.DataFrame, index: FileIndex, options: ReadOptions) -> str | None:
    """The column whose values name the most files, or None if none names any."""
    if options.image_column:
        return named(table, options.image_column, "--image-column")
    hits = {column: sum(bool(index.candidates(text)) for text in table[column].unique()[:_SAMPLE]) for column in table}
    most = max(hits.values(), default=0)
    if not most:
        return None
    # Files named 1.jpg, 2.jpg... match any column of small numbers, so the heading counts too.
    close = [column for column in table if hits[column] >= most / 2]
    close = [column for column in close if any(word in squeezed(column) for word in _IMAGE_WORDS)] or close
    files = {tuple(tuple(index.candidates(text)) for text in table[column][:1000]) for column in close}
    if len(files) > 1:
        raise InputError(f"Several columns could name the images: {quoted(close)}. Choose with --image-column NAME.")
    return close[0]


def require_image_column(path: Path, table: pd.DataFrame, index: FileIndex, options: ReadOptions) -> str:
    if (column := find_image_column(table, index, options)) is None:
        raise InputError(
            f"No column of {path.name} names an image file under {index.base}. "
            "Give the folder of the images with --images DIR."
        )
    return column

"""What a user gives to predict on, as one item after another."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from skinfold.datasets.source import ReadOptions
from skinfold.datasets.walk import TABLE_SUFFIXES, files_under, walk
from skinfold.errors import InputError
from skinfold.files import absolute
from skinfold.images.decode import Unreadable, read_file

Input = str | Path | Image.Image | tuple[str, bytes]
Inputs = Input | Iterable[Input]


@dataclass(frozen=True)
class Item:
    name: str
    source: Path | bytes | Image.Image | Unreadable

    def content(self) -> bytes | Image.Image:
        if isinstance(self.source, Unreadable):
            raise self.source
        return read_file(self.source) if isinstance(self.source, Path) else self.source


def items_of(inputs: Inputs, options: ReadOptions) -> Iterator[Item]:
    if getattr(inputs, "ndim", 1) > 1:
        raise TypeError("Give paths or PIL images: a table's column of paths, or Image.fromarray(array).")
    is_one = isinstance(inputs, str | Path | Image.Image) or _is_named_bytes(inputs)
    for number, given in enumerate([inputs] if is_one else inputs, 1):  # type: ignore[arg-type]
        if isinstance(given, str | Path):
            yield from _at(absolute(given), options)
        elif isinstance(given, Image.Image):
            yield Item(getattr(given, "filename", "") or f"image {number}", given)
        elif _is_named_bytes(given):
            yield Item(*given)
        else:
            raise TypeError(f"Give paths, PIL images or (name, bytes) pairs, not {type(given).__name__}.")


def _is_named_bytes(given: object) -> bool:
    return isinstance(given, tuple) and len(given) == 2 and isinstance(given[1], bytes)


def _at(path: Path, options: ReadOptions) -> Iterator[Item]:
    if path.is_dir():
        found = None
        for found in (each for kind, each in files_under(path) if kind == "images"):
            yield Item(str(found), found)
        if found is None:
            raise InputError(f"There is no image under {path}.")
    elif path.suffix.lower() in TABLE_SUFFIXES:
        yield from _listed(path, options)
    else:
        yield Item(str(path), path if path.exists() or path.is_symlink() else Unreadable("there is no such file"))


def _listed(path: Path, options: ReadOptions) -> Iterator[Item]:
    """An item for each row, in order, so that the answers line up with the table."""
    from skinfold.datasets.matching import FileIndex, require_image_column  # pandas is slow to import
    from skinfold.datasets.table import read_table

    table = read_table(path, options.sheet, options.encoding)
    contents = walk(absolute(options.images or path.parent))
    index = FileIndex(contents.images, contents.root)
    column = require_image_column(path, table, index, options)
    rows = [(1, column)] * bool(index.candidates(column)) + list(table[column].items())  # a list may have no header
    for number, text, files in [(number, text, index.files(text, number)) for number, text in rows]:
        missing = Unreadable("listed in the table, but there is no such file")
        yield Item(str(files[0]), files[0]) if files else Item(text or f"{path.name}, row {number}", missing)

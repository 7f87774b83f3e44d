"""What a user gives to predict on, as one item after another."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from skinfold.datasets.walk import TABLE_SUFFIXES, suffix_of, walk
from skinfold.errors import InputError
from skinfold.files import absolute
from skinfold.images.decode import Unreadable, read_file
from skinfold.options import ImageTableOptions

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


def items_of(inputs: Inputs, options: ImageTableOptions) -> Iterator[Item]:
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


def _at(path: Path, options: ImageTableOptions) -> Iterator[Item]:
    if path.is_dir():
        if not (images := walk(path).images):
            raise InputError(f"There is no image under {path}.")
        yield from (Item(str(each), each) for each in images)
    elif suffix_of(path) in TABLE_SUFFIXES:
        yield from _listed(path, options)
    else:
        yield Item(str(path), path if path.exists() or path.is_symlink() else Unreadable("there is no such file"))


def _listed(path: Path, options: ImageTableOptions) -> Iterator[Item]:
    """An item for each row, in order, so that the answers line up with the table."""
    from skinfold.datasets.tables.columns import named
    from skinfold.datasets.tables.matching import FileIndex, find_image_column, no_match, with_first_row
    from skinfold.datasets.tables.reader import read_table

    contents = walk(absolute(options["images"] or path.parent))
    index = FileIndex(contents.images, contents.root)
    table = with_first_row(read_table(path, options["sheet"], options["encoding"]), index)
    asked = options["image_column"] and named(table, options["image_column"], "--image-column")
    if not (column := find_image_column(table, index, asked)):
        raise InputError(f"{no_match(path.name, table, index)} Give the folder of the images with --images DIR.")
    rows = [(f"{path.name}, row {number}", text) for number, text in index.with_zeros(table[column.name]).items()]
    for where, text, files in [(where, text, index.one(text, where)) for where, text in rows]:
        missing = Unreadable("listed in the table, but there is no such file")
        yield Item(str(files[0]), files[0]) if files else Item(text or where, missing)

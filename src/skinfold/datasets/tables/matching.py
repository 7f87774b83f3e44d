"""Matching the names in a table to image files."""

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

import pandas as pd

from skinfold.datasets.layouts.folders import split_of
from skinfold.datasets.spelling import tidy
from skinfold.datasets.tables.columns import find_column, is_about_images, role_of
from skinfold.errors import InputError, quoted
from skinfold.images.decode import SUFFIXES, UNDECODED

_SAMPLE = 50_000  # distinct names tried in each column: a table may list far more images than are on disk
_FILE_NAME = re.compile(rf".+({'|'.join(map(re.escape, [*SUFFIXES, *UNDECODED]))})(\?.*)?", re.IGNORECASE)


class FileIndex:
    """Finds files by a name, with or without its extension, or by a path written on any machine."""

    def __init__(self, files: Sequence[Path], base: Path) -> None:
        self.base, self.files = base, files
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for path in files:
            for name in dict.fromkeys((path.name, path.stem)):
                self._by_name[tidy(name).casefold()].append(path)
        self._parts: dict[tuple[Path, str], FileIndex] = {}

    def near(self, folder: Path, split: str = "") -> "FileIndex":
        """For a table in `folder`, or rows of one `split`. Where names repeat, only their own files can be meant."""
        if not self._has_namesakes or (folder == self.base and not split):
            return self
        if (folder, split) not in self._parts:
            own = [path for path in self.files if path.is_relative_to(folder)]
            files, base = (own, folder) if own else (self.files, self.base)
            of_split = [path for path in files if split and split_of(path, self.base) == split]
            self._parts[folder, split] = FileIndex(of_split or files, base)
        return self._parts[folder, split]

    def candidates(self, text: str) -> list[Path]:
        """The files that fit best. A name may be that of the RAW or DICOM twin, or part of a web address."""
        if found := self._candidates(text):
            return found
        stem, suffix = os.path.splitext(text)
        plain = stem if suffix.lower() in UNDECODED else unquote(re.sub(r"\?[^/]*$", "", text))
        return self._candidates(plain) if plain != text else []

    def one(self, text: str, where: str) -> list[Path]:
        """The file that a row names; several only where they are the same bytes."""
        found = self.candidates(text)
        if any(not (path.is_file() and filecmp.cmp(found[0], path, shallow=False)) for path in found[1:]):
            raise InputError(
                f'{where}: "{text}" matches different files: {quoted(found, 3)}. '
                "Write each file's folder and extension in the table, or choose the folder with --images DIR."
            )
        return found

    def with_zeros(self, names: pd.Series) -> pd.Series:
        """A spreadsheet saves the name 007 as 7. It does so to the whole column, which then has no leading zero."""
        if not self._padded or names.str.fullmatch(r"0\d+").any():
            return names
        return names.map(lambda text: self._padded.get(text, text)).astype(str)

    def beside(self, text: str, among: Sequence[Path] = ()) -> str:
        """A name that matches no file, beside the nearest that is on disk."""
        names = [path.name for path in (among or self.files)[:2000]]
        nearest = get_close_matches(re.split(r"[/\\]", text)[-1], names, 1, 0)
        return f'it has "{text}", and ' + (f'a file here is "{nearest[0]}"' if nearest else "there is no image here")

    @cached_property
    def _has_namesakes(self) -> bool:
        return any(len(paths) > 1 for paths in self._by_name.values())

    @cached_property
    def _padded(self) -> dict[str, str]:
        names = defaultdict(list)
        for name in filter(str.isdecimal, self._by_name):
            names[name.lstrip("0") or "0"].append(name)
        return {bare: own[0] for bare, own in names.items() if len(own) == 1 and own != [bare]}

    def _candidates(self, text: str) -> list[Path]:
        """Those whose folders agree furthest with the ones written."""
        text = text.replace("\\", "/")
        parts = [part for part in text.split("/") if part not in ("", ".")]
        if not parts:
            return []
        found = self._by_name.get(parts[-1].casefold(), [])
        if len(found) < 2 and len(parts) == 1:
            return found
        if len(parts) > 1 and (found or os.path.splitext(text)[1].lower() in SUFFIXES):
            direct = Path(os.path.abspath(self.base / text))
            if os.path.lexists(direct) and not os.path.isdir(direct):
                return [direct]
        agreement = {path: _agreement(path, parts) for path in found}
        best = max(agreement.values(), default=(0, False))
        if found and len(parts) > 1 and best[0] == 0 and os.path.isdir(self.base.joinpath(*parts[:-1])):
            return []  # its folder is here without it: a namesake in another folder is another image
        return [path for path in found if agreement[path] == best]


def _agreement(path: Path, parts: list[str]) -> tuple[int, bool]:
    folders = 0
    for ours, theirs in zip(reversed(path.parts[:-1]), reversed(parts[:-1]), strict=False):
        if tidy(ours).casefold() != theirs.casefold():
            break
        folders += 1
    return folders, parts[-1] in (tidy(path.name), tidy(path.stem))


@dataclass(frozen=True)
class ImageColumn:
    """A match `is_weak` if it may be chance: a row counter or a patient's number, where files are 1.jpg, 2.jpg..."""

    names: list[str]
    examples: str = ""
    is_weak: bool = False

    @property
    def name(self) -> str:
        if len(self.names) > 1:
            raise InputError(
                f"Several columns could name the images: {self.examples}. Choose with --image-column NAME."
            )
        return self.names[0]


def find_image_column(table: pd.DataFrame, index: FileIndex, asked: str | None) -> ImageColumn | None:
    """The column whose values name the most files, or None if none names any."""
    if name := find_column(table, asked):
        return ImageColumn([name])
    hits = {
        name: [text for text in index.with_zeros(pd.Series(column.unique()[:_SAMPLE])) if index.candidates(text)]
        for name, column in table.items()
    }
    is_weak = {
        name: not is_about_images(name) and (bool(role_of(name)) or all(map(str.isdecimal, found)))
        for name, found in hits.items()
        if found
    }
    strong = [name for name in is_weak if not is_weak[name]]
    weak = [name for name in is_weak if len(hits[name]) > min(len(table), len(index.files)) / 2]
    if not strong and (not weak or file_name_columns(table)):
        return None
    most = max(len(hits[name]) for name in strong or weak)
    close = [name for name in strong or weak if len(hits[name]) >= most / 2]
    close = [name for name in close if is_about_images(name)] or close
    if len({tuple(tuple(index.candidates(text)) for text in table[name][:1000]) for name in close}) == 1:
        close = close[:1]
    return ImageColumn(close, "; ".join(f'"{name}" ({quoted(table[name][:3])})' for name in close), not strong)


def file_name_columns(table: pd.DataFrame) -> list[str]:
    """Those that look as if they name images, whether or not those are here."""

    def names_files(column: pd.Series) -> bool:
        values = column[column.ne("")][:1000]
        is_headed = is_about_images(str(column.name)) and not role_of(str(column.name))
        return len(values) > 0 and (
            values.str.fullmatch(_FILE_NAME).mean() > 0.5 or (is_headed and values.nunique() > 0.9 * len(values))
        )

    return [name for name, column in table.items() if names_files(column)]


def with_first_row(table: pd.DataFrame, index: FileIndex) -> pd.DataFrame:
    """A list with no header has its first image where the headings would be."""
    if not any(index.candidates(name) and re.search(r"\d|\.", name) for name in table):
        return table
    first = pd.DataFrame([table.columns], [min(table.index, default=2) - 1], table.columns, dtype=str)
    return pd.concat([first, table]).set_axis([f"column {n + 1}" for n in range(table.shape[1])], axis=1)


def no_match(name: str, table: pd.DataFrame, index: FileIndex) -> str:
    """Why a table names none of the images."""
    for column in file_name_columns(table):
        example = index.beside(table[column][table[column].ne("")].iloc[0])
        return f'The column "{column}" of {name} names no image under {index.base}: {example}.'
    return f"No column of {name} names an image under {index.base}, such as {quoted(p.name for p in index.files[:1])}."

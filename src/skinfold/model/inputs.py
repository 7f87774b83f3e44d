"""What a user gives to predict on, as one case after another."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

from PIL import Image

from skinfold.datasets.walk import TABLE_SUFFIXES, suffix_of, walk
from skinfold.decisions.cases import CaseSpec
from skinfold.errors import InputError
from skinfold.files import absolute
from skinfold.images.decode import Unreadable, read_file
from skinfold.options import PredictOptions

Input = str | Path | Image.Image | tuple[str, bytes]


@dataclass(frozen=True)
class Case:
    """The photographs of one lesion or patient, with the kind of each and its clinical `columns`, by name.

    A model that answers for each image gives an answer for each photograph.
    """

    photographs: Sequence[Input]
    kinds: Sequence[str] = ()
    columns: Mapping[str, object] = field(default_factory=dict)


Inputs = Input | Case | Iterable[Input | Case]


@dataclass(frozen=True)
class Item:
    """One photograph. `values` are its clinical columns, and `ids` what its table says of whose it is."""

    name: str
    source: Path | bytes | Image.Image | Unreadable
    kind: str = ""
    values: Mapping[str, str] = field(default_factory=dict)
    ids: Mapping[str, str] = field(default_factory=dict)

    def content(self) -> bytes | Image.Image:
        if isinstance(self.source, Unreadable):
            raise self.source
        return read_file(self.source) if isinstance(self.source, Path) else self.source


def cases_of(inputs: Inputs, options: PredictOptions, spec: CaseSpec) -> Iterator[list[Item]]:
    """Only a table or a `Case` can say that photographs belong together."""
    if getattr(inputs, "ndim", 1) > 1:
        raise TypeError("Give paths or PIL images: a table's column of paths, or Image.fromarray(array).")
    is_one = isinstance(inputs, str | Path | Image.Image | Case) or _is_named_bytes(inputs)
    for number, given in enumerate([inputs] if is_one else inputs, 1):  # type: ignore[arg-type]
        if isinstance(given, str | Path) and suffix_of(path := absolute(given)) in TABLE_SUFFIXES and not path.is_dir():
            yield from _listed(path, options, spec)
        elif isinstance(given, Case):
            items = _described(given, options, spec)
            yield from [items] if spec.unit != "image" else ([each] for each in items)
        else:
            yield from ([each] for each in _described(Case([cast(Input, given)]), options, spec, number))


def _described(case: Case, options: PredictOptions, spec: CaseSpec, first: int = 1) -> list[Item]:
    if isinstance(case.photographs, str | Path | Image.Image) or not case.photographs:
        raise InputError("A case needs a list of one or more photographs.")
    if case.kinds and len(case.kinds) != len(case.photographs):
        raise InputError(
            f"There are {len(case.photographs)} photographs and {len(case.kinds)} kinds. Give one for each."
        )
    by_photograph = [_items(each, number) for number, each in enumerate(case.photographs, first)]
    if spec.is_one_image and not case.columns:
        return [item for items in by_photograph for item in items]
    from skinfold.datasets.tables.inputs import known_kind, typed_values

    kinds = [known_kind(each, spec.kinds) for each in case.kinds or [options["kind"] or ""] * len(by_photograph)]
    values = typed_values(case.columns, spec.columns)
    return [
        replace(item, kind=kind, values=values) for kind, own in zip(kinds, by_photograph, strict=True) for item in own
    ]


def _items(given: Input, number: int) -> list[Item]:
    if isinstance(given, Image.Image):
        return [Item(getattr(given, "filename", "") or f"image {number}", given)]
    if isinstance(given, tuple) and _is_named_bytes(given):
        return [Item(*given)]
    if not isinstance(given, str | Path):
        raise TypeError(f"Give paths, PIL images or (name, bytes) pairs, not {type(given).__name__}.")
    if not (path := absolute(given)).is_dir():
        return [Item(str(path), path if path.exists() or path.is_symlink() else Unreadable("there is no such file"))]
    if not (images := walk(path).images):
        raise InputError(f"There is no image under {path}.")
    return [Item(str(each), each) for each in images]


def _is_named_bytes(given: object) -> bool:
    return isinstance(given, tuple) and len(given) == 2 and isinstance(given[1], bytes)


def _listed(path: Path, options: PredictOptions, spec: CaseSpec) -> list[list[Item]]:
    """In the table's order, so that the answers line up with it. What is imported here needs pandas, which is slow."""
    from skinfold.datasets.tables.columns import named
    from skinfold.datasets.tables.ids import cases_in
    from skinfold.datasets.tables.inputs import input_values, kinds_for_a_model
    from skinfold.datasets.tables.matching import FileIndex, find_image_column, no_match, with_first_row
    from skinfold.datasets.tables.reader import read_table

    contents = walk(absolute(options["images"] or path.parent))
    index = FileIndex(contents.images, contents.root)
    table = with_first_row(read_table(path, options["sheet"], options["encoding"]), index)
    asked = options["image_column"] and named(table, options["image_column"], "--image-column")
    if not (column := find_image_column(table, index, asked)):
        raise InputError(f"{no_match(path.name, table, index)} Give the folder of the images with --images DIR.")
    keys, ids = cases_in(table, path.name, spec.unit, spec.id_column)
    ids = table[[column.name]].join(ids.drop(columns=column.name, errors="ignore")) if spec.unit == "image" else ids
    kinds = kinds_for_a_model(table, spec.kinds, spec.kind_column, options["kind_column"] or "", options["kind"])
    described = zip(keys, kinds, input_values(table, spec.columns), ids.to_dict("index").values(), strict=True)
    missing, cases = Unreadable("listed in the table, but there is no such file"), dict[object, list[Item]]()
    names = index.with_zeros(table[column.name]).items()
    for (row, text), (key, kind, values, own) in zip(names, described, strict=True):
        files = index.one(text, where := f"{path.name}, row {row}")
        item = Item(str(files[0]) if files else text or where, files[0] if files else missing, kind, values, own)
        cases.setdefault(key or row, []).append(item)
    return list(cases.values())

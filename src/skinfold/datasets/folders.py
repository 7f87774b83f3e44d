"""Class folders: `[wrapper/][train/]class/[patient/]image`."""

from collections import defaultdict
from pathlib import Path

from skinfold.datasets.source import Entry, Id, ReadOptions, Source
from skinfold.datasets.table import tidy
from skinfold.datasets.walk import Contents

_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "validation"),
    **dict.fromkeys(["test", "testing", "holdout"], "test"),
}


def split_named(name: str) -> str:
    """`train`, `validation` or `test` for a name such as `Train` or `test_set`; else ""."""
    return _SPLITS.get(name.lower().removesuffix("set").removesuffix("data").removesuffix("images").strip("_- "), "")


def split_of(path: Path, root: Path) -> str:
    """The user's own split that a file lies in. The folder that they gave may be one itself."""
    return next(filter(None, map(split_named, reversed(path.parts[len(root.parts) - 1 : -1]))), "")


def read_folders(contents: Contents, options: ReadOptions) -> Source:
    """Images outside any class folder get no label."""
    depth = len(contents.root.parts)
    below = {path: [tidy(part) for part in path.parts[depth:-1] if not split_named(part)] for path in contents.images}
    while _is_wrapped(list(below.values())):
        below = {path: parts[1:] for path, parts in below.items()}

    inner: dict[str, set[str]] = defaultdict(set)
    for parts in below.values():
        if parts:
            inner[parts[0]].add("".join(parts[1:2]))
    # One inner folder in every class, such as `images/`, is packaging and not a patient.
    grouped = not options.ignore_ids and any(len(names) > 1 for names in inner.values())

    source = Source("class folders" if inner else "images without labels", "inner folder" if grouped else "")
    for path, parts in below.items():
        ids = [Id("patient", parts[1].casefold())] if grouped and len(parts) > 1 else []
        source.entries.append(Entry(path, "".join(parts[:1]), ids, split=split_of(path, contents.root)))
    return source


def _is_wrapped(folders: list[list[str]]) -> bool:
    """Whether there is one top folder, with most of its images in folders of their own."""
    inside = [parts for parts in folders if parts]
    return len({parts[0] for parts in inside}) == 1 and 2 * sum(len(parts) > 1 for parts in inside) > len(inside)

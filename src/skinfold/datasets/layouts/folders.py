"""Class folders: `[wrapper/][train/]class/[patient/]image`."""

from pathlib import Path

from skinfold.datasets.source import Entry, Id, Reading, Source, ignores_ids
from skinfold.datasets.spelling import spelling_key, tidy
from skinfold.datasets.walk import Contents

_MANY_FOLDERS = 5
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


def read_folders(contents: Contents, options: Reading) -> Source:
    """Images outside any class folder get no label."""
    depth = len(contents.root.parts)
    below = {path: [tidy(part) for part in path.parts[depth:-1] if not split_named(part)] for path in contents.images}
    while _is_wrapped(list(below.values())):
        below = {path: parts[1:] for path, parts in below.items()}

    level = None if ignores_ids(options) else _patient_level([parts for parts in below.values() if parts])
    source = Source(
        "class folders" if any(below.values()) else "images without labels", "inner folder" if level else ""
    )
    for path, parts in below.items():
        ids = [Id("patient", parts[level].casefold())] if level and len(parts) > level else []
        source.entries.append(Entry(path, "".join(parts[:1]), ids, split=split_of(path, contents.root)))
    return source


def group_by_folder(source: Source) -> None:
    """For a table without ids: where its images lie in many folders that are not classes, each is a patient."""
    classes = {spelling_key(entry.label) for entry in source.entries}
    names = {tidy(entry.path.parent.name).casefold() for entry in source.entries}
    patients = {name for name in names if not split_named(name) and spelling_key(name) not in classes}
    if len(patients) >= _MANY_FOLDERS and len(patients) > len(classes):
        source.grouping = "folder"
        for entry in source.entries:
            if (name := tidy(entry.path.parent.name).casefold()) in patients:
                entry.ids.append(Id("patient", name))


def _patient_level(folders: list[list[str]]) -> int | None:
    """The first level at which a class has several folders. One in every class, such as `images/`, is packaging."""
    classes = {parts[0] for parts in folders}
    levels = range(1, max(map(len, folders), default=0))
    return next((n for n in levels if len({(parts[0], *parts[n : n + 1]) for parts in folders}) > len(classes)), None)


def _is_wrapped(folders: list[list[str]]) -> bool:
    """Whether there is one top folder, with most of its images in folders of their own."""
    inside = [parts for parts in folders if parts]
    return len({parts[0] for parts in inside}) == 1 and 2 * sum(len(parts) > 1 for parts in inside) > len(inside)

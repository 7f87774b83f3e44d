"""The Monkeypox Skin Lesion Dataset, versions 1 and 2, known by their file names."""

import filecmp
import re
from pathlib import Path

from skinfold.datasets.layouts.folders import split_of
from skinfold.datasets.source import Entry, Id, Source
from skinfold.datasets.walk import Contents

V1, V2 = "MSLD v1", "MSLD v2"
MPOX, OTHERS = "Monkeypox", "Others"
TABLES = ("Monkeypox_Dataset_metadata.csv", "datalog.csv")  # of its downloads

# M01_02 is patient M01's second photograph; M01_02_07 is an augmented version of it. Version 2 writes MKP_01_02.
_V1_NAME = re.compile(r"(?P<patient>(?P<code>M|NM)\d{2,3})_\d\d(?P<augmented>_\d\d)?")
_V2_NAME = re.compile(r"(?P<patient>(?P<code>MKP|HFMD|HEALTHY|CHP|CWP|MSL)_\d+)_\d+(?P<augmented>_\d+|_ORIGINAL)?")
_NAMES = {V1: _V1_NAME, V2: _V2_NAME}
_FOLDERS = {
    V1: {"monkey pox", "monkeypox", "others", "monkeypox_augmented", "others_augmented"},
    V2: {"monkeypox", "hfmd", "healthy", "chickenpox", "cowpox", "measles"},
}
_AND = " and "


def read_msld(contents: Contents, v2_test: bool) -> Source | None:
    """A download, a part of one, or both versions: nearly every file has an MSLD name, in an MSLD class folder."""
    filed: dict[str, list[Path]] = {V1: [], V2: []}
    named = dict.fromkeys(filed, 0)
    for path in contents.images:
        fitting = [version for version, folders in _FOLDERS.items() if path.parent.name.lower() in folders]
        certain = [version for version in fitting if _NAMES[version].fullmatch(path.stem)]
        for version in certain or fitting:
            filed[version].append(path)
            named[version] += bool(certain)
    if sum(named.values()) <= 0.9 * len(contents.images):
        return None
    source, left = Source(_AND.join(version for version in named if named[version])), set(contents.images)
    for version in versions_in(source.layout):
        paths = [path for path in filed[version] if path in left]
        left -= set(paths)
        if version == V1:
            _read_v1(source, paths, contents.root)
        else:
            _read_v2(source, paths, contents.root, v2_test)
    source.rejected += [(str(path), "not in one of MSLD's class folders") for path in sorted(left)]
    return source


def versions_in(layout: str) -> list[str]:
    return [version for version in (V1, V2) if version in layout.split(_AND)]


def apply_msld_names(source: Source) -> None:
    """Tie files by the patient in an MSLD name, and mark the augmented ones, wherever they were filed."""
    names = [
        (entry, _V1_NAME.fullmatch(entry.path.stem) or _V2_NAME.fullmatch(entry.path.stem)) for entry in source.entries
    ]
    found = [(entry, name) for entry, name in names if name]
    # Anyone may name a file M01_02, but that names a patient too. Only with several of its codes is it surely
    # MSLD, where a further number marks an augmented file.
    is_certain = bool(versions_in(source.layout)) or len({name["code"] for _, name in found}) > 1
    for entry, name in found:
        entry.ids.append(Id("file name", name["patient"], universal=True))
        entry.augmented = is_certain and bool(name["augmented"])
    if found and not source.grouping:
        source.grouping = "the patient in each file name"


def _read_v1(source: Source, paths: list[Path], root: Path) -> None:
    in_fold = {path for path in paths if "Fold1" in path.relative_to(root).parts}
    for path in paths:
        if path in in_fold and len(in_fold) < len(paths):
            source.rejected.append((str(path), "in MSLD's Fold1, the authors' own split of the same photographs"))
        else:
            label = OTHERS if path.parent.name.lower().startswith("others") else MPOX
            source.entries.append(Entry(path, label, split=split_of(path, root)))


def _read_v2(source: Source, paths: list[Path], root: Path, with_test: bool) -> None:
    """Its five folds each hold every photograph."""
    first: dict[tuple[str, str], Path] = {}
    for path in paths:
        if not with_test and split_of(path, root) == "test":
            source.rejected.append((str(path), "in a Test folder of MSLD v2, which this recipe does not read"))
            continue
        earlier = first.setdefault((path.parent.name, path.name), path)
        if earlier != path and earlier.is_file() and path.is_file() and filecmp.cmp(earlier, path, shallow=False):
            source.rejected.append((str(path), "repeated in another of MSLD's folds"))
        else:
            source.entries.append(Entry(path, path.parent.name, split=split_of(path, root)))

"""The Monkeypox Skin Lesion Dataset, versions 1 and 2, known by their file names."""

import filecmp
import re
from pathlib import Path

from skinfold.datasets.folders import split_of
from skinfold.datasets.source import Entry, Id, Source
from skinfold.datasets.walk import Contents

V1, V2 = "MSLD v1", "MSLD v2"
MPOX, OTHERS = "Monkeypox", "Others"

# M01_02 is patient M01's second photograph; M01_02_07 is an augmented version of it. Version 2 writes MKP_01_02.
_V1_NAME = re.compile(r"(?P<patient>(?P<code>M|NM)\d{2,3})_\d\d(?P<augmented>_\d\d)?")
_V2_NAME = re.compile(r"(?P<patient>(?P<code>MKP|HFMD|HEALTHY|CHP|CWP|MSL)_\d+)_\d+(?P<augmented>_\d+|_ORIGINAL)?")
_V1_FOLDERS = {"monkey pox", "monkeypox", "others", "monkeypox_augmented", "others_augmented"}
_V2_FOLDERS = {"monkeypox", "hfmd", "healthy", "chickenpox", "cowpox", "measles"}


def read_msld(contents: Contents) -> Source | None:
    """A download, or a part of one: nearly every file has an MSLD name, in an MSLD class folder. Else None."""
    for name, folders, read in [(_V1_NAME, _V1_FOLDERS, _read_v1), (_V2_NAME, _V2_FOLDERS, _read_v2)]:
        filed = [path for path in contents.images if path.parent.name.lower() in folders]
        if sum(bool(name.fullmatch(path.stem)) for path in filed) > 0.9 * len(contents.images):
            source = read(filed, contents.root)
            strays = sorted(set(contents.images) - set(filed))
            source.rejected += [(str(path), "not in one of MSLD's class folders") for path in strays]
            return source
    return None


def apply_msld_names(source: Source) -> None:
    """Tie files by the patient in an MSLD name, and mark the augmented ones, wherever they were filed."""
    names = [
        (entry, _V1_NAME.fullmatch(entry.path.stem) or _V2_NAME.fullmatch(entry.path.stem)) for entry in source.entries
    ]
    found = [(entry, name) for entry, name in names if name]
    # Anyone may name a file M01_02, but that names a patient too. Only with several of its codes is it surely
    # MSLD, where a further number marks an augmented file.
    is_certain = source.layout in (V1, V2) or len({name["code"] for _, name in found}) > 1
    for entry, name in found:
        entry.ids.append(Id("file name", name["patient"], universal=True))
        entry.augmented = is_certain and bool(name["augmented"])
    if found and not source.grouping:
        source.grouping = "the patient in each file name"


def _read_v1(paths: list[Path], root: Path) -> Source:
    source = Source(V1)
    in_fold = {path for path in paths if "Fold1" in path.relative_to(root).parts}
    for path in paths:
        if path in in_fold and len(in_fold) < len(paths):
            source.rejected.append((str(path), "in MSLD's Fold1, the authors' own split of the same photographs"))
        else:
            label = OTHERS if path.parent.name.lower().startswith("others") else MPOX
            source.entries.append(Entry(path, label, split=split_of(path, root)))
    return source


def _read_v2(paths: list[Path], root: Path) -> Source:
    """Its five folds each hold every photograph."""
    source, first = Source(V2), dict[tuple[str, str], Path]()
    for path in paths:
        earlier = first.setdefault((path.parent.name, path.name), path)
        if earlier != path and earlier.is_file() and path.is_file() and filecmp.cmp(earlier, path, shallow=False):
            source.rejected.append((str(path), "repeated in another of MSLD's folds"))
        else:
            source.entries.append(Entry(path, path.parent.name, split=split_of(path, root)))
    return source

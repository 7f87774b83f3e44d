"""The Monkeypox Skin Lesion Dataset, version 1, known by its file names."""

import re

from skinfold.datasets.folders import split_of
from skinfold.datasets.source import Entry, Id, Source
from skinfold.datasets.walk import Contents

LAYOUT = "MSLD v1"
MPOX, OTHERS = "Monkeypox", "Others"

# M01_02 is patient M01's second photograph; M01_02_07 is an augmented version of it.
_NAME = re.compile(r"(?P<patient>(?P<code>M|NM)\d{2,3})_\d\d(?P<augmented>_\d\d)?")
_FOLDERS = {"monkey pox", "monkeypox", "others", "monkeypox_augmented", "others_augmented"}


def is_msld(contents: Contents) -> bool:
    """The download, or a part of it: nearly every file has an MSLD name, in an MSLD folder."""
    known = sum(bool(_NAME.fullmatch(p.stem)) and p.parent.name.lower() in _FOLDERS for p in contents.images)
    return known > 0.9 * len(contents.images)


def read_msld(contents: Contents) -> Source:
    source = Source(LAYOUT)
    folders = {path: path.relative_to(contents.root).parts[:-1] for path in contents.images}
    has_originals = any("Fold1" not in parts for parts in folders.values())
    for path, parts in folders.items():
        if has_originals and "Fold1" in parts:
            source.rejected.append((str(path), "in MSLD's Fold1, the authors' own split of the same photographs"))
        elif path.parent.name.lower() not in _FOLDERS:
            source.rejected.append((str(path), "not in one of MSLD's class folders"))
        else:
            label = OTHERS if path.parent.name.lower().startswith("others") else MPOX
            source.entries.append(Entry(path, label, split=split_of(path, contents.root)))
    return source


def apply_msld_names(source: Source) -> None:
    """Tie files by the patient in an MSLD name, and mark the augmented ones, wherever they were filed."""
    names = [(entry, _NAME.fullmatch(entry.path.stem)) for entry in source.entries]
    found = [(entry, name) for entry, name in names if name]
    # Anyone may name a file M01_02, but that names a patient too. Only with NM beside M is it surely MSLD,
    # where a third number marks an augmented file.
    is_certain = source.layout == LAYOUT or {name["code"] for _, name in found} == {"M", "NM"}
    for entry, name in found:
        entry.ids.append(Id("file name", name["patient"], universal=True))
        entry.augmented = is_certain and bool(name["augmented"])
    if found and not source.grouping:
        source.grouping = "the patient in each file name"

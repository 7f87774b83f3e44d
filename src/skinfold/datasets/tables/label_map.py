"""The user's map from labels to classes."""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from skinfold.datasets.labels.diagnoses import same_class
from skinfold.datasets.labels.resolver import Labels, read_labels
from skinfold.datasets.spelling import spelling_key
from skinfold.datasets.tables.reader import read_table
from skinfold.errors import InputError, quoted
from skinfold.options import ColumnOptions


def read_label_map(path: Path, encoding: str, classes: Collection[str]) -> dict[str, str]:
    """The class that a table of two columns gives each of `classes` that it lists. Headings are optional."""
    table = read_table(path, encoding=encoding)
    if table.shape[1] < 2:
        raise InputError(f"{path.name} needs two columns: a label in the data, and its class.")
    # The first row may be headings, which name no label, or a label with a blank class, which the reader has named.
    first = table.columns[0], re.sub(r"^column \d+$", "", table.columns[1])
    listed: dict[str, str] = {}
    for old, new in [first, *table.iloc[:, :2].itertuples(index=False)]:
        if old and spelling_key(listed.setdefault(spelling_key(old), new)) != spelling_key(new):
            raise InputError(
                f'{path.name} gives "{old}" two classes: {quoted([listed[spelling_key(old)], new])}. '
                "Put each of the data's labels in the first column, once, and its class in the second."
            )
    found = {name: listed[key] for name in classes if (key := same_class(name, listed))}
    in_second = [name for name in classes if same_class(name, listed.values())]
    is_reversed = spelling_key(first[0]) in ("class", "new", "newlabel", "to") and len(in_second) > len(found)
    if not found or is_reversed:
        raise InputError(
            f"The first column of {path.name} should have the data's labels ({quoted(sorted(classes))}). "
            "Put those first, and their classes second."
        )
    return found


def mapped_labels(texts: Iterable[str], options: ColumnOptions, settings: Mapping[str, str]) -> Labels:
    """After the user's file, and then their `labels.OLD=NEW` settings."""

    def label_map(labels: set[str]) -> dict[str, str]:
        file = options["label_map"]
        return (read_label_map(Path(file).expanduser(), options["encoding"], labels) if file else {}) | {**settings}

    return read_labels(texts, label_map)

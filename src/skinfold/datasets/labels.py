"""Class names: the user's label map, the recipe's classes, and one class against the rest."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from skinfold.datasets.diagnoses import class_for, name_key, same_class
from skinfold.datasets.spelling import spelling_key
from skinfold.datasets.table import read_table
from skinfold.errors import InputError, nearest, quoted

OTHER = "other"

Relabel = Callable[[set[str]], dict[str, str]]  # the data's classes to their names in a study; "" leaves one out

_NEGATIVE = re.compile(r"others?|normal|healthy|benign|controls?|neg(ative)?|false|absent|0|no|non.+|not(?!e).+")


def read_label_map(path: Path, encoding: str, classes: Iterable[str]) -> dict[str, str]:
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
    if not found:
        raise InputError(
            f"The first column of {path.name} has none of the data's labels ({quoted(sorted(classes))}). "
            "Put those first, and their classes second."
        )
    return found


def renamed(classes: Iterable[str], label_map: Mapping[str, str]) -> dict[str, str]:
    """Each class's name after `label_map`, every key of which must be a class."""
    names = {name: name for name in classes}
    targets = {name_key(name): name for name in names}
    for old, new in label_map.items():
        names[find_class(old, names, f"labels.{old}")] = new and targets.setdefault(name_key(new), new)
    return names


def relabel(classes: Iterable[str], label_map: Mapping[str, str], kept: Sequence[str]) -> dict[str, str]:
    """Each class's name after the label map, and among `kept` if any are given."""
    names = renamed(classes, label_map)
    if kept:
        given, names = names, {name: new and (class_for(new, kept) or "") for name, new in names.items()}
        if given and len(set(names.values()) - {""}) < 2:
            raise InputError(
                f"This recipe's classes are {quoted(kept)}, and the data has {quoted(sorted(set(given.values())))}. "
                'Map them with --label-map FILE, or keep your own with --set "classes=[]".'
            )
    return names


def against_the_rest(names: dict[str, str], positive: str | None) -> dict[str, str]:
    """What `relabel` gave, with every class but any `positive` one merged."""
    if positive is None:
        return names
    chosen = find_class(positive, set(names.values()) - {""}, "--positive")
    if spelling_key(chosen) == OTHER:
        raise InputError(f'--positive cannot be "{chosen}", the name that the rest get. Name the class to detect.')
    return {name: new if new in ("", chosen) else OTHER for name, new in names.items()}


def find_class(name: str, classes: Iterable[str], option: str) -> str:
    found = same_class(name, known := sorted(classes))
    if found is None:
        raise InputError(f'{option}: there is no class "{name}". {nearest(name, known)}')
    return found


def order_classes(counts: Mapping[str, int], positive: str | None) -> list[str]:
    """The classes in a fixed order. Of two, the positive one is last.

    That is the one asked for; else the one whose name does not say that it is negative; else the rarer.
    """
    if len(counts) != 2:
        return sorted(counts, key=natural_order)
    if positive is not None:
        return sorted(counts, key=lambda name: name != OTHER)
    return sorted(counts, key=lambda name: (not is_negative(name), -counts[name], name))


def is_negative(name: str) -> bool:
    return bool(_NEGATIVE.fullmatch(spelling_key(name)))


def natural_order(name: str) -> tuple[str, str]:
    """A key that sorts 2 before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name.casefold()), name

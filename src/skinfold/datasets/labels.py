"""Class names: merging spellings, the user's label map, and one class against the rest."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from skinfold.errors import InputError, nearest, quoted

OTHER = "other"

_NEGATIVE = re.compile(r"others?|normal|healthy|benign|controls?|neg(ative)?|false|absent|0|no|non.+|not(?!e).+")


def spelling_key(label: str) -> str:
    """Equal for `Monkey Pox` and `monkeypox`, but not for `HER2+` and `HER2-`, or `1 2` and `12`."""
    plain = unicodedata.normalize("NFKC", label).casefold().removesuffix(".")
    spaced = re.sub(r"[\s_]+|(?<=[^\W\d])-(?=[^\W\d])", " ", plain).strip()
    return re.sub(r"(?<!\d) | (?!\d)", "", spaced)


def merge_spellings(labels: Iterable[str]) -> tuple[dict[str, str], list[str]]:
    """Each spelling's class, named by its commonest spelling, and a note for each merge."""
    spellings: dict[str, list[str]] = defaultdict(list)
    for label, _ in sorted(Counter(labels).items(), key=lambda item: (-item[1], item[0])):
        spellings[spelling_key(label)].append(label)
    notes = [f'{quoted(each)} are one class, "{each[0]}".' for each in spellings.values() if len(each) > 1]
    return {label: each[0] for each in spellings.values() for label in each}, notes


def relabel(classes: Iterable[str], label_map: Mapping[str, str], positive: str | None) -> dict[str, str]:
    """Each class's name in the study, after the label map and `positive`. "" leaves a class out."""
    names = {name: name for name in classes}
    targets = {spelling_key(name): name for name in names}
    for old, new in label_map.items():
        names[find_class(old, names, f"labels.{old}")] = new and targets.setdefault(spelling_key(new), new)
    if positive is None:
        return names
    chosen = find_class(positive, set(names.values()) - {""}, "--positive")
    if spelling_key(chosen) == OTHER:
        raise InputError(f'--positive cannot be "{chosen}", the name that the rest get. Name the class to detect.')
    return {name: new if new in ("", chosen) else OTHER for name, new in names.items()}


def find_class(name: str, classes: Iterable[str], option: str) -> str:
    by_key = {spelling_key(each): each for each in sorted(classes)}
    if spelling_key(name) not in by_key:
        raise InputError(f'{option}: there is no class "{name}". {nearest(name, by_key.values())}')
    return by_key[spelling_key(name)]


def order_classes(counts: Mapping[str, int], positive: str | None) -> list[str]:
    """The classes in a fixed order. Of two, the positive one is last.

    That is the one asked for; else the one whose name does not say that it is negative; else the rarer.
    """
    if len(counts) != 2:
        return sorted(counts, key=lambda name: (re.sub(r"\d+", lambda m: m[0].zfill(12), name.casefold()), name))
    if positive is not None:
        return sorted(counts, key=lambda name: name != OTHER)
    return sorted(counts, key=lambda name: (not _NEGATIVE.fullmatch(spelling_key(name)), -counts[name], name))

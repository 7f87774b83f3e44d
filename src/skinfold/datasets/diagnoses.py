"""The usual names of common diagnoses, from diagnoses.toml."""

import tomllib
from collections.abc import Collection
from pathlib import Path

from skinfold.datasets.spelling import spelling_key

_TABLE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
_NAMES = {spelling_key(each): name for name, others in _TABLE["names"].items() for each in (name, *others)}
_USUAL = _NAMES | {spelling_key(each): name for name, kinds in _TABLE["kinds"].items() for each in kinds}
_USUAL |= dict.fromkeys(map(spelling_key, _TABLE["unknown"]), "")

SEVEN: list[str] = _TABLE["seven"]
OTHER_CANCER = "other cancer"


def usual_name(label: str) -> str:
    """`MEL` for `Melanoma` or a kind of it; "" for `unknown`; the label itself if it is not listed."""
    return _USUAL.get(spelling_key(label), label)


def is_listed(label: str) -> bool:
    return bool(_USUAL.get(spelling_key(label)))


def is_cancer(label: str) -> bool:
    return usual_name(label) in _TABLE["cancers"]


def name_key(label: str) -> str:
    """Equal for the spellings and the other names of one class."""
    return spelling_key(_NAMES.get(spelling_key(label), label))


def same_class(label: str, classes: Collection[str]) -> str | None:
    """The class that is spelt like `label` or, failing that, the first that is another name for it."""
    alike = (name for key in (spelling_key, name_key) for name in classes if key(name) == key(label))
    return next(alike, None)


def class_for(label: str, classes: Collection[str]) -> str | None:
    """The same class, or else the one that `label` is a kind of."""
    return same_class(label, classes) or same_class(usual_name(label), classes)

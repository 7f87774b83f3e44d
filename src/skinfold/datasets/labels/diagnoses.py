"""The usual names of diagnoses, from diagnoses.toml, and which of them are cancers."""

import functools
import re
import tomllib
import unicodedata
from collections.abc import Collection
from enum import IntEnum
from pathlib import Path

from skinfold.datasets.spelling import FAILED_LOOKUPS, spelling_key, whole_number


class Nature(IntEnum):
    """In order of gravity."""

    BENIGN = 1
    NON_NEOPLASTIC = 2
    PREMALIGNANT = 3
    MALIGNANT = 4


def _words(label: str) -> list[str]:
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", label))
    return re.findall(r"[^\W\d_]+", unaccented.casefold())


_TABLE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
_NAMES = {spelling_key(each): name for name, others in _TABLE["names"].items() for each in (name, *others)}
_USUAL = _NAMES | {spelling_key(each): name for name, kinds in _TABLE["kinds"].items() for each in kinds}
_NATURES = {each: Nature[nature.upper()] for nature, names in _TABLE["natures"].items() for each in names}
# Each term, without its spaces, with its class (if it has one) and its nature.
_TERMS = {"".join(_words(each)): ("", nature) for each, nature in _NATURES.items()}
_TERMS |= {"".join(_words(each)): (name, _NATURES[name]) for each, name in _USUAL.items()}
_UNKNOWN = set(map(spelling_key, _TABLE["unknown"])) | FAILED_LOOKUPS
_USUAL |= dict.fromkeys(_UNKNOWN, "")
_TRUTHS = {each: number for number, words in _TABLE["truths"].items() for each in words}
_MOST_WORDS = 8  # in a term
_IN_SITU = re.compile("insitu|intraepithelial|intraepidermal|bowen")

SEVEN: list[str] = _TABLE["seven"]
OTHER_CANCER = "other cancer"


def usual_name(label: str) -> str:
    """`MEL` for `Melanoma` or a listed kind of it; "" for `unknown`; the label itself if it is not listed."""
    return _USUAL.get(spelling_key(label), label)


def is_no_label(text: str) -> bool:
    """`-` is none, but `+` may be a class."""
    return spelling_key(text) in _UNKNOWN or not text.strip(" ?.-–—_/")


def other_names(label: str) -> set[str]:
    usual = _NAMES.get(spelling_key(label))
    return {label, usual, *_TABLE["names"][usual]} if usual else {label}


def spelt_out(label: str) -> str:
    """`melanoma` for `MEL`; "" unless the label is one of the usual abbreviations."""
    usual = _NAMES.get(spelling_key(label), "")
    return next((each for each in _TABLE["names"][usual] if each.islower()), "") if usual and label.isupper() else ""


def is_listed(label: str) -> bool:
    return bool(_USUAL.get(spelling_key(label)))


def nature_of(label: str) -> Nature | None:
    """None where the label is not known, is in doubt, or names both a cancer and something else."""
    natures = {nature for _, nature in _terms_in(label)}
    return max(natures) if natures and (Nature.MALIGNANT not in natures or len(natures) == 1) else None


def is_cancer(label: str) -> bool:
    return nature_of(label) is Nature.MALIGNANT


def kind_of(label: str) -> str:
    """The one listed class that the label's words name, as `BCC` for `nodular BCC`; else ""."""
    names = {name for name, _ in _terms_in(label) if name}
    return names.pop() if len(names) == 1 and nature_of(label) else ""


def cancer_name(label: str) -> str:
    """A name for a cancer that holds none of the user's own text, and so is safe in a report."""
    return kind_of(label) or OTHER_CANCER


@functools.lru_cache(maxsize=4096)
def _terms_in(label: str) -> frozenset[tuple[str, Nature]]:
    """From left to right, the longest term first. One of two letters counts only as the whole label."""
    words, found, start = _words(label), set(), 0
    while start < len(words):
        for end in range(min(len(words), start + _MOST_WORDS), start, -1):
            if (term := "".join(words[start:end])) in _TERMS and (len(term) > 2 or term == spelling_key(label)):
                found.add(_TERMS[term])
                start = end
                break
        else:
            if words[start] in _TABLE["doubts"]:
                return frozenset()
            start += 1
    if _TERMS["scc"] in found and _IN_SITU.search("".join(words)) and "invasive" not in words:
        found = found - {_TERMS["scc"]} | {_TERMS["ak"]}
    return frozenset(() if re.search(r"\?|\br/o\b|-\s*$", label, re.IGNORECASE) else found)


def name_key(label: str) -> str:
    """Equal for the spellings and the other names of one class."""
    key = spelling_key(whole_number(label))
    return _TRUTHS.get(key) or spelling_key(_NAMES.get(key, key))


def same_class(label: str, classes: Collection[str]) -> str | None:
    """The class that is spelt like `label` or, failing that, the first that is another name for it."""
    alike = (name for key in (spelling_key, name_key) for name in classes if key(name) == key(label))
    return next(alike, None)


def class_for(label: str, classes: Collection[str]) -> str | None:
    """The same class, or else the narrowest that `label` is a kind of.

    `acral melanoma in situ` is a kind of `melanoma in situ` where there is such a class, and else of `melanoma`.
    """
    if found := same_class(label, classes):
        return found
    kind, words = kind_of(label), set(_words(label))
    narrower = [name for name in classes if kind and kind_of(name) == kind and set(_words(name)) <= words]
    return max(narrower, key=len, default=None) or same_class(kind or usual_name(label), classes)

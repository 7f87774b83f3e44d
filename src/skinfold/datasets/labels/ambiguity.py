"""Labels that skinfold asks about, since to guess could make a cancer a negative."""

import re
from collections.abc import Collection
from difflib import SequenceMatcher

from skinfold.datasets.labels.diagnoses import is_listed, kind_of, name_key, nature_of, other_names, same_class
from skinfold.datasets.spelling import spelling_key
from skinfold.errors import InputError

NATURE_NAMES = ("benign", "premalignant", "malignant", "cancer")

_BETWEEN = re.compile(r"[,;/+&|\n]|\b(?:and|or|vs|versus|with|in|within)\b(?! situ)", re.IGNORECASE)
_NEGATIONS = {"no", "not", "non", "negative", "neg", "free", "absent", "without", "than", "-"}
_PADDING = {"for", "of", "other", "skin", "cancer", "cancers", "lesion", "lesions", "case", "cases", "rash"}
_OPPOSITE = re.compile("non|not|no|un|ab|a|in|pre")
_MAY_BE_BLANK = ("na", "none", "null")


def doubt_as_a_class(label: str, others: Collection[str]) -> str:
    """Why a label should not become a class of its own, if it should not."""
    if "?" in label:
        return "has a question mark"
    parts = _diagnoses_in(label, others)
    return "holds several diagnoses" * (len(parts) > 1 and any(same_class(part, others) for part in parts))


def doubt_as_a_negative(label: str, positives: Collection[str], others: Collection[str]) -> str:
    """Why a label should not go with the rest, if it should not."""
    if spelling_key(label) in _MAY_BE_BLANK:
        return "may mean that there is no label"
    if len(_diagnoses_in(label, others)) > 1:
        return "holds several diagnoses"
    for positive in positives:
        names = other_names(positive)
        if any(_resembles(label, name) for name in names) and not any(_denies(label, name) for name in names):
            return f'resembles "{positive}"'
    return doubt_as_a_class(label, others)


def ask(doubts: dict[str, str]) -> None:
    """`doubts` has a reason, or "", for each label."""
    if found := sorted((label, reason) for label, reason in doubts.items() if reason):
        listed, first = "; ".join(f'"{label}" {reason}' for label, reason in found[:8]), found[0][0]
        raise InputError(
            f"skinfold will not guess the class of some labels: {listed}{'; and more' * (len(found) > 8)}. "
            f'Give each its class, as with --set "labels.{first}=CLASS", or leave it out with --set "labels.{first}=". '
            "A label may be given its own name. For many, use --label-map FILE."
        )


def _diagnoses_in(label: str, others: Collection[str]) -> list[str]:
    """One part of the label for each diagnosis that it names."""
    found = {}
    for part in [] if is_listed(label) else map(str.strip, _BETWEEN.split(label)):
        if (same_class(part, others) or nature_of(part)) and spelling_key(part) not in NATURE_NAMES:
            found[name_key(kind_of(part) or part)] = part
    return list(found.values())


def _denies(label: str, name: str) -> bool:
    ours, theirs = set(_words(label)), set(_words(name))
    is_plain = theirs <= ours and ours & _NEGATIONS and ours - theirs <= _NEGATIONS | _PADDING
    return bool(is_plain or _OPPOSITE.fullmatch("".join(_words(label)).removesuffix("".join(_words(name)))))


def _resembles(label: str, name: str) -> bool:
    """Whether it has all of the name's words and more, or a misspelling of them."""
    ours, theirs = _words(label), _words(name)
    if set(theirs) < set(ours):
        return True
    wanted = "".join(theirs)
    if nature_of(label) or len(wanted) < 4 or any(len(word) < 4 and word not in ours for word in theirs):
        return False
    runs = {"".join(ours[start : start + length]) for start in range(len(ours)) for length in (1, len(theirs))}
    return not _denies(name, label) and any(SequenceMatcher(None, run, wanted).ratio() >= 0.8 for run in runs)


def _words(label: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+|\?|[+-]$", label.casefold())

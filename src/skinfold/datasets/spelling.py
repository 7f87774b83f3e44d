"""Telling which spellings are one name."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from skinfold.errors import quoted


def spelling_key(label: str) -> str:
    """Equal for `Monkey Pox` and `monkeypox`, but not for `HER2+` and `HER2-`, or `1 2` and `12`."""
    plain = unicodedata.normalize("NFKC", label).casefold().removesuffix(".")
    spaced = re.sub(r"[\s_]+|(?<=[^\W\d])-(?=[^\W\d])", " ", plain).strip()
    return re.sub(r"(?<!\d) | (?!\d)", "", spaced)


def merge_spellings(labels: Iterable[str], key: Callable[[str], str]) -> tuple[dict[str, str], list[str]]:
    """Each spelling's class, named by its commonest spelling, and a note for each merge."""
    spellings: dict[str, list[str]] = defaultdict(list)
    for label, _ in sorted(Counter(labels).items(), key=lambda item: (-item[1], item[0])):
        spellings[key(label)].append(label)
    notes = [f'{quoted(each)} are one class, "{each[0]}".' for each in spellings.values() if len(each) > 1]
    return {label: each[0] for each in spellings.values() for label in each}, notes

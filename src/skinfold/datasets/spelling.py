"""Telling which spellings are one name."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from skinfold.errors import quoted

_INVISIBLE = re.compile("[\u200b-\u200f\u2060\ufeff]")
FAILED_LOOKUPS = {"#n/a", "#nv", "#ref!", "#value!", "#name?", "#null!", "#div/0!", "#num!", "#error!", "#spill!"}


def whole_number(text: str) -> str:
    """`12.0`, as a program writes 12 in a column with blanks, is `12`."""
    return found[1] if text.endswith("0") and (found := re.fullmatch(r"(\d+)[.,]00?", text)) else text


def spelling_key(label: str) -> str:
    """Equal for `Monkey Pox` and `monkeypox`, but not for `HER2+` and `HER2-`, or `1 2` and `12`."""
    plain = unicodedata.normalize("NFKC", label).casefold().removesuffix(".")
    spaced = re.sub(r"[\s_]+|(?<=[^\W\d])-(?=[^\W\d])", " ", plain).strip()
    return re.sub(r"(?<!\d) | (?!\d)", "", spaced)


def id_key(text: str) -> str:
    """Equal for `P-007` and `p7`, and for `123 456 7890` and `1234567890`; but not for `1-23` and `12-3`."""
    plain = text.casefold().lstrip("'#")
    if re.fullmatch(r"\d{1,3}([, ]\d{3})+|\d{3} \d{3} \d{4}", plain):
        plain = re.sub(r"\D", "", plain)
    plain = re.sub(r"(?<=[^\W\d_])[\s_#-]+|[\s_-]+(?=[^\W\d_])", "", plain)
    return re.sub(r"^([^\W\d_]*)0+(?=\d+$)", r"\1", plain)


def merge_spellings(labels: Iterable[str], key: Callable[[str], str]) -> tuple[dict[str, str], list[str]]:
    """Each spelling's class, named by its commonest spelling, and a note for each merge."""
    spellings: dict[str, list[str]] = defaultdict(list)
    for label, _ in sorted(Counter(labels).items(), key=lambda item: (-item[1], item[0])):
        spellings[key(label)].append(label)
    notes = [f'{quoted(each)} are one class, "{each[0]}".' for each in spellings.values() if len(each) > 1]
    return {label: each[0] for each in spellings.values() for label in each}, notes


def tidy(text: str) -> str:
    """Text without the differences that nobody can see."""
    text = text.replace("\0", "")
    if not text.isascii():
        text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).replace("\xa0", " ")
    return text.strip()

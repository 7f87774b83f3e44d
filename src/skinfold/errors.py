"""The one error that is the user's to fix, and the wording that its messages share."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The input or the options need fixing. The message names the cause and the remedy."""


def quoted(names: Iterable[object], most: int = 8) -> str:
    """Names for a message: `"a", "b" and 3 more`."""
    shown = [f'"{name}"' for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")


def nearest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or else lists the valid ones."""
    by_lower = {option.lower(): option for option in valid}
    holding = [each for each in by_lower if name and name.lower() in each]
    close = get_close_matches(name.lower(), by_lower, n=1) or holding
    return f'Did you mean "{by_lower[close[0]]}"?' if close else f"Choose from {quoted(by_lower.values())}."


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """`1 image`, `1,200 images`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"

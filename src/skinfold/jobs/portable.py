"""Objects that a job may take to another process."""

from functools import cached_property
from typing import Any


class Portable:
    """Pickles without its cached properties, such as networks and features. The other process makes its own."""

    def __getstate__(self) -> dict[str, Any]:
        kind = type(self)
        return {
            name: each for name, each in vars(self).items() if not isinstance(getattr(kind, name, 0), cached_property)
        }

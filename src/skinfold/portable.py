"""Objects that a job may take to another process."""

from functools import cached_property
from typing import Any


class Portable:
    """Pickles without its cached properties, such as networks and features. The other process makes its own."""

    def __getstate__(self) -> dict[str, Any]:
        cached = {name for name, each in vars(type(self)).items() if isinstance(each, cached_property)}
        return {name: each for name, each in vars(self).items() if name not in cached}

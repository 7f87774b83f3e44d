"""Refusing an option that is given twice, where the parser would keep only the last."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand

from skinfold.errors import InputError


class OnceOnly(TyperCommand):
    def parse_args(self, context: Any, arguments: list[str]) -> list[str]:
        given = self.make_parser(context).parse_args(list(arguments))[2]
        for option, count in Counter(given).items():
            if count > 1 and not option.multiple and not getattr(option, "is_flag", False):
                raise InputError(f"{option.opts[0]} is given {count} times, and takes one value. Give it once.")
        return super().parse_args(context, arguments)

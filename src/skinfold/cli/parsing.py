"""Turning the declared options into flags, and the flags that were given into keywords."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, get_args, get_origin

from typer import Option
from typer.core import TyperCommand

from skinfold.errors import InputError
from skinfold.options import declared

Command = Callable[..., None]
Quiet = Annotated[bool, Option("--quiet", help="Print only errors.")]


class OnceOnly(TyperCommand):
    """Refuses an option that is given twice, where the parser would keep only the last."""

    def parse_args(self, context: Any, arguments: list[str]) -> list[str]:
        given = self.make_parser(context).parse_args(list(arguments))[2]
        for option, count in Counter(given).items():
            if count > 1 and not option.multiple and not getattr(option, "is_flag", False):
                raise InputError(f"{option.opts[0]} is given {count} times, and takes one value. Give it once.")
        return super().parse_args(context, arguments)


def flag(metavar: str, description: str, *names: str) -> Any:
    return Option(*names, metavar=metavar or None, help=description, show_default=False)


def taking(kind: Any) -> Callable[[Command], Command]:
    """Gives a command a flag for each keyword of `kind`. Those that the user gives arrive in its `**keywords`."""

    def decorate(command: Command) -> Command:
        def parsed(**given: Any) -> None:
            if given.get("settings"):
                given["settings"] = _settings(given["settings"])
            command(**given)

        parameters = [*signature(command).parameters.values()][:-1]
        for name, (hint, option) in declared(kind).items():
            types = {get_origin(each) or each for each in (hint, *get_args(hint))}
            typed = list[str] if types & {Sequence, Mapping} else next((t for t in (bool, int) if t in types), str)
            declaration = flag(option.metavar, option.help, option.flag or f"--{name.replace('_', '-')}")
            annotation = Annotated[typed | None, declaration]  # type: ignore[valid-type]
            parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
        parsed.__name__, parsed.__doc__ = command.__name__, command.__doc__
        parsed.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        parsed.__annotations__ = {each.name: each.annotation for each in parameters}
        return parsed

    return decorate


def _settings(given: list[str]) -> dict[str, str]:
    settings: dict[str, str] = {}
    for setting in given:
        key, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f'--set takes KEY=VALUE, as in --set head.hidden=256, not "{setting}".')
        if settings.setdefault(key.strip(), value.strip()) != value.strip():
            raise InputError(f"--set {key.strip()} is given twice, with two values. Give it once; a list is [A,B].")
    return settings
